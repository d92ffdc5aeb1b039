package roles

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/dnsserver"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const dnsAddress = "10.53.0.53"

func nameServer(config envelope.DNS, routes ...netip.Prefix) envelope.Envelope {
	config.Zone = "corp.test"
	config.HostsFile = "hosts"
	config.Addresses = []netip.Addr{addr(dnsAddress)}
	return envelope.Envelope{Gateway: &envelope.Gateway{Routes: append(routes, prefix(dnsAddress+"/32")), DNS: &config}}
}

// expectAnswer waits until name gives want, an address or a code. A nil peer
// asks from the agent's own network.
func expectAnswer(t *testing.T, peer *tailnet.Peer, server, name, want string) {
	t.Helper()
	for _, network := range []string{"udp", "tcp"} {
		eventually(t, func() (err error) {
			var conn net.Conn
			if peer == nil {
				conn, err = net.Dial(network, server)
			} else {
				conn, err = peer.Dial(t.Context(), network, server)
			}
			if err != nil {
				return err
			}
			defer conn.Close()
			client := dns.Client{Timeout: 3 * time.Second}
			reply, _, err := client.ExchangeWithConn(
				new(dns.Msg).SetQuestion(name+".", dns.TypeA),
				&dns.Conn{Conn: conn},
			)
			if err != nil {
				return err
			}
			got := dns.RcodeToString[reply.Rcode]
			if len(reply.Answer) > 0 {
				got = dns.Field(reply.Answer[0], 1)
			}
			if got != want {
				return fmt.Errorf("%s at %s over %s is %s, want %s", name, server, network, got, want)
			}
			return nil
		})
	}
}

// serveUpstream answers nas.lan.test for the site, on port 5300.
func serveUpstream(t *testing.T, hosts *site) {
	server := dnsserver.New(dnsserver.Options{})
	check(t, server.Update(dnsserver.Source{
		Config: envelope.DNS{Zone: "lan.test"}, Hosts: must(dnsserver.ParseHosts([]byte("10.20.0.7 nas.lan.test"), 0)),
	}))
	pc := must(net.ListenPacket("udp", "127.0.0.1:0"))
	done := make(chan error)
	go func() { done <- server.ServePacket(t.Context(), pc, dnsserver.Peers) }()
	t.Cleanup(func() { check(t, <-done) })
	hosts.servers["udp/5300"] = pc.LocalAddr().String()
}

func TestGatewayAnswersPeersAndPodsEachTheirView(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	hosts := newSite(t)
	local := freeAddress(t)
	serveUpstream(t, hosts)
	client := join(t, tn, "client", "tag:client")
	gateway := start(t, tn, nameServer(envelope.DNS{
		Listen: local, LocalHostsFile: "local",
		ExtraZones: []envelope.ExtraZone{{Zone: "lan.test", Upstreams: []string{"10.20.0.1:5300"}}},
	}), hosts.dial, map[string]string{"hosts": "100.64.0.9 shop.corp.test", "local": "10.96.0.1 erp.corp.test"})

	for _, server := range append(gateway.status().Node.Addresses, addr(dnsAddress)) {
		server := netip.AddrPortFrom(server, 53).String()
		expectAnswer(t, client, server, "shop.corp.test", "100.64.0.9")
		expectAnswer(t, client, server, "erp.corp.test", "NXDOMAIN")
		expectAnswer(t, client, server, "nas.lan.test", "10.20.0.7")
	}
	expectAnswer(t, nil, local, "erp.corp.test", "10.96.0.1")
	gateway.awaitMetric(
		`tailmoor_dns_queries_total{client="local",protocol="tcp",rcode="NOERROR",source="zone",zone="corp.test"} 1`,
	)
	eventually(t, func() error { return ping(t, client, dnsAddress, 3*time.Second) })
	if hosts.wasDialed("udp", dnsAddress+":53") || hosts.wasDialed("tcp", dnsAddress+":53") ||
		hosts.wasDialed("ping", dnsAddress) {
		t.Error("the DNS address was dialled on the host's network")
	}

	taken := must(net.ListenPacket("udp", freeAddress(t)))
	gateway.envelope.Gateway.DNS.Listen = taken.LocalAddr().String()
	gateway.envelope.Gateway.DNS.WildcardAddress = addr("10.9.9.9")
	gateway.write()
	gateway.await(
		"the refusal",
		func(s envelope.Status) bool { return strings.Contains(s.Envelope.Error, "gateway.dns.listen") },
	)
	expectAnswer(t, nil, local, "any.corp.test", "NXDOMAIN")
	taken.Close()
	gateway.reload()
	expectAnswer(t, nil, taken.LocalAddr().String(), "any.corp.test", "10.9.9.9")
	if conn, err := net.Dial("tcp", local); err == nil {
		conn.Close()
		t.Error("the old listener is still open")
	}
}

