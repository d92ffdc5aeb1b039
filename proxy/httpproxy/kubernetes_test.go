package httpproxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

var (
	aliceCalls = access.NewCaller(access.Identity{User: 1, Login: "whatever"}, nil)
	aliceLogin = envelope.Callers{Name: "alice", Users: []uint64{1}, Login: "alice@example.com"}
	opsGroup   = envelope.Callers{Name: "ops", Users: []uint64{1, 2}, Group: "group:ops"}
	devGroup   = envelope.Callers{Name: "dev", Users: []uint64{1}, Group: "group:dev"}
	ciGroup    = envelope.Callers{Name: "ci", Tags: []string{"tag:ci"}, Group: "tag:ci"}
)

const asAlice = "200 HTTP/2.0 [Bearer first] [tailnet:alice@example.com] [tailnet:group:ops]"

// apiRig leads to a server that says as whom it is called, echoes after an upgrade, and never ends /watch.
type apiRig struct {
	*rig
	caller            *atomic.Pointer[access.Caller]
	backend           string
	token             string
	accepted, reached atomic.Int32
}

func newAPIRig(t *testing.T) *apiRig {
	a := &apiRig{token: "first\n"}
	a.rig, a.caller = guardedRig(t, aliceCalls)
	server := httptest.NewUnstartedServer(a)
	server.EnableHTTP2 = true
	server.TLS = presenting(caA.Issue(innerName))
	server.TLS.NextProtos = []string{"h2", "http/1.1"}
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			a.accepted.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	a.backend = server.Listener.Addr().String()
	a.know(aliceLogin, opsGroup, ciGroup)
	return a
}

func (a *apiRig) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.reached.Add(1)
	_, _ = io.Copy(io.Discard, r.Body)
	h := r.Header
	seen := fmt.Sprint(r.Proto, " ", h["Authorization"], h["Impersonate-User"], h["Impersonate-Group"])
	if protocol := h.Get("Upgrade"); r.URL.Path == "/exec" {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		send(conn, switching(protocol)+fmt.Sprintln(seen, h["Sec-Websocket-Protocol"]))
		_, _ = io.Copy(conn, conn)
		return
	}
	send(w, seen)
	if len(r.Trailer) > 0 {
		send(w, fmt.Sprint(r.Trailer))
	}
	if r.URL.Path == "/watch" {
		send(w, "\n")
		flush(w)
		<-r.Context().Done()
	}
}

// know admits every address, so that only these sets keep anybody out.
func (a *apiRig) know(sets ...envelope.Callers) {
	route := on("https", routeTo("api", hostA))
	route.Access = &envelope.Access{Allow: []string{"all"}}
	e := longForm([]envelope.Backend{{
		Name: "api", Address: a.backend, HTTP2: true, Kubernetes: &envelope.Kubernetes{TokenFile: "token"},
		TLS: &envelope.BackendTLS{ServerName: innerName, CAFile: "ca.pem"},
	}}, route)
	e.Callers = []envelope.Callers{{Name: "all", Prefixes: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}}}
	e.Callers = append(e.Callers, sets...)
	_, err := envelope.Encode(e)
	check(a.t, err)
	a.Server.Update(httpproxy.Config{
		Envelope: &e, Certificates: map[string]*httpproxy.Certificate{"rig": a.cert},
		Bundles: map[string]proxy.File{"ca.pem": file(caA.PEM()), "token": file([]byte(a.token))},
	})
}

// ask takes headers such as "Origin: null".
func (a *apiRig) ask(major int, method string, headers ...string) string {
	req := request(a.t, method, hostA, "/api", nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header[name] = append(req.Header[name], value)
	}
	return answer(a.t, a.client(major), req)
}

func (a *apiRig) upgrade(protocol string, headers ...string) (w *wire, seen string) {
	w = a.wire(a.t)
	w.head("GET /exec HTTP/1.1", append(headers, "Connection: Upgrade", "Upgrade: "+protocol)...)
	equal(a.t, "status", w.response().StatusCode, 101)
	seen, err := w.r.ReadString('\n')
	check(a.t, err)
	return w, strings.TrimSpace(seen)
}

func TestAnAPIServerIsToldWhoCallsAndNothingThatTheClientClaims(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		a := newAPIRig(t)
		equal(t, "plain", a.ask(major, "GET"), asAlice)
		equal(t, "with a token", a.ask(major, "GET", "Authorization: Bearer stolen"), asAlice)
		req := request(t, "POST", hostA, "/api", io.MultiReader(strings.NewReader("body")))
		req.Trailer = http.Header{"Impersonate-Group": {"system:masters"}}
		equal(t, "with a trailer", answer(t, a.client(major), req), asAlice)

		before := a.reached.Load()
		for _, header := range []string{
			"Impersonate-User: system:admin", "Impersonate-Group: system:masters", "impersonate-uid: 0",
			"Impersonate-Extra-Scopes: all", "Impersonate_Group: system:masters",
		} {
			const want = "403 you cannot impersonate another user or group through the tailnet"
			equal(t, header, a.ask(major, "GET", header), want)
		}
		equal(t, "requests that got through", a.reached.Load(), before)
	})
}

func TestAClientCannotHaveItsIdentityLeftOut(t *testing.T) {
	equal(t, "answer", newAPIRig(t).ask(1, "GET", "Connection: Impersonate-User, Impersonate-Group"), asAlice)
}

