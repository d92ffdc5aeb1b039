package translator

import (
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// chooseCertificate finds the one source of the generated ingress's certificate, and reports whether there is
// one. A generated ingress that names none gets its Tailnet's default issuer.
func (d *draft) chooseCertificate(spec *v1alpha1.TailnetIngressSpec, said ingressSaid) bool {
	var secrets, uncovered []string
	for _, expose := range spec.Exposes {
		for _, name := range d.namesOf(expose) {
			known := len(secrets)
			for _, entry := range said.Spec.TLS {
				if entry.SecretName != "" && covers(entry.Hosts, name) {
					secrets = append(secrets, entry.SecretName)
				}
			}
			if len(secrets) == known {
				uncovered = append(uncovered, name)
			}
		}
	}
	secrets = slices.Compact(slices.Sorted(slices.Values(secrets)))
	// cert-manager makes a Certificate for each entry, and one of those may have the name that ours would.
	canIssue := said.Hints.Issuer != nil && !slices.Contains(secrets, plan.CertificateName(d.name))
	switch {
	case canIssue && (len(secrets) != 1 || len(uncovered) > 0):
		spec.TLS = &v1alpha1.IngressTLS{IssuerRef: said.Hints.Issuer}
	case len(secrets) > 1:
		d.problem(v1alpha1.ReasonNotExpressible,
			"nothing is published: a node has one certificate, and spec.tls gives its hosts the Secrets %s; "+
				"name one for all hosts, set the annotation %s or %s, or split the Ingress",
			strings.Join(secrets, ", "), annotationIssuer, annotationClusterIssuer)
		return false
	case len(secrets) == 1:
		spec.TLS = &v1alpha1.IngressTLS{SecretName: secrets[0]}
		if len(uncovered) > 0 {
			d.warn(v1alpha1.ReasonTLSCertificateMismatch,
				"the certificate in the Secret %s must also cover %s; add that to the hosts in spec.tls",
				secrets[0], strings.Join(uncovered, ", "))
		}
	}
	return true
}

// covers reports whether an entry of spec.tls with these hosts is for a name.
func covers(hosts []string, name string) bool {
	_, parent, _ := strings.Cut(name, ".")
	return len(hosts) == 0 || slices.Contains(hosts, name) || slices.Contains(hosts, "*."+parent)
}
