package httpproxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

func filtered(filters envelope.Filters) envelope.Route {
	route := routeTo("web", hostA)
	route.Filters = filters
	return route
}

func TestARedirectReplacesOnlyWhatItNames(t *testing.T) {
	r := newRig(t)
	client := r.plainClient()
	for redirect, want := range map[envelope.Redirect]string{
		{Status: 308, Scheme: "https"}:          "308 https://" + hostA + "/a%2Fb?q=1",
		{Scheme: "https", Port: 8443}:           "302 https://" + hostA + ":8443/a%2Fb?q=1",
		{Status: 301, Host: "new.test"}:         "301 http://new.test/a%2Fb?q=1",
		{Path: "/app"}:                          "302 http://" + hostA + "/app?q=1",
		{URL: "/app"}:                           "302 /app",
		{Status: 307, URL: "https://n.test/#x"}: "307 https://n.test/#x",
	} {
		r.serve(longForm(nil, envelope.Route{Filters: envelope.Filters{Redirect: &redirect}}))
		resp := start(t, client, plainRequest(t, hostA+":8080", "/a%2Fb?q=1"))
		equal(t, fmt.Sprint(redirect), fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Location")), want)
	}
}

func TestARewriteKeepsTheClientsTextAsText(t *testing.T) {
	b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) { send(w, r.RequestURI) })
	r := newRig(t, target(hostA, b.address))
	w := r.wire(t)
	const refused = "400 Bad Request"
	for _, c := range []struct{ pattern, template, sent, want string }{
		{`(?i)/app(/|$)(.*)`, "/$2", "/app", "200 /"},
		{`(?i)/app(/|$)(.*)`, "/$2", "/APP/a%2Fb%20c?x=%26&", "200 /a%2Fb%20c?x=%26&"},
		{`/app/(.*)`, "/v1/$1$7$", "/app/$1$2", "200 /v1/$1$2$"},
		{`/app/(.*)`, "$1", "/app/x", "200 /x"},
		{`/app`, "/", "/app/deep?q", "200 /?q"},
		{`/app(.*)`, "/$1", "/app/host/admin", "200 /host/admin"},
		{`/u/(.*)`, "/user?name=$1", "/u/a&admin=1+%2B?p=2", "200 /user?name=a%26admin%3D1%2B%2B&p=2"},
		{`/u/(.*)`, "/user?name=$1?", "/u/a?p=2", "200 /user?name=a"},
		{`/u/(.*)`, "/user/$1", "/u/a%3Fb", "200 /user/a%3Fb"},
		{`/app(.*)`, "/public/$1", "/app../secret", refused},
		{`/app(.*)`, "/public/$1", "/app%2e%2e/secret", refused},
		{`/(.*)`, "/public/$1", "/..;/secret", refused},
		{`/(.*)`, "/public/$1", "/%252e%252e%5Csecret", refused},
	} {
		route := filtered(envelope.Filters{Rewrite: envelope.Rewrite{Path: c.template}})
		r.serve(longForm(oneBackend(b.address), matching(route, envelope.PathRegex, c.pattern)))
		equal(t, c.sent+" to "+c.template, w.ask(c.sent), c.want)
	}
}

func TestTheHostAndHeadersOfARouteReplaceTheClients(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	r := newRig(t)
	r.serve(longForm(oneBackend(address), filtered(envelope.Filters{
		Rewrite: envelope.Rewrite{Host: "inner.test:8080"},
		RequestHeaders: envelope.HeaderFilter{Set: []envelope.Header{
			{Name: "x-forwarded-prefix", Value: "/app"}, {Name: "X-Tenant", Value: "shop"},
		}},
	})))
	r.wire(t).ask("/", "X-Forwarded-Prefix: /forged", "X_Tenant: forged", "Connection: X-Tenant")
	head := receive(t, "a request", heads)
	for _, line := range []string{
		"Host: inner.test:8080", "X-Forwarded-Host: " + hostA, "X-Forwarded-Prefix: /app", "X-Tenant: shop",
	} {
		equal(t, line, slices.Contains(strings.Split(head, "\r\n"), line), true)
	}
	equal(t, "a forged value arrives", strings.Contains(head, "forged"), false)
}

