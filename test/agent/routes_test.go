package agent_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/podapi"
)

const laterName = "later.example.test"

// putPod starts a backend that answers with its name, and adds a slice for it to the Service web.
func putPod(t *testing.T, api *podapi.Server, name string) (remove func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, name)
	}))
	t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	slice := podapi.Slice("shop", "web", "http", int32(port), "127.0.0.1")
	api.Put(slice)
	return func() { api.Delete(slice) }
}

// twoHosts has a certificate for each host, of which that of laterName is missing, and a TCP port.
func twoHosts(t *testing.T, api *podapi.Server) *site {
	s := echoSite(t)
	echo := netip.MustParseAddrPort(lineBackend(t, "pod"))
	api.Put(podapi.Slice("shop", "echo", "", int32(echo.Port()), echo.Addr().String()))
	unused := s.envelope.Targets[0].Backend.Address
	e := &s.envelope
	e.Targets = nil
	e.Certificates = []envelope.Certificate{
		{Name: "web", CertFile: "../tls/tls.crt", KeyFile: "../tls/tls.key", Hosts: []string{webName}},
		{Name: "later", CertFile: "../later/tls.crt", KeyFile: "../later/tls.key", Hosts: []string{laterName}},
	}
	e.Listeners = []envelope.Listener{
		{Name: "https", Port: 443, Protocol: envelope.ProtocolHTTPS, Certificates: []string{"web", "later"}},
		{Name: "echo", Port: 7, Protocol: envelope.ProtocolTCP},
	}
	e.Backends = []envelope.Backend{
		{Name: "web", Address: unused, Service: &envelope.Service{Namespace: "shop", Name: "web", PortName: "http"}},
		{Name: "echo", Address: unused, Service: &envelope.Service{Namespace: "shop", Name: "echo"}},
		{Name: "unverified", Address: unused, TLS: &envelope.BackendTLS{ServerName: webName, CAFile: "missing.pem"}},
	}
	route := func(id, listener, backend string, hosts ...string) envelope.Route {
		return envelope.Route{
			ID: id, Listeners: []string{listener}, Hosts: hosts, Backends: []envelope.BackendRef{{Name: backend}},
			Source: envelope.Source{Kind: "Ingress", Namespace: "shop", Name: id},
		}
	}
	e.Routes = []envelope.Route{
		route("later", "https", "web", laterName),
		route("unverified", "https", "unverified", "unverified.example.test"),
		route("web", "https", "web", webName),
		route("echo", "echo", "echo"),
	}
	s.write()
	return s
}

func TestTheLongFormFollowsEndpointsAndAMissingFileCostsOnlyItsOwnHost(t *testing.T) {
	api := podapi.New(t)
	s := twoHosts(t, api)
	removeBlue := putPod(t, api, "blue")
	removeGreen := putPod(t, api, "green")
	r := s.start(func(o *agent.Options) { o.Pod = agent.Pod{APIServer: api.URL, ServiceAccountDir: api.AccountDir} })
	r.ready()
	hasEndpoints := func(count int) envelope.Status {
		return r.await(fmt.Sprint(count, " endpoints are known"), func(s envelope.Status) bool {
			return *s.Backends[0].Service == envelope.ServiceStatus{Following: true, Ready: count} &&
				(s.Backends[0].Probe == envelope.ProbeReachable) == (count > 0)
		})
	}
	status := hasEndpoints(2)
	wantText(t, status.Certificates[1].Name+status.Certificates[1].Error, "later", "no such file")
	wantText(t, status.Backends[2].Name+status.Backends[2].CABundle.Error, "unverified", "missing.pem")
	peer := s.peer("alice")
	client := s.browser(peer, r)
	wantText(t, fetch(client, "/")+fetch(client, "/"), "200 blue", "200 green")
	stream := dial(t, peer, r.at(7))
	wantBackend(t, stream, "pod")

	removeBlue()
	hasEndpoints(1)
	wantText(t, fetch(client, "/")+fetch(client, "/"), "200 green200 green")
	r.awaitMetric(`tailmoor_http_requests_total{code="2xx",source_kind="Ingress",source_name="web",` +
		`source_namespace="shop",target="web"} 4`)
	r.awaitMetric(`tailmoor_certificate_rejected{certificate="later"} 1`)
	r.awaitMetric(`tailmoor_ready_endpoints{target="web"} 1`)

	leaf := s.ca.Issue(laterName)
	s.project("later", map[string][]byte{"tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM})
	r.await("the second pair is in use", func(s envelope.Status) bool { return s.Certificates[1].Digest != "" })
	if code := codeOf(t, client, laterName); code != http.StatusOK {
		t.Errorf("the second host answers %d", code)
	}
	removeGreen()
	hasEndpoints(0)
	wantFetch(t, client, "503")
	wantBackend(t, stream, "pod")
	stream.Close()

	s.envelope.Listeners = s.envelope.Listeners[:1]
	s.envelope.Routes = s.envelope.Routes[1:2]
	r.serves(s.write())
	if cause := r.status().NotReady; !strings.Contains(cause, "no route can serve") {
		t.Errorf("with only a broken route, the agent says %q", cause)
	}
}
