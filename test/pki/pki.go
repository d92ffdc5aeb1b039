package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

const (
	// backdate keeps a new certificate valid on a clock that runs a little behind.
	backdate = time.Hour
	lifetime = 365 * 24 * time.Hour
)

// CA is a self-signed authority. It is safe for concurrent use.
type CA struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Leaf is an issued certificate with its key, good for servers and clients.
type Leaf struct {
	CertPEM []byte
	KeyPEM  []byte
	TLS     tls.Certificate
}

// NewCA returns a new authority with the given common name.
func NewCA(name string) *CA {
	key := newKey()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name},
		// Wide enough that a leaf's own dates always decide.
		NotBefore:             time.Now().Add(-10 * lifetime),
		NotAfter:              time.Now().Add(10 * lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))
	return &CA{cert: must(x509.ParseCertificate(der)), key: key}
}

// PEM returns the authority's certificate.
func (ca *CA) PEM() []byte {
	return encode("CERTIFICATE", ca.cert.Raw)
}

// Pool returns a new pool that trusts this authority alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.cert)
	return pool
}

// Issue returns a certificate that is valid now for the DNS names and IP addresses.
func (ca *CA) Issue(names ...string) Leaf {
	now := time.Now()
	return ca.IssueBetween(now.Add(-backdate), now.Add(lifetime), names...)
}

// IssueBetween is [CA.Issue] with chosen dates, which are kept to the second.
func (ca *CA) IssueBetween(notBefore, notAfter time.Time, names ...string) Leaf {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "throwaway leaf"},
		NotBefore:   notBefore,
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	key := newKey()
	leaf := Leaf{
		CertPEM: encode(
			"CERTIFICATE",
			must(x509.CreateCertificate(rand.Reader, template, ca.cert, &key.PublicKey, ca.key)),
		),
		KeyPEM: encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
	leaf.TLS = must(tls.X509KeyPair(leaf.CertPEM, leaf.KeyPEM))
	return leaf
}

func newKey() *ecdsa.PrivateKey {
	return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Errorf("pki: %w", err))
	}
	return value
}
