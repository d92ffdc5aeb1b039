package pki_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/pki"
)

func TestLeafVerifiesOnlyForItsNamesDatesAndAuthority(t *testing.T) {
	ca := pki.NewCA("a")
	now := time.Now()
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca.PEM()) || !roots.Equal(ca.Pool()) {
		t.Fatal("PEM and Pool hold different certificates")
	}
	for name, tc := range map[string]struct {
		leaf pki.Leaf
		host string
		want bool
	}{
		"name":      {ca.Issue("a.test", "127.0.0.1"), "a.test", true},
		"address":   {ca.Issue("a.test", "127.0.0.1"), "127.0.0.1", true},
		"wildcard":  {ca.Issue("*.a.test"), "b.a.test", true},
		"elsewhere": {ca.Issue("a.test"), "b.test", false},
		"expired":   {ca.IssueBetween(now.Add(-2*time.Hour), now.Add(-time.Hour), "a.test"), "a.test", false},
		"other CA":  {pki.NewCA("a").Issue("a.test"), "a.test", false},
	} {
		_, err := tc.leaf.TLS.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: tc.host})
		if (err == nil) != tc.want {
			t.Errorf("%s: Verify = %v, want success %v", name, err, tc.want)
		}
	}
}
