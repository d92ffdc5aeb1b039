package gateway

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
	"github.com/tailmoor/tailmoor/controller/plan"
)

// holdings are what exists of a gateway.
type holdings struct {
	// receipt is nil if there is none, or if receiptProblem says what is wrong with it.
	receipt        *receipt
	receiptProblem plan.Problem
	// children were made for this gateway: they have the receipt's UIDs or,
	// without one, the gateway's label. The receipt is among them.
	children map[child]client.Object
	// strangers have taken the place of the receipt or of an object in it.
	strangers []string
	// damage tells of the receipt's objects that are gone or replaced.
	damage plan.Problem
	// identity is nil until something has been created.
	identity *identity
}

// begun reports whether anything was ever made for the gateway.
func (p *pass) begun() bool {
	return len(p.children) > 0 || p.status.MintedKey != nil || p.status.NodeID != ""
}

// survey finds the holdings, and puts into the status the claims that they come to.
func (p *pass) survey(ctx context.Context) error {
	p.children = map[child]client.Object{}
	own := child{kindConfigMap, p.names.Receipt}
	stored, err := p.get(ctx, own)
	if err != nil {
		return err
	}
	if stored != nil {
		p.receipt, p.receiptProblem = readReceipt(stored.(*corev1.ConfigMap), p.gw.UID)
		if p.receipt == nil && !madeFor(stored, p.gw.UID) {
			p.strangers = append(p.strangers, own.String())
		}
	}
	if p.receipt != nil {
		p.children[own], p.identity = stored, &p.receipt.Identity
		p.status.MintedKey = cmp.Or(p.status.MintedKey, p.receipt.MintedKey)
		err = p.findReceipted(ctx)
	} else {
		err = p.findLabelled(ctx)
		p.identity = p.unreceiptedIdentity()
	}
	p.claim()
	return err
}

// claim pins the plan to the identity, or frees it if there is none.
func (p *pass) claim() {
	id := cmp.Or(p.identity, &identity{})
	p.status.Tailnet, p.status.Hostname, p.status.Tags = id.Tailnet, id.Hostname, id.Tags
}

func (p *pass) findReceipted(ctx context.Context) error {
	var faults []string
	for _, item := range p.receipt.Objects {
		switch object, err := p.get(ctx, item.child); {
		case err != nil:
			return err
		case object == nil:
			faults = append(faults, "the "+item.String()+" is gone")
		case object.GetUID() != item.UID:
			faults, p.strangers = append(faults, "the "+item.String()+" is not the one that was created"), append(p.strangers, item.String())
		default:
			p.children[item.child] = object
		}
	}
	if faults != nil {
		p.damage = because(v1alpha1.ReasonFreshBlocked, "%s. Nothing is replaced: %s, or delete the ConfigMap %s and resume the creation",
			strings.Join(faults, "; "), startOver, p.names.Receipt)
	}
	return nil
}

func (p *pass) findLabelled(ctx context.Context) error {
	for name, kind := range kinds {
		if kind.list == nil {
			object, err := p.get(ctx, child{name, p.names.Workload})
			if err != nil {
				return err
			}
			if object != nil && madeFor(object, p.gw.UID) {
				p.children[child{name, p.names.Workload}] = object
			}
			continue
		}
		objects, err := kube.Items(ctx, p.Cluster.Live, kind.list.DeepCopyObject().(client.ObjectList),
			client.InNamespace(p.Cluster.Namespace), client.MatchingLabels{plan.LabelGatewayUID: string(p.gw.UID)})
		if err != nil {
			return fmt.Errorf("listing the kind %s: %w", name, err)
		}
		for _, object := range objects {
			p.children[child{name, object.GetName()}] = object
		}
	}
	// Whatever its labels say, the admin's own key is not ours.
	if ref := p.gw.Spec.AuthKeySecretRef; ref != nil {
		if secret := ours[*corev1.Secret](p, kindSecret, ref.Name); secret != nil && secret.Annotations[annotationIdentity] == "" {
			delete(p.children, child{kindSecret, ref.Name})
		}
	}
	return nil
}

// unreceiptedIdentity is what the objects were created with. If none says, the
// status has what a key or a node is bound to.
func (p *pass) unreceiptedIdentity() *identity {
	for _, c := range p.sortedChildren() {
		var id identity
		if json.Unmarshal([]byte(p.children[c].GetAnnotations()[annotationIdentity]), &id) == nil && id.Tailnet != "" {
			return &id
		}
	}
	if !p.begun() || p.status.Tailnet == "" {
		return nil
	}
	id := identityOf(p.gw, "")
	id.Tailnet, id.Hostname, id.Tags = p.status.Tailnet, p.status.Hostname, p.status.Tags
	return &id
}

func (p *pass) sortedChildren() []child {
	return slices.SortedFunc(maps.Keys(p.children), func(a, b child) int { return cmp.Compare(a.String(), b.String()) })
}
