package httpproxy_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/test/pki"
)

// gatewayRig serves listeners with Gateway rules on the ports 443 and 80, and tls routes as an ingress does.
type gatewayRig struct {
	*rig
	e     envelope.Envelope
	files map[string]proxy.File
	guard *access.Guard
}

func newGatewayRig(t *testing.T, backends []envelope.Backend, listeners ...envelope.Listener) *gatewayRig {
	g := &gatewayRig{rig: newRig(t), e: longForm(backends), files: map[string]proxy.File{}, guard: access.NewGuard(nil)}
	if len(listeners) > 0 {
		g.e.Listeners = listeners
	}
	for i := range g.e.Listeners {
		g.e.Listeners[i].GatewayRules = true
	}
	return g
}

func httpsFor(name, hostname string) envelope.Listener {
	return envelope.Listener{
		Name: name, Port: 443, Protocol: envelope.ProtocolHTTPS, Hostname: hostname, Certificates: []string{"rig"},
	}
}

func on(listener string, route envelope.Route) envelope.Route {
	route.Listeners = []string{listener}
	return route
}

func (g *gatewayRig) apply(routes ...envelope.Route) {
	g.t.Helper()
	g.e.Routes = longForm(nil, routes...).Routes
	data, err := envelope.Encode(g.e)
	check(g.t, err)
	e, err := envelope.Decode(data)
	check(g.t, err)
	gates := g.guard.Update(e)
	streams := map[string]proxy.Destination{}
	for _, route := range e.Routes {
		if e.Listener(route.Listeners[0]).Protocol == envelope.ProtocolTLS {
			backends := make([]envelope.Backend, len(route.Backends))
			for _, backend := range e.Backends {
				if backend.Name == route.Backends[0].Name {
					backends[0] = backend
				}
			}
			dialer := balance.NewDialer("tcp", route.Backends, backends, nil, nil)
			dialer.Leases = []context.Context{g.guard.Lease(route.ID, route.Backends[0].Name)}
			streams[route.ID] = proxy.Destination{Gate: gates[route.ID], Dial: dialer.Dial}
		}
	}
	certificates := map[string]*httpproxy.Certificate{"rig": g.cert}
	g.Server.Update(httpproxy.Config{Envelope: e, Certificates: certificates, Bundles: g.files, Streams: streams})
}

