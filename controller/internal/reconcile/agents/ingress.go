package agents

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
	"github.com/tailmoor/tailmoor/envelope"
)

type ingress struct {
	v1alpha1.TailnetIngress
	part *plan.Ingress
	// certificate is nil unless it was looked at. bundles has the keys of the plan's CABundles.
	certificate *certificate
	bundles     map[string]bundle
}

func (in *ingress) object() client.Object { return &in.TailnetIngress }
func (in *ingress) tailnet() string       { return in.Spec.TailnetRef.Name }

func (in *ingress) status() commonStatus {
	s := &in.Status
	return commonStatus{
		observedGeneration: &s.ObservedGeneration, conditions: &s.Conditions, tailnet: &s.Tailnet,
		tag: &s.Tag, hostname: &s.Hostname, nodeID: &s.NodeID, names: &s.Hosts, addresses: &s.TailnetIPs,
		replicas: &s.Replicas, readyReplicas: &s.ReadyReplicas,
	}
}

func (in *ingress) take(entry store.Entry) *plan.Agent {
	in.part = entry.Ingress
	return &in.part.Agent
}

func (in *ingress) prepare(ctx context.Context, p *pass) (needs, error) {
	var wanted []kube.Reference
	if in.part.TLS != nil {
		wanted = append(wanted, kube.Reference{Secret: true, Name: in.part.TLS.SecretName})
	}
	for _, ref := range in.part.CABundles {
		wanted = append(wanted, kube.Reference{Name: ref.Name})
	}
	found, err := p.References.Read(ctx, p.key(), wanted)
	if err != nil {
		return needs{}, err
	}
	wantsCertificate := in.part.TLS != nil && in.part.TLS.Certificate != nil
	if !wantsCertificate && in.Status.TLSSecretName == plan.CertificateName(in.Name) {
		if err := removeCertificate(ctx, p); err != nil {
			return needs{}, err
		}
	}
	n := needs{lags: in.lags}
	if tls := in.part.TLS; tls != nil {
		in.certificate, err = obtainCertificate(ctx, p, tls, found[wanted[0]])
		if err != nil {
			return needs{}, err
		}
		n.missing = in.certificate.problem
		n.files = in.certificate.files
		// New names wait for a certificate that has them.
		n.hold = n.missing.Reason == v1alpha1.ReasonTLSCertificateMismatch ||
			n.missing.Reason == v1alpha1.ReasonTLSCertificatePending
	}
	in.bundles = map[string]bundle{}
	for _, key := range slices.Sorted(maps.Keys(in.part.CABundles)) {
		ref := in.part.CABundles[key]
		b := inspectBundle(ref, found[kube.Reference{Name: ref.Name}])
		in.bundles[key] = b
		n.missing = cmp.Or(n.missing, b.problem)
		n.files += " " + b.digest
	}
	return n, nil
}

func (in *ingress) lags(agent *envelope.Status) bool {
	c := in.certificate
	usable := c != nil && !c.problem.Exists()
	if usable && (agent.Certificate == nil || !condition.Sees(&agent.Certificate.FileStatus, c.digest)) {
		return true
	}
	for _, target := range agent.Targets {
		for key, backend := range backendsOf(target) {
			b := in.bundles[key]
			has := backend.CABundle
			invalid := b.problem.Exists()
			if has != nil && (invalid && has.Error == "" || !invalid && !condition.Sees(has, b.digest)) {
				return true
			}
		}
	}
	return false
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
		if b := in.bundles[key]; b.problem.Exists() {
			probe.Probe = envelope.ProbeTLSFailed
			failure = b.problem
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

func (in *ingress) installed(context.Context, *pass) error { return nil }

func (in *ingress) withdraw(ctx context.Context, p *pass, hadChildren bool) error {
	p.References.Forget(p.key())
	// A Certificate is made after the other children and removed before them,
	// so that an object without any needs no uncached look for one.
	if !hadChildren {
		return nil
	}
	return removeCertificate(ctx, p)
}

func (in *ingress) report(p *pass, agent *envelope.Status) plan.Problem {
	s := &in.Status
	s.DNSName = ""
	s.Exposes = nil
	if in.part.Withdrawn {
		s.TLSSecretName = ""
		s.TLSNotAfter = nil
		return plan.Problem{}
	}
	s.DNSName = in.part.DNSName
	in.reportTLS(p)
	var all probes
	for i, expose := range in.part.Exposes {
		in.reportBackends(&expose, agent, &all)
		if c := in.certificate; c != nil && in.Spec.Exposes[i].Mode == v1alpha1.ExposeModeHTTP {
			expose.TLSReady = new(!c.problem.Exists())
			expose.Reason = cmp.Or(c.problem.Reason, expose.Reason)
		}
		s.Exposes = append(s.Exposes, expose)
	}
	all.pending = all.pending || agent == nil
	unreachable := all.setCondition(&p.conditions, v1alpha1.ConditionBackendsReachable)
	if in.Suspended() {
		return condition.Because(v1alpha1.ReasonSuspended, "the agent refuses everyone, and keeps its node; "+
			"unset spec.suspend, or if the ingress was made for an Ingress or a Service, see the events of that")
	}
	if in.part.PolicyEnforced {
		return cmp.Or(p.conditions.Failure(v1alpha1.ConditionPolicyGranted), unreachable)
	}
	return unreachable
}

func (in *ingress) reportTLS(p *pass) {
	s := &in.Status
	switch c := in.certificate; {
	case in.part.Markers.HTTPConfig == "":
		if in.bundles != nil {
			s.TLSSecretName = ""
			s.TLSNotAfter = nil
		}
		p.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionTrue,
			condition.Because(v1alpha1.ReasonNotNeeded, "no expose is HTTP"))
	case c != nil:
		s.TLSSecretName = in.part.TLS.SecretName
		s.TLSNotAfter = c.notAfter
		p.conditions.SetFromProblem(v1alpha1.ConditionTLSReady, c.problem, v1alpha1.ReasonReady,
			"the certificate covers all names")
	case in.part.Problem.Reason == v1alpha1.ReasonTLSSecretMissing:
		p.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionFalse, in.part.Problem)
	default:
		p.conditions.Set(v1alpha1.ConditionTLSReady, metav1.ConditionUnknown,
			condition.Because(v1alpha1.ReasonNotObserved, "the certificate was not looked at; see the condition Ready"))
	}
}
