package httpproxy_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// longForm has the listeners http and https, and the rig's certificate.
func longForm(backends []envelope.Backend, routes ...envelope.Route) envelope.Envelope {
	for i := range routes {
		if routes[i].ID == "" {
			routes[i].ID = fmt.Sprint("route-", i)
		}
		if routes[i].Listeners == nil {
			routes[i].Listeners = []string{"https", "http"}
		}
	}
	return envelope.Envelope{
		Node:         envelope.Node{Server: "https://hs.test", Hostname: "web", State: envelope.State{Dir: "state"}},
		Certificates: []envelope.Certificate{{Name: "rig", CertFile: "crt", KeyFile: "key"}},
		Listeners: []envelope.Listener{
			{Name: "https", Port: 443, Protocol: envelope.ProtocolHTTPS, Certificates: []string{"rig"}},
			{Name: "http", Port: 80, Protocol: envelope.ProtocolHTTP},
		},
		Backends: backends,
		Routes:   routes,
	}
}

// serve takes e through the codec, so that no test relies on an invalid envelope.
func (r *rig) serve(e envelope.Envelope) {
	r.t.Helper()
	r.serveWith(e, map[string]*httpproxy.Certificate{"rig": r.cert})
}

func (r *rig) serveWith(e envelope.Envelope, certificates map[string]*httpproxy.Certificate) {
	r.t.Helper()
	data, err := envelope.Encode(e)
	check(r.t, err)
	decoded, err := envelope.Decode(data)
	check(r.t, err)
	bundles := map[string]proxy.File{"ca.pem": file(caA.PEM())}
	r.Server.Update(httpproxy.Config{Envelope: decoded, Certificates: certificates, Bundles: bundles})
}

// plainClient reaches the rig's http listener, and follows no redirect.
func (r *rig) plainClient() *http.Client {
	l := listen(r.t)
	go func() { _ = r.ServePlain(l, 80) }()
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, l.Addr().String())
	}}
	r.t.Cleanup(transport.CloseIdleConnections)
	return unfollowing(&http.Client{Transport: transport})
}

func unfollowing(client *http.Client) *http.Client {
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client
}

func plainRequest(t *testing.T, host, path string) *http.Request {
	req := request(t, "GET", host, path, nil)
	req.URL.Scheme = "http"
	return req
}

// routeTo sends a host's requests to a backend, or for an empty host those of all others.
func routeTo(backend, host string) envelope.Route {
	route := envelope.Route{Backends: []envelope.BackendRef{{Name: backend}}}
	if host != "" {
		route.Hosts = []string{host}
	}
	return route
}

func matching(route envelope.Route, kind envelope.PathType, path string) envelope.Route {
	route.Match.PathType = kind
	route.Match.Path = path
	return route
}

// namedBackends answer with their names.
func namedBackends(t *testing.T, names ...string) []envelope.Backend {
	var backends []envelope.Backend
	for _, name := range names {
		backends = append(backends, envelope.Backend{Name: name, Address: httpBackend(t, nil, says(name)).address})
	}
	return backends
}

func oneBackend(address string) []envelope.Backend {
	return []envelope.Backend{{Name: "web", Address: address}}
}

func answer(t *testing.T, client *http.Client, req *http.Request) string {
	t.Helper()
	resp := start(t, client, req)
	return fmt.Sprint(resp.StatusCode, " ", strings.TrimSpace(readAll(t, resp.Body)))
}

// ask sends a GET to hostA just as it is written.
func (w *wire) ask(target string, headers ...string) string {
	w.head("GET "+target+" HTTP/1.1", headers...)
	resp := w.response()
	return fmt.Sprint(resp.StatusCode, " ", strings.TrimSpace(readAll(w.t, resp.Body)))
}

