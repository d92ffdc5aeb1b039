package gatewayapi

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// policyFor returns the BackendTLSPolicy of a Service's port, or nil. One that names the port comes before one
// for the whole Service, and then the oldest. Each policy of the Service gets its status for this Gateway.
func (g *gateway) policyFor(service types.NamespacedName, port string) *gwv1.BackendTLSPolicy {
	winners := map[gwv1.SectionName]*gwv1.BackendTLSPolicy{}
	for _, policy := range g.policies[service] {
		var rival *gwv1.BackendTLSPolicy
		for _, target := range policy.Spec.TargetRefs {
			section := ptr.Deref(target.SectionName, "")
			switch {
			case string(target.Name) != service.Name || target.Kind != plan.KindService:
			case winners[section] == nil:
				winners[section] = policy
			case winners[section] != policy:
				rival = winners[section]
			}
		}
		if _, known := g.secured[policy]; !known {
			g.readPolicy(policy, rival)
		}
	}
	return cmp.Or(winners[gwv1.SectionName(port)], winners[""])
}

// readPolicy notes a policy's settings, or nil if they are invalid.
func (g *gateway) readPolicy(policy, rival *gwv1.BackendTLSPolicy) {
	spec := policy.Spec.Validation
	settings := &envelope.BackendTLS{ServerName: string(spec.Hostname), Client: g.client}
	for _, name := range spec.SubjectAltNames {
		settings.AltNames = append(settings.AltNames, cmp.Or(string(name.Hostname), string(name.URI)))
	}
	var refs []reference
	for _, ref := range spec.CACertificateRefs {
		refs = append(refs,
			reference{ref.Group, plan.Ref{Kind: string(ref.Kind), Namespace: policy.Namespace, Name: string(ref.Name)}})
	}
	var refused, unresolved plan.Problem
	settings.CAFile, unresolved = g.bundle(RefOf(policy), refs, string(gwv1.BackendTLSPolicyReasonInvalidKind))
	settings.SystemRoots = len(refs) == 0 &&
		ptr.Deref(spec.WellKnownCACertificates, "") == gwv1.WellKnownCACertificatesSystem
	if settings.CAFile == "" && !settings.SystemRoots {
		refused = problemf(gwv1.BackendTLSPolicyReasonNoValidCACertificate, "there is no CA to verify the backend with")
	} else if err := (envelope.Backend{Name: "any", Address: "any:1", TLS: settings}).Validate(); err != nil {
		refused = problemf(gwv1.PolicyReasonInvalid, "%.300v", err)
	}
	g.secured[policy] = settings
	if refused.Exists() {
		g.secured[policy] = nil
	}
	if rival != nil {
		refused = problemf(gwv1.PolicyReasonConflicted, "the older BackendTLSPolicy %s has the same target", rival.Name)
	}
	status := g.statusOf(policy)
	status.Parents = append(status.Parents, ParentStatus{
		Ref: gwv1.ParentReference{
			Group:     new(gwv1.Group(gwv1.GroupName)),
			Kind:      new(gwv1.Kind(KindGateway)),
			Namespace: new(gwv1.Namespace(g.ref.Namespace)),
			Name:      gwv1.ObjectName(g.ref.Name),
		},
		Conditions: []metav1.Condition{unless(typeAccepted, refused), unless(typeResolvedRefs, unresolved)},
	})
}
