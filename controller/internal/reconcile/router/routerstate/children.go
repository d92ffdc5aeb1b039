package routerstate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

func child[T plan.Object](r *Replica, kind, name string) T {
	object, _ := r.Children[receipt.Child{Kind: kind, Name: name}].(T)
	return object
}

// Config returns the ConfigMap with the envelopes, or nil.
func (r *Replica) Config() *corev1.ConfigMap {
	return child[*corev1.ConfigMap](r, receipt.KindConfigMap, r.Names.Config)
}

// KeySecret returns the Secret from which the Pod takes its key, or nil.
func (r *Replica) KeySecret() *corev1.Secret {
	return child[*corev1.Secret](r, receipt.KindSecret, r.Names.KeySecret)
}

// StatefulSet returns the replica's workload, or nil.
func (r *Replica) StatefulSet() *appsv1.StatefulSet {
	return child[*appsv1.StatefulSet](r, receipt.KindStatefulSet, r.Names.Workload)
}

// Budget returns the router's PodDisruptionBudget, or nil.
func (r *Replica) Budget() *policyv1.PodDisruptionBudget {
	return child[*policyv1.PodDisruptionBudget](r, receipt.KindBudget, r.Names.Workload)
}

// DNSService returns the Service that Pods query, or nil.
func (r *Replica) DNSService() *corev1.Service {
	return child[*corev1.Service](r, receipt.KindService, r.Names.DNSService)
}

// LoadBalancer returns the load balancer's Service, or nil.
func (r *Replica) LoadBalancer() *corev1.Service {
	return child[*corev1.Service](r, receipt.KindService, r.Names.LoadBalancer)
}

// ReceiptChild names the ConfigMap of the receipt.
func (r *Replica) ReceiptChild() receipt.Child {
	return receipt.Child{Kind: receipt.KindConfigMap, Name: r.Names.Receipt}
}

// SetReceipt takes in the object that has the receipt's name, which may be nil. The earliest replica
// with an identity gives the router its own.
func (r *Replica) SetReceipt(stored plan.Object) {
	if stored == nil {
		return
	}
	uid := r.Router.Object.UID
	r.Receipt, r.ReceiptProblem = receipt.Read(stored.(*corev1.ConfigMap), uid)
	if r.Receipt != nil {
		r.Children[r.ReceiptChild()] = stored
		r.Router.Identity = cmp.Or(r.Router.Identity, &r.Receipt.Identity)
		r.Record.MintedKey = cmp.Or(r.Record.MintedKey, r.Receipt.MintedKey)
	} else if !receipt.MadeFor(stored, uid) {
		r.Foreign = append(r.Foreign, r.ReceiptChild().String())
	}
}

// SetReceipted takes in the objects that have the names in the receipt.
func (r *Replica) SetReceipted(found map[receipt.Child]plan.Object) {
	var faults []string
	for _, item := range r.Receipt.Objects {
		switch object := found[item.Child]; {
		case object == nil:
			faults = append(faults, "the "+item.String()+" is gone")
		case object.GetUID() != item.UID:
			faults = append(faults, "the "+item.String()+" is not the one that was created")
			r.Foreign = append(r.Foreign, item.String())
		default:
			r.Children[item.Child] = object
		}
	}
	if faults != nil {
		r.Damage = condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"%s. Nothing is replaced: %s, or delete the ConfigMap %s and resume the creation",
			strings.Join(faults, "; "), receipt.ReplaceHint(r.Number), r.Names.Receipt)
	}
}

// SetLabelled takes in the objects that have the labels of a replica without a receipt.
func (r *Replica) SetLabelled(found map[receipt.Child]plan.Object) {
	maps.Copy(r.Children, found)
	// Whatever its labels say, the admin's own key is not ours.
	if ref := r.Router.Object.Spec.AuthKeySecretRef; ref != nil {
		secret := child[*corev1.Secret](r, receipt.KindSecret, ref.Name)
		if secret != nil && secret.Annotations[receipt.AnnotationIdentity] == "" {
			delete(r.Children, receipt.Child{Kind: receipt.KindSecret, Name: ref.Name})
		}
	}
	r.Router.Identity = cmp.Or(r.Router.Identity, r.unreceiptedIdentity())
}

// unreceiptedIdentity is what the objects were created with. If none says, the
// status has what a key or a node is bound to.
func (r *Replica) unreceiptedIdentity() *receipt.Identity {
	for _, c := range r.sortedChildren() {
		if id := receipt.IdentityOn(r.Children[c]); id != nil {
			return id
		}
	}
	status := r.Router.found
	if !r.Begun() || status.Tailnet == "" {
		return nil
	}
	id := receipt.IdentityOf(r.Router.Object, "")
	id.Tailnet = status.Tailnet
	id.Hostname = status.Hostname
	id.Tags = status.Tags
	return &id
}

func (r *Replica) sortedChildren() []receipt.Child {
	return slices.SortedFunc(maps.Keys(r.Children), func(a, b receipt.Child) int {
		return cmp.Compare(a.String(), b.String())
	})
}