func TestAHostNeverFallsThroughToAWildcardsRoutes(t *testing.T) {
	secureOnly := routeTo("exact", "secure.example.test")
	secureOnly.Listeners = []string{"https"}
	e := longForm(namedBackends(t, "wild", "exact", "rest"),
		routeTo("rest", ""),
		routeTo("wild", "*.example.test"),
		matching(routeTo("exact", hostA), envelope.PathPrefix, "/api"),
		secureOnly,
	)
	e.ExcludedHosts = []string{"elsewhere.example.test"}
	r := newRig(t)
	r.serve(e)
	client := r.plainClient()
	for url, want := range map[string]string{
		hostA + "/api":            "200 exact",
		hostA + "/":               "404 Not Found",
		hostB + "/api":            "200 wild",
		"deep.b.example.test/":    "200 rest",
		"example.test/":           "200 rest",
		".example.test/":          "421 Misdirected Request",
		"secure.example.test/":    "421 Misdirected Request",
		"elsewhere.example.test/": "421 Misdirected Request",
	} {
		equal(t, url, answer(t, client, plainRequest(t, url, "")), want)
	}
	_, err := r.handshake(t, &tls.Config{ServerName: "elsewhere.example.test"})
	mentions(t, err, "unrecognized name")
}

func TestEachHostGetsItsOwnCertificateAndABadOneCostsNoOther(t *testing.T) {
	e := longForm(namedBackends(t, "web"), routeTo("web", "*.example.test"))
	certificates := map[string]*httpproxy.Certificate{}
	e.Certificates = nil
	for _, host := range []string{"*.example.test", hostA, hostB} {
		spec := envelope.Certificate{Name: host, CertFile: "crt", KeyFile: "key", Hosts: []string{host}}
		e.Certificates = append(e.Certificates, spec)
		certificates[host] = new(httpproxy.Certificate)
	}
	e.Listeners[0].Certificates = []string{"*.example.test", hostA, hostB}
	check(t, offer(certificates["*.example.test"], frontCA.Issue("*.example.test"), "*.example.test"))
	check(t, offer(certificates[hostA], frontCA.Issue(hostA), hostA))
	r := newRig(t)
	r.serveWith(e, certificates)
	presented := func(name string) string {
		state, err := r.handshake(t, &tls.Config{ServerName: name})
		if err != nil {
			return "none"
		}
		return state.PeerCertificates[0].DNSNames[0]
	}
	equal(t, "an exact host", presented(hostA), hostA)
	equal(t, "another host", presented("c.example.test"), "*.example.test")
	equal(t, "the host whose pair is missing", presented(hostB), "none")
	w := r.wire(t)
	send(w, "GET / HTTP/1.1\r\nHost: "+hostB+"\r\n\r\n")
	equal(t, "that host on another's connection", w.response().StatusCode, 421)

	check(t, offer(certificates[hostB], frontCA.Issue(hostB), hostB))
	equal(t, "once the pair is there", presented(hostB), hostB)
}

func TestARefusalNeverFallsThroughAndNoSpellingGetsRoundIt(t *testing.T) {
	closed := matching(routeTo("web", hostA), envelope.PathRegex, `(?i)/admin(/|$)`)
	closed.Access = &envelope.Access{}
	broken := matching(envelope.Route{Hosts: []string{hostA}, Status: 503}, envelope.PathExact, "/broken")
	r := newRig(t)
	r.serve(longForm(namedBackends(t, "web"), closed, broken, routeTo("web", hostA)))
	w := r.wire(t)
	for path, want := range map[string]string{
		"/admin": "403", "/ADMIN/x": "403", "/admin/../x": "403", "/broken": "503",
		"/administrator": "200", "/x/admin": "200", "/a%20b": "200",
		"/%61dmin": "400", "/x/../admin": "400", "//admin": "400", "/admin;x": "400", "/Admin%2Fx": "400",
	} {
		equal(t, path, w.ask(path)[:3], want)
	}
}

func TestHeadersAndCookiesChooseARouteOnlyIfTheyHaveOneReading(t *testing.T) {
	byValue := routeTo("canary", hostA)
	byValue.Match.Headers = []envelope.ValueMatch{{Name: "x-canary", Value: "always"}}
	byPattern := routeTo("canary", hostA)
	byPattern.Match.Headers = []envelope.ValueMatch{{Name: "X-Region", Value: "eu-[0-9]", Regex: true}}
	byCookie := routeTo("canary", hostA)
	byCookie.Match.Cookies = []envelope.ValueMatch{{Name: "beta", Value: "always"}}
	r := newRig(t)
	r.serve(longForm(namedBackends(t, "canary", "main"), byValue, byPattern, byCookie, routeTo("main", hostA)))
	w := r.wire(t)
	for headers, want := range map[string]string{
		"X-Canary: always":                       "200 canary",
		"X-Canary: Always":                       "200 main",
		"X-Region: west-eu-1b":                   "200 canary",
		"X-Region: us-1":                         "200 main",
		"Cookie: a=b; beta=always":               "200 canary",
		"Cookie: Beta=always; x=beta=always":     "200 main",
		"X-Canary: never\nX-Canary: always":      "400 Bad Request",
		"X_Canary: always":                       "400 Bad Request",
		"X-Canary: always\nConnection: x-canary": "400 Bad Request",
		"Cookie: beta=never; beta=always":        "400 Bad Request",
	} {
		equal(t, headers, w.ask("/", strings.Split(headers, "\n")...), want)
	}
}

