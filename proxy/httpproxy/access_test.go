package httpproxy_test

import (
	"context"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
)

const forbidden = "Forbidden\n"

func restricted(t envelope.Target) envelope.Target {
	t.Restricted = true
	return t
}

func identified(t envelope.Target) envelope.Target {
	t.IdentityHeaders = true
	return t
}

// guardedRig takes every peer for the caller that the result holds.
func guardedRig(t *testing.T, first *access.Caller, targets ...envelope.Target) (*rig, *atomic.Pointer[access.Caller]) {
	caller := new(atomic.Pointer[access.Caller])
	caller.Store(first)
	return newRigWith(
		t,
		httpproxy.Options{Identify: func(netip.Addr) *access.Caller { return caller.Load() }},
		targets...), caller
}

func TestWithoutAccessNoBackendIsTouched(t *testing.T) {
	b := httpBackend(t, nil, says("ok"))
	a := target(hostA, b.address)
	for name, c := range map[string]struct {
		target   envelope.Target
		identify func(netip.Addr) *access.Caller
	}{
		"no hook":                  {restricted(a), nil},
		"no hook for an identity":  {identified(a), nil},
		"unknown":                  {restricted(a), func(netip.Addr) *access.Caller { return nil }},
		"unknown for an identity":  {identified(a), func(netip.Addr) *access.Caller { return nil }},
		"no capability":            {restricted(a), func(netip.Addr) *access.Caller { return granted() }},
		"capability for elsewhere": {restricted(a), func(netip.Addr) *access.Caller { return granted("b", "*", "") }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigWith(t, httpproxy.Options{Identify: c.identify}, c.target)
			expectGet(t, r.client(2), hostA, 403, forbidden)
			equal(t, "target", r.record().Target, "a")
		})
	}
	equal(t, "connections", b.accepted.Load(), 0)
}

func TestEachRequestIsJudgedByItsHostNotItsSNI(t *testing.T) {
	b := httpBackend(t, nil, says("ok"))
	r, caller := guardedRig(t, granted("a"), restricted(target(hostA, b.address)), restricted(target(hostB, b.address)))
	w := r.wire(t)
	status := func(target, host string) int {
		send(w, "GET "+target+" HTTP/1.1\r\nHost: "+host+"\r\n\r\n")
		resp := w.response()
		readAll(t, resp.Body)
		return resp.StatusCode
	}
	equal(t, "a", status("/", hostA), 200)
	equal(t, "b", status("/", strings.ToUpper(hostB)+".:443"), 403)
	equal(t, "b in the target", status("https://"+hostB+"/", hostA), 403)
	caller.Store(granted("b"))
	equal(t, "a afterwards", status("/", hostA), 403)
	equal(t, "b afterwards", status("/", hostB), 200)
}

// identityFields returns the fields that a backend could take for ours.
func identityFields(r *http.Request) http.Header {
	_, _ = io.Copy(io.Discard, r.Body)
	found := http.Header{}
	for _, fields := range []http.Header{r.Header, r.Trailer} {
		for name, values := range fields {
			if strings.HasPrefix(name, "Tailscale") {
				found[name] = append(found[name], values...)
			}
		}
	}
	return found
}

