package agent_test

import (
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestARestartedAgentCallsBackThePeersThatItWasServing(t *testing.T) {
	s := echoSite(t)
	caller := s.peer("alice")
	bystander := s.peer("bob")
	r := s.start()
	self := r.ready().Node.Addresses[0]
	lastHandshake := func(peer *tailnet.Peer) time.Time {
		for _, other := range must(must(peer.TSNet().LocalClient())(t).Status(t.Context()))(t).Peer {
			if other.TailscaleIPs[0] == self {
				return other.LastHandshake
			}
		}
		return time.Time{}
	}
	r.reach(caller, 7)
	r.stop()

	restarted := time.Now()
	r = s.start()
	r.ready()
	eventually(t, "the idle caller has a new session", func() bool { return lastHandshake(caller).After(restarted) })
	if when := lastHandshake(bystander); !when.IsZero() {
		t.Errorf("a peer that never called had a handshake at %s", when)
	}
}
