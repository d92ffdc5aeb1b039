package router

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// resources are what exists of a replica.
type resources struct {
	// receipt is nil if there is none, or if receiptProblem says what is wrong with it.
	receipt        *receipt
	receiptProblem plan.Problem
	// children were made for this replica: they have the receipt's UIDs or,
	// without one, its labels. The receipt is among them.
	children map[child]client.Object
	// foreign names the objects that have taken the place of the receipt or of an object in it.
	foreign []string
	// damage tells of the receipt's objects that are gone or replaced.
	damage plan.Problem
}

// begun reports whether anything was ever made for the replica.
func (r *replica) begun() bool {
	return len(r.children) > 0 || r.record.MintedKey != nil || r.record.NodeID != ""
}

// discover finds the resources, and the identity if no earlier replica has given it.
func (r *replica) discover(ctx context.Context) error {
	r.children = map[child]client.Object{}
	own := child{kindConfigMap, r.names.Receipt}
	stored, err := r.get(ctx, own)
	if err != nil {
		return err
	}
	if stored != nil {
		r.receipt, r.receiptProblem = readReceipt(stored.(*corev1.ConfigMap), r.router.UID)
		if r.receipt == nil && !madeFor(stored, r.router.UID) {
			r.foreign = append(r.foreign, own.String())
		}
	}
	if r.receipt != nil {
		r.children[own] = stored
		r.identity = cmp.Or(r.identity, &r.receipt.Identity)
		r.record.MintedKey = cmp.Or(r.record.MintedKey, r.receipt.MintedKey)
		err = r.findReceipted(ctx)
	} else {
		err = r.findLabelled(ctx)
		r.identity = cmp.Or(r.identity, r.unreceiptedIdentity())
	}
	return err
}

// claim pins the plan to the identity, or frees it if there is none.
func (p *pass) claim() {
	id := cmp.Or(p.identity, &identity{})
	p.status.Tailnet = id.Tailnet
	p.status.Hostname = id.Hostname
	p.status.Tags = id.Tags
}

func (r *replica) findReceipted(ctx context.Context) error {
	var faults []string
	for _, item := range r.receipt.Objects {
		switch object, err := r.get(ctx, item.child); {
		case err != nil:
			return err
		case object == nil:
			faults = append(faults, "the "+item.String()+" is gone")
		case object.GetUID() != item.UID:
			faults = append(faults, "the "+item.String()+" is not the one that was created")
			r.foreign = append(r.foreign, item.String())
		default:
			r.children[item.child] = object
		}
	}
	if faults != nil {
		r.damage = condition.Becausef(v1alpha1.ReasonFreshBlocked,
			"%s. Nothing is replaced: %s, or delete the ConfigMap %s and resume the creation",
			strings.Join(faults, "; "), replaceHint(r.number), r.names.Receipt)
	}
	return nil
}

func (r *replica) findLabelled(ctx context.Context) error {
	for name, kind := range kinds {
		if kind.list == nil {
			object, err := r.get(ctx, child{name, r.names.Workload})
			if err != nil {
				return err
			}
			if object != nil && madeFor(object, r.router.UID) {
				r.children[child{name, r.names.Workload}] = object
			}
			continue
		}
		objects, err := kube.Items(ctx, r.Cluster.Live, kind.list.DeepCopyObject().(client.ObjectList),
			client.InNamespace(r.Cluster.Namespace), client.MatchingLabels{plan.LabelRouterUID: string(r.router.UID)})
		if err != nil {
			return fmt.Errorf("listing the kind %s: %w", name, err)
		}
		for _, object := range objects {
			if of, _ := plan.ReplicaOf(object); of.Replica == r.self().Replica {
				r.children[child{name, object.GetName()}] = object
			}
		}
	}
	// Whatever its labels say, the admin's own key is not ours.
	if ref := r.router.Spec.AuthKeySecretRef; ref != nil {
		secret := ours[*corev1.Secret](r, kindSecret, ref.Name)
		if secret != nil && secret.Annotations[annotationIdentity] == "" {
			delete(r.children, child{kindSecret, ref.Name})
		}
	}
	return nil
}

// unreceiptedIdentity is what the objects were created with. If none says, the
// status has what a key or a node is bound to.
func (r *replica) unreceiptedIdentity() *identity {
	for _, c := range r.sortedChildren() {
		var id identity
		if json.Unmarshal([]byte(r.children[c].GetAnnotations()[annotationIdentity]), &id) == nil && id.Tailnet != "" {
			return &id
		}
	}
	if !r.begun() || r.status.Tailnet == "" {
		return nil
	}
	id := identityOf(r.router, "")
	id.Tailnet = r.status.Tailnet
	id.Hostname = r.status.Hostname
	id.Tags = r.status.Tags
	return &id
}

func (r *replica) sortedChildren() []child {
	return slices.SortedFunc(maps.Keys(r.children), func(a, b child) int { return cmp.Compare(a.String(), b.String()) })
}
