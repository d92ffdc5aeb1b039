package tailnet_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const handKept = "// Kept by hand.\r\n{\"acls\": [{\"action\": \"accept\", \"src\": [\"admin@\"], " +
	"\"dst\": [\"*:22\"]},]}\r\n"

func (w world) kept(name string) string { return w.ConfigMapEntry(name, plan.KeyPolicy) }

func (w world) hashOf(text string) string {
	w.T.Helper()
	document, err := policy.Parse([]byte(text))
	w.Must(err)
	return document.Hash()
}

func TestDryRunRendersAndApplyWritesWhatWasReviewed(t *testing.T) {
	w := start(t, options{Headscale: tailnet.Options{Policy: handKept}, Spec: dryRun})
	web := w.publish("web")
	w.site("a", "10.20.0.0/24")
	w.has("PolicyRendered=True/Rendered", "PolicyApplied=False/DryRun")
	w.Condition(web, "Ready=False/TagUnknown")
	var reviewed string
	w.Eventually("the render is there for review", func() error {
		reviewed = w.kept("$W-base-rendered")
		if !strings.Contains(reviewed, "10.20.0.0/24") {
			return differs("a render with the site", reviewed)
		}
		return differs(v1alpha1.PolicyStatus{
			RenderedHash: w.hashOf(reviewed),
			LiveHash:     w.hashOf(handKept),
			Generated:    v1alpha1.GeneratedPolicy{Tags: 1, Grants: 1, Routes: 1},
		}, w.status().Policy)
	})
	equal(w, "policy writes", 0, w.puts())
	equal(w, "the live policy was saved", false, w.hasConfigMap("$W-base-previous"))

	w.overwrite(handKept)
	w.has("PolicyApplied=True/Applied")
	w.Ready(web)
	w.settle()
	_, unmarked, _ := strings.Cut(w.liveText(), "\n")
	equal(w, "the live policy after its first line", reviewed, unmarked)
	equal(w, "policy writes", 1, w.puts())
	equal(w, "appliedAt is set", true, w.status().Policy.AppliedAt != nil)
	w.noDrift()
}

func TestEachWriteFollowsACheckAndThePreviousTextIsKeptOnce(t *testing.T) {
	w := start(t, options{Headscale: tailnet.Options{Policy: handKept}, Spec: dryRun})
	w.has("HeadscaleCompatible=True")
	w.Headscale.ResetCalls()
	lift := w.Headscale.Inject(tailnet.Fault{Method: http.MethodPut, Hang: true})
	w.overwrite(handKept)
	w.Until("the first write has begun", func() bool { return w.puts() > 0 })
	equal(w, "the text saved by then", handKept, w.kept("$W-base-previous"))
	lift()
	for _, name := range []string{"a", "b"} {
		w.publish(name)
		w.liveHas("tag:ingress-$W-" + name)
	}
	checked := false
	for _, call := range w.Headscale.Calls() {
		if call.Method == http.MethodPut && !checked {
			t.Errorf("a write without a check: %v", w.Headscale.Calls())
		}
		checked = call.Path == pathCheck || checked && call.Method != http.MethodPut
	}
	equal(w, "the text saved", handKept, w.kept("$W-base-previous"))
	w.noDrift()
}

func TestNothingIsWrittenOrApprovedWhileThePreviousTextCannotBeSaved(t *testing.T) {
	w := start(t, options{Spec: dryRun})
	router := w.device("router", "tag:fabric", "10.20.0.0/24")
	w.Condition(w.site("a", "10.20.0.0/24"), "Ready=False/NotApproved")
	w.SetConfigMap(fixture.Namespace, w.Name+"-base-previous", plan.KeyPolicy, "mine")
	w.Patch(w.Tailnet(), `{policy: {mode: Apply}}`)
	w.Says(w.Tailnet(), "PolicyApplied=False/ApplyFailed", "could not be saved", "$W-base-previous")
	w.Polls(3)
	equal(w, "policy writes", 0, w.puts())
	equal(w, "routes approved under allow-all", nil, w.approved(router))
	equal(w, "the foreign ConfigMap", "mine", w.kept("$W-base-previous"))

	w.deleteConfigMap("$W-base-previous")
	w.Ready(w.Site("a"))
	// Putting this back restores what a fresh Headscale does.
	w.Must(w.Headscale.Client.CheckPolicy(t.Context(), w.kept("$W-base-previous")))
	equal(w, "the saved policy", w.hashOf("{}"), w.hashOf(w.kept("$W-base-previous")))
}