// as returns a client with one SNI for all hosts, which takes any certificate.
func (g *gatewayRig) as(serverName string, change ...func(*tls.Config)) *http.Client {
	config := &tls.Config{ServerName: serverName, InsecureSkipVerify: true}
	for _, change := range change {
		change(config)
	}
	transport := &http.Transport{DialTLSContext: func(context.Context, string, string) (net.Conn, error) {
		return tls.Client(dial(g.t, g.address), config), nil
	}}
	g.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func TestListenersOnOnePortAreChosenByHandshakeAndHost(t *testing.T) {
	g := newGatewayRig(t, namedBackends(t, "any", "wild", "exact"),
		httpsFor("any", ""), httpsFor("wild", "*.example.test"), httpsFor("exact", hostA), httpsFor("empty", hostB))
	g.apply(on("any", routeTo("any", "other.test")), on("wild", routeTo("wild", "")), on("exact", routeTo("exact", "")),
		on("any", routeTo("any", "x.y.example.test")))
	for _, c := range []struct{ serverName, host, want string }{
		{hostA, hostA, "200 exact"},
		{"c.example.test", "x.y.example.test", "200 wild"},
		{"", "other.test", "200 any"},
		{"uncovered.test", "other.test", "200 any"},
		{"other.test", "example.test", "404 Not Found"},
		{hostB, hostB, "404 Not Found"},
		{"c.example.test", hostA, "421 Misdirected Request"},
		{hostA, "other.test", "421 Misdirected Request"},
		{"", hostA, "421 Misdirected Request"},
	} {
		equal(t, c.serverName+" "+c.host, answer(t, g.as(c.serverName), request(t, "GET", c.host, "/", nil)), c.want)
	}
}

func TestTheLongestWildcardWinsAndHoldersKeepOtherNamespacesOut(t *testing.T) {
	g := newGatewayRig(t, namedBackends(t, "wide", "narrow", "owner", "trusted", "listed", "rest"))
	from := func(namespace string, route envelope.Route) envelope.Route {
		route.Source = envelope.Source{Kind: "HTTPRoute", Namespace: namespace, Name: "web"}
		return route
	}
	g.e.TrustedNamespace = "infra"
	g.e.Holders = []envelope.Holder{
		{Namespace: "shop", Hosts: []string{"*.shop.test"}},
		{Namespace: "blog", Hosts: []string{"blog.shop.test"}},
	}
	g.apply(
		from("other", routeTo("wide", "*.test")),
		from("other", matching(routeTo("narrow", "*.b.test"), envelope.PathPrefix, "/only")),
		from("other", routeTo("listed", "listed.shop.test")),
		from("other", routeTo("rest", "")),
		from("shop", routeTo("owner", "")),
		from("infra", routeTo("trusted", "")),
	)
	client := g.plainClient()
	for _, c := range []struct{ host, path, want string }{
		{"a.b.c.test", "/", "200 wide"},
		{"x.a.b.test", "/only", "200 narrow"},
		{"x.a.b.test", "/", "404 Not Found"},
		{"100.64.0.1:80", "/", "200 rest"},
		{"[fd7a::1]", "/", "200 rest"},
		{"a.b.shop.test", "/", "200 owner"},
		{"listed.shop.test", "/", "200 listed"},
		{"blog.shop.test", "/", "200 trusted"},
	} {
		equal(t, c.host+c.path, answer(t, client, plainRequest(t, c.host, c.path)), c.want)
	}
}

func TestClientCertificatesAreCheckedOnNewResumedAndReusedConnections(t *testing.T) {
	g := newGatewayRig(t, namedBackends(t, "web"), httpsFor("https", ""))
	route := on("https", routeTo("web", ""))
	sessions := tls.NewLRUClientSessionCache(1)
	resuming := func(c *tls.Config) { c.ClientSessionCache = sessions }
	holding := func(ca *pki.CA) func(*tls.Config) {
		leaf := ca.Issue()
		return func(c *tls.Config) {
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &leaf.TLS, nil
			}
		}
	}
	outcome := func(client *http.Client) string {
		resp, err := client.Do(request(t, "GET", hostA, "/", nil))
		if err != nil {
			return "refused"
		}
		defer resp.Body.Close()
		readAll(t, resp.Body)
		return resp.Status[:3]
	}
	g.apply(route)
	early := g.as(hostA, resuming)
	equal(t, "without a CA", outcome(early), "200")

	g.e.Listeners[0].ClientCA = &envelope.ClientCA{CAFile: "clients.pem"}
	g.files["clients.pem"] = file(caA.PEM())
	g.apply(route)
	good := g.as(hostA, holding(caA))
	equal(t, "a connection from before", outcome(early), "421")
	equal(t, "a session from before", outcome(g.as(hostA, resuming)), "refused")
	equal(t, "another CA", outcome(g.as(hostA, holding(caB))), "refused")
	equal(t, "the right CA", outcome(good), "200")

	g.files["clients.pem"] = file(caB.PEM())
	g.apply(route)
	equal(t, "a CA that was replaced", outcome(good), "421")

	g.files["clients.pem"] = file([]byte("damaged"))
	g.apply(route)
	equal(t, "an unusable file", outcome(g.as(hostA, holding(caB))), "refused")

	g.e.Listeners[0].ClientCA.Optional = true
	g.apply(route)
	equal(t, "optional, with none", outcome(g.as(hostA)), "200")
	equal(t, "optional, with a bad one", outcome(g.as(hostA, holding(caA))), "200")
}

