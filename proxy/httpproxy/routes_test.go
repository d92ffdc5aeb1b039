package httpproxy_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// expectHosts asks for each Host on connections whose SNI is hostA.
func expectHosts(t *testing.T, client *http.Client, want map[string]string) {
	t.Helper()
	for host, answer := range want {
		req := request(t, "GET", hostA, "/", nil)
		req.Host = host
		resp := start(t, client, req)
		equal(t, host, fmt.Sprint(resp.StatusCode, " ", readAll(t, resp.Body)), answer)
	}
}

const misdirected = "421 Misdirected Request\n"

func (r *rig) handshake(t *testing.T, config *tls.Config) (tls.ConnectionState, error) {
	config.InsecureSkipVerify = true // The server is the one that must refuse.
	c := tls.Client(dial(t, r.address), config)
	defer c.Close()
	err := c.Handshake()
	return c.ConnectionState(), err
}

func TestEachRequestIsRoutedByItsHost(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		a := target(hostA, httpBackend(t, nil, says("a")).address)
		a.DNSAliases = []string{"alias.example.test"}
		l4 := envelope.Target{Name: "db", Mode: envelope.ModeTCP, Port: 5432, Backend: a.Backend}
		r := newRig(t, a, target(hostB, httpBackend(t, nil, says("b")).address), l4)
		expectHosts(t, r.client(major), map[string]string{
			hostA: "200 a", hostB: "200 b", "alias.example.test": "200 a",
			"B.Example.TEST": "200 b", hostB + ".": "200 b", hostB + ":8443": "200 b", hostB + ".:1": "200 b",
			"c.example.test": misdirected, "x." + hostA: misdirected, hostA + "..": misdirected,
			hostA + ":x": misdirected, "127.0.0.1": misdirected, "[::1]:443": misdirected,
		})
	})
}

func TestATargetWithoutANameServesWhatTheCertificateCovers(t *testing.T) {
	only := target(hostA, httpBackend(t, nil, says("ok")).address)
	only.DNSName = ""
	r := newRig(t, only)
	check(t, offer(r.cert, frontCA.Issue("*.example.test", "exact.test")))
	expectHosts(t, r.client(2), map[string]string{
		"any.example.test": "200 ok",
		"EXACT.test.:443":  "200 ok",
		"example.test":     misdirected,
		"x.y.example.test": misdirected,
		"*.example.test":   misdirected,
		".example.test":    misdirected,
		"other.test":       misdirected,
	})
	for name, served := range map[string]bool{
		"any.example.test": true, "exact.test": true, "other.test": false, "": false,
	} {
		_, err := r.handshake(t, &tls.Config{ServerName: name})
		equal(t, "handshake for "+name, err == nil, served)
	}
}

func TestHandshakesThatMustFail(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	r := newRig(t, target(hostA, address))
	_, err := r.handshake(t, &tls.Config{ServerName: "A.example.TEST", MaxVersion: tls.VersionTLS12})
	check(t, err)
	for _, name := range []string{hostB, "other.test", ""} {
		_, err = r.handshake(t, &tls.Config{ServerName: name})
		mentions(t, err, "unrecognized name")
	}
	_, err = r.handshake(t, &tls.Config{ServerName: hostA, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11})
	mentions(t, err, "protocol version")

	plain := dial(t, r.address)
	send(plain, "GET / HTTP/1.1\r\nHost: "+hostA+"\r\n\r\n")
	expect(t, plain, "HTTP/1.0 400")
	equal(t, "requests at the backend", len(heads), 0)
}

