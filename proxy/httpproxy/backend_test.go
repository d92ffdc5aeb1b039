package httpproxy_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/test/pki"
)

const (
	innerName  = "inner.test"
	badGateway = "Bad Gateway\n"
)

var caA, caB = pki.NewCA("A"), pki.NewCA("B")

func tlsTarget(address string) envelope.Target {
	t := target(hostA, address)
	t.Backend.TLS = &envelope.BackendTLS{ServerName: innerName, CAFile: "ca.pem"}
	return t
}

func (r *rig) trust(address string, bundle proxy.File) envelope.FileStatus {
	return r.Update([]envelope.Target{tlsTarget(address)}, map[string]proxy.File{"ca.pem": bundle})["a"]
}

func presenting(leaf pki.Leaf) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{leaf.TLS}}
}

// rotating presents whatever current holds.
func rotating(current *atomic.Pointer[pki.Leaf]) *tls.Config {
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &current.Load().TLS, nil },
	}
}

func TestServerNameChangesNeitherAddressNorHost(t *testing.T) {
	b := httpBackend(t, presenting(caA.Issue(innerName)), func(w http.ResponseWriter, r *http.Request) {
		send(w, r.TLS.ServerName+" "+r.Host)
	})
	r := newRig(t)
	bundle := append(asSaved(caB.PEM()), asSaved(caA.PEM())...)
	client := r.client(1)
	for range 3 {
		equal(t, "status", r.trust(b.address, file(bundle)), envelope.FileStatus{Digest: envelope.Digest(bundle)})
		expectGet(t, client, hostA, 200, innerName+" "+hostA)
	}
	equal(t, "connections under an unchanged bundle", b.accepted.Load(), 1)
}

func TestAnUntrustworthyBackendGetsNoByteOfARequest(t *testing.T) {
	now := time.Now()
	for name, config := range map[string]*tls.Config{
		"wrong name":    presenting(caA.Issue("other.test", hostA, "127.0.0.1")),
		"expired":       presenting(caA.IssueBetween(now.Add(-2*time.Hour), now.Add(-time.Hour), innerName)),
		"not yet valid": presenting(caA.IssueBetween(now.Add(time.Hour), now.Add(2*time.Hour), innerName)),
		"another CA":    presenting(caB.Issue(innerName)),
		"no TLS":        nil,
	} {
		t.Run(name, func(t *testing.T) {
			heard := make(chan []byte, 10)
			address := tcpBackend(t, func(c *net.TCPConn) {
				var from io.Reader = c
				if config != nil {
					from = tls.Server(c, config)
				} else {
					send(c, emptyOK)
				}
				all, _ := io.ReadAll(from)
				heard <- all
			})
			r := newRig(t)
			r.trust(address, file(caA.PEM()))
			resp := start(t, r.client(2), request(t, "POST", hostA, "/secret", strings.NewReader("secret")))
			equal(t, "body", readAll(t, resp.Body), badGateway)
			mentions(t, r.record().Err, "did not prove to be "+innerName)
			if got := receive(
				t,
				"the connection to end",
				heard,
			); config != nil && len(got) > 0 ||
				bytes.Contains(got, []byte("secret")) {
				t.Errorf("the backend read %q", got)
			}
			equal(t, "further connections", len(heard), 0)
			outcome, _ := probe(t, tlsTarget(address).Backend, file(caA.PEM()))
			equal(t, "probe", outcome, envelope.ProbeTLSFailed)
		})
	}
}

func TestABadBundleFailsClosedAndAGoodOneHeals(t *testing.T) {
	b := httpBackend(t, presenting(caA.Issue(innerName)), says("ok"))
	r := newRig(t)
	client := r.client(1)
	after := func(tail []byte) proxy.File { return file(slices.Concat(caA.PEM(), tail)) }
	for cause, bundle := range map[string]proxy.File{
		"no PEM block":      file(nil),
		"holds no PEM":      file([]byte("junk")),
		"does not exist":    {Content: caA.PEM(), Err: os.ErrNotExist},
		"cut short":         after(caB.PEM()[:200]),
		"damaged":           after(bytes.Replace(caB.PEM(), []byte("M"), []byte("!"), 1)),
		"not a CERTIFICATE": after(caA.Issue(innerName).KeyPEM),
		"PEM block 2: x509": after(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("junk")})),
		"larger than 1 MiB": after(make([]byte, 1<<20)),
	} {
		r.trust(b.address, file(caA.PEM()))
		expectGet(t, client, hostA, 200, "ok")
		status := r.trust(b.address, bundle)
		mentions(t, errors.New(status.Error), cause)
		equal(t, "digest in use", status.Digest, "")
		expectGet(t, client, hostA, 502, badGateway)
		eventually(t, "the idle connection closes", func() bool { return b.open.Load() == 0 })
		outcome, err := probe(t, tlsTarget(b.address).Backend, bundle)
		equal(t, "probe", outcome, envelope.ProbeTLSFailed)
		mentions(t, err, cause)
	}
	statuses := r.Update(
		[]envelope.Target{tlsTarget(b.address), target(hostB, httpBackend(t, nil, says("b")).address)},
		nil,
	)
	mentions(t, errors.New(statuses["a"].Error), "ca.pem is unusable: it is missing")
	expectGet(t, client, hostB, 200, "b")
}