func TestTLSRoutesShareAPortWithHTTPS(t *testing.T) {
	echo := func(c io.ReadWriter) { _, _ = io.Copy(c, c) }
	own := &tls.Config{Certificates: []tls.Certificate{caA.Issue("db.pass.test").TLS}}
	backends := append(namedBackends(t, "web"),
		envelope.Backend{Name: "secure", Address: tcpBackend(t, func(c *net.TCPConn) { echo(tls.Server(c, own)) })},
		envelope.Backend{Name: "plain", Address: tcpBackend(t, func(c *net.TCPConn) { echo(c) }), Revocable: true})
	terminating := httpsFor("terminate", hostB)
	terminating.Protocol = envelope.ProtocolTLS
	g := newGatewayRig(t, backends, httpsFor("https", hostA), terminating, envelope.Listener{
		Name: "pass", Port: 443, Protocol: envelope.ProtocolTLS, Hostname: "*.pass.test", Passthrough: true,
	})
	closed := on("pass", routeTo("secure", "closed.pass.test"))
	closed.Access = new(envelope.Access)
	refused := on("pass", routeTo("", "refused.pass.test"))
	refused.Backends[0].Status = http.StatusInternalServerError
	routes := []envelope.Route{
		on("https", routeTo("web", "")), on("pass", routeTo("secure", "db.pass.test")),
		on("pass", routeTo("web", "db.pass.test")), closed, refused, on("terminate", routeTo("plain", "")),
	}
	g.apply(routes...)
	connect := func(name string, ca *pki.CA) *tls.Conn {
		return tls.Client(dial(t, g.address), &tls.Config{ServerName: name, RootCAs: ca.Pool()})
	}
	expectGet(t, g.client(2), hostA, http.StatusOK, "web")
	passed := connect("db.pass.test", caA)
	terminated := connect(hostB, frontCA)
	for _, c := range []*tls.Conn{passed, terminated} {
		send(c, "ping")
		expect(t, c, "ping")
	}
	for _, name := range []string{"closed.pass.test", "refused.pass.test", "unrouted.pass.test", "unknown.test"} {
		mentions(t, connect(name, caA).Handshake(), "reset")
	}
	halfClosed := connect(hostB, frontCA)
	send(halfClosed, "last words")
	check(t, halfClosed.CloseWrite())
	equal(t, "after a half-close", readAll(t, halfClosed), "last words")

	routes[5].Backends[0].Name = "web"
	g.apply(routes...)
	aborted(t, terminated)
	send(passed, "still")
	expect(t, passed, "still")
}

func TestASetOfCallersCountsOnlyOnItsPorts(t *testing.T) {
	g := newGatewayRig(t, namedBackends(t, "web"))
	set := local
	set.Ports = []uint16{443}
	g.e.Callers = []envelope.Callers{set, {Name: "outer", Includes: []string{set.Name}}}
	route := routeTo("web", "")
	route.Access = &envelope.Access{Allow: []string{"outer"}}
	g.apply(route)
	expectGet(t, g.client(2), hostA, http.StatusOK, "web")
	equal(t, "port 80", answer(t, g.plainClient(), plainRequest(t, hostA, "/")), "403 Forbidden")
}

func TestASetOfCallersCountsOnlyForItsHosts(t *testing.T) {
	backends := append(namedBackends(t, "web"),
		envelope.Backend{Name: "echo", Address: tcpBackend(t, func(c *net.TCPConn) { _, _ = io.Copy(c, c) })})
	streams := httpsFor("tls", "*.tls.test")
	streams.Protocol = envelope.ProtocolTLS
	g := newGatewayRig(t, backends, httpsFor("https", ""), streams)
	set := local
	set.Hosts = []string{hostA, "*.under.test", "a.tls.test"}
	g.e.Callers = []envelope.Callers{set, {Name: "outer", Includes: []string{set.Name}}}
	routes := []envelope.Route{on("https", routeTo("web", "")), on("tls", routeTo("echo", ""))}
	for i := range routes {
		routes[i].Access = &envelope.Access{Allow: []string{"outer"}}
	}
	g.apply(routes...)
	client := g.as(hostA)
	for host, want := range map[string]int{
		hostA: 200, "x.under.test": 200, "y.x.under.test": 200, hostB: 403, "under.test": 403, "xunder.test": 403,
	} {
		status, _ := get(t, client, host, "/")
		equal(t, host, status, want)
	}

	connect := func(name string) *tls.Conn {
		return tls.Client(dial(t, g.address), &tls.Config{ServerName: name, InsecureSkipVerify: true})
	}
	mentions(t, connect("b.tls.test").Handshake(), "reset")
	open := connect("a.tls.test")
	for range 2 {
		send(open, "ping")
		expect(t, open, "ping")
		g.apply(routes...)
	}
	g.e.Callers[0].Hosts = []string{"b.tls.test"}
	g.apply(routes...)
	aborted(t, open)
}

