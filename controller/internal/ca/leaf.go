package ca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A leaf is renewed after a third of its life, so it outlasts a controller that is down for 60 days.
const leafLifetime, leafRenewal = 90 * day, 60 * day

// Pair is a PEM chain and its key.
type Pair struct{ Chain, Key []byte }

// Renew returns the pair that a host should have now. That has the leaf of the present pair if the root made it for
// just this host, and it is not due. The present pair is untrusted input, and its key is never signed.
func (r *Root) Renew(host string, present Pair, overlap time.Duration, now time.Time) (Pair, error) {
	if !r.Permits(host) {
		return Pair{}, fmt.Errorf("the root is not for %s, but for %s", host, strings.Join(r.Domains(), ", "))
	}
	parsed, err := tls.X509KeyPair(present.Chain, present.Key)
	if err == nil && r.keeps(parsed.Leaf, host, now) {
		return Pair{Chain: r.chain(parsed.Leaf, overlap, now), Key: present.Key}, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Tailmoor"}},
		DNSNames:              []string{host},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(leafLifetime),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	leaf, err := r.sign(template, r.Certificate, &key.PublicKey)
	if err != nil {
		return Pair{}, err
	}
	encodedKey, err := encodeKey(key)
	return Pair{Chain: r.chain(leaf, overlap, now), Key: encodedKey}, err
}

func (r *Root) keeps(leaf *x509.Certificate, host string, now time.Time) bool {
	return slices.Equal(leaf.DNSNames, []string{host}) && leaf.NotAfter.Sub(now) > leafRenewal &&
		leaf.NotBefore.Before(now) && leaf.CheckSignatureFrom(r.Certificate) == nil
}

// chain adds the cross certificates of the rotations whose overlap still lasts.
func (r *Root) chain(leaf *x509.Certificate, overlap time.Duration, now time.Time) []byte {
	ended := func(cross *x509.Certificate) bool { return !now.Before(overlapEnd(cross, overlap)) }
	return append(encode(leaf), encode(slices.DeleteFunc(slices.Clone(r.crosses), ended)...)...)
}
