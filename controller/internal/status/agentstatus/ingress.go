package agentstatus

import (
	"cmp"
	"crypto/x509"
	"slices"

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

// reportBackends adds the probes of an expose's backends to all. The expose is
// reachable if each of them is.
func (in *ingress) reportBackends(expose *plan.Expose, agent *envelope.Status, all *probes) {
	for _, backend := range in.part.Backends {
		if !slices.Contains(expose.Backends, backend.Name) {
			continue
		}
		probe := probeOfBackend(agent, backend.Name)
		reason := v1alpha1.ReasonUnreachable
		if probe.Probe == envelope.ProbeTLSFailed {
			reason = v1alpha1.ReasonBackendTLSFailed
		}
		of := "the expose " + expose.Name
		if in.part.Source.Kind == plan.KindIngress {
			of = expose.DNSName
		}
		failure := condition.Becausef(reason, "the backend %s of %s: %s", backend.Label, of, probe.Message)
		if bundle := in.files.bundles[backend.Name]; bundle.problem.Exists() {
			probe.Probe = envelope.ProbeTLSFailed
			failure = bundle.problem
		}
		switch reachable := all.add(probe.Probe, failure); {
		case reachable != nil && !*reachable:
			expose.Reachable = reachable
			expose.Reason = cmp.Or(expose.Reason, failure.Reason)
		case expose.Reachable == nil:
			expose.Reachable = reachable
		}
	}
}

// reportTenantsBackends is for a Gateway, which is ready whatever the backends of its routes do.
func (in *ingress) reportTenantsBackends(agent *envelope.Status) {
	all := probes{pending: agent == nil}
	for _, b := range cmp.Or(agent, &envelope.Status{}).Backends {
		if b.Probe != envelope.ProbePending {
			all.add(b.Probe, plan.Problem{
				Reason:  v1alpha1.ReasonUnreachable,
				Message: "the backend " + b.Name + ": " + b.Message,
			})
		}
	}
	all.setCondition(&in.conditions, v1alpha1.ConditionBackendsReachable)
}

func probeOfBackend(agent *envelope.Status, name string) envelope.BackendStatus {
	if agent == nil {
		return envelope.BackendStatus{Probe: envelope.ProbePending}
	}
	switch i := slices.IndexFunc(agent.Backends, func(b envelope.BackendStatus) bool { return b.Name == name }); {
	case i >= 0:
		return agent.Backends[i]
	case agent.Omitted > 0:
		return envelope.BackendStatus{Probe: envelope.ProbeDisabled}
	}
	return envelope.BackendStatus{Probe: envelope.ProbePending}
}

// certificateProblem is for an HTTP expose whose files were looked at.
func (in *ingress) certificateProblem(expose plan.Expose) plan.Problem {
	problem := expose.Uncovered
	// The agent gives a host without a certificate of its own any other that covers it, such as a wildcard.
	coversIt := func(leaf *x509.Certificate) bool { return covers(leaf, expose.DNSName) }
	if problem.Reason == v1alpha1.ReasonTLSSecretMissing && slices.ContainsFunc(in.files.usable, coversIt) {
		problem = plan.Problem{}
	}
	for _, name := range expose.Certificates {
		problem = cmp.Or(problem, in.files.certificates[name].problem)
	}
	return problem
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
	var all probes
	var noCertificate plan.Problem
	for _, expose := range in.part.Exposes {
		if len(expose.Backends) > 0 {
			in.reportBackends(&expose, agent, &all)
		}
		if expose.NeedsCertificate && in.files.Data != nil {
			problem := in.certificateProblem(expose)
			noCertificate = cmp.Or(noCertificate, problem)
			expose.TLSReady = new(!problem.Exists())
			expose.Reason = cmp.Or(problem.Reason, expose.Reason)
		}
		s.Exposes = append(s.Exposes, expose.ExposeStatus)
	}
	in.reportTLS(noCertificate)
	all.pending = all.pending || agent == nil
	var unreachable plan.Problem
	if in.part.Gateway == nil {
		unreachable = all.setCondition(&in.conditions, v1alpha1.ConditionBackendsReachable)
	} else {
		in.reportTenantsBackends(agent)
	}
	if in.Suspended() {
		return condition.Because(v1alpha1.ReasonSuspended, "the agent refuses everyone, and keeps its node; "+
			"unset spec.suspend, or if the ingress was made for another object, see the events of that")
	}
	problem := cmp.Or(noCertificate, unreachable, in.part.LostHost, in.files.unloadedLeaf(in.part, agent))
	if in.part.PolicyEnforced {
		return cmp.Or(in.conditions.Failure(v1alpha1.ConditionPolicyGranted), problem)
	}
	return problem
}

func (in *ingress) reportTLS(problem plan.Problem) {
	s := &in.Status
	inspected := in.files.Data != nil
	if inspected {
		s.TLSSecretName = in.part.TLSSecretName()
		s.TLSNotAfter = in.files.NotAfter
	}
	isHTTP := func(expose v1alpha1.Expose) bool { return expose.Mode == v1alpha1.ExposeModeHTTP }
	switch {
	case in.part.Gateway != nil:
		in.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionTrue,
			condition.Because(v1alpha1.ReasonNotNeeded, "the Gateway's listeners tell of their certificates"))
	case !slices.ContainsFunc(in.Spec.Exposes, isHTTP):
		in.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionTrue,
			condition.Because(v1alpha1.ReasonNotNeeded, "no expose is HTTP"))
	case inspected:
		in.conditions.SetFromProblem(v1alpha1.ConditionTLSReady, problem, v1alpha1.ReasonReady,
			"the certificate covers all names")
	default:
		in.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionUnknown,
			condition.Because(v1alpha1.ReasonNotObserved, "the certificate was not looked at; see the condition Ready"))
	}
}
