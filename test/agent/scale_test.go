package agent_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

const manyRoutes = 2000

// crowd gives each of many routes a host and a Service of its own, in 100 namespaces.
func (s *site) crowd(address string) {
	e := &s.envelope
	e.Targets = nil
	e.Certificates = []envelope.Certificate{{Name: "web", CertFile: "../tls/tls.crt", KeyFile: "../tls/tls.key"}}
	e.Listeners = []envelope.Listener{
		{Name: "https", Port: 443, Protocol: envelope.ProtocolHTTPS, GatewayRules: true, Certificates: []string{"web"}},
	}
	e.Callers = []envelope.Callers{{Name: "all", Prefixes: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}}}
	for i := range manyRoutes {
		namespace := fmt.Sprint("team-", i%100)
		name := fmt.Sprint("app-", i)
		backend := namespace + "/" + name + ":8080"
		host := name + ".example.test"
		e.Backends = append(e.Backends, envelope.Backend{
			Name: backend, Address: address,
			Service: &envelope.Service{Namespace: namespace, Name: name, PortName: "http", Port: 8080},
		})
		e.Routes = append(e.Routes, envelope.Route{
			ID: "HTTPRoute/" + namespace + "/" + name + "/0/0", Listeners: []string{"https"}, Hosts: []string{host},
			Source: envelope.Source{Kind: "HTTPRoute", Namespace: namespace, Name: name},
			Match:  envelope.Match{Path: "/", PathType: envelope.PathPrefix},
			Access: &envelope.Access{Allow: []string{"all"}}, Backends: []envelope.BackendRef{{Name: backend}},
		})
		e.Holders = append(e.Holders, envelope.Holder{Namespace: namespace, Hosts: []string{host}})
	}
}

// With -v, this test also reports the figures in the manual. It asserts none that depends on the machine.
func TestThousandsOfRoutesCostNoGoroutinesAndNoSeriesUntilTheyAreUsed(t *testing.T) {
	s := echoSite(t)
	s.crowd(newWebBackend(t, nil).target().Backend.Address)
	s.certificate(s.ca.Issue("*.example.test"))
	s.write()
	t.Logf("envelope: %d KiB", len(must(envelope.Encode(s.envelope))(t))>>10)
	r, _ := s.spawn()
	r.ready()
	r.awaitMetric(fmt.Sprintf(`tailmoor_target_up{target=%q} 1`, s.envelope.Backends[manyRoutes-1].Name))
	eventually(t, "the probes are over", func() bool { return r.gauge("go_goroutines") < manyRoutes/4 })
	_, metrics := r.get("/metrics")
	t.Logf("resident: %.0f MiB", metric(metrics, "process_resident_memory_bytes")/(1<<20))

	client := s.browser(s.peer("alice"), r)
	if code := codeOf(t, client, "app-1999.example.test"); code != http.StatusOK {
		t.Errorf("the last route answers %d", code)
	}
	r.awaitMetric(`tailmoor_http_requests_total{code="2xx",source_kind="HTTPRoute",source_name="app-1999",` +
		`source_namespace="team-99",target="HTTPRoute/team-99/app-1999/0/0"} 1`)
	if _, metrics := r.get("/metrics"); strings.Contains(metrics, `source_name="app-5"`) {
		t.Error("a route without requests has series")
	}

	s.envelope.Routes[0].Hosts = []string{"new.example.test"}
	s.write()
	written := time.Now()
	eventually(t, "the new host answers", func() bool { return codeOf(t, client, "new.example.test") == http.StatusOK })
	t.Logf("from the file to the first answer: %v", time.Since(written))
}
