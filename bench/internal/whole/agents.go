//go:build linux

package whole

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/podapi"
)

// The ports of the contenders, which the files in conf repeat. nginx adds nginxOffset to them.
const (
	webPort       = 443
	appPort       = 444
	grpcPort      = 445
	reencryptPort = 446
	regexPort     = 447
	manyPort      = 448
	nginxOffset   = 1000

	downloadPort = 7000
	uploadPort   = 7001
	udpPort      = 7002
	// An egress adds egressOffset to the ports for downloads and uploads.
	egressOffset = 100
)

const (
	// builtAgent is the program that the figures are about.
	builtAgent = "agent"
	namespace  = "shop"
	statusPort = 9080
	// manyRoutes is how many literal routes manyPort has, and manyRegexes how many regular ones regexPort has.
	manyRoutes, manyRegexes = 2000, 100
)

// agent is the built program, on a host of its own.
type agent struct {
	*harness.Process
	*host
}

// startAgent completes the envelope's node, and returns once the agent is ready. It has the chart's memory limit.
func (w *world) startAgent(program, name string, e envelope.Envelope) *agent {
	h := w.newHost(name)
	e.Node = envelope.Node{
		Server: w.net.URL, CAFile: w.net.CAFile, Hostname: name, Ephemeral: e.Egress != nil,
		AuthKeyFile: w.WriteFile(name+".key", []byte(harness.Must(w.net.TaggedKey(w.ctx, tag)))),
	}
	if !e.Node.Ephemeral {
		e.Node.State.Dir = name + "-state"
	}
	e.Version = e.LowestVersion()
	api := w.startAPI(h)
	server := harness.Must(url.Parse(api.URL))
	p := w.Start(harness.Command{
		Program: program, Host: h.Namespace, Measured: true,
		Args: []string{
			"--config", w.WriteFile(name+".json", harness.Must(envelope.Encode(e))), "--drain-timeout", "0s",
			"--status-address", fmt.Sprint(":", statusPort), "--service-account-dir", api.AccountDir,
		},
		Env: []string{
			"TAILMOOR_MEMORY_LIMIT_MIB=256",
			"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port(),
		},
	})
	harness.Check(p.Await(w.ctx, func(ctx context.Context) error {
		_, err := fetch(ctx, http.DefaultClient, fmt.Sprintf("http://%s:%d/readyz", h.address, statusPort), nil)
		return err
	}))
	return &agent{Process: p, host: h}
}

// startAPI gives a host an API server that has the origins' endpoints. A Service is named after its port.
func (w *world) startAPI(h *host) (api *podapi.Server) {
	harness.Check(h.Do(func() error {
		api = podapi.New(w.TB)
		return nil
	}))
	for _, port := range []int32{filesPort, filesTLSPort, goOriginPort} {
		api.Put(podapi.Slice(namespace, fmt.Sprint("port-", port), "", port, endpoints...))
	}
	return api
}

// ingress builds an envelope in the long form, as the controller writes it.
type ingress struct{ envelope.Envelope }

func (w *world) newIngress() *ingress {
	id := harness.Must(strconv.ParseUint(harness.Must(w.net.CreateUser(w.ctx, user)), 10, 64))
	return &ingress{envelope.Envelope{
		Certificates: []envelope.Certificate{{Name: "web", CertFile: "tls.crt", KeyFile: "tls.key"}},
		Callers:      []envelope.Callers{{Name: "staff", Users: []uint64{id}}},
	}}
}

// service is a backend whose own address refuses connections, so that only its endpoints can answer.
func service(port uint16) envelope.Backend {
	return envelope.Backend{
		Address: hubAddress + ":1", Service: &envelope.Service{Namespace: namespace, Name: fmt.Sprint("port-", port)},
	}
}

