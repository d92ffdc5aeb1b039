package demo

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"path"
	"slices"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// equipGateway gives the node of a Gateway the files that the manifests have, and makes those that they lack.
func (d *demo) equipGateway(m *member, in *plan.Ingress) {
	for entry, content := range in.Gateway.Files {
		m.files[localName(plan.FilePath(entry))] = content
	}
	names := namesOf(m.planned)
	for _, c := range m.planned.Certificates {
		d.supplyPair(m, c.CertFile, c.KeyFile, names)
	}
	for _, l := range m.planned.Listeners {
		if l.ClientCA != nil && len(certificates(m.files[localName(l.ClientCA.CAFile)])) == 0 {
			m.files[localName(l.ClientCA.CAFile)] = d.ca.PEM()
		}
	}
	for _, b := range in.Backends {
		bundle, supplied := d.manifests.entry(b.CA.Namespace, b.CA.KeyRef)
		if b.TLS != nil && !supplied {
			bundle = in.Gateway.Files[path.Base(b.TLS.CAFile)]
			supplied = len(certificates(bundle)) > 0
		}
		d.equipBackend(m, b.Backend, bundle, supplied)
		if b.TLS != nil && b.TLS.Client != nil {
			d.supplyPair(m, b.TLS.Client.CertFile, b.TLS.Client.KeyFile, []string{m.planned.Node.Hostname})
		}
	}
	// Behind a passthrough listener, it is the echo service that has to prove the names.
	passesThrough := func(listener string) bool { return m.planned.Listener(listener).Passthrough }
	for _, route := range m.planned.Routes {
		if slices.ContainsFunc(route.Listeners, passesThrough) {
			for _, b := range backendsOf(in, route) {
				m.network.backends[b.Address].present(d.ca.Issue(names...).TLS)
			}
		}
	}
}

// supplyPair issues a certificate, unless the member has that file.
func (d *demo) supplyPair(m *member, certFile, keyFile string, names []string) {
	if m.files[localName(certFile)] == nil {
		leaf := d.ca.Issue(names...)
		m.files[localName(certFile)] = leaf.CertPEM
		m.files[localName(keyFile)] = leaf.KeyPEM
	}
}

// namesOf returns each name under which a Gateway's node may be asked, published or not.
func namesOf(e envelope.Envelope) []string {
	names := []string{e.Node.Hostname}
	for _, l := range e.Listeners {
		if l.Hostname != "" {
			names = append(names, l.Hostname)
		}
	}
	for _, c := range e.Certificates {
		names = append(names, c.Hosts...)
	}
	for _, route := range e.Routes {
		names = append(names, route.Hosts...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// present lets the echo service take TLS, with one more certificate.
func (b *backend) present(certificate tls.Certificate) {
	if b.tls == nil {
		b.tls = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	}
	b.tls.Certificates = append(b.tls.Certificates, certificate)
}

// canProve reports whether one of a listener's certificates covers a host.
func (m *member) canProve(l envelope.Listener, host string) bool {
	return slices.ContainsFunc(m.planned.Certificates, func(c envelope.Certificate) bool {
		chain := certificates(m.files[localName(c.CertFile)])
		if !slices.Contains(l.Certificates, c.Name) || len(chain) == 0 {
			return false
		}
		block, _ := pem.Decode(chain[0])
		leaf, err := x509.ParseCertificate(block.Bytes)
		return err == nil && leaf.VerifyHostname(host) == nil
	})
}
