package agent_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestOnlyPeersThatThePolicyAllowsAreServed(t *testing.T) {
	backend := newWebBackend(t, nil)
	s := newSite(t, backend.target(), tcpTarget("lobby", 7, lineBackend(t, "lobby")))
	alice := s.peer("alice")
	bob := s.peer("bob")
	check(t, s.tn.SetPolicy(t.Context(), `{
		"tagOwners": {"tag:web": []},
		"acls": [
			{"action": "accept", "src": ["alice@"], "dst": ["tag:web:443"]},
			{"action": "accept", "src": ["bob@"], "dst": ["tag:web:7"]},
		]}`))
	accessLog := new(logBuffer)
	r := s.start(withAccessLog(accessLog))

	response := must(s.browser(alice, r).Get("https://" + webName + "/shop?token=hush"))(t)
	response.Body.Close()
	if seen := response.Header.Get("Seen-For"); response.StatusCode != http.StatusOK || seen != alice.IPv4.String() {
		t.Errorf("status %d, and the backend saw %q; want 200 and %s", response.StatusCode, seen, alice.IPv4)
	}

	// The other port shows that only the policy is in bob's way.
	wantBackend(t, dial(t, bob, r.reach(bob, 7)), "lobby")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if conn, err := bob.Dial(ctx, "tcp", r.at(443)); err == nil {
		conn.Close()
		t.Error("a peer outside the policy connects")
	}

	eventually(t, "the request is logged", func() bool { return strings.Contains(accessLog.String(), "path=/shop") })
	wantText(t, accessLog.String(), "target=web", "status=200", alice.IPv4.String())
	if strings.Contains(accessLog.String(), "hush") {
		t.Error("the access log holds a query")
	}
	_, metrics := r.get("/metrics")
	wantText(t, metrics, `tailmoor_http_requests_total{code="2xx",target="web"} 1`, "tailmoor_ready 1",
		`tailmoor_build_info{version="test"} 1`, "tailmoor_certificate_expiry_timestamp_seconds", "go_goroutines")
}

// load keeps requests going. stop returns the answers that were not "200 hello".
func load(t *testing.T, client *http.Client) (more func(), stop func() []string) {
	var (
		wg       sync.WaitGroup
		mu       sync.Mutex
		failures []string
		done     atomic.Int64
	)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(wg.Wait)
	for range 4 {
		wg.Go(func() {
			for ; ctx.Err() == nil; done.Add(1) {
				if got := fetch(client, "/"); got != "200 hello" {
					mu.Lock()
					failures = append(failures, got)
					mu.Unlock()
				}
			}
		})
	}
	more = func() {
		goal := done.Load() + 40
		eventually(t, "more requests are done", func() bool { return done.Load() >= goal })
	}
	return more, func() []string {
		cancel()
		wg.Wait()
		return failures
	}
}

func (r *running) trusts(digest string) {
	r.t.Helper()
	r.await("the bundle is in use", func(s envelope.Status) bool {
		return len(s.Targets) > 0 && *s.Targets[0].CABundle == envelope.FileStatus{Digest: digest}
	})
}

func (r *running) probed(want envelope.Probe) envelope.Status {
	r.t.Helper()
	return r.await("the probe says "+string(want), func(s envelope.Status) bool {
		return len(s.Targets) > 0 && s.Targets[0].Probe == want
	})
}

func TestBackendCARotatesUnderLoadWithNoFailure(t *testing.T) {
	a := pki.NewCA("A")
	b := pki.NewCA("B")
	backend := newWebBackend(t, new(a.Issue(backendName)))
	s := newSite(t, backend.verifiedTarget())
	s.bundle(a.PEM())
	r := s.start()
	client := s.browser(s.peer("alice"), r)
	finish := openStream(t, client)
	more, stop := load(t, client)

	more()
	r.trusts(s.bundle(slices.Concat(a.PEM(), b.PEM())))
	more()
	backend.leaf.Store(new(b.Issue(backendName)))
	more()
	r.trusts(s.bundle(b.PEM()))
	more()
	if failures := stop(); len(failures) > 0 {
		t.Errorf("%d requests failed, the first with %q", len(failures), failures[0])
	}
	backend.release()
	check(t, finish())
}

