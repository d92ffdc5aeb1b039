package httpproxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

var shopService = envelope.Service{Namespace: "shop", Name: "web"}

// serviceRig serves hostA from a Service, whose own address answers "address".
type serviceRig struct {
	*rig
	directory balance.Directory
	spec      envelope.Backend
	address   *backend
}

func newServiceRig(t *testing.T, spec envelope.Backend) *serviceRig {
	s := &serviceRig{spec: spec, address: h2OrHTTP1Backend(t, spec.HTTP2, says("address"))}
	s.rig = newRigWith(t, httpproxy.Options{Endpoints: &s.directory})
	s.spec.Name = "web"
	s.spec.Address = s.address.address
	s.spec.Service = &shopService
	s.serve(longForm([]envelope.Backend{s.spec}, routeTo("web", hostA)))
	return s
}

func h2OrHTTP1Backend(t *testing.T, http2 bool, handler http.HandlerFunc) *backend {
	if http2 {
		return h2Backend(t, nil, handler)
	}
	return httpBackend(t, nil, handler)
}

// pod answers with its name and the request's body.
func (s *serviceRig) pod(name string) *backend {
	return h2OrHTTP1Backend(s.t, s.spec.HTTP2, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		send(w, name+string(body))
	})
}

func viewOf(current bool, addresses ...string) balance.View {
	view := balance.View{Current: current}
	for _, address := range addresses {
		view.Endpoints = append(view.Endpoints, balance.Endpoint{Address: address, Key: fmt.Sprintf("%x", address)})
	}
	return view
}

func (s *serviceRig) has(addresses ...string) {
	s.directory.Set(shopService, viewOf(true, addresses...))
}

// tally counts the answers to POSTs, which are never sent twice.
func tally(t *testing.T, client *http.Client, requests int) string {
	counts := map[string]int{}
	for range requests {
		counts[answer(t, client, request(t, "POST", hostA, "/", strings.NewReader("!")))]++
	}
	return fmt.Sprint(counts)
}

func TestRequestsSpreadEvenlyAndFollowTheEndpoints(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP1 backends": false, "HTTP2 backends": true} {
		t.Run(name, func(t *testing.T) {
			s := newServiceRig(t, envelope.Backend{HTTP2: http2})
			client := s.client(2)
			a := s.pod("a")
			b := s.pod("b")
			c := s.pod("c")
			equal(t, "before the first list", tally(t, client, 1), "map[200 address:1]")
			s.has(a.address, b.address, c.address)
			equal(t, "three Pods", tally(t, client, 30), "map[200 a!:10 200 b!:10 200 c!:10]")

			s.has(deadAddress(t), b.address, c.address)
			eventually(t, "the idle connection to a closes", func() bool { return a.open.Load() == 0 })
			equal(t, "one Pod refuses", tally(t, client, 30), "map[200 b!:15 200 c!:15]")

			dead := deadAddress(t)
			s.has(dead)
			equal(t, "all refuse", tally(t, client, 2), "map[502 Bad Gateway:2]")
			s.has()
			equal(t, "none is ready", tally(t, client, 1), "map[503 Service Unavailable:1]")
			s.directory.Set(shopService, viewOf(false, dead, c.address))
			equal(t, "the API server is away", tally(t, client, 4), "map[200 c!:4]")
			s.directory.Set(shopService, viewOf(false, dead))
			equal(t, "and the known endpoints fail", tally(t, client, 2), "map[200 address:2]")
		})
	}
}

func TestARequestThatReachedAnEndpointIsNotSentToAnother(t *testing.T) {
	s := newServiceRig(t, envelope.Backend{})
	crashing := httpBackend(t, nil, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	s.has(crashing.address, s.pod("a").address)
	equal(t, "answers", tally(t, s.client(1), 4), "map[200 a!:2 502 Bad Gateway:2]")
}

func TestABusyConnectionToAServicesAddressIsSoonReplaced(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t, envelope.Backend{HTTP2: true})
	client := s.client(2)
	eventually(t, "a second connection", func() bool {
		expectGet(t, client, hostA, 200, "address")
		return s.address.accepted.Load() > 1
	})
}

func TestACookieKeepsAClientWithItsPodOnEveryReplica(t *testing.T) {
	spec := envelope.Backend{Affinity: &envelope.Affinity{
		Cookie: "route", Path: "/app", MaxAge: envelope.Duration(patience), SameSite: "Lax",
	}}
	first := newServiceRig(t, spec)
	second := newServiceRig(t, spec)
	pods := map[string]string{"a": first.pod("a").address, "b": first.pod("b").address}
	first.has(pods["a"], pods["b"])
	second.has(pods["b"], pods["a"])
	visit := func(s *serviceRig, cookie string) (pod, setCookie string) {
		req := request(t, "GET", hostA, "/", nil)
		req.Header.Set("Cookie", cookie)
		resp := start(t, s.client(1), req)
		return readAll(t, resp.Body), resp.Header.Get("Set-Cookie")
	}
	own, setCookie := visit(first, "route=stale")
	cookie, attributes, _ := strings.Cut(setCookie, "; ")
	equal(t, "attributes", attributes,
		fmt.Sprintf("Path=/app; Max-Age=%.0f; HttpOnly; Secure; SameSite=Lax", patience.Seconds()))
	for _, s := range []*serviceRig{first, first, second, second} {
		pod, again := visit(s, "other=1; "+cookie)
		equal(t, "the Pod", pod, own)
		equal(t, "a new cookie", again, "")
	}
	delete(pods, own)
	for name, address := range pods {
		first.has(address)
		pod, again := visit(first, cookie)
		equal(t, "once the Pod is gone", pod, name)
		equal(t, "it gets another cookie", again != "" && again != setCookie, true)
	}
}

func TestALoginStaysWithItsEndpoint(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		s := newServiceRig(t, envelope.Backend{})
		s.has(deadAddress(t), httpBackend(t, nil, bindsLogins()).address, httpBackend(t, nil, bindsLogins()).address)
		for _, name := range []string{"alice", "bob", "carol"} {
			client := s.client(major)
			logIn(t, client, name)
			for range 3 {
				equal(t, "afterwards", visit(t, client), "200 "+name)
				equal(t, "a stranger", visit(t, s.client(major)), "401 ")
			}
		}
	})
}

func TestWeightsDivideARoutesRequests(t *testing.T) {
	route := routeTo("", hostA)
	route.Backends = []envelope.BackendRef{{Name: "none"}, {Name: "a", Weight: 750_000}, {Name: "b", Weight: 250_000}}
	r := newRig(t)
	r.serve(longForm(namedBackends(t, "none", "a", "b"), route))
	client := r.client(2)
	counts := map[string]int{}
	for range 100 {
		_, body := get(t, client, hostA, "/")
		counts[body]++
	}
	if counts["none"] != 0 || counts["b"] < 22 || counts["b"] > 28 {
		t.Errorf("got %v, want 75 for a and 25 for b", counts)
	}
}
