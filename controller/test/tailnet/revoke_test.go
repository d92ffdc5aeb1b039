package tailnet_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// server is behind a site's router, so nothing but the policy guards it.
const server = "10.20.0.5:443"

// visit is a peer that a TailnetGrant has let reach the server.
type visit struct {
	world
	peer  *tailnet.Peer
	grant plan.Ref
}

func (w world) letVisitorIn() visit {
	w.T.Helper()
	ctx := w.T.Context()
	w.site("a", "10.20.0.0/24")
	grant := w.Declare(w.Grant("visit"), `{sources: [visitor@], target: {prefixes: [10.20.0.5/32]}, ports: [443]}`)
	w.Ready(grant)
	router, err := w.Headscale.Join(ctx, tailnet.PeerOptions{
		Hostname: "router", Tags: []string{"tag:fabric"}, Routes: prefixes("10.20.0.0/24"),
	})
	w.Must(err)
	listener, err := router.Listen("tcp", server)
	w.Must(err)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	peer, err := w.Headscale.Join(ctx, tailnet.PeerOptions{Hostname: "visitor", User: "visitor@"})
	w.Must(err)
	w.Must(peer.WaitReachable(ctx, server))
	return visit{world: w, peer: peer, grant: grant}
}

func (v visit) shutOut() {
	v.T.Helper()
	v.Until("the live policy lacks the grant", func() bool { return !strings.Contains(v.liveText(), `"10.20.0.5/32"`) })
	v.Until("the visitor can't connect", func() bool {
		ctx, cancel := context.WithTimeout(v.T.Context(), 2*time.Second)
		defer cancel()
		conn, err := v.peer.Dial(ctx, "tcp", server)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
}

func (w world) laptop(user string) *tailnet.Device {
	w.T.Helper()
	key, err := w.Headscale.UserKey(w.T.Context(), user)
	w.Must(err)
	device, err := w.Headscale.Register(w.T.Context(), tailnet.DeviceOptions{AuthKey: key, Hostname: "laptop"})
	w.Must(err)
	return device
}

func (w world) setLive(text string) {
	w.T.Helper()
	w.Must(w.Headscale.SetPolicy(w.T.Context(), w.expand(text)))
}

// ownRule is what people add to the live policy's grants.
const ownRule = `
    // Ours, by hand.
    {"src": ["admin@"], /* only */ "dst": ["10.20.0.9"], "ip": ["22"]}`

func withOwnRule(text string) string {
	return strings.Replace(text, `"grants": [`, `"grants": [`+ownRule+",", 1)
}

func TestAGrantLeavesAPolicyThatIsNoLongerWritten(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{"DryRun": dryRun, "no base": policyOff} {
		t.Run(name, func(t *testing.T) {
			w := start(t, options{})
			v := w.letVisitorIn()
			copied := withOwnRule(w.liveText())
			w.Patch(w.Tailnet(), spec)
			v.shutOut()

			// The admin took this copy before, and the grant is in it.
			w.setLive(copied)
			v.shutOut()
			w.liveHas(ownRule)
			w.liveHas(`"10.20.0.0/24": ["tag:fabric"]`)
			w.awaitIdle()
		})
	}
}

func TestAGrantLeavesThePolicyWhenAnOlderTailnetTakesOver(t *testing.T) {
	older := start(t, options{Spec: dryRun})
	w := older.neighbour(older.Headscale.URL, `caConfigMapRef: {name: `+older.Name+`-ca}`)
	v := w.letVisitorIn()
	older.Patch(older.Tailnet(), `{policy: {mode: Apply}}`)
	w.has("PolicyApplied=False/NotPolicyWriter")
	v.shutOut()
	w.Says(w.publish("web"), "TagKnown=False", "another Tailnet does")
}

func TestAGrantLeavesTheServerThatItsTailnetLeaves(t *testing.T) {
	w := start(t, options{})
	v := w.letVisitorIn()
	other := w.NewHeadscale(tailnet.Options{Policy: handKept})
	w.SetConfigMap(w.own("").Namespace, w.Name+"-ca2", "ca.crt", string(other.CAPEM))
	w.SetSecret(w.own("").Namespace, w.Name+"-bootstrap2", map[string]string{"apiKey": other.APIKey})
	w.Patch(w.Tailnet(),
		`{server: "`+other.URL+`", caConfigMapRef: {name: $W-ca2}, apiSecretRef: {name: $W-bootstrap2}}`)
	v.shutOut()
	w.Says(w.Tailnet(), "PolicyApplied=False/OverwriteHeld", w.hashOf(handKept))
	equal(w, "writes to the other server", 0, other.CountCalls(http.MethodPut, pathPolicy))
}

func TestTestsThatCannotBeEvaluatedHoldUpNoRevocation(t *testing.T) {
	w := start(t, options{})
	v := w.letVisitorIn()
	laptop := w.laptop(guest)
	w.device("lab", "tag:lab")
	base := baseWith(`"grants": [{"src": ["group:staff"], "dst": ["10.20.0.7"], "ip": ["tcp:7777"]}],
		"ssh": [{"action": "accept", "src": ["guest@"], "dst": ["tag:lab"], "users": ["ops"]}],
		"tests": [{"src": "guest@", "deny": ["10.20.0.6:22"]},
			{"src": "tag:lab", "deny": ["guest@:22", "10.99.0.5:22"]}],
		"sshTests": [{"src": "guest@", "dst": ["tag:lab"], "accept": ["ops"], "deny": ["root"]}]`)
	w.SetBase(base)
	w.liveHas("sshTests")
	w.Must(w.Headscale.Client.DeleteNode(t.Context(), laptop.ID))

	w.expireIn(v.grant, -time.Second)
	v.shutOut()
	w.Says(w.Tailnet(), "PolicyApplied=False/PolicyRejected", "can't be evaluated", "resolved to no",
		`tests: {"src": "guest@", "deny": ["10.20.0.6:22"]}`, `tests: {"src": "tag:lab", "deny": ["guest@:22"]}`,
		`sshTests: {"src": "guest@", "dst": ["tag:lab"], "accept": ["ops"]}`)

	// A removal from the base goes through too.
	w.SetBase(strings.Replace(base, `"demo@"`, "", 1))
	w.liveLacks("demo@")

	// The tests still keep new entries out, and so does the one whose user has no node.
	bad := w.Declare(w.Egress("bad"),
		`{tag: "tag:lab", consumerNamespaces: [a], targets: [{name: $W-ssh, address: 10.99.0.5, port: 22}]}`)
	named := w.Declare(w.Grant("named"), `{sources: [guest@], target: {prefixes: [10.20.0.6/32]}, ports: [22]}`)
	w.Says(bad, "Ready=False/PolicyRejected", "10.99.0.5")
	w.Says(named, "Ready=False/PolicyRejected", "10.20.0.6:22")
	equal(w, "either is live", false, strings.Contains(w.liveText(), "tcp:22"))
	w.awaitIdle()

	w.laptop(guest)
	w.liveHas("sshTests")
	w.has("PolicyApplied=True")
	w.noDrift()
}

func TestATestThatNamesADeletedIngressHoldsUpNobody(t *testing.T) {
	w := start(t, options{})
	web := w.publish("web")
	other := w.publish("other")
	w.laptop("demo@")
	w.Ready(web, other)
	w.SetBase(baseWith(`"grants": [], "tests": [{"src": "demo@",
		"accept": ["tag:ingress-$W-web:5432", "tag:ingress-$W-other:5432"], "deny": ["tag:ingress-$W-web:22"]}]`))
	w.liveHas("-web:22")
	w.Delete(web)
	w.Gone(web)
	w.Patch(other, `{allowFrom: ["group:admins"]}`)
	w.Until("staff are shut out", func() bool { return !w.admits("web") && !w.admits("other") })
	w.Says(w.Tailnet(), "PolicyApplied=False/PolicyRejected", "-web:22", "-other:5432", "no longer holds")
}

func TestATestStillRefusesTheEditOfTheBaseThatBreaksIt(t *testing.T) {
	w := start(t, options{})
	w.laptop("admin@")
	const rule = `{"src": ["admin@"], "dst": ["10.20.0.7"], "ip": ["tcp:22"]}`
	base := baseWith(`"grants": [` + rule + `],
		"tests": [{"src": "admin@", "accept": ["10.20.0.7:22"], "deny": ["10.20.0.8:22"]},
			{"src": "gone@", "deny": ["10.20.0.7:22"]}]`)
	w.SetBase(base)
	w.Says(w.Tailnet(), "PolicyApplied=False/PolicyRejected", "gone@")
	live := w.liveText()
	for broken, edited := range map[string]string{
		"10.20.0.7:22": strings.Replace(base, rule, "", 1),
		"10.20.0.8:22": strings.Replace(base, `["10.20.0.7"]`, `["10.20.0.0/24"]`, 1),
	} {
		w.SetBase(edited)
		w.Says(w.Tailnet(), "PolicyRendered=False/BaseInvalid", broken)
		equal(w, "the live policy", live, w.liveText())
	}
}

func TestAccessEndsWithoutTheBaseAndItsCopy(t *testing.T) {
	w := start(t, options{})
	grant := w.letGuestIn()
	w.deleteConfigMap("$W-base")
	w.has("PolicyRendered=False/BaseMissing")
	w.deleteConfigMap("tailnet-$W-accepted-base")
	w.Delete(grant)
	w.liveLacks(guest)
	w.Until("the copy is back", func() bool { return w.hasConfigMap("tailnet-$W-accepted-base") })
}

func TestATailnetDeletedInDryRunTakesOutOnlyWhatItsObjectsAdded(t *testing.T) {
	w := start(t, options{})
	w.letGuestIn()
	w.site("a", "10.21.0.0/24")
	w.liveHas("10.21.0.0/24")
	laptop := w.laptop("demo@")
	w.Patch(w.Tailnet(), policyOff)
	w.liveLacks(guest)
	const test = `{"src": "demo@", "deny": ["10.20.0.9:22"]}`
	w.setLive(strings.Replace(withOwnRule(w.liveText()), "{", `{"tests": [`+test+`],`, 1))
	w.Must(w.Headscale.Client.DeleteNode(t.Context(), laptop.ID))

	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
	want := strings.Replace(baseWith(`"grants": [`+ownRule+`]`), `, "tag:lab": ["group:admins"]`, "", 1)
	if live := w.liveText(); w.hashOf(live) != w.hashOf(want) || !strings.Contains(live, ownRule) ||
		!strings.Contains(live, "refused the policy for it: tests: "+test) {
		t.Errorf("want the base, the admin's rule, and the test as a comment:\n%s", live)
	}
	equal(w, "the record is left", false, w.hasConfigMap("tailnet-$W-written"))
}
