package inquiry

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
	"github.com/tailmoor/tailmoor/envelope"
)

// Read lists the objects. It keeps to the home namespace if the user may not list the ingresses of all.
func (o *Objects) Read(ctx context.Context, cluster client.Reader, home string) error {
	err := cluster.List(ctx, &o.Ingresses, client.InNamespace(o.Namespace))
	if apierrors.IsForbidden(err) && o.Namespace == "" {
		o.Namespace = home
		err = cluster.List(ctx, &o.Ingresses, client.InNamespace(o.Namespace))
	}
	if meta.IsNoMatchError(err) {
		return errors.New("this cluster does not have Tailmoor's CRDs; install the chart, or choose another --context")
	} else if err != nil {
		return fmt.Errorf("listing ingresses: %w", err)
	}
	return errors.Join(
		o.List(ctx, cluster, v1alpha1.KindTailnet, &o.Tailnets),
		o.List(ctx, cluster, v1alpha1.KindTailnetGateway, &o.Routers),
		o.List(ctx, cluster, v1alpha1.KindTailnetGrant, &o.Grants),
	)
}

// List fills a list, unless the kind is not installed or is hidden from the user.
func (o *Objects) List(ctx context.Context, cluster client.Reader, kind string, list client.ObjectList) error {
	if err := cluster.List(ctx, list, client.InNamespace(o.Namespace)); apierrors.IsForbidden(err) {
		o.Hidden = append(o.Hidden, kind)
	} else if err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("listing each %s: %w", kind, err)
	}
	return nil
}

// ReadCopy reads what the controller last saw of Headscale. Its only error is a failure of the API server.
func (t *Tailnet) ReadCopy(ctx context.Context, cluster client.Reader) error {
	if t.Object.UID == "" {
		return nil
	}
	key := client.ObjectKey{Namespace: t.Object.Status.Controller.Namespace, Name: headscalecopy.Name(t.Object.Name)}
	t.NoCopy = fmt.Errorf("no controller of this release has read the Headscale of the Tailnet %s yet", t.Object.Name)
	if key.Namespace == "" {
		return nil
	}
	stored := &corev1.ConfigMap{}
	switch err := cluster.Get(ctx, key, stored); {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		t.NoCopy = fmt.Errorf("you may not read the ConfigMap %s", key)
		return nil
	case err != nil:
		return fmt.Errorf("reading the ConfigMap %s: %w", key, err)
	}
	if c, err := headscalecopy.Parse(stored); err != nil {
		t.NoCopy = err
	} else if c.Server == t.Object.Spec.Server {
		t.SetCopy(c)
	}
	return nil
}

// leaseGrace is longer than a Lease lasts, since this machine's clock may be off.
const leaseGrace = time.Minute

// IsHeld reports whether a controller is at work under the Lease.
func IsHeld(lease *coordinationv1.Lease, now time.Time) bool {
	spec := lease.Spec
	return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil &&
		now.Sub(spec.RenewTime.Time) <= leaseGrace
}

// NoteStaleness adds to Unobserved what may have changed behind the controller's back.
func (t *Tailnet) NoteStaleness(ctx context.Context, cluster client.Reader) error {
	note := func(format string, args ...any) { t.Unobserved = append(t.Unobserved, fmt.Sprintf(format, args...)) }
	status := t.Object.Status
	if t.NoCopy == nil && t.Policy() == nil {
		note("Headscale's policy can't be read, so only the agents' lists were checked.")
	}
	for _, conditionType := range []string{v1alpha1.ConditionAPIReachable, v1alpha1.ConditionAPIKeyValid} {
		c := meta.FindStatusCondition(status.Conditions, conditionType)
		if c != nil && c.Status == metav1.ConditionFalse {
			note("The controller has not read Headscale since %s. The users, devices and policy are from then.",
				Timestamp(c.LastTransitionTime.Time))
		}
	}
	written := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionConfigMapsWritten)
	if t.NoCopy == nil && written != nil && written.Status == metav1.ConditionFalse {
		note("The users, devices and policy may be out of date, since the controller can't write a ConfigMap: %s.",
			written.Message)
	}
	if status.Controller.Lease == "" {
		return nil
	}
	lease := &coordinationv1.Lease{}
	key := client.ObjectKey{Namespace: status.Controller.Namespace, Name: status.Controller.Lease}
	switch err := cluster.Get(ctx, key, lease); {
	case apierrors.IsForbidden(err):
		note("You may not read the Lease %s, so it is not known whether a controller is at work.", key)
	case client.IgnoreNotFound(err) != nil:
		return fmt.Errorf("reading the Lease %s: %w", key, err)
	case !IsHeld(lease, t.Now):
		note("No controller is at work. The agents' lists are in force as shown, " +
			"but the policy and the statuses may have changed since it stopped.")
	}
	return nil
}

// Timestamp writes a time as a manifest has it.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (n *Node) envelopeKey() client.ObjectKey {
	return client.ObjectKey{Namespace: n.Ingress.Namespace, Name: n.ref().WorkloadName()}
}

// ReadEnvelope reads that of the node's first replica.
func (n *Node) ReadEnvelope(ctx context.Context, cluster client.Reader) error {
	stored := &corev1.ConfigMap{}
	if err := cluster.Get(ctx, n.envelopeKey(), stored); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the agent's envelope: %w", err)
	}
	n.load(stored)
	return nil
}

// Reread brings all up to date that an answer about a published host depends on, but the routers and the grants.
func (t *Tailnet) Reread(ctx context.Context, cluster client.Reader, host string) error {
	t.Now = time.Now()
	node, _ := t.Find(host)
	// The envelope comes first, so that the status is never older.
	if err := errors.Join(node.ReadEnvelope(ctx, cluster), t.ReadCopy(ctx, cluster)); err != nil {
		return err
	}
	ingress := &v1alpha1.TailnetIngress{}
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(node.Ingress), ingress); err != nil {
		return err
	}
	node.Ingress = ingress
	return nil
}

// ReadEnvelopes reads those of all nodes in one request. The namespace may be empty.
func ReadEnvelopes(ctx context.Context, cluster client.Reader, namespace string, tailnets []*Tailnet) error {
	var all corev1.ConfigMapList
	ofIngresses := client.MatchingLabels{plan.LabelOwnerKind: v1alpha1.KindTailnetIngress}
	if err := cluster.List(ctx, &all, ofIngresses, client.InNamespace(namespace)); err != nil {
		return fmt.Errorf("listing the agents' envelopes: %w", err)
	}
	byKey := map[client.ObjectKey]*corev1.ConfigMap{}
	for i := range all.Items {
		byKey[client.ObjectKeyFromObject(&all.Items[i])] = &all.Items[i]
	}
	var decoding errgroup.Group
	decoding.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range tailnets {
		for _, n := range t.Nodes {
			if stored := byKey[n.envelopeKey()]; stored != nil {
				decoding.Go(func() error {
					n.load(stored)
					return nil
				})
			}
		}
	}
	return decoding.Wait()
}

// load leaves the node without an envelope if the agent would refuse this one, which its conditions then say.
func (n *Node) load(stored *corev1.ConfigMap) {
	n.envelope = nil
	owner, _ := plan.OwnerOf(stored)
	if e, err := envelope.Decode([]byte(stored.Data[plan.KeyEnvelope])); err == nil && owner == n.ref() {
		n.SetEnvelope(*e)
	}
}
