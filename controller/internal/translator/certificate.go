package translator

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// certificateFor returns where an Ingress wants a host's certificate from: a Secret, an issuer, or neither.
func (d *draft) certificateFor(h *host) (plan.TLSSecret, *v1alpha1.IssuerRef) {
	if own := d.options.Spec.TLS; own != nil {
		return plan.TLSSecret{Name: own.SecretName}, own.IssuerRef
	}
	// cert-manager makes a Certificate for each entry of spec.tls.
	issuer := certManagerIssuer(d.ingress.Annotations)
	var secrets []string
	for _, covers := range []func([]string) bool{
		func(hosts []string) bool { return slices.Contains(hosts, h.name) },
		func(hosts []string) bool { return slices.Contains(hosts, plan.WildcardOf(h.name)) },
		func(hosts []string) bool { return len(hosts) == 0 },
		func(hosts []string) bool { return issuer == nil && slices.Contains(hosts, h.written) },
		func(hosts []string) bool { return issuer == nil && slices.Contains(hosts, plan.WildcardOf(h.written)) },
	} {
		for _, entry := range d.ingress.Spec.TLS {
			// The API server takes any text for the name.
			if len(validation.IsDNS1123Subdomain(entry.SecretName)) > 0 {
				continue
			}
			if covers(entry.Hosts) {
				return plan.TLSSecret{Name: entry.SecretName, Awaited: issuer != nil}, nil
			}
			secrets = append(secrets, entry.SecretName)
		}
	}
	secrets = slices.Compact(slices.Sorted(slices.Values(secrets)))
	// One of those Certificates may have the name that ours would.
	if issuer != nil && !slices.Contains(secrets, plan.CertificateName(h.node.name.Name)) {
		return plan.TLSSecret{}, issuer
	}
	// An Ingress's only certificate may well have more names than spec.tls lists.
	if len(secrets) == 1 {
		return plan.TLSSecret{Name: secrets[0], Awaited: issuer != nil}, nil
	}
	return plan.TLSSecret{}, nil
}

// namesSource reports whether an Ingress names a source of certificates, be it a malformed one.
func (d *draft) namesSource() bool {
	for key := range d.ingress.Annotations {
		switch key {
		case annotationTLSSecret, annotationIssuer, annotationClusterIssuer,
			annotationCertManagerIssuer, annotationCertManagerClusterIssuer:
			return true
		}
	}
	hasSecret := func(entry networkingv1.IngressTLS) bool { return entry.SecretName != "" }
	return d.options.Spec.TLS != nil || slices.ContainsFunc(d.ingress.Spec.TLS, hasSecret)
}

// chooseCertificates gives the routing the Secret of each host that has one, and returns the issuer of the others.
// If that is nil, it is the Tailnet's default, or the built-in CA. The oldest Ingress that says anything decides.
// No Secret leaves its namespace.
func (n *node) chooseCertificates(routing *plan.Routing) (issuer *v1alpha1.IssuerRef) {
	secrets := map[string]plan.TLSSecret{}
	routing.Secrets = secrets
	routing.NamesSource = map[string]bool{}
	for _, name := range n.liveHosts {
		// A name that is only kept through a mistake needs no certificate.
		routing.NamesSource[name] = !n.hosts[name]
	}
	decided := map[string]bool{}
	for _, d := range n.ownMembers() {
		for _, h := range d.hosts {
			if h.node != n || d.nginx.canary != nil {
				continue
			}
			switch secret, wanted := d.certificateFor(h); {
			case decided[h.name]:
				if h.name == h.written && secret.Name != "" && secret.Name != secrets[h.name].Name {
					d.warn(v1alpha1.ReasonNotExpressible,
						"the Secret %s is not used for %s, whose certificate an older Ingress has chosen",
						secret.Name, h.name)
				}
			case secret.Name != "":
				ofWritten, _ := d.certificateFor(&host{name: h.written, written: h.written, node: n})
				secret.Optional = h.name != h.written && !d.options.Expose.Alias && secret == ofWritten
				secrets[h.name] = secret
			case wanted == nil:
				routing.NamesSource[h.name] = routing.NamesSource[h.name] || d.namesSource()
				continue
			case issuer == nil:
				issuer = wanted
			case *wanted != *issuer:
				d.problem(v1alpha1.ReasonNotExpressible,
					"the certificate of %s comes from the %s %s, since the node %s "+
						"has one issuer; name a Secret for the host in spec.tls", h.name, plan.IssuerKind(issuer),
					issuer.Name, n.name.Name)
			}
			decided[h.name] = true
		}
	}
	return issuer
}
