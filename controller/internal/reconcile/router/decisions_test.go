package router

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// is checks a Problem against "Reason: part of its message", or "" for none.
func is(t *testing.T, name string, got plan.Problem, want string) {
	t.Helper()
	if reason, text, _ := strings.Cut(want, ": "); got.Reason != reason || !strings.Contains(got.Message, text) {
		t.Errorf("%s: got %+v, want %q", name, got, want)
	}
}

func TestOnlyThisRoutersFormat3ReceiptIsRead(t *testing.T) {
	const good = `{"format": 3, "gatewayUID": "u", "identity": {"tailnet": "corp", "tags": ["tag:a"]}, ` +
		`"objects": [{"kind": "Secret", "name": "s", "uid": "1"}]}`
	for name, c := range map[string]struct{ text, label, want string }{
		"good":              {good, "u", ""},
		"without its label": {good, "", ""},
		"a predecessor's":   {strings.Replace(good, `"u"`, `"v"`, 1), "v", "FreshBlocked: adopts nothing"},
		"a stranger's":      {"", "", "FreshBlocked: adopts nothing"},
		"format 1": {
			`{"format": 1, "objects": 7}`,
			"u",
			"FreshBlocked: format 1, and this controller needs format 3; " + recreateHint,
		},
		"format 2":          {`{"format": 2}`, "", "FreshBlocked: format 2"},
		"format 4":          {`{"format": 4}`, "u", "FreshBlocked: newer controller"},
		"cut short":         {good[:40], "u", "FreshBlocked: not a receipt of format 3; " + recreateHint},
		"an unknown kind":   {strings.Replace(good, "Secret", "Namespace", 1), "u", "FreshBlocked: not a receipt"},
		"an object, no UID": {strings.Replace(good, `"1"`, `""`, 1), "u", "FreshBlocked: not a receipt"},
	} {
		stored := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{plan.LabelRouterUID: c.label}},
			Data:       map[string]string{receiptKey: c.text},
		}
		r, problem := readReceipt(stored, "u")
		is(t, name, problem, c.want)
		if (r == nil) != problem.Exists() {
			t.Errorf("%s: got both or neither of a receipt and a problem", name)
		}
	}
}

func TestAnotherSpellingIsTheSameIdentity(t *testing.T) {
	was := &v1alpha1.TailnetGateway{ObjectMeta: metav1.ObjectMeta{Name: "gw"}}
	was.Spec.Tags = []string{"tag:a", "tag:b"}
	was.Spec.DNS.ServiceClusterIP = "fd00::53"
	now := was.DeepCopy()
	now.Spec.Tags = []string{"tag:b", "tag:a", "tag:b"}
	now.Spec.DNS.ServiceClusterIP = "FD00:0::0053"
	now.Spec.DNS.ServiceName = "gw-dns"
	id := identityOf(was, "https://hs.example")
	is(t, "respelled", id.against(identityOf(now, "https://hs.example/")), "")
	now.Spec.Service = &v1alpha1.GatewayService{LoadBalancerIP: "192.0.2.1"}
	is(t, "a new load balancer", id.against(identityOf(now, "https://hs.example")),
		"IdentityChanged: spec.service.loadBalancerIP was unset")
}

func TestWhichNodeIsOurs(t *testing.T) {
	keyed := v1alpha1.GatewayReplicaStatus{MintedKey: &v1alpha1.MintedKey{Fingerprint: fingerprint("7", "prefix")}}
	known := keyed
	known.NodeID = "3"
	known.MachineKey = "mkey:3"
	joined := headscale.Node{ID: "4", MachineKey: "mkey:4", KeyID: "7", KeyPrefix: "prefix", Tags: []string{"tag:a"}}
	for name, c := range map[string]struct {
		record v1alpha1.GatewayReplicaStatus
		node   headscale.Node
		want   bool
	}{
		"joined with our key": {keyed, joined, true},
		"only presented our key": {
			keyed,
			headscale.Node{KeyID: "7", KeyPrefix: "prefix", Tags: []string{"tag:b"}},
			false,
		},
		"that key id, another server": {
			keyed,
			headscale.Node{KeyID: "7", KeyPrefix: "other", Tags: []string{"tag:a"}},
			false,
		},
		"no key on either side": {
			v1alpha1.GatewayReplicaStatus{MintedKey: &v1alpha1.MintedKey{}},
			headscale.Node{},
			false,
		},
		"on record, and retagged": {known, headscale.Node{ID: "3", MachineKey: "mkey:3"}, true},
		"that id, another server": {known, headscale.Node{ID: "3", MachineKey: "mkey:9"}, false},
		"a second one":            {known, joined, false},
	} {
		if got := owns(c.record, joined.Tags, c.node); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRegistration(t *testing.T) {
	now := time.Now()
	tags := []string{"tag:a"}
	runs := func(id string) envelope.NodeStatus { return envelope.NodeStatus{State: envelope.NodeRunning, ID: id} }
	needsKey := envelope.NodeStatus{State: envelope.NodeNeedsKey, Message: "the key is refused"}
	for name, c := range map[string]struct {
		id       string
		node     *headscale.Node
		reported envelope.NodeStatus
		want     string
	}{
		"running":         {"3", &headscale.Node{ID: "3", Tags: tags}, runs("3"), ""},
		"no Pod just now": {"3", &headscale.Node{ID: "3", Tags: tags}, envelope.NodeStatus{}, ""},
		"expires later": {
			"3",
			&headscale.Node{ID: "3", Tags: tags, Expiry: now.Add(time.Hour)},
			runs("3"),
			"",
		},
		"a report from before":    {"3", &headscale.Node{ID: "3", Tags: tags, Online: true}, needsKey, ""},
		"not yet":                 {"", nil, needsKey, "Joining: the key is refused"},
		"only the agent's report": {"", nil, runs("3"), "Joining: does not show"},
		"deleted":                 {"3", nil, runs("3"), "NodeLost: deleted"},
		"expired": {
			"3",
			&headscale.Node{ID: "3", Tags: tags, Expiry: now.Add(-time.Second)},
			runs("3"),
			"NodeLost: expired",
		},
		"no state":        {"3", &headscale.Node{ID: "3", Tags: tags}, needsKey, "NodeLost: lost its state"},
		"another's state": {"3", &headscale.Node{ID: "3", Tags: tags}, runs("4"), "NodeLost: not the one"},
		"retagged":        {"3", &headscale.Node{ID: "3"}, runs("3"), "NodeTagsMissing: tag:a"},
	} {
		is(t, name, registration(v1alpha1.GatewayReplicaStatus{NodeID: c.id}, tags, c.node, c.reported, now), c.want)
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
	has := func(content string) *envelope.FileStatus { return &envelope.FileStatus{Digest: digest(content)} }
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
			envelope.GatewayStatus{Hosts: &envelope.FileStatus{RejectedDigest: digest("a"), Error: "line 1"}},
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
