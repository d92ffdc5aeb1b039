package httpproxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
	"github.com/tailmoor/tailmoor/proxy"
)

var (
	errNoCertificate = errors.New("no certificate is loaded")
	errNotCovered    = errors.New("no certificate in use covers the name")
)

// Certificate holds one pair that a [Server] presents. The zero value has
// none, and fails every handshake. It is safe for concurrent use.
type Certificate struct {
	// inUse is the last good pair. Handshakes and requests read only this.
	inUse atomic.Pointer[keyPair]

	mu             sync.Mutex
	names          []string
	rejection      error
	rejectedDigest string
}

// Update offers a PEM chain and its key. They are taken into use if they belong
// together, are within their dates and cover all of names. Otherwise the error
// says why not, and the last good pair goes on serving the names that it covers
// until it expires. A pair that is not valid yet has to be offered again.
func (c *Certificate) Update(cert, key proxy.File, names []string) error {
	return c.update(cert, key, names, true)
}

// UpdateFallback is Update for a pair that is also presented for names that it does not
// cover, as under Gateway rules. Such a pair need not have any DNS name.
func (c *Certificate) UpdateFallback(cert, key proxy.File, names []string) error {
	return c.update(cert, key, names, false)
}

func (c *Certificate) update(cert, key proxy.File, names []string, needsName bool) error {
	var err error
	pair := c.inUse.Load()
	if pair == nil || pair.digest != cert.Digest() || pair.keyDigest != key.Digest() {
		pair, err = parseKeyPair(cert, key)
	}
	if err == nil && needsName && len(pair.Leaf.DNSNames) == 0 {
		err = errors.New("the certificate has no DNS name among its subject alternative names")
	}
	if err == nil {
		err = pair.check(names, time.Now())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names = slices.Clone(names)
	c.rejection = err
	c.rejectedDigest = ""
	if err != nil {
		c.rejectedDigest = cert.Digest()
		return err
	}
	c.inUse.Store(pair)
	return nil
}

// Ready is nil while the pair in use is within its dates and covers all the
// names of the last Update.
func (c *Certificate) Ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := errNoCertificate
	if pair := c.inUse.Load(); pair != nil {
		err = pair.check(c.names, time.Now())
	}
	if err != nil && c.rejection != nil {
		return c.rejection
	}
	return err
}

// Status reports the pair in use, and why the last one offered is not. Once the
// pair has expired its digest is gone, while its date and names remain.
func (c *Certificate) Status() envelope.CertificateStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	var status envelope.CertificateStatus
	if pair := c.inUse.Load(); pair != nil {
		status.NotAfter = pair.Leaf.NotAfter
		status.DNSNames = slices.Clone(pair.Leaf.DNSNames)
		if err := pair.check(nil, time.Now()); err != nil {
			status.Error = err.Error()
			status.RejectedDigest = pair.digest
		} else {
			status.Digest = pair.digest
		}
	}
	if c.rejection != nil {
		status.Error = c.rejection.Error()
		status.RejectedDigest = c.rejectedDigest
	}
	return status
}

// Covers reports whether the pair in use is for name, whatever its dates.
func (c *Certificate) Covers(name string) bool {
	pair := c.inUse.Load()
	return pair != nil && pair.covers(name)
}

// current returns the pair to present right now, which must cover names.
func (c *Certificate) current(names ...string) (*tls.Certificate, error) {
	pair := c.inUse.Load()
	if pair == nil {
		return nil, errNoCertificate
	}
	if err := pair.check(names, time.Now()); err != nil {
		return nil, err
	}
	return &pair.Certificate, nil
}

// keyPair is a parsed chain and key. It never changes.
type keyPair struct {
	tls.Certificate
	digest, keyDigest string
	// names has the leaf's DNS names, since each request looks one up.
	names map[string]bool
}

func parseKeyPair(cert, key proxy.File) (*keyPair, error) {
	if cert.Err != nil {
		return nil, fmt.Errorf("the certificate file is unusable: %w", cert.Err)
	}
	if key.Err != nil {
		return nil, fmt.Errorf("the key file is unusable: %w", key.Err)
	}
	parsed, err := pemfile.ServerPair(cert.Content, key.Content)
	if err != nil {
		return nil, err
	}
	pair := &keyPair{Certificate: *parsed, digest: cert.Digest(), keyDigest: key.Digest(), names: map[string]bool{}}
	for _, name := range parsed.Leaf.DNSNames {
		pair.names[name] = true
	}
	return pair, nil
}

func (p *keyPair) check(names []string, now time.Time) error {
	if now.After(p.Leaf.NotAfter) {
		return fmt.Errorf("the certificate expired at %s", p.Leaf.NotAfter.UTC().Format(time.RFC3339))
	}
	if now.Before(p.Leaf.NotBefore) {
		return fmt.Errorf("the certificate is not valid before %s", p.Leaf.NotBefore.UTC().Format(time.RFC3339))
	}
	if missing := slices.DeleteFunc(slices.Clone(names), p.covers); len(missing) > 0 {
		return fmt.Errorf("the certificate does not cover %s", strings.Join(missing, ", "))
	}
	return nil
}

func (p *keyPair) covers(name string) bool {
	return p.names[name] || p.Leaf.VerifyHostname(name) == nil
}
