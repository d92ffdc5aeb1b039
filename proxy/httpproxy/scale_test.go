package httpproxy

import (
	"context"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

// crowded has count routes, each with a Service and either a host or a path of its own. The last fits url.
func crowded(count int, byPath bool) (e envelope.Envelope, url string) {
	e.Node = envelope.Node{Server: "https://hs.test", Hostname: "web", State: envelope.State{Dir: "state"}}
	e.Listeners = []envelope.Listener{{Name: "http", Port: 80, Protocol: envelope.ProtocolHTTP, GatewayRules: true}}
	for i := range count {
		namespace := fmt.Sprint("team-", i%100)
		name := fmt.Sprintf("application-%04d", i)
		host := name + ".example.test"
		path := "/"
		if byPath {
			host = "shared.example.test"
			path += name
		}
		backend := namespace + "/" + name + ":8080"
		e.Backends = append(e.Backends, envelope.Backend{
			Name: backend, Address: name + "." + namespace + ".svc.cluster.test:8080",
			Service: &envelope.Service{Namespace: namespace, Name: name, PortName: "http", Port: 8080},
		})
		e.Routes = append(e.Routes, envelope.Route{
			ID: "HTTPRoute/" + namespace + "/" + name + "/0/0", Listeners: []string{"http"}, Hosts: []string{host},
			Source:   envelope.Source{Kind: "HTTPRoute", Namespace: namespace, Name: name},
			Match:    envelope.Match{Path: path, PathType: envelope.PathPrefix},
			Backends: []envelope.BackendRef{{Name: backend}},
		})
		url = "http://" + host + "/" + name + "/index.html"
	}
	return e, url
}

// BenchmarkRouting covers the only part of a request whose cost can depend on the number of routes.
func BenchmarkRouting(b *testing.B) {
	for _, c := range []struct {
		name   string
		count  int
		byPath bool
	}{{"one", 1, false}, {"2000-hosts", 2000, false}, {"2000-paths", 2000, true}} {
		b.Run(c.name, func(b *testing.B) {
			e, url := crowded(c.count, c.byPath)
			s := NewServer(Options{})
			defer func() { _ = s.Shutdown(context.Background()) }()
			s.Update(Config{Envelope: &e})
			conn := &frontConn{listener: listenerKey{port: 80, plaintext: true}}
			x := &exchange{in: httptest.NewRequestWithContext(b.Context(), "GET", url, nil), conn: conn}
			b.ReportAllocs()
			for b.Loop() {
				if r, _ := s.route(x); r.id != e.Routes[c.count-1].ID {
					b.Fatal("the request went to ", r.id)
				}
				x.permit.release()
			}
		})
	}
}

func BenchmarkSwapping2000Routes(b *testing.B) {
	e, _ := crowded(2000, false)
	data, err := envelope.Encode(e)
	if err != nil {
		b.Fatal(err)
	}
	s := NewServer(Options{})
	defer func() { _ = s.Shutdown(context.Background()) }()
	b.ReportAllocs()
	for b.Loop() {
		decoded, err := envelope.Decode(data)
		if err != nil {
			b.Fatal(err)
		}
		s.Update(Config{Envelope: decoded})
	}
	b.ReportMetric(float64(len(data))/1024, "KiB")
}
