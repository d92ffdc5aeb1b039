package agent_test

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAPeerGoesDirectToTheFixedPortUnlessThatIsTaken(t *testing.T) {
	s := echoSite(t)
	holder := must(net.ListenPacket("udp4", ":0"))(t)
	defer holder.Close()
	port := netip.MustParseAddrPort(holder.LocalAddr().String()).Port()
	s.envelope.Node.Port = port
	s.write()
	r := s.start()
	if got := r.ready().Node.Port; got == port || got == 0 {
		t.Errorf("the status has port %d, while another socket has %d", got, port)
	}
	wantText(t, r.log.String(), "node.port is taken")
	r.stop()

	holder.Close()
	r = s.start()
	if got := r.ready().Node.Port; got != port {
		t.Fatalf("the status has port %d, want %d", got, port)
	}
	s.peer("idle")
	peer := s.peer("alice")
	conn := dial(t, peer, r.reach(peer, 7))
	eventually(t, "both ends use the direct path", func() bool {
		wantBackend(t, conn, "echo")
		for _, other := range must(must(peer.TSNet().LocalClient())(t).Status(t.Context()))(t).Peer {
			if other.CurAddr == fmt.Sprintf("127.0.0.1:%d", port) {
				return r.status().Peers == envelope.PeerPaths{Direct: 1}
			}
		}
		return false
	})
	r.awaitMetric(`tailmoor_peers{path="direct"} 1`)
	r.awaitMetric(`tailmoor_peers{path="relayed"} 0`)
}

func TestAPeerOfAnAgentWithoutUDPCountsAsRelayed(t *testing.T) {
	s := echoSite(t)
	r, _ := s.spawn("TS_DEBUG_ALWAYS_USE_DERP=true")
	peer := s.peer("alice")
	wantBackend(t, dial(t, peer, r.reach(peer, 7)), "echo")
	r.awaitMetric(`tailmoor_peers{path="relayed"} 1`)
	r.awaitMetric(`tailmoor_peers{path="direct"} 0`)
	wantText(
		t,
		string(must(s.command(nil, "status", "--status-address", r.address).Output())(t)),
		"0 direct, 1 relayed",
	)
}
