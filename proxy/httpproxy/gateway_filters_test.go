package httpproxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestRoutesAreChosenByMethodAndQueryWithAndWithoutAnIndex(t *testing.T) {
	for _, padding := range []int{0, 20} {
		g := newGatewayRig(t, namedBackends(t, "post", "query", "exact", "regex", "prefix", "rest"))
		post := matching(routeTo("post", ""), envelope.PathPrefix, "/a")
		post.Match.Method = http.MethodPost
		query := routeTo("query", "")
		query.Match.Query = []envelope.ValueMatch{{Name: "the kind", Value: "a&b"}}
		routes := []envelope.Route{
			post, query, matching(routeTo("exact", ""), envelope.PathExact, "/a/b/"),
			matching(routeTo("regex", ""), envelope.PathRegex, "/a/[0-9]+$"),
			matching(routeTo("prefix", ""), envelope.PathPrefix, "/a/"),
			matching(routeTo("rest", ""), envelope.PathPrefix, "/"),
		}
		for i := range padding {
			routes = append(routes, matching(routeTo("post", ""), envelope.PathPrefix, fmt.Sprint("/a/b/", i)))
		}
		g.apply(routes...)
		client := g.client(2)
		for line, want := range map[string]string{
			"POST /a/b/": "200 post", "GET /a/b/": "200 exact", "GET /a/7": "200 regex", "GET /a": "200 prefix",
			"GET /a/b/1": "200 prefix", "GET /ab": "200 rest", "GET /": "200 rest",
			"GET /a?x=1&the+kind=a%26b":         "200 query",
			"GET /?The+kind=a%26b":              "200 rest",
			"GET /?the+kind=a%26b&the%20kind=c": "400 Bad Request",
			"GET /?x=1;the+kind=a%26b":          "400 Bad Request",
		} {
			method, target, _ := strings.Cut(line, " ")
			equal(t, line, answer(t, client, request(t, method, hostA, target, nil)), want)
		}
	}
}

func TestHeaderFiltersOfTheRouteComeBeforeThoseOfTheBackend(t *testing.T) {
	g := newGatewayRig(t, oneBackend(httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-List", "backend")
		fmt.Fprint(w, r.Header["X-List"], r.Header["X-Gone"], r.Header["X_gone"], r.Header["X-Set"])
	}).address))
	filter := func(value string) envelope.HeaderFilter {
		return envelope.HeaderFilter{
			Set:    []envelope.Header{{Name: "x-set", Value: value}},
			Add:    []envelope.Header{{Name: "x-list", Value: value}},
			Remove: []string{"x-gone", "date"},
		}
	}
	route := routeTo("web", "")
	route.Filters = envelope.Filters{RequestHeaders: filter("route"), ResponseHeaders: filter("route")}
	route.Backends[0].RequestHeaders = filter("share")
	route.Backends[0].ResponseHeaders = filter("share")
	g.apply(route)
	for _, major := range []int{1, 2} {
		req := request(t, "GET", hostA, "/", nil)
		req.Header = http.Header{"X-List": {"client"}, "X-Gone": {"1"}, "X_gone": {"1"}, "X-Set": {"client"}}
		resp := start(t, g.client(major), req)
		equal(t, "request", readAll(t, resp.Body), "[client route share] [] [] [share]")
		got := fmt.Sprint(resp.Header["X-List"], resp.Header["X-Set"], resp.Header["Date"])
		equal(t, "response", got, "[backend route share] [share] []")
	}
}

