package router

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/status/routerstatus"
)

// catchUp is how long after an agent reports a change Headscale is read ahead of its poll.
const catchUp = 5 * time.Second

// observe looks at the Pod, the agent and the node.
func (c *reconciliation) observe(ctx context.Context, r *routerstate.Replica) error {
	if err := c.findPod(ctx, r); err != nil {
		return err
	}
	if r.PodProblem().Exists() {
		c.Poller.Forget(r.Ref())
	} else {
		// The Pod is stamped whenever its files change.
		r.Report = routerstate.Report(c.Poller.Report(r.Ref(), r.Pod, r.Pod.ResourceVersion))
	}
	r.Record = r.RecordWithNode()
	return nil
}

func (c *reconciliation) findPod(ctx context.Context, r *routerstate.Replica) error {
	if !r.Begun() {
		return nil
	}
	pod, err := c.podNamed(ctx, r)
	if pod != nil && receipt.MadeFor(pod, c.router.Object.UID) {
		r.Pod = pod
	}
	return err
}

// podNamed returns the Pod that has the name of the StatefulSet's, or nil.
func (c *reconciliation) podNamed(ctx context.Context, r *routerstate.Replica) (*corev1.Pod, error) {
	var pods corev1.PodList
	err := c.Cluster.Live.List(ctx, &pods,
		client.InNamespace(c.Cluster.Namespace), client.MatchingFields{"metadata.name": r.Names.Workload + "-0"})
	if err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	return &pods.Items[0], nil
}

// refreshEarly has Headscale read early, for a short while, when the agent is ahead of the last reading.
func (c *reconciliation) refreshEarly(r *routerstate.Replica) {
	agent := r.Report.Status
	if !r.Comparable() || agent == nil || agent.Gateway == nil {
		return
	}
	remembered := c.memory.replicas[r.Number]
	if reported := fmt.Sprint(agent.Node.ID, agent.Gateway.Routes); reported != remembered.reported {
		remembered.reported = reported
		remembered.reportedSince = time.Now()
	}
	if time.Since(remembered.reportedSince) < catchUp && routerstatus.HeadscaleLags(r) {
		c.Headscale.Refresh(c.router.TailnetName())
		c.requeueWithin(time.Second)
	}
}