func TestGatewayReloadsHostsAndKeepsTheLastGood(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	local := freeAddress(t)
	gateway := start(t, tn, nameServer(envelope.DNS{Listen: local}), newSite(t).dial, nil)
	if s := gateway.status(); s.Ready || s.Gateway.DNSServing || !strings.Contains(s.NotReady, "hosts") {
		t.Errorf("without its hosts file the gateway reports %+v, %+v", s, s.Gateway)
	}
	expectAnswer(t, nil, local, "shop.corp.test", "SERVFAIL")

	offer := func(content string) string {
		gateway.files["hosts"] = []byte(content)
		gateway.write()
		return envelope.Digest([]byte(content))
	}
	var good string
	for _, address := range []string{"100.64.0.1", "100.64.0.2", "100.64.0.3"} {
		good = offer("\ufeff# names\r\n" + address + "\tShop.corp.test.\r\n")
		expectAnswer(t, nil, local, "shop.corp.test", address)
	}
	bad := offer("\nshop.corp.test 100.64.0.4\n")
	s := gateway.await("the refusal", func(s envelope.Status) bool { return s.Gateway.Hosts.RejectedDigest == bad })
	if hosts := s.Gateway.Hosts; hosts.Digest != good || !strings.Contains(hosts.Error, "line 2") || !s.Ready ||
		!s.Gateway.DNSServing {
		t.Errorf("got %+v, ready %t", hosts, s.Ready)
	}
	expectAnswer(t, nil, local, "shop.corp.test", "100.64.0.3")

	odd := offer("0.0.0.0 0.0.0.0\n100.64.0.9 *.corp.test\n100.64.0.5 shop.corp.test\n")
	s = gateway.await("the odd file", func(s envelope.Status) bool { return s.Gateway.Hosts.Digest == odd })
	if hosts := s.Gateway.Hosts; hosts.Error != "" || !strings.HasPrefix(hosts.Skipped, "line 2") || !s.Ready {
		t.Errorf("got %+v, ready %t", hosts, s.Ready)
	}
	expectAnswer(t, nil, local, "shop.corp.test", "100.64.0.5")
	expectAnswer(t, nil, local, "other.corp.test", "NXDOMAIN")

	empty := offer("")
	gateway.await(
		"the recovery",
		func(s envelope.Status) bool { return *s.Gateway.Hosts == envelope.FileStatus{Digest: empty} },
	)
	expectAnswer(t, nil, local, "shop.corp.test", "NXDOMAIN")
}

func TestGatewayReportsSplitDNSAndWhetherPort53IsGranted(t *testing.T) {
	t.Parallel()
	web := grant("tag:client", "tag:gateway", "tcp:443")
	tn := tailnet.New(
		t,
		tailnet.Options{
			Policy:   policy(web),
			SplitDNS: map[string][]string{"corp.test": {dnsAddress}, "test": {"10.1.1.1"}},
		},
	)
	join(t, tn, "client", "tag:client")
	gateway := start(t, tn, nameServer(envelope.DNS{}), newSite(t).dial, map[string]string{"hosts": ""})
	if g := gateway.status().Gateway; g.DNSGranted || !slices.Equal(g.SplitDNS, []netip.Addr{addr(dnsAddress)}) {
		t.Errorf("got %+v", g)
	}
	for _, dst := range []string{"tag:gateway", dnsAddress + "/32"} {
		check(t, tn.SetPolicy(t.Context(), policy(web, grant("tag:client", dst, "udp:53"))))
		gateway.await("a grant to "+dst, func(s envelope.Status) bool { return s.Gateway.DNSGranted })
		check(t, tn.SetPolicy(t.Context(), policy(web)))
		gateway.await("its removal", func(s envelope.Status) bool { return !s.Gateway.DNSGranted })
	}
}
