package tailnet_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// badBases are wrong in each way. Those with text mention tcp:7777.
var badBases = []struct {
	name, text, condition string
	says                  []string
}{
	{"missing", "", "PolicyRendered=False/BaseMissing", []string{"$W-base"}},
	{
		"broken", "{\n  \"grants\": [{\"src\": [\"*\"], \"dst\": [\"*\"], \"ip\": [\"tcp:7777\"]}],\n  \"hosts\" {}\n}",
		"PolicyRendered=False/BaseInvalid", []string{"line 3", "column 11"},
	},
	{"allow-all", `{"hosts": {"tcp:7777": "10.0.0.1"}}`, "PolicyRendered=False/PolicyEmpty", []string{`"acls": []`}},
	{
		"refused by Headscale", baseWith(`"grants": [{"src": ["group:nobody"], "dst": ["*"], "ip": ["tcp:7777"]}]`),
		"PolicyApplied=False/PolicyRejected", []string{"group:nobody"},
	},
}

func (w world) spoilBase(text string) {
	w.T.Helper()
	if text == "" {
		w.deleteConfigMap("$W-base")
	} else {
		w.SetBase(text)
	}
}

func TestUnderABadBaseTheLastAcceptedOneIsUsedAndAccessIsStillTakenAway(t *testing.T) {
	t.Parallel()
	for _, bad := range badBases {
		t.Run(bad.name, func(t *testing.T) {
			w := start(t, options{})
			web := w.publish("web")
			w.SetBase(baseWith(`"grants": [{"src": ["group:admins"], "dst": ["*"], "ip": ["tcp:22"]}]`))
			w.liveHas("tcp:22")
			w.Ready(web)

			w.spoilBase(bad.text)
			w.Says(w.Tailnet(), bad.condition, append(bad.says, "last accepted")...)
			w.Delete(web)
			w.liveLacks("tag:ingress")
			if live := w.liveText(); !strings.Contains(live, "tcp:22") || strings.Contains(live, "7777") {
				t.Errorf("the live policy is not on the last accepted base:\n%s", live)
			}
			w.Gone(web)
			w.awaitIdle()

			w.SetBase(fixture.BasePolicy)
			w.liveLacks("tcp:22")
			w.has("PolicyRendered=True", "PolicyApplied=True")
			w.noDrift()
		})
	}
}

func TestWithoutAnAcceptedBaseNothingIsWritten(t *testing.T) {
	t.Parallel()
	for _, bad := range badBases {
		t.Run(bad.name, func(t *testing.T) {
			// The base that was accepted before the policy was turned off does not count.
			w := start(t, options{Headscale: tailnet.Options{Policy: handKept}, Spec: dryRun})
			w.Until("the base is kept", func() bool { return w.hasConfigMap("tailnet-$W-accepted-base") })
			w.Patch(w.Tailnet(), policyOff)
			w.Until("the base is forgotten, and the render too", func() bool {
				return !w.hasConfigMap("tailnet-$W-accepted-base") && !w.hasConfigMap("$W-base-rendered")
			})
			w.spoilBase(bad.text)
			w.Polls(1)
			w.Patch(w.Tailnet(), `{policy: {baseConfigMap: $W-base, mode: Apply, tagOwners: ["group:admins"], `+
				`routeApprovers: ["tag:fabric"]}}`)
			w.site("a", "10.20.0.0/24")
			w.Says(w.Tailnet(), bad.condition, bad.says...)
			w.has("PolicyApplied=False")
			w.Polls(3)
			equal(w, "policy writes", 0, w.puts())
		})
	}
}

// labTests has tag:lab kept from one port, by a test that Headscale runs at each write.
var labTests = baseWith(`"grants": [], "tests": [{"src": "tag:lab", "deny": ["10.99.0.5:22"]}]`)

// offender declares an egress that fails labTests.
func (w world) offender() plan.Ref {
	w.T.Helper()
	w.device("lab", "tag:lab")
	w.SetBase(labTests)
	w.liveHas("10.99.0.5:22")
	return w.Declare(w.Egress("bad"),
		`{tag: "tag:lab", consumerNamespaces: [a], targets: [{name: $W-ssh, address: 10.99.0.5, port: 22}]}`)
}

func TestAnObjectThatHeadscaleRejectsIsLeftOutUntilItIsCorrected(t *testing.T) {
	w := start(t, options{})
	old := w.publish("old")
	w.Ready(old)
	bad := w.offender()
	good := w.publish("good")
	w.Delete(old)

	w.Says(bad, "Ready=False/PolicyRejected", "10.99.0.5")
	w.Ready(good)
	w.liveLacks("tag:ingress-$W-old")
	w.settle()
	if rejected := w.status().Policy.Rejected; len(rejected) != 1 || rejected[0].Name != bad.Name {
		t.Errorf("status.policy.rejected is %v, want only %s", rejected, bad)
	}
	equal(w, "its grant is live", false, strings.Contains(w.liveText(), "tcp:22"))
	w.awaitIdle()

	w.Patch(bad, `{targets: [{name: $W-ssh, address: 10.99.0.5, port: 443}]}`)
	w.liveHas("tcp:443")
	w.Condition(bad, "Ready=False/NotAdvertised")
	w.Until("nothing is listed as rejected", func() bool { return len(w.status().Policy.Rejected) == 0 })
	w.noDrift()
}

func TestAnUndeclaredSourceIsLeftOutAndHoldsUpNobody(t *testing.T) {
	w := start(t, options{})
	web := w.publish("web")
	w.Patch(web, `{allowFrom: ["group:staff", "group:typo"]}`)
	w.Says(web, "Ready=False/SourceGroupUnknown", "group:typo")
	w.Ready(w.publish("other"))
	equal(w, "its other source is admitted", true, w.admits("web"))
}
