package plan

import (
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// RoleCA is the LabelRole of the Secret that has the root of a Tailnet's built-in CA.
const RoleCA = "ca"

// builtInSource is the marker of an ingress whose certificates the built-in CA signs.
const builtInSource = "BuiltIn"

// maxLeaves keeps the built-in CA's certificates for one ingress within its Secret.
const maxLeaves = 512

const defaultOverlap = 90 * 24 * time.Hour

// CADomains returns those that the built-in CA's root is constrained to, in order.
func CADomains(dns v1alpha1.TailnetDNS) []string {
	all := sorted(append(DomainNames(dns), Zone(dns.IngressNameTemplate), dns.MagicDNSDomain))
	return slices.DeleteFunc(slices.Clone(all), func(domain string) bool {
		isUnder := func(other string) bool { return strings.HasSuffix(domain, "."+other) }
		return domain == "" || slices.ContainsFunc(all, isUnder)
	})
}

// CAOverlap returns for how long after a rotation the root from before it goes on working.
func CAOverlap(tailnet *v1alpha1.Tailnet) time.Duration {
	return duration(ptr.Deref(tailnet.Spec.CA, v1alpha1.CA{}).Overlap).Or(defaultOverlap)
}

// UsesCA reports whether the built-in CA signs one of the ingress's certificates.
func (in *Ingress) UsesCA() bool {
	return slices.ContainsFunc(in.Certificates, func(c Certificate) bool { return c.BuiltIn })
}

// isBuiltIn reports whether nobody names a source for a host's certificate.
func (p *planner) isBuiltIn(in *ingress, host string) bool {
	own, _ := certificateSource(in.object, p.tailnet)
	return own == "" && in.secrets[host].Name == "" && !in.namesSource[host]
}

// leafFor returns the built-in CA's certificate for a host, or why that gets none. It follows so many others.
func (p *planner) leafFor(in *ingress, host string, others int) (Certificate, Problem) {
	if others >= maxLeaves {
		return Certificate{}, problemf(v1alpha1.ReasonTLSSecretMissing,
			"the host %s has no certificate, since the built-in CA signs at most %d for one node; "+
				"split the ingress, or set spec.tls", host, maxLeaves)
	}
	node := in.nodeNames[host]
	unconfirmed := IsNodeName(p.tailnet.Spec.DNS, host) && !node.confirmed
	return Certificate{BuiltIn: true, Unconfirmed: unconfirmed}, node.renamed
}

// keptLeaves returns [Ingress.KeptLeaves]. Its names may be claims from before an edit of the Tailnet.
func (p *planner) keptLeaves(in *ingress) (all []Certificate) {
	if in.Stopped || in.Gateway != nil {
		return nil
	}
	for _, host := range in.Names {
		if in.nodeNames[host].confirmed || MayUse(p.tailnet.Spec.DNS, in.Ref.Namespace, host) {
			leaf := Certificate{BuiltIn: true, Names: []string{host}}
			leaf.Name = host
			all = append(all, leaf)
		}
	}
	return all
}
