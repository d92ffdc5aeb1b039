package udpproxy_test

import (
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/proxy/quota"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

func TestARefusedFlowEvictsNobodyAndNeedsNoQuota(t *testing.T) {
	var outsider atomic.Bool
	guard := access.NewGuard(func(netip.Addr) *access.Caller {
		if outsider.Load() {
			return nil
		}
		return granted()
	})
	dest := udpEcho(t, "")
	q := quota.New(2)
	staff := envelope.Callers{Name: "staff", AnyUser: true}
	dest.Gate = guard.Update(proxytest.LongForm([]envelope.Target{portTarget("echo", 1, "staff")}, staff))["echo"]
	r := newUDPRig(t, dest, udpproxy.Options{MaxFlows: 1, Quota: q})
	send(r.client(), "ping")
	eventually(t, "the flow is open", func() bool { return r.Flows() == 1 })
	outsider.Store(true)
	send(r.client(), "ping")
	mentions(t, r.record().Err, "refused")
	equal(t, "flows", r.Flows(), 1)
	equal(t, "refusals by the quota", q.Stats().OverShare, 0)
}

func TestUDPFlowsOfAllTargetsShareTheQuota(t *testing.T) {
	q := quota.New(4)
	first := newUDPRig(t, udpEcho(t, ""), udpproxy.Options{Quota: q})
	second := newUDPRig(t, udpEcho(t, ""), udpproxy.Options{Quota: q})
	exchangeDatagram(t, first.client(), "a", "a")
	exchangeDatagram(t, second.client(), "b", "b")
	late := second.client()
	send(late, "dropped")
	eventually(t, "the third flow is refused", func() bool { return q.Stats().OverShare == 1 })
	first.EndFlows()
	holds(t, q, 1)
	exchangeDatagram(t, late, "c", "c")
}
