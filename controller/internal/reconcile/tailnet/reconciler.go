package tailnet

import (
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
)

const (
	// minPollGap bounds how often readings that were asked for are made.
	minPollGap = 500 * time.Millisecond
	// maxRetryGap bounds the wait after a failure, however slow the polling.
	maxRetryGap = 5 * time.Second
)

// Reconciler reconciles Tailnets.
type Reconciler struct {
	Cluster      *kube.Cluster
	Views        *headscalecache.Views
	Planner      *planner.Planner
	PollInterval time.Duration

	mu sync.Mutex
	// sessions has an entry for each Tailnet, which only its own pass uses.
	sessions map[string]*session
}

// Register has the manager run the Reconciler.
func (r *Reconciler) Register(mgr manager.Manager) error {
	r.sessions = map[string]*session{}
	closeAll := manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, s := range r.sessions {
			s.close()
		}
		return nil
	})
	if err := mgr.Add(closeAll); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Tailnet{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(&r.Views.Wanted).WithOptions(kube.Workers(8)).Complete(r)
}

// A pass is one reconcile of one Tailnet.
type pass struct {
	*Reconciler
	*session
	object     *v1alpha1.Tailnet
	conditions kube.Conditions
	// nextChange is when the next TailnetGrant expires, if any does.
	nextChange time.Time
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if wait := r.throttleLeft(request.Name); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	// A live read: the status has the hash that tells our writes from drift.
	object := &v1alpha1.Tailnet{}
	if err := r.Cluster.Live.Get(ctx, request.NamespacedName, object); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if object.UID == "" || kube.Finalized(object) {
		r.setSession(request.Name, nil)
		r.Views.Drop(request.Name)
		return reconcile.Result{}, nil
	}
	if object.DeletionTimestamp == nil {
		if err := r.Cluster.SetFinalizer(ctx, object, true); err != nil {
			return kube.Finish(0, err)
		}
	}
	before := object.DeepCopy()
	p := &pass{Reconciler: r, object: object}
	if err := p.connect(ctx); err != nil {
		return kube.Finish(0, err)
	}
	if p.untilPoll() <= 0 {
		if err := p.poll(ctx); err != nil {
			return kube.Finish(0, err)
		}
	}
	if p.deleting() {
		return kube.Finish(p.finalize(ctx, before))
	}
	err := p.syncPolicy(ctx)
	if err == nil {
		err = p.reportRestore(ctx)
	}
	if err == nil {
		err = p.writeStatus(ctx, before)
	}
	if err != nil && !kube.Raced(err) {
		// A retry that was throttled would count as a success, and end the backoff.
		p.throttledUntil = time.Time{}
	}
	again := p.untilPoll()
	if !p.nextChange.IsZero() {
		again = min(again, time.Until(p.nextChange))
	}
	return kube.Finish(max(again, time.Millisecond), err)
}

func (p *pass) deleting() bool { return p.object.DeletionTimestamp != nil }

// untilPoll says how long it is until the next reading is due.
func (p *pass) untilPoll() time.Duration {
	gap := p.PollInterval
	switch {
	case p.Views.RefreshWanted(p.object.Name, p.pollStarted):
		gap = min(gap, minPollGap)
	case p.view.Problem.Exists() || p.writeFailure.Exists():
		gap = min(gap, maxRetryGap)
	}
	return time.Until(p.pollEnded.Add(gap))
}

func (r *Reconciler) throttleLeft(name string) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sessions[name] == nil {
		return 0
	}
	return time.Until(r.sessions[name].throttledUntil)
}

func (r *Reconciler) setSession(name string, next *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.sessions[name]; last != nil {
		last.close()
	}
	r.sessions[name] = next
	if next == nil {
		delete(r.sessions, name)
	}
}

// own names an object in the controller's namespace.
func (r *Reconciler) own(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: r.Cluster.Namespace, Name: name}
}
