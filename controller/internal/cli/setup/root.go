package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// Root returns the root of a Tailnet's built-in CA as PEM. The name may be empty if there is only one Tailnet.
// It waits for so long for a root that follows the Tailnet's present spec.
func Root(ctx context.Context, cluster client.Reader, name string, timeout time.Duration) (string, error) {
	name, err := chooseTailnet(ctx, cluster, name)
	if err != nil {
		return "", err
	}
	tailnet := &v1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: name}}
	nameless := func() bool { return len(plan.CADomains(tailnet.Spec.DNS)) == 0 }
	settled, err := await(ctx, cluster, tailnet, timeout, func() bool {
		return meta.FindStatusCondition(tailnet.Status.Conditions, v1alpha1.ConditionCAReady) != nil || nameless()
	})
	ready := meta.FindStatusCondition(tailnet.Status.Conditions, v1alpha1.ConditionCAReady)
	switch {
	case err != nil:
		return "", err
	case ready != nil && ready.Status != metav1.ConditionTrue:
		return "", fmt.Errorf("the built-in CA of the Tailnet %s is broken: %s", name, ready.Message)
	case settled && tailnet.Status.CA != nil:
		return tailnet.Status.CA.Root, nil
	case nameless():
		return "", fmt.Errorf("the Tailnet %s has no names for a root to vouch for; set its dns.magicDNSDomain, "+
			"dns.ingressNameTemplate or dns.domains", name)
	case tailnet.Status.ObservedGeneration != tailnet.Generation:
		return "", fmt.Errorf("the controller has not seen the present spec of the Tailnet %s; "+
			"see `kubectl tailmoor`", name)
	}
	return "", fmt.Errorf("the Tailnet %s has no root, since no ingress needs one; "+
		"to have it made now, set spec.ca: {}", name)
}

func chooseTailnet(ctx context.Context, cluster client.Reader, name string) (string, error) {
	if name != "" {
		return name, nil
	}
	var tailnets v1alpha1.TailnetList
	if err := cluster.List(ctx, &tailnets); err != nil {
		return "", explain(err)
	}
	var names []string
	for _, tailnet := range tailnets.Items {
		names = append(names, tailnet.Name)
	}
	switch len(names) {
	case 0:
		return "", errors.New("there is no Tailnet; make one with `kubectl tailmoor init`")
	case 1:
		return names[0], nil
	}
	return "", fmt.Errorf("there are several Tailnets (%s); choose one with --tailnet", strings.Join(names, ", "))
}
