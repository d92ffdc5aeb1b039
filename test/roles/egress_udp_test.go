package roles

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestEgressForwardsUDPThroughTheTailnetOrNotAtAll(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	hosts := newSite(t)
	start(t, tn, router(lan4), hosts.dial, nil)
	local := netip.MustParseAddrPort(serveDatagrams(t))
	e := egress(t,
		envelope.EgressTarget{Name: "routed", Address: "10.20.0.1", UDP: true},
		envelope.EgressTarget{Name: "stream", Address: "10.20.0.1"},
		envelope.EgressTarget{Name: "local", Address: "127.0.0.1", Port: local.Port(), UDP: true},
		envelope.EgressTarget{Name: "unknown", Address: "nobody", UDP: true},
	)
	e.Egress.Targets[1].Listen = e.Egress.Targets[0].Listen
	r := start(t, tn, e, nil, nil)
	flowTo := func(name string) net.Conn { return tended(t, must(net.Dial("udp", r.listenOf(name)))) }

	r.expectReachable("stream", addr("10.20.0.1"), lan4)
	if got := r.awaitTarget("routed", envelope.ProbeDisabled); got.Route != lan4 {
		t.Errorf("got %+v, want the route %s", got, lan4)
	}
	flow := flowTo("routed")
	eventually(t, func() error { return datagramTrip(flow) })
	r.awaitTarget("unknown", envelope.ProbeNameUnresolved)
	r.awaitTarget("local", envelope.ProbeNoRoute)
	if datagramTrip(flowTo("local")) == nil {
		t.Error("a server on the host's network answered")
	}

	r.envelope.Egress.Targets[0].Address = "10.20.0.2"
	r.reload()
	eventually(t, func() error {
		if err := datagramTrip(flow); err != nil || hosts.wasDialed("udp", "10.20.0.2:7") {
			return err
		}
		return errors.New("the flow still leads to the old address")
	})
	r.awaitMetric(`tailmoor_udp_flows_total{result="ended",target="routed"} 1`)

	listen := r.listenOf("routed")
	routed := r.envelope.Egress.Targets[0]
	r.envelope.Egress.Targets = slices.Delete(r.envelope.Egress.Targets, 0, 1)
	r.reload()
	must(net.ListenPacket("udp", listen)).Close()
	r.expectReachable("stream", addr("10.20.0.1"), lan4)

	// The last UDP target goes, and comes back to a client that has kept its socket.
	r.envelope.Egress.Targets = r.envelope.Egress.Targets[:1]
	r.reload()
	r.envelope.Egress.Targets = append(r.envelope.Egress.Targets, routed)
	r.reload()
	eventually(t, func() error { return datagramTrip(flow) })
}
