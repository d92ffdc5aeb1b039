package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// certificatesOf gives each host of a live ingress a certificate of its own, so that a pair which lacks
// one name costs no other. So does the built-in CA, so that a client's root need not permit them all.
func (p *planner) certificatesOf(in *ingress) []Certificate {
	var own Certificate
	own.Secret.Name, own.Issuer = certificateSource(in.object, p.tailnet)
	for _, expose := range in.Exposes {
		if expose.NeedsCertificate {
			own.Names = sorted(slices.Concat(own.Names, []string{expose.DNSName}, expose.DNSAliases))
		}
	}
	named := HasRouting(in.object) || in.hasNamedRoutes()
	switch {
	case len(own.Names) == 0:
		return nil
	case in.live() && named, own.Secret.Name == "":
		return p.certificatesByHost(in, own)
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

func (p *planner) certificatesByHost(in *ingress, own Certificate) (all []Certificate) {
	// cert-manager would overwrite a Secret that an Ingress names.
	taken := own.Issuer != nil && slices.ContainsFunc(slices.Collect(maps.Values(in.secrets)),
		func(secret TLSSecret) bool { return secret.Name == own.Secret.Name })
	for _, host := range own.Names {
		var c Certificate
		var problem Problem
		switch secret, named := in.secrets[host]; {
		case named:
			c.Secret = secret
		case p.isBuiltIn(in, host):
			c, problem = p.leafFor(in, host, len(all))
		case own.Secret.Name == "" || taken:
			problem = problemf(v1alpha1.ReasonTLSSecretMissing,
				"the host %s has no certificate; name a Secret for it in spec.tls", host)
		default:
			c.Secret = own.Secret
			c.Issuer = own.Issuer
		}
		if problem.Exists() {
			in.uncover(host, problem)
			continue
		}
		c.Names = []string{host}
		c.Name = host
		c.Hosts = c.Names
		c.useFiles()
		all = append(all, c)
	}
	return all
}

// uncover notes why a host has no certificate.
func (in *ingress) uncover(host string, problem Problem) {
	for i := range in.Exposes {
		if expose := &in.Exposes[i]; expose.NeedsCertificate && expose.serves(host) {
			expose.Uncovered = cmp.Or(expose.Uncovered, problem)
		}
	}
	if !HasRouting(in.object) {
		return
	}
	problem.Message = InSourceTerms(problem.Message)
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
// another source than the built-in CA, and the issuer that fills it, if any.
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