// spiffePair is self-signed, and has a URI as its only name.
func spiffePair(t *testing.T, use x509.ExtKeyUsage) (cert, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{use},
		URIs: []*url.URL{{Scheme: "spiffe", Host: "test", Path: "/web"}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}

func TestABackendIsVerifiedByItsAltNamesAndShownAClientCertificate(t *testing.T) {
	cert, key := spiffePair(t, x509.ExtKeyUsageServerAuth)
	pair, err := tls.X509KeyPair(cert, key)
	check(t, err)
	server := httpBackend(t, &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert},
		func(w http.ResponseWriter, r *http.Request) { send(w, r.TLS.ServerName) })
	clientCert, clientKey := spiffePair(t, x509.ExtKeyUsageClientAuth)
	g := newGatewayRig(t, oneBackend(server.address))
	g.files = map[string]proxy.File{
		"ca": file(cert), "other-ca": file(caA.PEM()), "crt": file(clientCert), "key": file(clientKey),
	}
	client := g.client(2)
	const failed = "502 Bad Gateway"
	for name, c := range map[string]struct {
		change func(*envelope.BackendTLS)
		want   string
	}{
		"a fitting URI":  {func(*envelope.BackendTLS) {}, "200 sni.test"},
		"another URI":    {func(b *envelope.BackendTLS) { b.AltNames = []string{"spiffe://test/db"} }, failed},
		"no alt names":   {func(b *envelope.BackendTLS) { b.AltNames = nil }, failed},
		"another CA":     {func(b *envelope.BackendTLS) { b.CAFile = "other-ca" }, failed},
		"a missing key":  {func(b *envelope.BackendTLS) { b.Client.KeyFile = "missing" }, failed},
		"no client pair": {func(b *envelope.BackendTLS) { b.Client = nil }, failed},
		"the public roots": {func(b *envelope.BackendTLS) {
			b.CAFile = ""
			b.SystemRoots = true
		}, failed},
	} {
		spec := &envelope.BackendTLS{
			ServerName: "sni.test", CAFile: "ca", AltNames: []string{"web.test", "spiffe://test/web"},
			Client: &envelope.TLS{CertFile: "crt", KeyFile: "key"},
		}
		g.e.Backends[0].TLS = spec
		g.apply(routeTo("web", ""))
		accepted := server.accepted.Load()
		for range 3 {
			expectGet(t, client, hostA, http.StatusOK, "sni.test")
		}
		if server.accepted.Load() > accepted+1 {
			t.Error("a verified connection was not reused")
		}
		c.change(spec)
		g.apply(routeTo("web", ""))
		equal(t, name, answer(t, client, request(t, "GET", hostA, "/", nil)), c.want)
	}
}

func TestOnlyARevocableBackendLosesItsOpenRequests(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		finish := make(chan struct{})
		address := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
			flush(w)
			select {
			case <-finish:
				send(w, "done")
			case <-r.Context().Done():
			}
		}).address
		g := newGatewayRig(t, []envelope.Backend{
			{Name: "own", Address: address}, {Name: "granted", Address: address, Revocable: true},
		})
		const hostC = "c.example.test"
		g.apply(routeTo("own", hostA), routeTo("granted", hostB), routeTo("granted", hostC))
		open := func(host string) io.Reader { return start(t, g.client(major), request(t, "GET", host, "/", nil)).Body }
		own := open(hostA)
		revoked := open(hostB)
		kept := open(hostC)
		g.apply(routeTo("granted", hostA), routeTo("own", hostB), routeTo("granted", hostC))
		aborted(t, revoked)
		close(finish)
		equal(t, "the others", readAll(t, own)+readAll(t, kept), "donedone")
	})
}