func TestAClientCanNeitherForgeNorRemoveItsIdentity(t *testing.T) {
	seen := make(chan http.Header, 1)
	report := func(_ http.ResponseWriter, r *http.Request) { seen <- identityFields(r) }
	h1 := target(hostA, httpBackend(t, nil, report).address)
	h2 := overH2(target(hostA, h2Backend(t, nil, report).address))
	person := access.Identity{Login: "user@example.test", Name: "A User", Node: "laptop"}
	machine := access.Identity{
		Login: "tagged-devices",
		Name:  "Tagged Devices",
		Node:  "runner",
		Tags:  []string{"tag:ci", "tag:x"},
	}
	for name, c := range map[string]struct {
		target envelope.Target
		id     access.Identity
		want   http.Header
	}{
		"person": {identified(h1), person, http.Header{
			"Tailscale-User-Login": {"user@example.test"}, "Tailscale-User-Name": {"A User"},
			"Tailscale-Node-Name": {"laptop"},
		}},
		"tagged": {
			identified(h2), machine, http.Header{"Tailscale-Node-Name": {"runner"},
				"Tailscale-Node-Tags": {"tag:ci,tag:x"}},
		},
		"option off": {restricted(h1), person, http.Header{}},
	} {
		r, _ := guardedRig(t, access.NewCaller(c.id, []string{"a"}), c.target)
		w := r.wire(t)
		w.head(
			"POST / HTTP/1.1",
			"Tailscale-User-Login: root",
			"tailscale_user_name: root",
			"TAILSCALE.NODE.TAGS: tag:root",
			"Tailscale-Node-Tags: tag:root",
			"Connection: Tailscale-User-Name, tailscale-node-name",
			"Transfer-Encoding: chunked",
			"Trailer: Tailscale-User-Login",
		)
		send(w, "0\r\nTailscale-User-Login: root\r\nTailscale-User-Name: root\r\n\r\n")
		equal(t, name, cmp.Diff(c.want, receive(t, "the request", seen)), "")
	}
}

func TestAnyNameReachesTheBackendAsItself(t *testing.T) {
	seen := make(chan http.Header, 1)
	b := httpBackend(t, nil, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header })
	r, caller := guardedRig(t, nil, identified(target(hostA, b.address)))
	client := r.client(1)
	for _, name := range []string{
		"Zoë_?=", strings.Repeat("名前 🙂", 20), "x\r\nX-Admin: 1", "a\x00\t\x7f\xff",
		" root ", "=?utf-8?q?root?=",
	} {
		caller.Store(access.NewCaller(access.Identity{Name: name}, nil))
		expectGet(t, client, hostA, 200, "")
		sent := receive(t, "the request", seen).Get("Tailscale-User-Name")
		decoded, err := new(mime.WordDecoder).DecodeHeader(sent)
		check(t, err)
		equal(t, "name", decoded, name)
		for word := range strings.SplitSeq(sent, " ") {
			if len(word) > 75 || strings.ContainsFunc(word, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("%q is no encoded word", word)
			}
		}
	}
}

func TestRecheckEndsOnlyTheStreamsThatLostAccess(t *testing.T) {
	b := h2Backend(t, nil, echoes)
	other := netip.MustParseAddr("100.64.0.2")
	var caller atomic.Pointer[access.Caller]
	caller.Store(granted("a", "b"))
	r := newRigWith(t, httpproxy.Options{Identify: func(address netip.Addr) *access.Caller {
		if address == other {
			return granted("a")
		}
		return caller.Load()
	}}, restricted(overH2(target(hostA, b.address))), restricted(overH2(target(hostB, b.address))))
	bystander := converse(t, r.through(t, func(c net.Conn) net.Conn {
		return proxytest.Disguised{Conn: c, Remote: net.TCPAddrFromAddrPort(netip.AddrPortFrom(other, 1))}
	}).client(2))

	client := r.client(2)
	doomed := []conversation{converse(t, r.client(1))}
	for range 20 {
		doomed = append(doomed, converse(t, client))
	}
	body, up := io.Pipe()
	defer up.Close()
	req := request(t, "POST", hostA, "/", body)
	req.Host = hostB // On the same connection.
	neighbour := conversation{start(t, client, req), up}

	r.Recheck()
	doomed[0].works(t)
	caller.Store(granted("b"))
	r.Recheck()
	for _, c := range doomed {
		aborted(t, c.Body)
		mentions(t, r.record().Err, "access has ended")
	}
	neighbour.works(t)
	bystander.works(t)
}

// writeUntilStalled fills every buffer on the way to a client that does not read.
func writeUntilStalled(w http.ResponseWriter, _ *http.Request) {
	flush(w)
	for piece := make([]byte, 64<<10); ; {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		if _, err := w.Write(piece); err != nil {
			return
		}
	}
}

