//go:build e2e && linux

package transport

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

func hostsFile(names int) []byte {
	var text []byte
	for i := range names {
		text = fmt.Appendf(text, "10.0.0.1 host-%d.lan.test\n", i)
	}
	return text
}

// lookUp asks from a port of its own, and like a resolver asks again if a datagram is lost.
func (p *peer) lookUp(server netip.Addr, name string) error {
	conn, err := p.dial("udp", netip.AddrPortFrom(server, 53))
	if err != nil {
		return err
	}
	defer conn.Close()
	const attempts = 3
	client := dns.Client{Timeout: patience / attempts}
	var reply *dns.Msg
	for i := 0; i < attempts && reply == nil; i++ {
		reply, _, err = client.ExchangeWithConn(new(dns.Msg).SetQuestion(name, dns.TypeA), &dns.Conn{Conn: conn})
	}
	if err == nil && len(reply.Answer) != 1 {
		return fmt.Errorf("the answer is %v", reply)
	}
	return err
}

func TestDNSStaysWithinASmallMemoryLimit(t *testing.T) {
	const limitMiB, mostNames = 128, 65536
	w := newWorld(t)
	zone := &envelope.DNS{Zone: "lan.test", HostsFile: "hosts"}
	router := w.newAgent(w.newHost(), envelope.Envelope{Gateway: &envelope.Gateway{DNS: zone}})
	router.env = []string{fmt.Sprint("TAILMOOR_MEMORY_LIMIT_MIB=", limitMiB)}
	router.write("hosts", hostsFile(mostNames-1))
	server := router.start().addresses[0]
	laptop := w.startPeer(w.newHost(), server)

	check(t, repeat(8192, func() error { return laptop.lookUp(server, "host-1.lan.test.") }))
	t.Logf("the peak after the queries is %d MiB", router.peakMiB())
	last := fmt.Sprintf("host-%d.lan.test.", mostNames-1)
	router.write("hosts", hostsFile(mostNames))
	eventually(t, func() error { return laptop.lookUp(server, last) })
	t.Logf("the peak after a reload is %d MiB", router.peakMiB())

	router.write("hosts", hostsFile(500_000))
	eventually(t, func() error {
		if hosts := must(router.status()).Gateway.Hosts; !strings.Contains(hosts.Error, "room for 65536 names") {
			return fmt.Errorf("the file's status is %+v", hosts)
		}
		return nil
	})
	check(t, laptop.lookUp(server, last))
	t.Logf("the peak is %d MiB", router.peakMiB())
	if router.peakMiB() > limitMiB {
		t.Error("that is over the limit")
	}
}