func TestAfterASwapOnlyTheNewCAIsTrusted(t *testing.T) {
	a := pki.NewCA("A")
	b := pki.NewCA("B")
	backend := newWebBackend(t, new(a.Issue(backendName)))
	s := newSite(t, backend.verifiedTarget())
	s.bundle(a.PEM())
	r := s.start()
	client := s.browser(s.peer("alice"), r)
	finish := openStream(t, client)
	more, stop := load(t, client)
	more()

	r.trusts(s.bundle(b.PEM()))
	more()
	stop()
	before := backend.requests.Load()
	wantFetch(t, client, "502")
	r.probed(envelope.ProbeTLSFailed)
	eventually(t, "only the stream's connection is open", func() bool { return backend.open.Load() == 1 })
	backend.release()
	check(t, finish())
	wantFetch(t, client, "502")
	if got := backend.requests.Load(); got != before {
		t.Errorf("%d requests reached a backend of the old CA", got-before)
	}

	backend.leaf.Store(new(b.Issue(backendName)))
	wantFetch(t, client, "200 hello")
	r.probed(envelope.ProbeReachable)
}

func TestAnUnusableBundleFailsClosedAndAGoodOneHeals(t *testing.T) {
	ca := pki.NewCA("A")
	backend := newWebBackend(t, new(ca.Issue(backendName)))
	s := newSite(t, backend.verifiedTarget())
	r := s.start()
	client := s.browser(s.peer("alice"), r)

	for _, spoil := range []func(){
		func() {}, // not even the folder is there yet
		func() { s.bundle(nil) },
		func() { s.bundle([]byte("-----BEGIN CERTIFICATE-----\nnonsense")) },
		func() { s.project("backend-ca", nil) },
	} {
		spoil()
		status := r.await(
			"the agent is not ready",
			func(s envelope.Status) bool { return !s.Ready && s.Targets[0].CABundle.Error != "" },
		)
		wantText(t, status.NotReady, "target web")
		r.wantCode("/readyz", http.StatusServiceUnavailable)
		r.wantCode("/healthz", http.StatusOK)
		wantFetch(t, client, "502")

		r.trusts(s.bundle(ca.PEM()))
		r.wantCode("/readyz", http.StatusOK)
		wantFetch(t, client, "200 hello")
	}
}

func TestABackendThatCannotProveItselfGetsNoRequest(t *testing.T) {
	ca := pki.NewCA("A")
	now := time.Now()
	s := newSite(t, newWebBackend(t, new(ca.Issue(backendName))).verifiedTarget())
	s.bundle(ca.PEM())
	r := s.start()
	client := s.browser(s.peer("alice"), r)
	wantFetch(t, client, "200 hello")

	for name, leaf := range map[string]*pki.Leaf{
		"wrong name": new(ca.Issue("other.internal.test")),
		"expired":    new(ca.IssueBetween(now.Add(-time.Hour), now.Add(-time.Minute), backendName)),
		"another CA": new(pki.NewCA("B").Issue(backendName)),
		"no TLS":     nil,
	} {
		backend := newWebBackend(t, leaf)
		r.serves(s.publish(backend.verifiedTarget()))
		wantFetch(t, client, "502")
		if status := r.probed(envelope.ProbeTLSFailed); !status.Ready || status.Targets[0].Message == "" {
			t.Errorf("%s: want a ready agent and the cause, got %+v", name, status)
		}
		if backend.requests.Load() != 0 {
			t.Errorf("%s: the backend got a request", name)
		}
	}
}

