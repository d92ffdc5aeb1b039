package tailnet

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/configmaps"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/rootca"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/source/session"
	"github.com/tailmoor/tailmoor/controller/internal/status/tailnetstatus"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// Reconciler reconciles Tailnets.
type Reconciler struct {
	Cluster      *kube.Cluster
	Headscale    *headscalecache.Cache
	Store        *store.Store
	ConfigMaps   *configmaps.Reconciler
	PollInterval time.Duration
	// Lease names the one that the controller holds, if any.
	Lease string

	mu      sync.Mutex
	workers map[string]*worker
}

// A worker is what is remembered of one Tailnet object. Only that Tailnet's reconcile uses it.
type worker struct {
	*Reconciler
	uid     types.UID
	session *session.Session
	policy  *policywriter.Writer
	// awaitsPlan means that nothing has been done about the last poll yet.
	awaitsPlan bool
	// throttledUntil is the earliest time for the next write.
	throttledUntil time.Time
}

// Register has the manager run the Reconciler.
func (r *Reconciler) Register(mgr manager.Manager) error {
	r.workers = map[string]*worker{}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Tailnet{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.ownerOfRoot)).
		WatchesRawSource(&r.Headscale.Wanted).
		WatchesRawSource(&r.Store.ForPolicy).
		WatchesRawSource(&r.ConfigMaps.Failed).
		WithOptions(kube.Workers(8)).
		Complete(r)
}

func (r *Reconciler) ownerOfRoot(_ context.Context, secret client.Object) []reconcile.Request {
	if name := rootca.TailnetOf(secret, r.Cluster.Namespace); name != "" {
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: name}}}
	}
	return nil
}

// Close ends all sessions. Call it once the manager has stopped.
func (r *Reconciler) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.workers {
		w.session.Close()
	}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// A live read: the status has the hash that tells our writes from drift.
	tailnet := &v1alpha1.Tailnet{}
	if err := r.Cluster.Live.Get(ctx, request.NamespacedName, tailnet); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if tailnet.UID == "" || kube.Finalized(tailnet) {
		r.workerFor(request.Name, "")
		r.Headscale.Drop(request.Name)
		return reconcile.Result{}, nil
	}
	return kube.Finish(r.workerFor(tailnet.Name, tailnet.UID).reconcile(ctx, tailnet))
}

// workerFor ends the worker of an earlier Tailnet of the name. Without a UID it makes no other.
func (r *Reconciler) workerFor(name string, uid types.UID) *worker {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.workers[name]; last != nil && last.uid != uid {
		last.session.Close()
		delete(r.workers, name)
	}
	if r.workers[name] == nil && uid != "" {
		s := &session.Session{Cluster: r.Cluster, Headscale: r.Headscale, PollInterval: r.PollInterval}
		writer := &policywriter.Writer{Cluster: r.Cluster, Session: s}
		r.workers[name] = &worker{Reconciler: r, uid: uid, session: s, policy: writer}
	}
	return r.workers[name]
}

// reconcile returns when to be called again.
func (w *worker) reconcile(ctx context.Context, tailnet *v1alpha1.Tailnet) (time.Duration, error) {
	if tailnet.DeletionTimestamp == nil {
		if err := w.Cluster.SetFinalizer(ctx, tailnet, true); err != nil {
			return 0, err
		}
	}
	if err := w.observe(ctx, tailnet); err != nil {
		return 0, err
	}
	planned, current := w.currentPlan(tailnet)
	if !current {
		return w.PollInterval, nil // The store wakes us long before that.
	}
	if wait := time.Until(w.throttledUntil); wait > 0 {
		return wait, nil
	}
	w.awaitsPlan = false
	if tailnet.DeletionTimestamp != nil {
		return w.finalize(ctx, tailnet, planned)
	}
	err := w.sync(ctx, tailnet, planned)
	return w.untilPoll(), err
}

// observe polls Headscale if that is due. A poll waits until the last one has been acted on, or a
// tailnet that keeps changing would keep its plan out of date, and its policy from being written.
func (w *worker) observe(ctx context.Context, tailnet *v1alpha1.Tailnet) error {
	w.policy.LeaveServer(ctx, tailnet)
	isNew, err := w.session.Connect(ctx, tailnet)
	if err != nil {
		return err
	}
	if isNew {
		w.policy = &policywriter.Writer{Cluster: w.Cluster, Session: w.session}
		w.awaitsPlan = false
	}
	if w.awaitsPlan || w.session.UntilPoll(w.policy.Failing()) > 0 {
		return nil
	}
	err = w.session.Poll(ctx)
	w.awaitsPlan = err == nil
	return err
}

func (w *worker) untilPoll() time.Duration {
	return max(w.session.UntilPoll(w.policy.Failing()), time.Millisecond)
}

// currentPlan reports whether the store's plan is of this very spec, and of the last snapshot.
func (w *worker) currentPlan(tailnet *v1alpha1.Tailnet) (store.Plan, bool) {
	planned := w.Store.Plan(tailnet.Name)
	of := planned.Input.Tailnet
	return planned, of != nil && of.UID == tailnet.UID && of.Generation == tailnet.Generation &&
		planned.Input.Snapshot.Version == w.Headscale.Get(tailnet.Name).Version
}

func (w *worker) sync(ctx context.Context, tailnet *v1alpha1.Tailnet, planned store.Plan) error {
	before := tailnet.DeepCopy()
	root, err := rootca.Maintain(ctx, w.Cluster, tailnet, planned.Result)
	if err != nil {
		return err
	}
	started := time.Now()
	policy, err := w.policy.Sync(ctx, tailnet, planned)
	if err != nil {
		return err
	}
	w.throttledUntil = planned.ThrottleUntil(started, time.Now())
	facts := tailnetstatus.Facts{Plan: planned.Result, Policy: policy, CA: root, Restoring: planned.Input.Restoring}
	return w.writeStatus(ctx, before, tailnet, facts)
}

func (w *worker) writeStatus(ctx context.Context, before, tailnet *v1alpha1.Tailnet, facts tailnetstatus.Facts) error {
	facts.Health = w.session.Health()
	facts.ConfigMapFailure = w.ConfigMaps.Failure(tailnet.Name)
	after := tailnet.DeepCopy()
	after.Status = tailnetstatus.Of(tailnet, facts)
	after.Status.Controller = v1alpha1.ControllerStatus{Namespace: w.Cluster.Namespace, Lease: w.Lease}
	if err := w.Cluster.WriteStatus(ctx, before, after); err != nil {
		return err
	}
	w.Cluster.Announce(ctx, after, before.Status.Conditions, after.Status.Conditions,
		v1alpha1.ConditionServerValid, v1alpha1.ConditionAPIReachable, v1alpha1.ConditionAPIKeyValid,
		v1alpha1.ConditionHeadscaleCompatible, v1alpha1.ConditionPolicyRendered, v1alpha1.ConditionPolicyApplied,
		v1alpha1.ConditionConfigMapsWritten, v1alpha1.ConditionCAReady)
	return nil
}
