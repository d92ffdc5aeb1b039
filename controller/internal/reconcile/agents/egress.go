package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
	"github.com/tailmoor/tailmoor/envelope"
)

type egress struct {
	v1alpha1.TailnetEgress
	part *plan.Egress
	// conflict tells of the first target whose Service is someone else's.
	conflict string
}

func (eg *egress) object() client.Object { return &eg.TailnetEgress }
func (eg *egress) tailnet() string       { return eg.Spec.TailnetRef.Name }

func (eg *egress) status() commonStatus {
	s := &eg.Status
	return commonStatus{
		observedGeneration: &s.ObservedGeneration, conditions: &s.Conditions, tailnet: &s.Tailnet,
		tag: &s.Tag, hostname: &s.Hostname, nodeID: &s.NodeID, names: &s.Aliases, addresses: &s.TailnetIPs,
		replicas: &s.Replicas, readyReplicas: &s.ReadyReplicas,
	}
}

func (eg *egress) take(entry store.Entry) *plan.Agent {
	eg.part = entry.Egress
	return &eg.part.Agent
}

// prepare removes the Services of targets that have gone. That takes access
// away, so it waits for nothing. Nor does finding the names that are taken.
func (eg *egress) prepare(ctx context.Context, p *pass) (needs, error) {
	err := eg.pruneServices(ctx, p, eg.part.Targets)
	if err == nil {
		err = eg.eachService(func(service *corev1.Service) error {
			_, err := kube.Current(ctx, p.Cluster, service)
			return err
		})
	}
	return needs{hold: eg.part.Provisional}, err
}

func (eg *egress) installed(ctx context.Context, p *pass) error {
	return eg.eachService(func(service *corev1.Service) error {
		_, err := kube.Apply(ctx, p.Cluster, service)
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

func (eg *egress) withdraw(ctx context.Context, p *pass, _ bool) error {
	return eg.pruneServices(ctx, p, nil)
}

func (eg *egress) pruneServices(ctx context.Context, p *pass, keep []plan.EgressTarget) error {
	if p.ref.Namespace != p.Cluster.Namespace {
		return nil
	}
	services, err := kube.Items(ctx, p.Cluster, &corev1.ServiceList{},
		client.InNamespace(p.ref.Namespace), client.MatchingLabels(p.ref.Labels()))
	for _, service := range services {
		if !slices.ContainsFunc(keep, func(target plan.EgressTarget) bool { return target.Name == service.GetName() }) {
			err = errors.Join(err, p.Cluster.Remove(ctx, service))
		}
	}
	return err
}

func (eg *egress) report(p *pass, agent *envelope.Status) plan.Problem {
	eg.Status.Targets = nil
	if eg.part.Withdrawn {
		return plan.Problem{}
	}
	var all probes
	var ungranted plan.Problem
	reading := p.Headscale.Get(p.entry.Tailnet.Name).Reading
	for i, target := range eg.part.Targets {
		probe := probeOf(agent, target.Name)
		spec := eg.Spec.Targets[i]
		status := v1alpha1.TargetStatus{Name: target.Name, ListenPort: target.ListenPort}
		if route := cmp.Or(probe.Route, target.Route); route.IsValid() {
			status.Route = route.String()
		}
		if agent != nil && (probe.Probe != envelope.ProbePending || probe.Route.IsValid()) {
			status.Present = new(probe.Route.IsValid())
		}
		// What Headscale has against a target explains more than a failed probe does.
		cause := target.Problem
		if !cause.Exists() && probe.Resolved.IsValid() && reading != nil {
			cause = reading.DiagnoseTarget(eg.part.Tag, spec, probe.Resolved)
		}
		if probe.Probe == envelope.ProbeReachable {
			cause = plan.Problem{} // The last reading is behind.
		}
		failure := cmp.Or(cause, probeFailure(probe))
		failure.Message = fmt.Sprintf("the target %s (%s, port %d): %s",
			target.Name, spec.Address, spec.Port, failure.Message)
		status.Reachable = all.add(probe.Probe, failure)
		if cause.Exists() || status.Reachable != nil && !*status.Reachable {
			status.Reason = failure.Reason
		}
		if cause.Exists() {
			ungranted = cmp.Or(ungranted, failure)
		}
		eg.Status.Targets = append(eg.Status.Targets, status)
	}
	if reading == nil || reading.Policy == nil {
		why := cmp.Or(p.entry.Headscale.Message, "Headscale's policy could not be read")
		p.conditions.Set(v1alpha1.ConditionRoutesGranted, metav1.ConditionUnknown,
			condition.Because(v1alpha1.ReasonNotObserved, why))
	} else {
		p.conditions.SetFromProblem(v1alpha1.ConditionRoutesGranted, ungranted, v1alpha1.ReasonGranted,
			"every known target has a route and a grant")
	}
	return cmp.Or(eg.reportConflict(p), ungranted, all.setCondition(&p.conditions, v1alpha1.ConditionTargetsReachable))
}

func probeFailure(probe envelope.TargetStatus) plan.Problem {
	if probe.Probe == envelope.ProbeNameUnresolved {
		return condition.Because(v1alpha1.ReasonNameUnresolved, probe.Message)
	}
	return condition.Because(v1alpha1.ReasonUnreachable, probe.Message)
}

func (eg *egress) reportConflict(p *pass) plan.Problem {
	if eg.conflict == "" {
		p.conditions.Set(v1alpha1.ConditionServiceConflict, metav1.ConditionFalse,
			condition.Because(v1alpha1.ReasonNoOverlap, "no target's name is another Service's"))
		return plan.Problem{}
	}
	conflict := condition.Because(v1alpha1.ReasonServiceConflict, eg.conflict)
	p.conditions.Set(v1alpha1.ConditionServiceConflict, metav1.ConditionTrue, conflict)
	return conflict
}