func TestAPrefixIsReplacedInRewritesAndRedirects(t *testing.T) {
	g := newGatewayRig(t, oneBackend(httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		send(w, r.RequestURI)
	}).address))
	client := g.plainClient()
	for _, c := range []struct{ match, prefix, sent, want string }{
		{"/old", "/new", "/old/a%20b?q=1", "/new/a%20b?q=1"},
		{"/old/", "/new/", "/old/", "/new/"},
		{"/old", "/", "/old", "/"},
		{"/old", "/", "/old//other.test/a", "/other.test/a"},
		{"/", "/new", "/a", "/new/a"},
	} {
		rewrite := matching(routeTo("web", hostA), envelope.PathPrefix, c.match)
		rewrite.Filters.Rewrite.Prefix = c.prefix
		redirect := envelope.Route{Hosts: []string{hostB}, Match: rewrite.Match}
		redirect.Filters.Redirect = &envelope.Redirect{Prefix: c.prefix}
		g.apply(rewrite, redirect)
		equal(t, "rewrite", answer(t, client, plainRequest(t, hostA, c.sent)), "200 "+c.want)
		location := start(t, client, plainRequest(t, hostB, c.sent)).Header.Get("Location")
		equal(t, "redirect", location, "http://"+hostB+c.want)
	}
	equal(t, "a way out of the prefix", answer(t, client, plainRequest(t, hostA, "/../a")), "400 Bad Request")
}

func TestStarsInCORSFollowGatewayRules(t *testing.T) {
	g := newGatewayRig(t, namedBackends(t, "web"))
	route := routeTo("web", "")
	star := []string{"*"}
	route.Filters.CORS = &envelope.CORS{
		GatewayRules: true, AllowOrigins: []string{"https://*.Bar.test", "http://*:8080", "http://a.test:80"},
		AllowMethods: star, AllowHeaders: star, ExposeHeaders: star, AllowCredentials: true,
	}
	g.apply(route)
	client := g.client(2)
	ask := func(method, origin string) http.Header {
		req := request(t, method, hostA, "/", nil)
		req.Header.Set("Origin", origin)
		req.Header.Set("Access-Control-Request-Method", "PUT")
		req.Header.Set("Access-Control-Request-Headers", "x-a, x-b")
		return start(t, client, req).Header
	}
	for origin, allowed := range map[string]bool{
		"https://a.b.bar.test": true, "http://any.test:8080": true, "http://a.test": true,
		"https://bar.test": false, "https://foobar.test": false, "https://a.bar.test:444": false, "null": false,
	} {
		equal(t, origin, ask("GET", origin).Get("Access-Control-Allow-Origin") == origin, allowed)
	}
	preflight := ask("OPTIONS", "http://a.test")
	equal(t, "methods", preflight.Get("Access-Control-Allow-Methods"), "PUT")
	equal(t, "headers", preflight.Get("Access-Control-Allow-Headers"), "x-a, x-b")
	exposed := ask("GET", "http://a.test").Get("Access-Control-Expose-Headers")
	equal(t, exposed, strings.Contains(exposed, "Content-Type") && !strings.Contains(exposed, "*"), true)
}

func TestAFixedShareAnswersInHTTPAndInGRPCOverH2C(t *testing.T) {
	g := newGatewayRig(t, namedBackends(t, "web"))
	shared := routeTo("web", hostA)
	shared.Backends = []envelope.BackendRef{{Name: "web", Weight: 1}, {Status: 500, Weight: 1}}
	g.apply(shared, envelope.Route{Hosts: []string{hostB}, Status: 500}, envelope.Route{Status: 404})
	client := g.plainClient()
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	client.Transport.(*http.Transport).Protocols = protocols
	seen := map[string]bool{}
	for range 10 {
		seen[answer(t, client, plainRequest(t, hostA, "/"))] = true
	}
	equal(t, "answers", fmt.Sprint(seen), "map[200 web:true 500 Internal Server Error:true]")
	for host, want := range map[string]string{hostB: "200 14", "other.test": "200 12"} {
		req := plainRequest(t, host, "/")
		req.Header.Set("Content-Type", "application/grpc+proto")
		resp := start(t, client, req)
		equal(t, host, fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Grpc-Status")), want)
	}
}

// unsized hides a body's length from the client.
func unsized(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func TestARequestIsSentAgainWhileItsBodyCanBeReplayed(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		var calls atomic.Int32
		g := newGatewayRig(t, oneBackend(httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
			failing := calls.Add(1) <= 2
			if failing && r.URL.Path == "/unread" {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			size, _ := io.Copy(io.Discard, r.Body)
			switch {
			case r.URL.Path == "/always", failing && r.URL.Path == "/":
				w.WriteHeader(http.StatusServiceUnavailable)
			case r.URL.Path == "/unlisted":
				w.WriteHeader(http.StatusInternalServerError)
			case failing:
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, size)
		}).address))
		route := routeTo("web", "")
		route.Retry = &envelope.Retry{Codes: []uint16{503}, Attempts: 2}
		g.apply(route)
		client := g.client(major)
		large := strings.Repeat("x", 300_000)
		for _, c := range []struct {
			path string
			body io.Reader
			want string
		}{
			{"/", nil, "200 0 after 3"},
			{"/unread", strings.NewReader("body"), "200 4 after 3"},
			{"/", unsized("body"), "200 4 after 3"},
			{"/broken", strings.NewReader("body"), "200 4 after 3"},
			{"/always", nil, "503 0 after 3"},
			{"/unlisted", nil, "500 0 after 1"},
			{"/", strings.NewReader(large), "503 300000 after 1"},
			{"/", unsized(large), "503 300000 after 1"},
		} {
			calls.Store(0)
			got := answer(t, client, request(t, "POST", hostA, c.path, c.body))
			equal(t, c.path, fmt.Sprint(got, " after ", calls.Load()), c.want)
		}
	})
}

