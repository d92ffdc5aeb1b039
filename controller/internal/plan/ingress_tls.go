package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

var noCertificateSource = Problem{
	Reason:  v1alpha1.ReasonTLSSecretMissing,
	Message: "HTTPS needs a certificate; set spec.tls, or defaults.tls.issuerRef on the Tailnet",
}

// lacksCertificates reports whether an ingress that serves HTTP has no source for any certificate.
// Once one with a Routing has its node, that costs only the handshakes.
func (p *planner) lacksCertificates(in *ingress) bool {
	if secret, _ := certificateSource(in.object, p.tailnet); secret != "" || len(in.secrets) > 0 || in.Gateway != nil {
		return false
	}
	return slices.ContainsFunc(in.object.Spec.Exposes, isHTTP) && (!HasRouting(in.object) || !p.hasNode(in))
}

// certificatesOf gives each host of a live ingress a certificate of its own, so that a pair which lacks
// one name costs no other.
func (p *planner) certificatesOf(in *ingress) []Certificate {
	var own Certificate
	own.Secret.Name, own.Issuer = certificateSource(in.object, p.tailnet)
	for _, expose := range in.Exposes {
		if expose.NeedsCertificate {
			own.Names = sorted(slices.Concat(own.Names, []string{expose.DNSName}, expose.DNSAliases))
		}
	}
	named := HasRouting(in.object) || slices.ContainsFunc(in.routes, func(r Route) bool { return len(r.Hosts) > 0 })
	switch {
	case len(own.Names) == 0:
		return nil
	case in.live() && named:
		return in.certificatesByHost(own)
	case named:
		own.Hosts = own.Names
	}
	own.Name = envelope.ShortFormCertificate
	own.CertFile = dirTLS + "/" + corev1.TLSCertKey
	own.KeyFile = dirTLS + "/" + corev1.TLSPrivateKeyKey
	if in.live() {
		own.useFiles()
	}
	return []Certificate{own}
}

func (in *ingress) certificatesByHost(own Certificate) (all []Certificate) {
	// cert-manager would overwrite a Secret that an Ingress names.
	taken := own.Issuer != nil && slices.ContainsFunc(slices.Collect(maps.Values(in.secrets)),
		func(secret TLSSecret) bool { return secret.Name == own.Secret.Name })
	for _, host := range own.Names {
		c := Certificate{Secret: own.Secret, Issuer: own.Issuer, Names: []string{host}}
		if secret, named := in.secrets[host]; named {
			c.Secret = secret
			c.Issuer = nil
		} else if own.Secret.Name == "" || taken {
			in.tellHost(host, problemf(v1alpha1.ReasonTLSSecretMissing,
				"the host %s has no certificate; name a Secret for it in spec.tls", host))
			continue
		}
		c.Name = host
		c.Hosts = c.Names
		c.useFiles()
		all = append(all, c)
	}
	return all
}

func (in *ingress) tellHost(host string, problem Problem) {
	for _, route := range in.routes {
		if slices.Contains(route.Hosts, host) {
			in.tell(route.Source, problem)
		}
	}
}

func (c *Certificate) useFiles() {
	chain, key := c.Entries()
	c.CertFile = FilePath(chain)
	c.KeyFile = FilePath(key)
}

// certificateSource returns the Secret that holds the certificate, if there is
// a source, and the issuer that fills it, if any.
func certificateSource(object *v1alpha1.TailnetIngress, tailnet *v1alpha1.Tailnet) (string, *v1alpha1.IssuerRef) {
	switch own := object.Spec.TLS; {
	case own != nil && own.SecretName != "":
		return own.SecretName, nil
	case own != nil && own.IssuerRef != nil:
		return CertificateName(object.Name), own.IssuerRef
	case tailnet != nil && tailnet.Spec.Defaults.TLS.IssuerRef != nil:
		return CertificateName(object.Name), tailnet.Spec.Defaults.TLS.IssuerRef
	}
	return "", nil
}

// CertificateName names an ingress's cert-manager Certificate, and its Secret.
func CertificateName(ingress string) string { return ingress + "-tls" }
