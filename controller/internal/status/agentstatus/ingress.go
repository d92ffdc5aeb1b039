package agentstatus

import (
	"cmp"
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

type ingress struct {
	report
	*v1alpha1.TailnetIngress
	part  *plan.Ingress
	files Files
}

// FillIngress updates the status of an ingress.
func FillIngress(object *v1alpha1.TailnetIngress, facts Facts, files Files) {
	s := &object.Status
	in := &ingress{TailnetIngress: object, part: facts.Entry.Ingress, files: files}
	in.report = report{Facts: facts, agent: &in.part.Agent, role: in.reportExposes}
	in.status = common{
		observedGeneration: &s.ObservedGeneration,
		servedGeneration:   &s.ServedGeneration,
		conditions:         &s.Conditions,
		tailnet:            &s.Tailnet,
		tag:                &s.Tag,
		hostname:           &s.Hostname,
		nodeID:             &s.NodeID,
		names:              &s.Hosts,
		addresses:          &s.TailnetIPs,
		replicas:           &s.Replicas,
		readyReplicas:      &s.ReadyReplicas,
	}
	in.fill()
}

// backendsOf yields a target's own backend and then those of its routes, under
// the keys of the plan's CABundles.
func backendsOf(target envelope.TargetStatus) iter.Seq2[string, envelope.TargetStatus] {
	return func(yield func(string, envelope.TargetStatus) bool) {
		more := yield(target.Name, target)
		for i := 0; more && i < len(target.Routes); i++ {
			more = yield(plan.RouteKey(target.Name, i), target.Routes[i])
		}
	}
}

// reportBackends adds the probes of an expose's backends to all. The expose is
// reachable if each of them is.
func (in *ingress) reportBackends(expose *v1alpha1.ExposeStatus, agent *envelope.Status, all *probes) {
	target := probeOf(agent, expose.Name)
	target.Name = expose.Name
	for key, probe := range backendsOf(target) {
		what := "the backend " + expose.Backend
		reason := v1alpha1.ReasonUnreachable
		if key != expose.Name {
			what = "the route " + probe.Name
		}
		if probe.Probe == envelope.ProbeTLSFailed {
			reason = v1alpha1.ReasonBackendTLSFailed
		}
		failure := condition.Becausef(reason, "%s of the expose %s: %s", what, expose.Name, probe.Message)
		if b := in.files.Bundles[key]; b.Problem.Exists() {
			probe.Probe = envelope.ProbeTLSFailed
			failure = b.Problem
		}
		switch reachable := all.add(probe.Probe, failure); {
		case reachable != nil && !*reachable:
			expose.Reachable = reachable
			expose.Reason = cmp.Or(expose.Reason, failure.Reason)
		case key == expose.Name, expose.Backend == "" && expose.Reachable == nil:
			expose.Reachable = reachable
		}
	}
}

func (in *ingress) reportExposes(agent *envelope.Status) plan.Problem {
	s := &in.Status
	s.DNSName = ""
	s.Exposes = nil
	if in.part.Withdrawn {
		s.TLSSecretName = ""
		s.TLSNotAfter = nil
		return plan.Problem{}
	}
	s.DNSName = in.part.DNSName
	in.reportTLS()
	var all probes
	for i, expose := range in.part.Exposes {
		in.reportBackends(&expose, agent, &all)
		if c := in.files.Certificate; c != nil && in.Spec.Exposes[i].Mode == v1alpha1.ExposeModeHTTP {
			expose.TLSReady = new(!c.Problem.Exists())
			expose.Reason = cmp.Or(c.Problem.Reason, expose.Reason)
		}
		s.Exposes = append(s.Exposes, expose)
	}
	all.pending = all.pending || agent == nil
	unreachable := all.setCondition(&in.conditions, v1alpha1.ConditionBackendsReachable)
	if in.Suspended() {
		return condition.Because(v1alpha1.ReasonSuspended, "the agent refuses everyone, and keeps its node; "+
			"unset spec.suspend, or if the ingress was made for an Ingress or a Service, see the events of that")
	}
	if in.part.PolicyEnforced {
		return cmp.Or(in.conditions.Failure(v1alpha1.ConditionPolicyGranted), unreachable)
	}
	return unreachable
}

func (in *ingress) reportTLS() {
	s := &in.Status
	switch c := in.files.Certificate; {
	case in.part.Markers.HTTPConfig == "":
		if in.files.Bundles != nil {
			s.TLSSecretName = ""
			s.TLSNotAfter = nil
		}
		in.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionTrue,
			condition.Because(v1alpha1.ReasonNotNeeded, "no expose is HTTP"))
	case c != nil:
		s.TLSSecretName = in.part.TLS.SecretName
		s.TLSNotAfter = c.NotAfter
		in.conditions.SetFromProblem(v1alpha1.ConditionTLSReady, c.Problem, v1alpha1.ReasonReady,
			"the certificate covers all names")
	case in.part.Problem.Reason == v1alpha1.ReasonTLSSecretMissing:
		in.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionFalse, in.part.Problem)
	default:
		in.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionUnknown,
			condition.Because(v1alpha1.ReasonNotObserved, "the certificate was not looked at; see the condition Ready"))
	}
}