func TestTheCertificateFollowsItsFiles(t *testing.T) {
	s := newSite(t, newWebBackend(t, nil).target())
	s.project("tls", nil)
	r := s.start()
	client := s.browser(s.peer("alice"), r)
	client.Transport.(*http.Transport).DisableKeepAlives = true
	r.wantCode("/readyz", http.StatusServiceUnavailable)
	wantText(t, fetch(client, "/"), "tls:")

	wantServed := func(leaf pki.Leaf) {
		t.Helper()
		response := must(client.Get("https://" + webName))(t)
		response.Body.Close()
		if !slices.Equal(response.TLS.PeerCertificates[0].Raw, leaf.TLS.Certificate[0]) {
			t.Fatal("another certificate is served")
		}
		r.wantCode("/readyz", http.StatusOK)
	}
	var leaf pki.Leaf
	for range 3 {
		leaf = s.ca.Issue(webName)
		s.certificate(leaf)
		r.await(
			"the certificate is in use",
			func(s envelope.Status) bool { return s.Certificate.Digest == envelope.Digest(leaf.CertPEM) },
		)
		wantServed(leaf)
	}
	s.certificate(pki.Leaf{CertPEM: s.ca.Issue(webName).CertPEM, KeyPEM: leaf.KeyPEM})
	r.await("the pair is refused", func(s envelope.Status) bool { return s.Certificate.Error != "" })
	wantServed(leaf)
}

func TestABadEnvelopeOnReloadLeavesTheLastGoodOneServing(t *testing.T) {
	s := newSite(t, newWebBackend(t, nil).target())
	s.envelope.Markers = envelope.Markers{ConfigProtocol: "http-v1", HTTPConfig: "one"}
	good := string(must(envelope.Encode(s.envelope))(t))
	digest := s.writeRaw([]byte(good))
	r := s.start(func(o *agent.Options) { o.Pod.Markers = new(s.envelope.Markers) })
	client := s.browser(s.peer("alice"), r)

	// Each would also move the port, were any of it applied.
	moved := strings.Replace(good, `"port": 443`, `"port": 8443`, 1)
	gateway := envelope.Envelope{
		Node:    s.envelope.Node,
		Markers: s.envelope.Markers,
		Gateway: &envelope.Gateway{DNS: &envelope.DNS{Zone: "example.test"}},
	}
	for cause, content := range map[string]string{
		"version: 99 is newer":                 strings.Replace(moved, `"version": 1`, `"version": 99`, 1),
		"targets[0].colour: unknown field":     strings.Replace(moved, `"mode"`, `"colour": "red", "mode"`, 1),
		"targets[0].dnsName: needs version 3":  strings.Replace(moved, `"mode"`, `"dnsName": "a.test", "mode"`, 1),
		"markers.httpConfig":                   strings.Replace(moved, `"one"`, `"two"`, 1),
		"node: changed, which needs a restart": strings.Replace(moved, `"hostname": "web"`, `"hostname": "other"`, 1),
		"from ingress to gateway":              string(must(envelope.Encode(gateway))(t)),
		"neither JSON nor YAML":                moved[:len(moved)/2],
		"empty":                                "",
	} {
		rejected := s.writeRaw([]byte(content))
		status := r.await(
			"the envelope is refused",
			func(s envelope.Status) bool { return s.Envelope.RejectedDigest == rejected },
		)
		wantText(t, status.Envelope.Error, cause)
		if status.Envelope.Digest != digest || !status.Ready {
			t.Errorf("after %q: %+v", cause, status)
		}
		client.CloseIdleConnections()
		wantFetch(t, client, "200 hello")
	}

	leaf := s.ca.Issue(webName)
	s.certificate(leaf)
	r.await("the last good envelope follows its files", func(s envelope.Status) bool {
		return s.Certificate.Digest == envelope.Digest(leaf.CertPEM)
	})
	r.serves(s.writeRaw([]byte(good)))
}
