package httpproxy

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
	"github.com/tailmoor/tailmoor/proxy"
)

// bundle is a CA file as it was parsed.
type bundle struct {
	digest string
	roots  *x509.CertPool
	err    error
}

// systemRoots has nil roots, which package x509 takes for those of the system.
var systemRoots = new(bundle)

func fileAt(path string, files map[string]proxy.File) proxy.File {
	file, ok := files[path]
	if !ok {
		file.Err = errors.New("it is missing")
	}
	return file
}

// reloaded returns b, which may be nil, if the file has not changed.
func (b *bundle) reloaded(path string, files map[string]proxy.File) *bundle {
	file := fileAt(path, files)
	next := &bundle{digest: file.Digest()}
	if b != nil && b.err == nil && b.digest == next.digest {
		return b
	}
	next.roots, next.err = parseBundle(path, file)
	return next
}

// parseBundle takes a bundle whole or not at all.
func parseBundle(path string, bundle proxy.File) (*x509.CertPool, error) {
	if bundle.Err != nil {
		return nil, fmt.Errorf("the CA bundle %s is unusable: %w", path, bundle.Err)
	}
	roots, err := pemfile.Bundle(bundle.Content)
	if err != nil {
		return nil, fmt.Errorf("the CA bundle %s is unusable: %w", path, err)
	}
	return roots, nil
}

// clientPair is what the proxy presents to a backend, as it was parsed.
type clientPair struct {
	digest string
	pair   *keyPair
	err    error
}

// reloaded returns c, which may be nil, if the files have not changed.
func (c *clientPair) reloaded(spec envelope.TLS, files map[string]proxy.File) *clientPair {
	cert := fileAt(spec.CertFile, files)
	key := fileAt(spec.KeyFile, files)
	next := &clientPair{digest: cert.Digest() + key.Digest()}
	if c != nil && c.err == nil && c.digest == next.digest {
		return c
	}
	parsed, err := pemfile.Pair(cert.Content, key.Content)
	if err := cmp.Or(cert.Err, key.Err, err); err != nil {
		next.err = fmt.Errorf("the client certificate %s is unusable: %w", spec.CertFile, err)
	} else {
		next.pair = &keyPair{Certificate: *parsed}
	}
	return next
}

// present checks the dates at each handshake, since they pass without a change of the files.
func (c *clientPair) present(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if err := c.pair.check(nil, time.Now()); err != nil {
		return nil, fmt.Errorf("the client certificate is unusable: %w", err)
	}
	return &c.pair.Certificate, nil
}

// trust is the files of an [envelope.BackendTLS].
type trust struct {
	bundle *bundle
	// client is nil if the proxy presents nothing.
	client *clientPair
}

func newTrust(spec *envelope.BackendTLS, files map[string]proxy.File) trust {
	b := tableBuilder{Config: Config{Bundles: files}, old: new(routeTable)}
	b.next = &routeTable{bundles: map[string]*bundle{}, pairs: map[envelope.TLS]*clientPair{}}
	return b.trust(spec)
}

func (t trust) err() error {
	if t.client == nil {
		return t.bundle.err
	}
	return cmp.Or(t.bundle.err, t.client.err)
}

func (t trust) status() envelope.FileStatus {
	if err := t.err(); err != nil {
		return envelope.FileStatus{Error: err.Error(), RejectedDigest: t.bundle.digest}
	}
	return envelope.FileStatus{Digest: t.bundle.digest}
}

// key differs whenever a connection would be verified, or prove itself, in another way.
func (t trust) key(spec *envelope.BackendTLS) string {
	key := t.bundle.digest + " " + strings.Join(spec.AltNames, " ")
	if t.client != nil {
		key += "\n" + t.client.digest
	}
	return key
}

// config has no session cache, so each connection is verified in full.
func (t trust) config(backend envelope.Backend) *tls.Config {
	config := &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    t.bundle.roots,
		ServerName: backend.TLS.ServerName,
		NextProtos: []string{"http/1.1"},
	}
	if backend.HTTP2 {
		config.NextProtos = []string{http2.NextProtoTLS}
	}
	if t.client != nil {
		config.GetClientCertificate = t.client.present
	}
	if names := backend.TLS.AltNames; len(names) > 0 {
		// The library's own check would insist on ServerName, so all of it is done here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyAltNames(state.PeerCertificates, t.bundle.roots, names)
		}
	}
	return config
}

func verifyAltNames(presented []*x509.Certificate, roots *x509.CertPool, names []string) error {
	chain, err := verifyChain(presented, roots, x509.ExtKeyUsageServerAuth)
	if err != nil {
		return err
	}
	for _, name := range names {
		isName := func(uri *url.URL) bool { return uri.String() == name }
		if slices.ContainsFunc(chain[0].URIs, isName) || chain[0].VerifyHostname(name) == nil {
			return nil
		}
	}
	return fmt.Errorf("the certificate has none of the names %s", strings.Join(names, ", "))
}

// verifyChain takes at least one certificate, and returns a chain from the first to one of roots.
func verifyChain(
	presented []*x509.Certificate, roots *x509.CertPool, use x509.ExtKeyUsage,
) ([]*x509.Certificate, error) {
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{use}}
	for _, cert := range presented[1:] {
		opts.Intermediates.AddCert(cert)
	}
	chains, err := presented[0].Verify(opts)
	if err != nil {
		return nil, err
	}
	return chains[0], nil
}
