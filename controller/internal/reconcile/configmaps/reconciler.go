package configmaps

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// Reconciler is woken by each new plan. A change of one of the ConfigMaps brings such a plan.
type Reconciler struct {
	Cluster *kube.Cluster
	Store   *store.Store
	// Failed is fired for a Tailnet whose Failure has changed.
	Failed kube.Trigger

	mu       sync.Mutex
	failures map[string]string
	// copies has the last copy of Headscale of each Tailnet, since most plans come from the same reading.
	copies map[string]encodedCopy
}

type encodedCopy struct {
	tailnet types.UID
	version uint64
	*corev1.ConfigMap
}

// Register has the manager run the Reconciler.
func (r *Reconciler) Register(mgr manager.Manager) error {
	r.failures = map[string]string{}
	r.copies = map[string]encodedCopy{}
	return builder.ControllerManagedBy(mgr).Named("configmaps").WithOptions(kube.Workers(2)).
		WatchesRawSource(&r.Store.ForConfigMaps).Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var err error
	if planned := r.Store.Plan(request.Name); planned.Result != nil && planned.Tailnet != nil {
		err = errors.Join(r.writeAll(ctx, planned), r.writeCopy(ctx, planned))
	} else {
		r.mu.Lock()
		delete(r.copies, request.Name)
		r.mu.Unlock()
	}
	if !kube.Raced(err) {
		r.noteFailure(request.Name, err)
	}
	return kube.Finish(0, err)
}

func (r *Reconciler) writeAll(ctx context.Context, planned store.Plan) error {
	err := errors.Join(
		r.write(ctx, planned.Tailnet, plan.RoleTags, planned.TagsConfigMap),
		r.write(ctx, planned.Tailnet, plan.RoleHosts, planned.HostsConfigMap),
	)
	// Without a whole render there is nothing better to review than the last one.
	rendered := planned.RenderedConfigMap
	if planned.Policy == nil || rendered != nil &&
		(!planned.Input.Partial(planned.Result) || planned.Input.Objects.ConfigMaps[rendered.Name] == nil) {
		err = errors.Join(err, r.write(ctx, planned.Tailnet, plan.RoleRendered, rendered))
	}
	return err
}

// writeCopy leaves the last copy of Headscale in place until there is a reading.
func (r *Reconciler) writeCopy(ctx context.Context, planned store.Plan) (err error) {
	snapshot := planned.Input.Snapshot
	if snapshot.Reading == nil {
		return nil
	}
	r.mu.Lock()
	last := r.copies[planned.Tailnet.Name]
	r.mu.Unlock()
	if last.tailnet != planned.Tailnet.UID || last.version != snapshot.Version {
		last = encodedCopy{tailnet: planned.Tailnet.UID, version: snapshot.Version}
		last.ConfigMap, err = headscalecopy.ConfigMap(planned.Tailnet, r.Cluster.Namespace, snapshot.Reading)
		if err != nil {
			return err
		}
		r.mu.Lock()
		r.copies[planned.Tailnet.Name] = last
		r.mu.Unlock()
	}
	_, err = kube.Apply(ctx, r.Cluster, last.ConfigMap)
	return err
}

// write writes one of a Tailnet's ConfigMaps, which may be nil, and
// removes the others that have its role, unless one was made the base.
func (r *Reconciler) write(
	ctx context.Context, tailnet *v1alpha1.Tailnet, role string, desired *corev1.ConfigMap,
) error {
	if desired != nil {
		if _, err := kube.Apply(ctx, r.Cluster, desired); err != nil {
			return err
		}
	}
	labels := plan.TailnetRef(tailnet.Name).Labels()
	labels[plan.LabelRole] = role
	existing, err := kube.Items(ctx, r.Cluster, &corev1.ConfigMapList{},
		client.InNamespace(r.Cluster.Namespace), client.MatchingLabels(labels), client.UnsafeDisableDeepCopy)
	for _, other := range existing {
		name := other.GetName()
		if name != tailnet.Spec.Policy.BaseConfigMap && (desired == nil || name != desired.Name) {
			err = errors.Join(err, r.Cluster.Remove(ctx, other))
		}
	}
	return err
}

// Failure says why a Tailnet's ConfigMaps could not be written, or is empty.
func (r *Reconciler) Failure(tailnet string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[tailnet]
}

func (r *Reconciler) noteFailure(tailnet string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was := r.failures[tailnet]
	delete(r.failures, tailnet)
	if err != nil {
		r.failures[tailnet] = err.Error()
	}
	if r.failures[tailnet] != was {
		r.Failed.Fire("", tailnet)
	}
}