func TestAPolicyThatSaysTheSameIsNotWritten(t *testing.T) {
	w := start(t, options{Headscale: tailnet.Options{Policy: "// In other words.\n" + fixture.BasePolicy}})
	w.has("PolicyApplied=True/InSync")
	w.SetBase("\ufeff// Reworded.\r\n" + strings.Replace(fixture.BasePolicy, "tagOwners", "TagOwners", 1))
	w.settle()
	equal(w, "policy writes", 0, w.puts())
}

func TestAFailedReadWritesNothing(t *testing.T) {
	t.Parallel()
	for _, path := range []string{pathNodes, pathPolicy} {
		t.Run(path, func(t *testing.T) {
			w := start(t, options{})
			w.device("db", "tag:fabric")
			w.Ready(w.egress("out", `{name: $W-db, address: db, port: 5432}`))
			w.settle()
			before := w.status().Policy
			puts := w.puts()

			lift := w.breakCall(http.MethodGet, path)
			w.Says(w.Tailnet(), "PolicyApplied=False/ApplyFailed", "disk I/O error")
			equal(w, "status.policy", before, w.status().Policy)
			w.site("a", "10.20.0.0/24")
			w.more(3, http.MethodGet, path)
			equal(w, "policy writes", puts, w.puts())
			lift()
			w.liveHas("10.20.0.0/24")
			w.liveHas("tcp:5432")
			w.noDrift()
		})
	}
}

func TestAChangeByHandIsSavedAndOverwritten(t *testing.T) {
	w := start(t, options{})
	w.settle()
	rendered := w.liveText()
	previous := w.kept("$W-base-previous")
	w.noDrift()
	w.Must(w.Headscale.SetPolicy(t.Context(), handKept))
	w.event(w.Tailnet(), v1alpha1.ReasonPolicyDriftOverwritten)
	equal(w, "the live policy", rendered, w.liveText())
	equal(w, "the overwritten text", handKept, w.kept("$W-base-overwritten"))
	equal(w, "the previous text", previous, w.kept("$W-base-previous"))
}

func TestAFailedWriteIsRetriedAndALostAnswerIsNoDrift(t *testing.T) {
	w := start(t, options{})
	w.settle()
	lift := w.breakCall(http.MethodPut, pathPolicy)
	w.site("a", "10.20.0.0/24")
	w.Says(w.Tailnet(), "PolicyApplied=False/ApplyFailed", "disk I/O error")
	p := w.status().Policy
	equal(w, "the applied hash is the live one, and not the rendered", true,
		p.AppliedHash == p.LiveHash && p.AppliedHash != p.RenderedHash)
	lift()
	w.settle()

	// The write takes effect, and the render moves on before its answer fails.
	lift = w.Headscale.Inject(tailnet.Fault{Method: http.MethodPut, AfterEffect: true, Hang: true, Times: 1})
	defer lift()
	w.site("b", "10.21.0.0/24")
	w.liveHas("10.21.0.0/24")
	w.site("c", "10.22.0.0/24")
	w.liveHas("10.22.0.0/24")
	w.settle()
	w.noDrift()
}

func TestAWriteIsDroppedIfTheAdminStepsInDuringTheCheck(t *testing.T) {
	t.Parallel()
	for name, stepIn := range map[string]func(world){
		"DryRun":        func(w world) { w.Patch(w.Tailnet(), dryRun) },
		"base put back": func(w world) { w.SetBase(fixture.BasePolicy) },
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, options{})
			w.settle()
			w.Headscale.ResetCalls()
			lift := w.Headscale.Inject(tailnet.Fault{Path: pathCheck, Hang: true})
			w.SetBase(baseWith(`"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]`))
			w.Until("the check has begun", func() bool { return w.Headscale.CountCalls("", pathCheck) > 0 })
			stepIn(w)
			lift()
			w.Polls(3)
			equal(w, "policy writes", 0, w.puts())
		})
	}
}

func TestDeletingTheLastObjectLeavesDenyByDefault(t *testing.T) {
	w := start(t, options{Base: baseWith(`"acls": []`)})
	web := w.publish("web")
	w.Ready(web)
	w.Delete(web)
	w.liveLacks("tag:ingress")
	equal(w, "the live policy is open", false, w.LivePolicy().Open())
	equal(w, "staff are admitted", false, w.admits("web"))
}

