package agents

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

type egress struct {
	v1alpha1.TailnetEgress
	part *plan.Egress
	// conflict tells of the first target whose Service is someone else's.
	conflict string
}

func (eg *egress) object() client.Object { return &eg.TailnetEgress }
func (eg *egress) tailnet() string       { return eg.Spec.TailnetRef.Name }

func (eg *egress) conditions() *[]metav1.Condition { return &eg.Status.Conditions }

func (eg *egress) setObserved() { eg.Status.ObservedGeneration = eg.Generation }

func (eg *egress) claims() claims {
	s := eg.Status
	return claims{tailnet: s.Tailnet, tag: s.Tag, hostname: s.Hostname, names: s.Aliases}
}

func (eg *egress) fillStatus(rc *reconciliation, facts agentstatus.Facts) {
	agentstatus.FillEgress(&eg.TailnetEgress, facts, eg.conflict, rc.Headscale.Get(eg.tailnet()).Reading)
}

func (eg *egress) take(entry store.Entry) *plan.Agent {
	eg.part = entry.Egress
	return &eg.part.Agent
}

// prepare removes the Services of targets that have gone. That takes access
// away, so it waits for nothing. Nor does finding the names that are taken.
func (eg *egress) prepare(ctx context.Context, rc *reconciliation) (needs, error) {
	err := eg.pruneServices(ctx, rc, eg.part.Targets)
	if err == nil {
		err = eg.eachService(func(service *corev1.Service) error {
			_, err := kube.Current(ctx, rc.Cluster, service)
			return err
		})
	}
	return needs{hold: eg.part.Provisional}, err
}

func (eg *egress) unprepared(context.Context, *reconciliation) error { return nil }

func (eg *egress) installed(ctx context.Context, rc *reconciliation) error {
	return eg.eachService(func(service *corev1.Service) error {
		_, err := kube.Apply(ctx, rc.Cluster, service)
		return err
	})
}

// eachService visits the planned Services. One that is someone else's is noted,
// and holds up no other.
func (eg *egress) eachService(visit func(*corev1.Service) error) error {
	for _, target := range eg.part.Targets {
		eg.conflict = cmp.Or(eg.conflict, target.Conflict)
		if target.Service == nil {
			continue
		}
		err := visit(target.Service)
		if notOwned(err) {
			eg.conflict = cmp.Or(eg.conflict, err.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (eg *egress) withdraw(ctx context.Context, rc *reconciliation, _ bool) error {
	return eg.pruneServices(ctx, rc, nil)
}

func (eg *egress) pruneServices(ctx context.Context, rc *reconciliation, keep []plan.EgressTarget) error {
	if rc.ref.Namespace != rc.Cluster.Namespace {
		return nil
	}
	services, err := kube.Items(ctx, rc.Cluster, &corev1.ServiceList{},
		client.InNamespace(rc.ref.Namespace), client.MatchingLabels(rc.ref.Labels()))
	for _, service := range services {
		if !slices.ContainsFunc(keep, func(target plan.EgressTarget) bool { return target.Name == service.GetName() }) {
			err = errors.Join(err, rc.Cluster.Remove(ctx, service))
		}
	}
	return err
}