func TestAResumedSessionCannotOutliveItsName(t *testing.T) {
	r := newRig(t, target(hostA, deadAddress(t)))
	config := &tls.Config{
		ServerName:         hostA,
		MaxVersion:         tls.VersionTLS12,
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	for _, resumed := range []bool{false, true} {
		state, err := r.handshake(t, config)
		check(t, err)
		equal(t, "resumed", state.DidResume, resumed)
	}
	r.Update([]envelope.Target{target(hostB, deadAddress(t))}, nil)
	_, err := r.handshake(t, config)
	mentions(t, err, "unrecognized name")
}

func TestUpdateKeepsTheConnectionsOfUnchangedBackends(t *testing.T) {
	a := httpBackend(t, nil, says("a"))
	b := httpBackend(t, nil, says("b"))
	next := httpBackend(t, nil, says("next"))
	r := newRig(t, target(hostA, a.address), target(hostB, b.address))
	client := r.client(2)
	expectHosts(t, client, map[string]string{hostA: "200 a", hostB: "200 b"})

	retimed := target(hostA, a.address)
	retimed.Timeouts.BackendRequest = duration(time.Hour)
	r.Update([]envelope.Target{retimed, target(hostB, next.address)}, nil)
	expectHosts(t, client, map[string]string{hostA: "200 a", hostB: "200 next"})
	equal(t, "connections to a", a.accepted.Load(), 1)
	eventually(t, "the old backend's connection closes", func() bool { return b.open.Load() == 0 })

	r.Update([]envelope.Target{retimed}, nil)
	expectHosts(t, client, map[string]string{hostB: misdirected})
}

func TestABadPairKeepsTheLastGoodOne(t *testing.T) {
	good := frontCA.Issue(hostA, hostB)
	other := frontCA.Issue(hostA, hostB)
	now := time.Now()
	pair := func(cert, key []byte) [2]proxy.File { return [2]proxy.File{file(cert), file(key)} }
	expired := frontCA.IssueBetween(now.Add(-2*time.Hour), now.Add(-time.Hour), hostA, hostB)
	early := frontCA.IssueBetween(now.Add(time.Hour), now.Add(2*time.Hour), hostA, hostB)
	narrow := frontCA.Issue(hostA)
	nameless := frontCA.Issue()
	r := newRig(t, target(hostA, deadAddress(t)))
	for cause, bad := range map[string][2]proxy.File{
		"expired at":              pair(expired.CertPEM, expired.KeyPEM),
		"not valid before":        pair(early.CertPEM, early.KeyPEM),
		"does not cover " + hostB: pair(narrow.CertPEM, narrow.KeyPEM),
		"no DNS name":             pair(nameless.CertPEM, nameless.KeyPEM),
		"no pair":                 pair(other.CertPEM, good.KeyPEM),
		"cut short":               pair([]byte(string(other.CertPEM)+string(frontCA.PEM()[:100])), other.KeyPEM),
		"holds no PEM block":      pair(nil, other.KeyPEM),
		"key file is unusable":    {file(other.CertPEM), {Err: errors.New("denied")}},
	} {
		check(t, offer(r.cert, good, hostA, hostB))
		equal(t, "error after a good pair", r.cert.Status().Error, "")
		err := r.cert.Update(bad[0], bad[1], []string{hostA, hostB})
		mentions(t, err, cause)
		check(t, r.cert.Ready())
		equal(t, cause, r.cert.Status().FileStatus, envelope.FileStatus{
			Digest: envelope.Digest(
				good.CertPEM,
			),
			Error:          fmt.Sprint(err),
			RejectedDigest: envelope.Digest(bad[0].Content),
		})
		state, err := r.handshake(t, &tls.Config{ServerName: hostA})
		check(t, err)
		equal(t, "the good pair is served", state.PeerCertificates[0].Equal(good.TLS.Leaf), true)
	}
}

func TestAKeptPairServesOnlyTheNamesThatItCovers(t *testing.T) {
	address := httpBackend(t, nil, says("ok")).address
	r := newRig(t, target(hostA, address), target(hostB, address))
	narrow := frontCA.Issue(hostA)
	check(t, offer(r.cert, narrow, hostA))
	mentions(t, offer(r.cert, narrow, hostA, hostB), hostB)
	mentions(t, r.cert.Ready(), hostB)
	expectHosts(t, r.client(2), map[string]string{hostA: "200 ok", hostB: misdirected})
	_, err := r.handshake(t, &tls.Config{ServerName: hostB})
	mentions(t, err, "unrecognized name")
}

func TestAKeptPairEndsWhenItExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, target(hostA, deadAddress(t)))
	eventually(t, "a short-lived pair is taken", func() bool {
		return offer(
			r.cert,
			frontCA.IssueBetween(time.Now().Add(-time.Hour), time.Now().Add(2*time.Second), hostA),
		) == nil
	})
	eventually(t, "the pair expires", func() bool { return r.cert.Ready() != nil })
	_, err := r.handshake(t, &tls.Config{ServerName: hostA})
	mentions(t, err, "unrecognized name")
	status := r.cert.Status()
	equal(t, "digest in use", status.Digest, "")
	mentions(t, errors.New(status.Error), "expired")
}

// asSaved returns PEM as an editor on Windows leaves it.
func asSaved(pem []byte) []byte {
	return []byte("\ufeff" + strings.ReplaceAll(string(pem)+"# a comment\n", "\n", "\r\n"))
}

func TestAPairAsPeopleSaveItIsTaken(t *testing.T) {
	var c httpproxy.Certificate
	mentions(t, c.Ready(), "no certificate")
	leaf := frontCA.Issue(hostA)
	check(
		t,
		c.Update(
			file(append(asSaved(leaf.CertPEM), asSaved(frontCA.PEM())...)),
			file(asSaved(leaf.KeyPEM)),
			[]string{hostA},
		),
	)
	check(t, c.Ready())
	equal(t, "names", fmt.Sprint(c.Status().DNSNames), "["+hostA+"]")
	equal(t, "expiry", c.Status().NotAfter.Equal(leaf.TLS.Leaf.NotAfter), true)
}