func TestATagThatTheBaseMentionsOutlivesItsObject(t *testing.T) {
	w := start(t, options{})
	web := w.publish("web")
	w.SetBase(baseWith(`"grants": [{"src": ["group:admins"], "dst": ["tag:ingress-$W-web"], "ip": ["tcp:22"]}]`))
	w.Ready(web)
	w.liveHas("tcp:22")
	w.Delete(web)
	w.Until("its grant has gone", func() bool { return !w.admits("web") })
	w.settle()
	equal(w, "the tag is declared", true, w.LivePolicy().DeclaresTag(w.expand("tag:ingress-$W-web")))
}

func TestOfTwoTailnetsInApplyOnOneServerTheYoungerDoesNotWrite(t *testing.T) {
	w := start(t, options{})
	w.settle()
	w.SetConfigMap(fixture.Namespace, w.Name+"-other", plan.KeyPolicy, handKept)
	w.Apply(`
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: $W-younger}
spec:
  server: ` + w.Headscale.URL + `/
  apiSecretRef: {name: $W-bootstrap}
  caConfigMapRef: {name: $W-ca, key: ca.crt}
  policy: {baseConfigMap: $W-other, mode: Apply, tagOwners: ["admin@"], routeApprovers: ["admin@"]}
`)
	w.Says(plan.Ref{Kind: v1alpha1.KindTailnet, Name: w.Name + "-younger"}, "PolicyApplied=False/NotPolicyWriter",
		"the older Tailnet $W ")
	w.Polls(6)
	w.has("PolicyApplied=True")
	equal(w, "policy writes", 1, w.puts())
}

func TestUnderAPolicyThatIsOnlyReadAnAgentWaitsForItsTag(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]options{
		"policy off": {Spec: policyOff},
		"DryRun":     {Spec: dryRun},
		"0.28":       {Headscale: tailnet.Options{Dialect: tailnet.V028}},
	} {
		t.Run(name, func(t *testing.T) {
			o.Headscale.Policy = handKept
			w := start(t, o)
			set := func(text string) { w.Must(w.Headscale.SetPolicy(t.Context(), w.expand(text))) }
			web := w.publish("web")
			w.Says(web, "TagKnown=False/TagUnknown", "tag:ingress-$W-web", "tagOwners")
			equal(w, "pre-auth keys", 0, len(w.Keys()))

			const names = `{"groups": {"group:staff": ["demo@"]}, "tagOwners": {"tag:ingress-$W-web": ["admin@"]}, `
			set(names + `"acls": []}`)
			w.Ready(web)
			w.Says(web, "PolicyGranted=False/NoGrant", `"group:staff"`, `"tag:ingress-$W-web`, `5432"`)

			set(names + `"acls": [{"action": "accept", "src": ["group:staff"], "dst": ["tag:ingress-$W-web:5432"]}]}`)
			w.Condition(web, "PolicyGranted=True")
			w.Condition(web, "AccessEnforced=True")
			equal(w, "policy writes", 0, w.puts())
		})
	}
}

func TestWithNoPolicyAnIngressIsReadyAndStillChecksItsCallers(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]options{
		"none stored":        {Spec: policyOff},
		"file mode, no file": {Headscale: tailnet.Options{FileMode: true}},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, o)
			web := w.publish("web")
			w.Ready(web)
			for _, want := range []string{"TagKnown=True", "PolicyGranted=True", "AccessEnforced=True"} {
				w.Condition(web, want)
			}
			equal(w, "policy writes", 0, w.puts())
		})
	}
}

func TestInFileModeTheFileDecidesWhoGetsAKey(t *testing.T) {
	w := start(t, options{
		Headscale: tailnet.Options{FileMode: true, Policy: `{"tagOwners": {"tag:listed": ["admin@"]}, "acls": []}`},
		Spec:      `{ingressTagAllowlist: ["tag:*"]}`,
	})
	listed := w.publish("listed")
	unlisted := w.publish("unlisted")
	w.Patch(listed, `{tag: "tag:listed"}`)
	w.Ready(listed)
	w.Condition(listed, "PolicyGranted=False/NoGrant")
	w.Condition(listed, "AccessEnforced=True")
	w.Condition(unlisted, "Ready=False/TagUnknown")
	w.has("PolicyApplied=False/PolicyModeFile")
	equal(w, "a write was tried", false, slices.ContainsFunc(w.Headscale.Calls(), func(c tailnet.Call) bool {
		return c.Method == http.MethodPut
	}))
}