func TestTheAttemptTimeoutEndsEachAttemptAndItsResponse(t *testing.T) {
	g := newGatewayRig(t, oneBackend(httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/begun" {
			flush(w)
		}
		<-r.Context().Done()
	}).address))
	route := routeTo("web", "")
	route.Timeouts.Attempt = duration(50 * time.Millisecond)
	route.Retry = &envelope.Retry{Attempts: 1}
	g.apply(route)
	client := g.client(2)
	equal(t, "no answer", answer(t, client, request(t, "GET", hostA, "/", nil)), "504 Gateway Timeout")
	equal(t, "it took two attempts", g.record().Duration >= 100*time.Millisecond, true)
	// On a slow machine the timeout may come before the headers.
	resp, err := client.Do(request(t, "GET", hostA, "/begun", nil))
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusGatewayTimeout {
			aborted(t, resp.Body)
		}
	}
}

func TestMirrorsGetCopiesAndHoldUpNothing(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		copies := make(chan string, 10)
		stalling := httpBackend(t, nil, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			copies <- fmt.Sprint(r.RequestURI, " ", string(body), r.Header["Tailscale-User-Login"], r.Header["X-Share"])
			<-r.Context().Done()
		})
		counting := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
			size, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, size)
		})
		g := newGatewayRig(t, append(oneBackend(counting.address),
			envelope.Backend{Name: "slow", Address: stalling.address, Revocable: true},
			envelope.Backend{Name: "down", Address: deadAddress(t)}))
		route := routeTo("web", "")
		route.Backends[0].RequestHeaders.Set = []envelope.Header{{Name: "X-Share", Value: "secret"}}
		route.Filters.Mirrors = []envelope.Mirror{
			{Backend: "down", PerMillion: 1e6}, {Backend: "slow", PerMillion: 1e6},
		}
		g.apply(route)
		client := g.client(major)
		post := func(path string, body io.Reader) string {
			req := request(t, "POST", hostA, path, body)
			req.Header.Set("Tailscale-User-Login", "forged")
			return answer(t, client, req)
		}
		equal(t, "too large to copy", post("/large", unsized(strings.Repeat("x", 300_000))), "200 300000")
		for _, body := range []io.Reader{strings.NewReader("body"), unsized("body")} {
			equal(t, "answer", post("/a?b", body), "200 4")
			equal(t, "copy", receive(t, "a copy", copies), "/a?b body[] []")
		}
		equal(t, "answer", post("/empty", nil), "200 0")
		equal(t, "copy", receive(t, "a copy", copies), "/empty [] []")
		route.Filters.Mirrors = nil
		g.apply(route)
		eventually(t, "the copies are ended", func() bool { return stalling.open.Load() == 0 })
	})
}