func TestABodyOverTheLimitGets413HoweverItIsFramed(t *testing.T) {
	count := func(w http.ResponseWriter, r *http.Request) {
		if n, err := io.Copy(io.Discard, r.Body); err == nil {
			fmt.Fprint(w, n)
		}
	}
	overBoth(t, func(t *testing.T, major int) {
		r := newRig(t)
		for _, backend := range []envelope.Backend{
			{Name: "web", Address: httpBackend(t, nil, count).address},
			{Name: "web", Address: h2Backend(t, nil, count).address, HTTP2: true},
		} {
			r.serve(longForm([]envelope.Backend{backend}, filtered(envelope.Filters{MaxBodyBytes: 70_000})))
			for size, want := range map[int64]string{70_000: "200 70000", 70_001: "413 Request Entity Too Large"} {
				for _, length := range []int64{size, -1} {
					req := request(t, "POST", hostA, "/", io.LimitReader(zeros{}, size))
					req.ContentLength = length
					equal(t, fmt.Sprint(size, " bytes with the length ", length), answer(t, r.client(major), req), want)
				}
			}
		}
	})
}

func TestCORSAnswersPreflightsAndReplacesTheBackendsHeaders(t *testing.T) {
	b := httpBackend(t, nil, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	})
	policy := &envelope.CORS{
		AllowOrigins: []string{"https://app.test", "https://*.shop.test:8443"},
		AllowMethods: []string{"GET", "PUT"}, AllowHeaders: []string{"X-Token"}, ExposeHeaders: []string{"X-Id"},
		AllowCredentials: true, MaxAge: envelope.Duration(time.Hour),
	}
	r := newRig(t)
	r.serve(longForm(oneBackend(b.address), filtered(envelope.Filters{CORS: policy})))
	client := r.client(2)
	ask := func(method, origin string) string {
		req := request(t, method, hostA, "/", nil)
		req.Header.Set("Origin", origin)
		req.Header.Set("Access-Control-Request-Method", "PUT")
		resp := start(t, client, req)
		parts := []string{resp.Status[:3], resp.Header.Get("Vary")}
		for _, name := range []string{
			"Allow-Origin", "Allow-Credentials", "Expose-Headers", "Allow-Methods", "Allow-Headers", "Max-Age",
		} {
			parts = append(parts, resp.Header.Values("Access-Control-"+name)...)
		}
		return strings.Join(parts, "|")
	}
	equal(t, "a preflight", ask("OPTIONS", "https://app.test"),
		"204|Origin|https://app.test|true|X-Id|GET, PUT|X-Token|3600")
	equal(t, "a stranger's preflight", ask("OPTIONS", "https://other.test"), "204|Origin")
	equal(t, "connections", b.accepted.Load(), 0)
	equal(t, "a wildcard", ask("GET", "https://a.shop.test:8443"), "200|Origin|https://a.shop.test:8443|true|X-Id")
	for _, origin := range []string{
		"http://app.test", "https://app.test.other.test", "https://a.b.shop.test:8443", "https://a.shop.test",
		"https://ashop.test:8443", "https://other/.shop.test:8443", "null", "",
	} {
		equal(t, origin, ask("GET", origin), "200|Origin")
	}
	policy.AllowOrigins = []string{"*"}
	r.serve(longForm(oneBackend(b.address), filtered(envelope.Filters{CORS: policy})))
	equal(t, "any origin", ask("GET", "https://other.test"), "200||*|true|X-Id")

	closed := filtered(envelope.Filters{CORS: policy})
	closed.Access = &envelope.Access{}
	r.serve(longForm(oneBackend(b.address), closed))
	equal(t, "an outsider's preflight", ask("OPTIONS", "https://app.test"), "403|")
}

func TestOtherUpgradesAreTunnelledToo(t *testing.T) {
	for method, protocol := range map[string]string{"GET": "SPDY/3.1", "POST": "tailscale-control-protocol"} {
		w := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
			r := bufio.NewReader(c)
			if head, _ := readHead(r); strings.Contains(head, "Upgrade: "+protocol+"\r\n") {
				send(c, switching(protocol))
				_, _ = io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{r})
			}
		}))).wire(t)
		w.head(method+" / HTTP/1.1", "Connection: Upgrade", "Upgrade: h2c, "+protocol, "Content-Length: 0")
		head, _ := readHead(w.r)
		equal(t, "the answer", head, switching(protocol))
		send(w, "ping")
		expect(t, w.r, "ping")
	}
}

func TestWebSocketHeadersKeepTheirSpellingBothWays(t *testing.T) {
	const accept = "Sec-WebSocket-Accept: s3pP\r\n"
	address, heads := cannedBackend(t, strings.TrimSuffix(switching("websocket"), "\r\n")+accept+"\r\n")
	w := newRig(t, target(hostA, address)).wire(t)
	w.head("GET / HTTP/1.1", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: dGhl")
	equal(t, "the request has it", strings.Contains(receive(t, "a request", heads), "Sec-WebSocket-Key: dGhl"), true)
	head, _ := readHead(w.r)
	equal(t, "the response has it", strings.Contains(head, accept), true)
}
