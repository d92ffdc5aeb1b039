package setup

import (
	"context"
	"fmt"
	"io"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// await reads a Tailnet until its status is of its spec and is as wanted, or the time is up. It reports which.
func await(
	ctx context.Context, cluster client.Reader, tailnet *v1alpha1.Tailnet, timeout time.Duration, wanted func() bool,
) (bool, error) {
	deadline := time.Now().Add(timeout)
	done := false
	err := wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var live v1alpha1.Tailnet
		if err := cluster.Get(ctx, client.ObjectKeyFromObject(tailnet), &live); err != nil {
			return false, explain(err)
		}
		*tailnet = live
		done = live.Status.ObservedGeneration == live.Generation && wanted()
		return done || time.Now().After(deadline), nil
	})
	return done, err
}

// awaitController fails if the controller can't use Headscale, as when this machine reaches it and Pods do not.
func awaitController(
	ctx context.Context, cluster client.Reader, o Options, timeout time.Duration, out io.Writer,
) error {
	var controllers appsv1.DeploymentList
	ours := client.MatchingLabels(plan.ControllerLabels())
	if cluster.List(ctx, &controllers, client.InNamespace(o.Namespace), ours) == nil && len(controllers.Items) == 0 {
		fmt.Fprintf(out, "\nThe namespace %s has no controller yet. If yours runs in another, delete the Secret, "+
			"and repeat this with --namespace.\n", o.Namespace)
		return nil
	}
	tailnet := &v1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: o.Name}}
	connected, err := await(ctx, cluster, tailnet, timeout, func() bool {
		return meta.IsStatusConditionTrue(tailnet.Status.Conditions, v1alpha1.ConditionAPIKeyValid)
	})
	if err != nil {
		return err
	}
	if connected {
		fmt.Fprint(out, "\nThe controller reaches Headscale too, with a key of its own. Yours may expire now.\n")
		return nil
	}
	for _, kind := range []string{v1alpha1.ConditionAPIReachable, v1alpha1.ConditionAPIKeyValid} {
		c := meta.FindStatusCondition(tailnet.Status.Conditions, kind)
		if c != nil && c.Status == metav1.ConditionFalse && c.ObservedGeneration == tailnet.Generation {
			return fmt.Errorf("the objects stay, but the controller can't use Headscale: %s", c.Message)
		}
	}
	fmt.Fprint(out, "\nThe controller has not looked at the Tailnet yet. `kubectl tailmoor` shows when it has.\n")
	return nil
}
