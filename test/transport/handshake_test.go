//go:build e2e && linux

package transport

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

// loseHandshakeAndAnswer drops the first SYN-ACK from a server, and its first two packets with data.
const loseHandshakeAndAnswer = `table inet loss {
	chain input {
		type filter hook input priority 0;
		ip saddr %[1]s tcp flags & syn == syn numgen inc mod 1000000 < 1 counter drop
		ip saddr %[1]s tcp flags & psh == psh numgen inc mod 1000000 < 2 counter drop
	}
}`

// silence returns how long server takes to answer, if the handshake and then the answer are lost.
func (p *peer) silence(server netip.Addr) time.Duration {
	nft := p.Command("nft", "-f", "-")
	nft.Stdin = strings.NewReader(fmt.Sprintf(loseHandshakeAndAnswer, server))
	check(p.t, nft.Run())
	took := must(p.transfer(server, transfer{Down: 100}))
	rules := string(must(p.Command("nft", "list table inet loss").Output()))
	check(p.t, p.Command("nft", "delete table inet loss").Run())
	if !strings.Contains(rules, "packets 1 ") || !strings.Contains(rules, "packets 2 ") {
		p.t.Fatalf("the packets were not lost:\n%s", rules)
	}
	return took
}

// BenchmarkLostHandshake reports the wait for an answer that is lost twice after a lost SYN-ACK.
func BenchmarkLostHandshake(b *testing.B) {
	w := newWorld(b)
	ingress := w.startIngress(w.newHost()).addresses[0]
	laptop := w.startPeer(w.newHost(), ingress)
	control := w.startControl(laptop)
	var ours, theirs time.Duration
	for b.Loop() {
		ours += laptop.silence(ingress)
		theirs += laptop.silence(control)
	}
	b.ReportMetric(ours.Seconds()/float64(b.N), "seconds")
	b.ReportMetric(ours.Seconds()/theirs.Seconds(), "time/control")
}
