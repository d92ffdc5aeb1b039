package ca

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

const overlap = 30 * day

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func spec(generation int32, domains ...string) Spec {
	return Spec{Tailnet: "corp", Generation: generation, Domains: domains}
}

// verify is a client that trusts one root.
func verify(root *Root, pair Pair, host string, now time.Time) error {
	served := must(tls.X509KeyPair(pair.Chain, pair.Key))
	options := x509.VerifyOptions{
		DNSName: host, CurrentTime: now, Roots: must(pemfile.Bundle(root.PEM())),
		Intermediates: must(pemfile.Bundle(pair.Chain)),
	}
	_, err := served.Leaf.Verify(options)
	return err
}

func TestARootVouchesForNothingOutsideItsDomains(t *testing.T) {
	root := must(New(spec(1, "example.com", "ts.example.net"), start))
	for _, host := range []string{"example.com", "a.b.example.com", "*.apps.example.com", "a.ts.example.net"} {
		pair := must(root.Renew(host, Pair{}, overlap, start))
		if err := verify(root, pair, strings.Replace(host, "*", "any", 1), start); err != nil {
			t.Errorf("%s: %v", host, err)
		}
	}
	for _, host := range []string{"bank.example", "notexample.com", "example.net", "*.com", "10.0.0.1", "::1"} {
		if _, err := root.Renew(host, Pair{}, overlap, start); err == nil {
			t.Errorf("the root signs %s", host)
		}
		// Whoever has the key is not stopped by Renew.
		forged := &x509.Certificate{NotBefore: start, NotAfter: start.Add(day), DNSNames: []string{host}}
		if address := net.ParseIP(host); address != nil {
			forged.DNSNames = nil
			forged.IPAddresses = []net.IP{address}
		}
		pair := Pair{encode(must(root.sign(forged, root.Certificate, &root.key.PublicKey))), must(encodeKey(root.key))}
		err := verify(root, pair, strings.Replace(host, "*", "any", 1), start)
		invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
		if invalid.Reason != x509.CANotAuthorizedForThisName {
			t.Errorf("a client says of a certificate for %s: %v", host, err)
		}
	}
	if _, err := New(spec(1), start); err == nil {
		t.Error("there is a root without constraints")
	}
}

func TestALeafIsRenewedWithWeeksToSpare(t *testing.T) {
	const host = "a.example.com"
	root := must(New(spec(1, "example.com"), start))
	var pair Pair
	renewals := 0
	for now := start; now.Before(start.Add(365 * day)); now = now.Add(day) {
		next := must(root.Renew(host, pair, overlap, now))
		if !bytes.Equal(next.Chain, pair.Chain) {
			renewals++
		}
		pair = next
		if err := verify(root, pair, host, now.Add(59*day)); err != nil {
			t.Fatalf("if the controller stopped at %s: %v", now, err)
		}
	}
	if renewals != 13 {
		t.Errorf("a year took %d leaves, want 13", renewals)
	}
}

func TestAPairThatATenantHasChangedIsReplaced(t *testing.T) {
	const host = "a.example.com"
	root := must(New(spec(1, "example.com"), start))
	own := must(root.Renew(host, Pair{}, overlap, start))
	other := must(root.Renew("b.example.com", Pair{}, overlap, start))
	for name, present := range map[string]Pair{
		"another host's": other,
		"another root's": must(must(New(spec(1, "example.com"), start)).Renew(host, Pair{}, overlap, start)),
		"another key":    {Chain: own.Chain, Key: other.Key},
		"garbage":        {Chain: []byte("x"), Key: []byte("y")},
	} {
		next := must(root.Renew(host, present, overlap, start))
		if err := verify(root, next, host, start); err != nil || bytes.Equal(next.Key, present.Key) {
			t.Errorf("%s: it was kept, or its key was signed: %v", name, err)
		}
	}
}

func TestANewDomainCostsNoClientTheNamesThatItHad(t *testing.T) {
	first := must(New(spec(1, "example.com"), start))
	known := must(first.Renew("a.example.com", Pair{}, overlap, start))
	second := must(first.Follow(spec(1, "example.com", "example.org"), start))
	if kept := must(second.Renew("a.example.com", known, overlap, start)); !bytes.Equal(kept.Chain, known.Chain) {
		t.Error("the leaf of a known name has changed")
	}
	added := must(second.Renew("a.example.org", Pair{}, overlap, start))
	err := errors.Join(verify(first, known, "a.example.com", start), verify(second, known, "a.example.com", start),
		verify(second, added, "a.example.org", start))
	if err != nil {
		t.Error(err)
	}
	if verify(first, added, "a.example.org", start) == nil {
		t.Error("the first root vouches for a domain that came later")
	}
	if must(second.Follow(spec(1), start)) != second {
		t.Error("the root has changed for a spec without domains")
	}
}

func TestBothRootsWorkDuringAnOverlap(t *testing.T) {
	const host = "a.example.com"
	first := must(New(spec(1, "example.com"), start))
	pair := must(first.Renew(host, Pair{}, overlap, start))
	second := must(first.Follow(spec(2, "example.com"), start))
	third := must(Parse(must(must(second.Follow(spec(3, "example.com"), start.Add(10*day))).Data())))
	for days, want := range map[int][3]bool{
		10: {true, true, true}, 29: {true, true, true}, 30: {false, true, true}, 40: {false, false, true},
	} {
		now := start.AddDate(0, 0, days)
		served := must(third.Renew(host, pair, overlap, now))
		for i, root := range []*Root{first, second, third} {
			if err := verify(root, served, host, now); (err == nil) != want[i] {
				t.Errorf("on day %d, the root of generation %d gives %v", days, i+1, err)
			}
		}
	}
	if first.KeyID() == second.KeyID() || must(third.Follow(spec(1, "example.com"), start.Add(11*day))) != third {
		t.Error("a higher generation must make a new key, and a lower one change nothing")
	}
}

func TestARootIsIssuedAgainLongBeforeItRunsOut(t *testing.T) {
	const host = "a.example.com"
	first := must(New(spec(1, "example.com"), start))
	now := first.Certificate.NotAfter.Add(-700 * day)
	second := must(first.Follow(spec(1, "example.com"), now))
	later := first.Certificate.NotAfter.Add(day)
	err := errors.Join(verify(first, must(second.Renew(host, Pair{}, overlap, now)), host, now),
		verify(second, must(second.Renew(host, Pair{}, overlap, later)), host, later))
	if err != nil {
		t.Error(err)
	}
}

func TestADamagedRootIsRefused(t *testing.T) {
	root := must(must(New(spec(1, "example.com"), start)).Follow(spec(2, "example.com"), start))
	for _, entry := range []string{entryRoot, entryKey, entryGeneration, entryCreated} {
		data := must(root.Data())
		data[entry] = []byte("x")
		if _, err := Parse(data); err == nil || !strings.Contains(err.Error(), entry) {
			t.Errorf("with a bad %s: %v", entry, err)
		}
	}
}