func TestRecheckEndsARequestWhereverItWaits(t *testing.T) {
	for name, c := range map[string]struct {
		upload io.Reader
		serve  http.HandlerFunc
	}{
		"for headers":        {nil, func(http.ResponseWriter, *http.Request) {}},
		"for a deaf backend": {zeros{}, func(http.ResponseWriter, *http.Request) {}},
		"for a deaf client":  {nil, writeUntilStalled},
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, major int) {
				arrived := make(chan struct{})
				b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
					c.serve(w, r)
					close(arrived)
					<-t.Context().Done()
				})
				r, caller := guardedRig(t, granted("a"), restricted(target(hostA, b.address)))
				client := r.client(major)
				req := request(t, "POST", hostA, "/", c.upload)
				bodies := make(chan io.Reader, 1)
				go func() {
					if resp, err := client.Do(req); err == nil {
						bodies <- resp.Body
					}
					close(bodies)
				}()
				receive(t, "the request", arrived)
				var body io.Reader
				if name == "for a deaf client" {
					body = receive(t, "the response", bodies)
				}
				caller.Store(nil)
				r.Recheck()
				mentions(t, r.record().Err, "access has ended")
				if body != nil {
					aborted(t, body)
				}
				equal(t, "another response", receive(t, "the client to give up", bodies), nil)
			})
		})
	}
}

func TestATunnelEndsWhenItsTargetBecomesRestricted(t *testing.T) {
	open := target(hostA, tunnelBackend(t))
	renamed := restricted(open)
	renamed.Name = "renamed"
	for _, next := range []envelope.Target{restricted(open), renamed} {
		r, _ := guardedRig(t, granted(), open)
		w := openTunnel(t, r)
		r.Update([]envelope.Target{identified(open)}, nil)
		send(w, "still")
		expect(t, w.r, "still")
		r.Update([]envelope.Target{next}, nil)
		aborted(t, w.r)
		mentions(t, r.record().Err, "access has ended")
	}
}

func TestARequestCannotSlipPastARecheck(t *testing.T) {
	b := httpBackend(t, nil, says("ok"))
	var (
		server  atomic.Pointer[rig]
		revoked atomic.Bool
	)
	// The policy changes between the answer and its use.
	server.Store(newRigWith(t, httpproxy.Options{Identify: func(netip.Addr) *access.Caller {
		if revoked.Swap(true) {
			return nil
		}
		server.Load().Recheck()
		return granted("a")
	}}, restricted(target(hostA, b.address))))
	expectGet(t, server.Load().client(2), hostA, 403, forbidden)
	equal(t, "connections", b.accepted.Load(), 0)
}

// through returns the rig as reached through a second listener.
func (r *rig) through(t *testing.T, wrap func(net.Conn) net.Conn) *rig {
	l := listen(t)
	second := *r
	second.address = l.Addr().String()
	go func() { _ = r.Serve(proxytest.Wrapping{Listener: l, Wrap: wrap}, 443) }()
	return &second
}

func TestATunnelEndsWhenItsHostMovesToARestrictedTarget(t *testing.T) {
	open := target(hostA, tunnelBackend(t))
	r, _ := guardedRig(t, granted(), open)
	w := openTunnel(t, r)
	heir := restricted(open)
	heir.Name = "heir"
	open.DNSName = hostB
	r.Update([]envelope.Target{open, heir}, nil)
	aborted(t, w.r)
	mentions(t, r.record().Err, "access has ended")
}

func TestARevokedConnectionEndsItsTunnel(t *testing.T) {
	ctx, revoke := context.WithCancelCause(t.Context())
	wrap := proxytest.Revocable(ctx)
	r := newRig(t, target(hostA, tunnelBackend(t))).through(t, wrap)
	tunnel := openTunnel(t, r)
	revoke(errors.New("taken away"))
	aborted(t, tunnel.r)
	equal(t, "the tunnel's status", r.record().Status, 101)
}
