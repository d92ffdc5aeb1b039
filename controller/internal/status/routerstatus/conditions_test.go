package routerstatus

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerupdate"
	"github.com/tailmoor/tailmoor/envelope"
)

// is checks a Problem against "Reason: part of its message", or "" for none.
func is(t *testing.T, name string, got plan.Problem, want string) {
	t.Helper()
	if reason, text, _ := strings.Cut(want, ": "); got.Reason != reason || !strings.Contains(got.Message, text) {
		t.Errorf("%s: got %+v, want %q", name, got, want)
	}
}

func TestRoutesAreInSyncWhenJustThePlannedOnesServe(t *testing.T) {
	both := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24"), netip.MustParsePrefix("10.2.0.0/24")}
	one := both[:1]
	is(t, "an approval that outlives its route", routeProblem(one, one, both), "")
	is(t, "not advertised", routeProblem(both, one, both), "NotAdvertised: 10.2.0.0/24")
	is(t, "not withdrawn", routeProblem(one, both, both), "Provisioning: 10.2.0.0/24")
	is(t, "not approved", routeProblem(both, both, one), "NotApproved: 10.2.0.0/24")
}

func TestDNSIsReadyWhenTheAgentHasThePlannedNames(t *testing.T) {
	data := map[string]string{plan.KeyHosts: "a", plan.KeyLocalHosts: "b"}
	has := func(content string) *envelope.FileStatus {
		return &envelope.FileStatus{Digest: routerupdate.Digest(content)}
	}
	for name, c := range map[string]struct {
		agent envelope.GatewayStatus
		want  string
	}{
		"both": {envelope.GatewayStatus{DNSServing: true, Hosts: has("a"), LocalHosts: has("b")}, ""},
		"old aliases": {
			envelope.GatewayStatus{DNSServing: true, Hosts: has("a"), LocalHosts: has("")},
			"Provisioning: not loaded",
		},
		"no files":    {envelope.GatewayStatus{DNSServing: true}, "Provisioning: not loaded"},
		"no listener": {envelope.GatewayStatus{Hosts: has("a"), LocalHosts: has("b")}, "Provisioning: not serving"},
		"refused": {
			envelope.GatewayStatus{Hosts: &envelope.FileStatus{RejectedDigest: routerupdate.Digest("a"),
				Error: "line 1"}},
			"EnvelopeRejected: line 1",
		},
	} {
		is(t, name, dnsProblem(&c.agent, data, data), c.want)
	}
	is(t, "not stored", dnsProblem(&envelope.GatewayStatus{}, nil, data), "Provisioning: not stored")
}

func TestSplitDNSNeedsBothTheEntryAndAGrant(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("192.0.2.53"), netip.MustParseAddr("100.64.0.1")}
	other := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	for want, agent := range map[string]envelope.GatewayStatus{
		"":                                 {SplitDNS: own[1:], DNSGranted: true},
		"NoGrant: spec.dns.allowFrom":      {SplitDNS: own[:1]},
		"NotConfigured: {z: [192.0.2.53]}": {SplitDNS: other, DNSGranted: true},
		"NotConfigured: nothing grants":    {},
	} {
		is(t, want, splitDNSProblem(&agent, "z", own), want)
	}
}