func TestWhoEachKindOfCallerIsToAnAPIServer(t *testing.T) {
	a := newAPIRig(t)
	a.know(aliceLogin, opsGroup, ciGroup,
		envelope.Callers{Name: "odd", Users: []uint64{3}, Login: "system:admin, Zoë"})
	person := func(id uint64) *access.Caller { return access.NewCaller(access.Identity{User: id, Login: "bob"}, nil) }
	machine := func(tags ...string) *access.Caller {
		return access.NewCaller(access.Identity{User: 1, Tags: tags}, nil)
	}
	for want, caller := range map[string]*access.Caller{
		"[tailnet:system:admin, Zoë] []":            person(3),
		"[tailnet:tag:ci,tag:eu] [tailnet:tag:ci]":  machine("tag:eu", "tag:ci"),
		"403 none of this node's tags is listed":    machine("tag:egress"),
		"403 your user has no login for the Kubern": person(2),
		"403 Forbidden": nil,
	} {
		a.caller.Store(caller)
		if got := a.ask(2, "GET"); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	equal(t, "requests that got through", a.reached.Load(), 2)
}

func TestNoWebPageCanUseItsVisitorsIdentity(t *testing.T) {
	a := newAPIRig(t)
	const bearer = "Authorization: Bearer unused"
	for name, headers := range map[string][]string{
		"a form":                         {"Origin: https://evil.test", "Content-Type: text/plain"},
		"a sandboxed frame":              {"Origin: null"},
		"a sibling host":                 {"Origin: https://" + hostB, bearer},
		"a second origin":                {"Origin: https://" + hostA, "Origin: https://evil.test", bearer},
		"an image":                       {"Sec-Fetch-Site: cross-site"},
		"a link to a Pod's page":         {"Sec-Fetch-Site: none"},
		"a script of that page":          {"Sec-Fetch-Site: same-origin", bearer},
		"a WebSocket":                    {"Origin: https://evil.test", "Connection: Upgrade", "Upgrade: websocket"},
		"a WebSocket of that page":       {"Origin: https://" + hostA, "Connection: Upgrade", "Upgrade: websocket"},
		"an old browser":                 {"User-Agent: Mozilla/5.0"},
		"an old browser with a password": {"User-Agent: Mozilla/5.0", "Authorization: Basic eDp4"},
		"a disguised old browser":        {"Referer: https://evil.test/"},
	} {
		for _, method := range []string{"GET", "POST", "OPTIONS"} {
			if got := a.ask(1, method, headers...); !strings.HasPrefix(got, "403 the Kubernetes API is not served to") {
				t.Errorf("%s with %s gets %q", name, method, got)
			}
		}
	}
	rebound := request(t, "GET", hostA, "/api", nil)
	rebound.Host = "evil.example.test"
	equal(t, "a rebound name", answer(t, a.client(1), rebound), "421 Misdirected Request")
	equal(t, "requests that got through", a.reached.Load(), 0)

	equal(t, "a library", a.ask(1, "GET", "Origin: https://"+hostA+":443", "Sec-Fetch-Mode: cors", bearer), asAlice)
	resp := start(t, a.client(2), request(t, "GET", hostA, "/api", nil))
	equal(t, "policy", resp.Header.Get("Content-Security-Policy"), "sandbox; default-src 'none'")
}

func TestUpgradesReachAnAPIServerWithoutTheClientsToken(t *testing.T) {
	a := newAPIRig(t)
	for _, protocol := range []string{"websocket", "SPDY/3.1"} {
		const offer = "Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.eA, v5.channel.k8s.io"
		const want = "HTTP/1.1 [Bearer first] [tailnet:alice@example.com] [tailnet:group:ops] [v5.channel.k8s.io]"
		_, seen := a.upgrade(protocol, offer)
		equal(t, protocol, seen, want)
	}
}

func TestLosingAGroupOrALoginEndsWhatIsOpenAndGainingOneDoesNot(t *testing.T) {
	renamed := envelope.Callers{Name: "alice", Users: []uint64{1}, Login: "alice@example.org"}
	for name, left := range map[string][]envelope.Callers{
		"a group":  {aliceLogin, devGroup},
		"a login":  {opsGroup, devGroup},
		"renaming": {renamed, opsGroup, devGroup},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAPIRig(t)
			tunnel, _ := a.upgrade("SPDY/3.1")
			watch := bufio.NewReader(start(t, a.client(2), request(t, "GET", hostA, "/watch", nil)).Body)
			_, err := watch.ReadString('\n')
			check(t, err)
			a.know(aliceLogin, opsGroup, devGroup)
			send(tunnel, "still here")
			expect(t, tunnel.r, "still here")

			a.know(left...)
			expectReset(t, tunnel.r)
			for range 2 {
				mentions(t, a.record().Err, access.ErrEnded.Error())
			}
		})
	}
}

func TestANewTokenOrAPauseCostsNoConnectionToAnAPIServer(t *testing.T) {
	a := newAPIRig(t)
	equal(t, "at first", a.ask(2, "GET"), asAlice)
	time.Sleep(time.Second) // An ordinary backend would now get a POST on a new connection.
	a.token = "second"
	a.know(aliceLogin, opsGroup)
	equal(t, "afterwards", a.ask(2, "POST"), strings.Replace(asAlice, "first", "second", 1))
	equal(t, "connections", a.accepted.Load(), 1)

	a.token = ""
	a.know(aliceLogin, opsGroup)
	equal(t, "without a token", a.ask(2, "GET", "Authorization: Bearer stolen"), "502 Bad Gateway")
}