func TestEditsFailNoRequestAndEndOnlyTheStreamsThatLoseTheirRoute(t *testing.T) {
	staff := func(id string, route envelope.Route) envelope.Route {
		route.ID = id
		route.Access = &envelope.Access{Allow: []string{"staff"}}
		return route
	}
	backends := append(namedBackends(t, "one", "two"), envelope.Backend{Name: "tunnel", Address: tunnelBackend(t)})
	streamed := staff("stream", matching(routeTo("tunnel", hostA), envelope.PathExact, "/"))
	r := newRig(t)
	edit := func(routes ...envelope.Route) {
		e := longForm(backends, routes...)
		e.Callers = []envelope.Callers{local}
		r.serve(e)
	}
	edit(streamed, staff("b", routeTo("one", hostB)))
	stream := openTunnel(t, r)
	client := r.client(2)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range 200 {
			changed := staff("b", routeTo([]string{"one", "two"}[i%2], hostB))
			changed.Timeouts.Read = duration(patience)
			added := staff(fmt.Sprint("new-", i), matching(routeTo("two", hostA), envelope.PathPrefix, "/new"))
			edit(added, streamed, changed)
		}
	}()
	for editing := true; editing; {
		status, _ := get(t, client, hostB, "/")
		equal(t, "during the edits", status, 200)
		select {
		case <-done:
			editing = false
		default:
		}
	}
	send(stream, "still")
	expect(t, stream.r, "still")

	second := openTunnel(t, r)
	closed := matching(routeTo("tunnel", hostA), envelope.PathPrefix, "/")
	closed.Access = &envelope.Access{}
	edit(streamed, closed)
	send(second, "behind it")
	expect(t, second.r, "behind it")
	edit(closed, streamed)
	aborted(t, stream.r)
	aborted(t, second.r)
}

func TestARequestThatIsStillConnectingIsNotSentInPlaintextOnceTLSIsAdded(t *testing.T) {
	var plaintext atomic.Int64
	secured := httpBackend(t, presenting(caA.Issue(innerName)), says("secured"))
	sniffer := tcpBackend(t, func(c *net.TCPConn) {
		n, _ := c.Read(make([]byte, 1))
		plaintext.Add(int64(n))
	})
	connecting := make(chan struct{})
	proceed := make(chan struct{})
	var dials atomic.Int32
	r := newRigWith(t, httpproxy.Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials.Add(1) == 1 {
			close(connecting)
			<-proceed
			address = sniffer
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	backends := oneBackend(secured.address)
	r.serve(longForm(backends, routeTo("web", hostA)))
	w := r.wire(t)
	w.head("POST / HTTP/1.1", "Content-Length: 6")
	send(w, "secret")
	receive(t, "the dial", connecting)
	backends[0].TLS = &envelope.BackendTLS{ServerName: innerName, CAFile: "ca.pem"}
	r.serve(longForm(backends, routeTo("web", hostA)))
	close(proceed)
	equal(t, "the answer", readAll(t, w.response().Body), "secured")
	equal(t, "bytes in plaintext", plaintext.Load(), 0)
}

func TestAnHTTPListenerReachesBackendsAndSaysWhoCallsAndFromWhere(t *testing.T) {
	route := routeTo("web", hostA)
	route.IdentityHeaders = true
	route.Source = envelope.Source{Kind: "Ingress", Namespace: "shop", Name: "web"}
	r := newRigWith(t, httpproxy.Options{Identify: func(netip.Addr) *access.Caller { return granted() }})
	r.serve(longForm(oneBackend(httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Forwarded-Proto")+" "+r.Header.Get("Tailscale-Node-Name"))
	}).address), route))
	equal(t, "the answer", answer(t, r.plainClient(), plainRequest(t, hostA, "/")), "200 http laptop")
	equal(t, "the source", r.record().Source, route.Source)
}