// expose adds a listener with a backend, and routes to that. Without any, one route takes all.
func (i *ingress) expose(protocol envelope.Protocol, port uint16, backend envelope.Backend, routes ...envelope.Route) {
	name := fmt.Sprint(protocol, "-", port)
	listener := envelope.Listener{Name: name, Port: port, Protocol: protocol}
	backend.Name = name
	if len(routes) == 0 {
		routes = []envelope.Route{{}}
	}
	for n, route := range routes {
		route.ID = fmt.Sprint(name, "-", n)
		route.Target = name
		route.Listeners = []string{name}
		route.Backends = []envelope.BackendRef{{Name: name}}
		route.Access = &envelope.Access{Allow: []string{"staff"}}
		if protocol == envelope.ProtocolHTTPS {
			listener.Certificates = []string{"web"}
			route.Hosts = []string{webName}
			route.Timeouts.BackendRequest = new(envelope.Duration(envelope.DefaultBackendRequestTimeout))
		}
		i.Routes = append(i.Routes, route)
	}
	i.Listeners = append(i.Listeners, listener)
	i.Backends = append(i.Backends, backend)
}

func (w *world) ingressEnvelope() envelope.Envelope {
	grpc := service(goOriginPort)
	grpc.HTTP2 = true
	secured := service(filesTLSPort)
	secured.TLS = &envelope.BackendTLS{ServerName: webName, CAFile: "ca.pem"}
	i := w.newIngress()
	i.expose(envelope.ProtocolHTTPS, webPort, service(filesPort))
	i.expose(envelope.ProtocolHTTPS, appPort, service(goOriginPort))
	i.expose(envelope.ProtocolHTTPS, grpcPort, grpc)
	i.expose(envelope.ProtocolHTTPS, reencryptPort, secured)
	i.expose(envelope.ProtocolTCP, downloadPort, service(filesPort))
	i.expose(envelope.ProtocolTCP, uploadPort, service(goOriginPort))
	i.expose(envelope.ProtocolUDP, udpPort, envelope.Backend{Address: fmt.Sprint(hubAddress, ":", goOriginPort)})
	return i.Envelope
}

// regexes are the paths of regexPort. Requests fit only the last.
func regexes() (paths []string) {
	for n := range manyRegexes {
		paths = append(paths, fmt.Sprintf("/api/v[0-9]+/team-%d/(orders|items)/[a-z0-9-]+", n+1))
	}
	return paths
}

func (w *world) routesEnvelope() envelope.Envelope {
	filters := envelope.Filters{
		Rewrite:         envelope.Rewrite{Path: "/small"},
		RequestHeaders:  envelope.HeaderFilter{Set: []envelope.Header{{Name: "X-Team", Value: "shop"}}},
		ResponseHeaders: envelope.HeaderFilter{Add: []envelope.Header{{Name: "X-Frame-Options", Value: "DENY"}}},
	}
	var regular, literal []envelope.Route
	for _, path := range regexes() {
		match := envelope.Match{Path: path, PathType: envelope.PathRegex}
		regular = append(regular, envelope.Route{Match: match, Filters: filters})
	}
	for n := range manyRoutes - 1 {
		match := envelope.Match{Path: fmt.Sprint("/app-", n), PathType: envelope.PathPrefix}
		literal = append(literal, envelope.Route{Match: match})
	}
	literal = append(literal, envelope.Route{Match: envelope.Match{Path: "/small", PathType: envelope.PathPrefix}})
	i := w.newIngress()
	i.expose(envelope.ProtocolHTTPS, regexPort, service(filesPort), regular...)
	i.expose(envelope.ProtocolHTTPS, manyPort, service(filesPort), literal...)
	return i.Envelope
}

func routerEnvelope() envelope.Envelope {
	routes := []netip.Prefix{netip.MustParsePrefix(routedAddress + "/32")}
	return envelope.Envelope{Gateway: &envelope.Gateway{Routes: routes}}
}

// egressEnvelope leads to origins on the client's host.
func (w *world) egressEnvelope() envelope.Envelope {
	target := func(listen, port uint16) envelope.EgressTarget {
		return envelope.EgressTarget{
			Name: fmt.Sprint("port-", port), Listen: fmt.Sprint(":", listen+egressOffset),
			Address: w.client.Addresses[0].String(), Port: port,
		}
	}
	targets := []envelope.EgressTarget{target(downloadPort, filesPort), target(uploadPort, goOriginPort)}
	return envelope.Envelope{Egress: &envelope.Egress{Targets: targets}}
}
