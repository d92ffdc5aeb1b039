package agent_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestAnAgentWithGatewayRulesForwardsByPortAndSNIAndRevokesBackends(t *testing.T) {
	s := echoSite(t)
	// A certificate without any name still serves, as the first of its listener.
	s.certificate(s.ca.Issue())
	e := &s.envelope
	e.Targets = nil
	e.Certificates = []envelope.Certificate{
		{Name: "missing", CertFile: "none.crt", KeyFile: "none.key"},
		{Name: "web", CertFile: "../tls/tls.crt", KeyFile: "../tls/tls.key"},
	}
	e.Listeners = []envelope.Listener{{
		Name: "https", Port: 443, Protocol: envelope.ProtocolHTTPS, GatewayRules: true,
		Certificates: []string{"missing"}, ClientCA: &envelope.ClientCA{CAFile: "clients.pem"},
	}}
	s.write()
	r := s.start()
	r.ready()
	wantText(t, fmt.Sprint(must(agent.Check(s.configFile()))(t).Warnings), "listeners[0].clientCA.caFile")

	e.Listeners = append(e.Listeners,
		envelope.Listener{
			Name: "tls", Port: 443, Protocol: envelope.ProtocolTLS, GatewayRules: true,
			Hostname: "*.db.test", Certificates: []string{"missing", "web"},
		},
		envelope.Listener{Name: "tcp", Port: 7, Protocol: envelope.ProtocolTCP},
		envelope.Listener{Name: "closed", Port: 8, Protocol: envelope.ProtocolTCP},
		envelope.Listener{Name: "udp", Port: 7, Protocol: envelope.ProtocolUDP})
	everyone := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}
	e.Callers = []envelope.Callers{{Name: "all", Prefixes: everyone, Ports: []uint16{443, 7}}}
	e.Backends = []envelope.Backend{
		{Name: "lines", Address: lineBackend(t, "lines"), Revocable: true},
		{Name: "first", Address: udpBackend(t, "first"), Revocable: true},
		{Name: "second", Address: udpBackend(t, "second")},
	}
	route := func(backend string, listeners ...string) envelope.Route {
		return envelope.Route{
			ID: listeners[0], Listeners: listeners, Backends: []envelope.BackendRef{{Name: backend}},
			Restricted: true, Access: &envelope.Access{Allow: []string{"all"}, RestrictedTo: []string{"all"}},
		}
	}
	e.Routes = []envelope.Route{route("lines", "tls"), route("lines", "closed", "tcp"), route("first", "udp")}
	r.serves(s.write())
	peer := s.peer("alice")
	plain := dial(t, peer, r.reach(peer, 7))
	wantBackend(t, plain, "lines")
	wantRefused(t, peer, r.at(8))
	secured := tls.Client(dial(t, peer, r.at(443)), &tls.Config{ServerName: "a.b.db.test", InsecureSkipVerify: true})
	wantBackend(t, secured, "lines")
	flow := dialUDP(t, peer, r.at(7))
	awaitDatagram(t, flow, "first")

	e.Routes[0].Backends = []envelope.BackendRef{{Status: 500}}
	e.Routes[1].Backends = []envelope.BackendRef{{Status: 500}}
	e.Routes[2].Backends = []envelope.BackendRef{{Name: "second", Weight: 1}, {Status: 500}}
	r.serves(s.write())
	for _, conn := range []net.Conn{plain, secured} {
		_, err := conn.Read(make([]byte, 1))
		wantText(t, fmt.Sprint(err), "reset")
	}
	awaitDatagram(t, flow, "second")
	r.awaitMetric(`tailmoor_access_revocations_total{target="tls"} 1`)
	r.ready()
}
