package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// finalize lets a deleted router go, once its deletion policy is carried out.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.router, v1alpha1.Finalizer) {
		return nil
	}
	if err := p.discover(ctx); err != nil {
		return err
	}
	if p.router.Spec.DeletionPolicy != v1alpha1.DeletionPolicyDelete {
		var kept []string
		for _, r := range p.replicas {
			kept = append(kept, r.retain(ctx)...)
		}
		return p.release(ctx, corev1.EventTypeNormal, "deletionPolicy is Retain, so these stay: ", kept)
	}
	left, waiting, err := p.removeReplicas(ctx)
	switch {
	case kube.Raced(err):
		return err
	case err != nil:
		return errors.Join(p.reportWaiting(ctx, err.Error()), err)
	case waiting.Exists():
		return p.reportWaiting(ctx, waiting.Message)
	}
	if ref := p.router.Spec.AuthKeySecretRef; ref != nil {
		left = append(left, "Secret "+ref.Name+" (your own key)")
	}
	return p.release(ctx, corev1.EventTypeWarning, "the deletion has left: ", left)
}

// removeReplicas returns what it leaves for good, or why it must be tried again.
func (p *pass) removeReplicas(ctx context.Context) (left []string, waiting plan.Problem, err error) {
	if err := p.storeClaims(ctx); err != nil {
		return nil, plan.Problem{}, err
	}
	for _, r := range slices.Backward(p.replicas) {
		itsLeft, itsWait, itsErr := r.remove(ctx)
		left = append(left, itsLeft...)
		waiting = cmp.Or(waiting, itsWait)
		err = errors.Join(err, itsErr)
	}
	return left, waiting, err
}

// retain returns what stays of the replica. A key that has led to no node is expired,
// since nobody would keep track of it. Retain waits for nothing, so that may fail.
func (r *replica) retain(ctx context.Context) []string {
	kept := texts.Of(r.sortedChildren())
	if r.record.NodeID != "" {
		return append(kept, "Headscale node "+r.record.NodeID)
	}
	snapshot := r.Headscale.Get(r.status.Tailnet)
	if unexpired(r.record) && (snapshot.Problem.Exists() || r.endKey(ctx, snapshot.Client) != nil) {
		kept = append(kept, "its pre-auth key, until "+r.record.MintedKey.ExpiresAt.UTC().Format(time.RFC3339))
	}
	return kept
}

func (p *pass) release(ctx context.Context, severity, preamble string, left []string) error {
	err := p.Cluster.SetFinalizer(ctx, p.stored, false)
	if err == nil && len(left) > 0 {
		p.Cluster.Event(ctx, p.router, severity,
			condition.Becausef(v1alpha1.ReasonLeftBehind, "%s%s", preamble, strings.Join(left, ", ")))
	}
	return err
}

// storeClaims stores the claims that only the objects have had so far, before those go.
func (p *pass) storeClaims(ctx context.Context) error {
	p.putRecords()
	after := p.stored.DeepCopy()
	after.Status = *p.status.DeepCopy()
	err := p.Cluster.WriteStatus(ctx, p.stored, after)
	p.stored = after
	return err
}

func (p *pass) reportWaiting(ctx context.Context, why string) error {
	p.requeueWithin(resyncUnready)
	var conditions condition.List
	conditions.Set(v1alpha1.ConditionReady, metav1.ConditionFalse,
		condition.Becausef(v1alpha1.ReasonDeleting,
			"deletion waits; to leave what remains as it is, set deletionPolicy: Retain. %s", why))
	return p.flush(ctx, conditions)
}

// remove deletes all that was made for the replica. It returns what it leaves
// for good, or why it must be tried again.
func (r *replica) remove(ctx context.Context) (left []string, waiting plan.Problem, err error) {
	// Neither half waits for the other. The receipt goes last, since it tells
	// a later pass which objects are ours.
	err = r.removeChildren(ctx)
	left, waiting, revokeErr := r.revoke(ctx)
	err = errors.Join(err, revokeErr)
	if err == nil && !waiting.Exists() {
		if stored := r.children[child{kindConfigMap, r.names.Receipt}]; stored != nil {
			err = r.Cluster.Remove(ctx, stored)
		}
	}
	for _, name := range r.foreign {
		left = append(left, name+" (not made for this gateway)")
	}
	return left, waiting, err
}

// removeChildren removes all but the receipt, the StatefulSet first.
func (r *replica) removeChildren(ctx context.Context) error {
	children := r.sortedChildren()
	workload := child{kindStatefulSet, r.names.Workload}
	if i := slices.Index(children, workload); i > 0 {
		children[0], children[i] = children[i], children[0]
	}
	var failures error
	for _, c := range children {
		if c != (child{kindConfigMap, r.names.Receipt}) {
			failures = errors.Join(failures, r.Cluster.Remove(ctx, r.children[c]))
		}
	}
	return errors.Join(failures, r.removeNetworkPolicy(ctx))
}

// revoke removes the key and the node. It returns what it leaves for good, or why it must be tried again.
func (r *replica) revoke(ctx context.Context) (left []string, waiting plan.Problem, err error) {
	if !r.begun() {
		return nil, plan.Problem{}, nil
	}
	tailnet := cmp.Or(r.status.Tailnet, r.router.Spec.TailnetRef.Name)
	snapshot := r.Headscale.Get(tailnet)
	live := &v1alpha1.Tailnet{}
	err = r.Cluster.Live.Get(ctx, client.ObjectKey{Name: tailnet}, live)
	if apierrors.IsNotFound(err) || kube.Finalized(live) {
		snapshot.Problem = condition.Becausef(v1alpha1.ReasonNoTailnet, "the Tailnet %s has gone", tailnet)
	} else if err != nil {
		return nil, plan.Problem{}, err
	}
	hostname := r.hostname()
	unreached := func(why string) []string {
		return []string{fmt.Sprintf("the node %s and its key, if Headscale has them (%s)", hostname, why)}
	}
	switch reason := snapshot.Problem.Reason; {
	case reason == v1alpha1.ReasonNoTailnet || reason == v1alpha1.ReasonNoAPIKey:
		return unreached(snapshot.Problem.Message), plan.Problem{}, nil
	case snapshot.Problem.Exists():
		return nil, snapshot.Problem, nil
	case r.identity != nil && r.identity.Server != "" && serverOf(snapshot.Server) != r.identity.Server:
		// It may be the same server under a new name. If not, nothing there is found to be ours.
		left = unreached("the Tailnet no longer leads to " + r.identity.Server)
	}
	sameName, err := r.removeFrom(ctx, snapshot.Client, hostname)
	if err != nil {
		return nil, headscalecache.Unreachable(err), nil
	}
	r.Headscale.Refresh(tailnet)
	return append(left, sameName...), plan.Problem{}, nil
}

// removeFrom expires the key and then deletes the node: in that order none can
// join behind its back. It returns the other nodes that have the hostname.
func (r *replica) removeFrom(
	ctx context.Context, api *headscale.Client, hostname string,
) (sameName []string, err error) {
	if _, err := r.expireKey(ctx, api); err != nil {
		return nil, err
	}
	nodes, err := api.Nodes(ctx)
	for _, node := range nodes {
		if r.owns(node) {
			err = errors.Join(err, api.DeleteNode(ctx, node.ID))
		} else if hasName(node, hostname) {
			sameName = append(sameName,
				fmt.Sprintf("Headscale node %s (named %s, but not known to be this gateway's)", node.ID, hostname))
		}
	}
	return sameName, err
}
