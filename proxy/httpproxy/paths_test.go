package httpproxy_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

func TestAPathHasOneRouteOrNone(t *testing.T) {
	named := func(name string) envelope.Backend {
		return envelope.Backend{Address: httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
			send(w, name+" "+r.RequestURI)
		}).address}
	}
	plain := target(hostA, named("own").Address)
	routed := plain
	routed.Routes = []envelope.PathRoute{
		{Path: "/api", PathType: envelope.PathPrefix, Backend: named("api")},
		{Path: "/api/admin/", PathType: envelope.PathPrefix, Backend: named("admin")},
		{Path: "/api/admin", PathType: envelope.PathExact, Backend: named("exact")},
	}
	r := newRig(t, routed)
	w := r.wire(t)
	ask := func(path string) string {
		w.head("GET " + path + " HTTP/1.1")
		return readAll(t, w.response().Body)
	}
	for want, paths := range map[string][]string{
		"own": {
			"/", "/apix", "/API", "/x/api", "/?/api", "/a%20b;c", "/a/../b", "/a//b", "/.well-known/x", "/100%25",
		},
		"api": {
			"/api", "/api/", "/api?x=/../", "/api/adminx", "/api/group%2Fproject", "/api/a/../b", "/api/x;v=1",
			"/api/%C3%A9",
		},
		"admin": {"/api/admin/", "/api/admin/x", "/api/admin/x//y"},
		"exact": {"/api/admin", "/api/admin?"},
	} {
		for _, path := range paths {
			equal(t, path, ask(path), want+" "+path)
		}
	}
	ambiguous := []string{
		"/%61pi",
		"/%2561pi",
		"/api%2Fx",
		"/api%2fadmin",
		"//api",
		"//host/api",
		"/api//admin",
		"/./api",
		"/x/../api",
		"/api/..",
		"/api/../x",
		"/api/%2e%2E/x",
		"/api/.%2e/x",
		"/api/..%2Fx",
		"/api/%252e%252e/x",
		`/api\x`,
		`/api/..\x`,
		"/api/..%5Cx",
		"/api;x",
		"/api;x/y",
		"/api/..;/x",
		"/;x/api",
		"/api/admin;x",
		"/api/admin/.",
		"/api/admin/x/..",
		"/api#",
		"/api%3Fx",
		"/api%00",
		"/api%20",
		"/x/a%2Fb/%2e%2e/%2e%2e/api",
		"/x//../api",
		"/api/;x%2Fy/admin/z",
		"/x/" + strings.Repeat("a", 130<<10) + "%20",
	}
	for _, path := range ambiguous {
		equal(t, path[:min(len(path), 40)], ask(path), "Bad Request\n")
	}
	routed.Backend = envelope.Backend{}
	routed.RoutesOnly = true
	r.Update([]envelope.Target{routed}, nil)
	for path, want := range map[string]string{
		"/api/x": "api /api/x", "/": "Not Found\n", "/apix": "Not Found\n", "/api/../x": "Bad Request\n",
	} {
		equal(t, path+" with routes only", ask(path), want)
	}
	r.Update([]envelope.Target{plain}, nil)
	for _, path := range ambiguous {
		equal(t, "passed on without routes", ask(path) == "own "+path, true)
	}
}

func TestEachRouteHasItsOwnTLSAndStatus(t *testing.T) {
	spec := target(hostA, httpBackend(t, nil, says("own")).address)
	secured := overH2(tlsTarget(h2Backend(t, presenting(caA.Issue(innerName)), says("secured")).address)).Backend
	broken := secured
	broken.TLS = &envelope.BackendTLS{ServerName: innerName, CAFile: "missing.pem"}
	spec.Routes = []envelope.PathRoute{
		{Path: "/", PathType: envelope.PathPrefix, Backend: secured},
		{Path: "/broken", PathType: envelope.PathPrefix, Backend: broken},
	}
	r := newRig(t)
	statuses := r.Update([]envelope.Target{spec}, map[string]proxy.File{"ca.pem": file(caA.PEM())})
	equal(t, "statuses", len(statuses), 2)
	equal(t, "first", statuses["a/prefix/"], envelope.FileStatus{Digest: envelope.Digest(caA.PEM())})
	equal(
		t,
		"second",
		statuses["a/prefix/broken"].Error,
		"the CA bundle missing.pem is unusable: it is missing",
	)
	client := r.client(2)
	for path, want := range map[string]string{"/": "secured", "/x": "secured", "/broken/x": badGateway} {
		_, body := get(t, client, hostA, path)
		equal(t, path, body, want)
	}
}

func TestPlainHTTPIsRedirectedForServedNamesOnly(t *testing.T) {
	b := httpBackend(t, nil, says("ok"))
	elsewhere := target(hostA, b.address)
	lone := target("", b.address)
	elsewhere.Port = 8443
	r := newRig(t)
	l := listen(t)
	go func() { _ = r.ServePlain(l, 80) }()
	for _, c := range []struct {
		target     envelope.Target
		line, host string
		status     int
		location   string
	}{
		{
			target(hostA, b.address), "GET /a%2fb/../c?d=e&", "A.Example.Test.:8080", 308,
			"https://" + hostA + "/a%2fb/../c?d=e&",
		},
		{target(hostA, b.address), "POST //other.test/", hostA, 308, "https://" + hostA + "//other.test/"},
		{target(hostA, b.address), "GET http://" + hostA + "?x", "other.test", 308, "https://" + hostA + "/?x"},
		{target(hostA, b.address), "GET http://other.test/", hostA, 421, ""},
		{target(hostA, b.address), "GET /", hostB, 421, ""},
		{target(hostA, b.address), "OPTIONS *", hostA, 400, ""},
		{target(hostA, b.address), "CONNECT " + hostA + ":443", hostA, 405, ""},
		{elsewhere, "GET /", hostA, 308, "https://" + hostA + ":8443/"},
		{lone, "GET /", hostB, 308, "https://" + hostB + "/"},
		{lone, "GET /", "other.test", 421, ""},
		{lone, "GET /", "other;.example.test", 421, ""},
	} {
		r.Update([]envelope.Target{c.target}, nil)
		conn := dial(t, l.Addr().String())
		send(conn, c.line+" HTTP/1.1\r\nHost: "+c.host+"\r\nContent-Length: 0\r\n\r\n")
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check(t, err)
		equal(t, c.line+" for "+c.host, resp.StatusCode, c.status)
		equal(t, "Location", resp.Header.Get("Location"), c.location)
	}
	equal(t, "connections", b.accepted.Load(), 0)
}