// underLoad makes requests from several goroutines until stop is called. It calls
// before ahead of each, and the function that this returns with the status.
func underLoad(t *testing.T, client *http.Client, before func() func(status int)) (progress func(), stop func()) {
	var wg sync.WaitGroup
	var done atomic.Int64
	var stopped atomic.Bool
	for range 4 {
		wg.Go(func() {
			for !stopped.Load() {
				judge := before()
				resp, err := client.Post("https://"+hostA, "", strings.NewReader("load"))
				if err != nil {
					t.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
				judge(resp.StatusCode)
				done.Add(1)
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		wg.Wait()
	}
	t.Cleanup(stop)
	return func() {
		goal := done.Load() + 20
		eventually(t, "more requests finish", func() bool { return done.Load() >= goal })
	}, stop
}

func TestSwappingTheCAUnderLoad(t *testing.T) {
	var leaf atomic.Pointer[pki.Leaf]
	leaf.Store(new(caA.Issue(innerName)))
	b := httpBackend(t, rotating(&leaf), echo)
	r := newRig(t)
	r.trust(b.address, file(caA.PEM()))
	client := r.client(2)
	body, upload := io.Pipe()
	defer upload.Close()
	stream := start(t, client, request(t, "POST", hostA, "/", body))

	var swapped atomic.Bool
	progress, stop := underLoad(t, client, func() func(int) {
		late := swapped.Load()
		return func(status int) {
			if late && status != http.StatusBadGateway {
				t.Errorf("got %d from a backend of A while only B is trusted", status)
			}
		}
	})
	progress()
	r.trust(b.address, file(caB.PEM()))
	swapped.Store(true)
	progress()
	stop()
	eventually(t, "only the stream's connection is left", func() bool { return b.open.Load() == 1 })

	send(upload, "still here")
	upload.Close()
	equal(t, "the stream", readAll(t, stream.Body), "still here")
	eventually(t, "the stream's connection closes", func() bool { return b.open.Load() == 0 })
	expectGet(t, client, hostA, 502, badGateway)
	leaf.Store(new(caB.Issue(innerName)))
	expectGet(t, client, hostA, 200, "")
}

func TestNoRequestFailsWithAnOverlappingBundle(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		var leaf atomic.Pointer[pki.Leaf]
		leaf.Store(new(caA.Issue(innerName)))
		b := httpBackend(t, rotating(&leaf), func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) })
		r := newRig(t)
		r.trust(b.address, file(caA.PEM()))
		var turn sync.RWMutex
		progress, stop := underLoad(t, r.client(major), func() func(int) {
			turn.RLock()
			return func(status int) {
				turn.RUnlock()
				equal(t, "status", status, 200)
			}
		})
		progress()
		r.trust(b.address, file(slices.Concat(caA.PEM(), caB.PEM())))
		progress()
		// Requests that began under A alone have to end before the backend moves.
		turn.Lock()
		leaf.Store(new(caB.Issue(innerName)))
		turn.Unlock()
		progress()
		r.trust(b.address, file(caB.PEM()))
		progress()
		stop()
	})
}

func TestAConnectionDialledAcrossASwapIsNotReused(t *testing.T) {
	b := httpBackend(t, presenting(caA.Issue(innerName)), says("ok"))
	var r *rig
	var swap sync.Once
	r = newRigWith(t, httpproxy.Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		swap.Do(func() { r.trust(b.address, file(caB.PEM())) })
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	r.trust(b.address, file(caA.PEM()))
	client := r.client(1)
	expectGet(t, client, hostA, 200, "ok")
	expectGet(t, client, hostA, 502, badGateway)
	eventually(t, "the connection closes", func() bool { return b.open.Load() == 0 })
}

func TestAConnectionIsNotReusedPastItsCertificate(t *testing.T) {
	t.Parallel()
	var leaf atomic.Pointer[pki.Leaf]
	b := httpBackend(t, rotating(&leaf), says("ok"))
	r := newRig(t)
	r.trust(b.address, file(caA.PEM()))
	client := r.client(1)
	eventually(t, "a short-lived backend answers", func() bool {
		leaf.Store(new(caA.IssueBetween(time.Now().Add(-time.Hour), time.Now().Add(2*time.Second), innerName)))
		status, _ := get(t, client, hostA, "/")
		return status == http.StatusOK
	})
	eventually(t, "its certificate expires", func() bool { return time.Now().After(leaf.Load().TLS.Leaf.NotAfter) })
	expectGet(t, client, hostA, 502, badGateway)
}

func TestProbe(t *testing.T) {
	heard := make(chan string, 1)
	config := presenting(caA.Issue(innerName))
	secure := tcpBackend(t, func(c *net.TCPConn) {
		all, _ := io.ReadAll(tls.Server(c, config))
		heard <- string(all)
	})
	plain := tcpBackend(t, func(c *net.TCPConn) {
		all, _ := io.ReadAll(c)
		heard <- string(all)
	})
	for _, backend := range []envelope.Backend{tlsTarget(secure).Backend, {Address: plain}} {
		outcome, err := probe(t, backend, file(caA.PEM()))
		check(t, err)
		equal(t, "outcome", outcome, envelope.ProbeReachable)
		equal(t, "bytes sent", receive(t, "the probe to hang up", heard), "")

		backend.Address = deadAddress(t)
		outcome, err = probe(t, backend, file(caA.PEM()))
		equal(t, "outcome", outcome, envelope.ProbeUnreachable)
		mentions(t, err, "refused")
	}
}
