package ca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// rootLifetime and rootRenewal leave clients two years to get the root's next issue.
	rootLifetime, rootRenewal = 3650 * day, 730 * day
	// clockSkew is how far every certificate is backdated.
	clockSkew = time.Hour
	// maxCrosses is how many rotations can overlap.
	maxCrosses = 3
)

// Spec says what a root should be like.
type Spec struct {
	// Tailnet goes into the root's name.
	Tailnet    string
	Generation int32
	// Domains are sorted.
	Domains []string
}

// Root is a CA with its key. It never changes.
type Root struct {
	Certificate *x509.Certificate
	Generation  int32
	// Created is when its first key was made.
	Created time.Time

	key *ecdsa.PrivateKey
	// crosses lead to the roots of earlier keys. The newest comes first.
	crosses []*x509.Certificate
}

// New makes a root with a new key.
func New(spec Spec, now time.Time) (*Root, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	root := &Root{Generation: spec.Generation, Created: now, key: key}
	// Each key has its own subject, since clients look an issuer up by that.
	subject := pkix.Name{CommonName: fmt.Sprintf("Tailmoor %.40s %s", spec.Tailnet, root.KeyID())}
	return root.issued(subject, spec.Domains, now)
}

// Follow returns the root that the spec asks for, which is r itself if nothing is to change.
func (r *Root) Follow(spec Spec, now time.Time) (*Root, error) {
	if len(spec.Domains) == 0 {
		spec.Domains = r.Domains()
	}
	switch {
	case spec.Generation > r.Generation:
		return r.rotated(spec, now)
	case !slices.Equal(spec.Domains, r.Domains()), r.Certificate.NotAfter.Sub(now) < rootRenewal:
		return r.issued(r.Certificate.Subject, spec.Domains, now)
	}
	return r, nil
}

// issued returns a copy that has a new certificate for the same key.
func (r *Root) issued(subject pkix.Name, domains []string, now time.Time) (*Root, error) {
	if len(domains) == 0 {
		return nil, errors.New("a root without a domain could vouch for any name")
	}
	template := authority(subject, domains, now)
	certificate, err := r.sign(template, template, &r.key.PublicKey)
	if err != nil {
		return nil, err
	}
	next := *r
	next.Certificate = certificate
	return &next, nil
}

func (r *Root) rotated(spec Spec, now time.Time) (*Root, error) {
	next, err := New(spec, now)
	if err != nil {
		return nil, err
	}
	template := authority(next.Certificate.Subject, spec.Domains, now)
	cross, err := r.sign(template, r.Certificate, &next.key.PublicKey)
	if err != nil {
		return nil, err
	}
	next.Created = r.Created
	next.crosses = append([]*x509.Certificate{cross}, r.crosses[:min(len(r.crosses), maxCrosses-1)]...)
	return next, nil
}

func authority(subject pkix.Name, domains []string, now time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject:                     subject,
		NotBefore:                   now.Add(-clockSkew),
		NotAfter:                    now.Add(rootLifetime),
		IsCA:                        true,
		BasicConstraintsValid:       true,
		KeyUsage:                    x509.KeyUsageCertSign,
		ExtKeyUsage:                 []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		PermittedDNSDomainsCritical: true,
		PermittedDNSDomains:         domains,
		ExcludedIPRanges: []*net.IPNet{
			{IP: make(net.IP, net.IPv4len), Mask: make(net.IPMask, net.IPv4len)},
			{IP: make(net.IP, net.IPv6len), Mask: make(net.IPMask, net.IPv6len)},
		},
	}
}

func (r *Root) sign(template, parent *x509.Certificate, key *ecdsa.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, r.key)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// KeyID tells the root's key from others.
func (r *Root) KeyID() string {
	point, _ := r.key.PublicKey.Bytes() // It fails only for a key that could not have been made or parsed.
	return fmt.Sprintf("%.4x", sha256.Sum256(point))
}

// Domains are all that the root can vouch for.
func (r *Root) Domains() []string { return r.Certificate.PermittedDNSDomains }

// Permits reports whether a host, which may be a wildcard, lies in one of the root's domains.
func (r *Root) Permits(host string) bool {
	return slices.ContainsFunc(r.Domains(), func(domain string) bool { return strings.HasSuffix("."+host, "."+domain) })
}

// OverlapEnds is when the root from before the last rotation stops working. It is zero if there was none.
func (r *Root) OverlapEnds(overlap time.Duration) time.Time {
	if len(r.crosses) == 0 {
		return time.Time{}
	}
	return overlapEnd(r.crosses[0], overlap)
}

func overlapEnd(cross *x509.Certificate, overlap time.Duration) time.Time {
	return cross.NotBefore.Add(clockSkew).Add(overlap)
}
