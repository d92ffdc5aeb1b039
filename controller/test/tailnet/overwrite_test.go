package tailnet_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// overwrite goes to Apply, with consent to the loss of this policy.
func (w world) overwrite(text string) {
	w.T.Helper()
	w.Patch(w.Tailnet(), `{policy: {mode: Apply, overwriteHash: "`+w.hashOf(text)+`"}}`)
}

func (w world) writesNothing() {
	w.T.Helper()
	puts := w.puts()
	w.Polls(4)
	equal(w, "policy writes", puts, w.puts())
}

func (w world) overwrittenLabels() map[string]string {
	labels := w.Tailnet().Labels()
	labels[plan.LabelRole] = "overwritten-policy"
	return labels
}

func (w world) hasSaved(text string) {
	w.T.Helper()
	var saved corev1.ConfigMapList
	w.Must(w.Client.List(w.T.Context(), &saved, client.MatchingLabels(w.overwrittenLabels())))
	if !slices.ContainsFunc(saved.Items, func(c corev1.ConfigMap) bool { return c.Data[plan.KeyPolicy] == text }) {
		w.T.Errorf("none of %d ConfigMaps has:\n%s", len(saved.Items), text)
	}
}

// neighbour returns a world whose Tailnet, in Apply, has this world's Headscale at the URL.
func (w world) neighbour(server, more string) world {
	w.T.Helper()
	spec := fmt.Sprintf(`{server: %q, apiSecretRef: {name: %s-bootstrap}, %s}`, server, w.Name, more)
	other := world{fixture.NewWorld(w.T, options{Spec: spec})}
	other.Headscale = w.Headscale
	return other
}

// stranger returns a neighbour with a URL of its own. Like two installations, they can tell that
// they share a server only by its policy.
func (w world) stranger() world {
	w.T.Helper()
	target, err := url.Parse(w.Headscale.URL)
	w.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.Headscale.CAPEM)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	rewrite := func(r *httputil.ProxyRequest) { r.SetURL(target) }
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: rewrite, Transport: transport})
	w.T.Cleanup(transport.CloseIdleConnections)
	w.T.Cleanup(front.Close)
	return w.neighbour(front.URL, "insecureHTTP: true, caConfigMapRef: null")
}

func TestAFirstWriteThatWouldRemoveEntriesWaitsForTheLiveHash(t *testing.T) {
	const live = `{"hosts": {"nas": "10.0.0.9"}, "acls": [{"action": "accept", "src": ["admin@"], "dst": ["*:22"]}]}`
	w := start(t, options{Headscale: tailnet.Options{Policy: live}, Spec: `{policy: {overwriteHash: "0123"}}`})
	web := w.publish("web")
	w.Says(w.Tailnet(), "PolicyApplied=False/OverwriteHeld", w.hashOf(live), "acls: admin@ -> * on 22", "hosts: nas")
	w.Says(web, "Ready=False", "OverwriteHeld")
	w.awaitIdle()
	equal(w, "the live policy", live, w.liveText())

	w.overwrite(live)
	w.Ready(web)
	equal(w, "the saved policy", live, w.kept("$W-base-previous"))
}

func TestAPolicyThatCannotBeParsedIsHeldToo(t *testing.T) {
	// Headscale takes the second line for a part of the comment.
	w := start(t, options{Headscale: tailnet.Options{Policy: "// One.\rTwo.\n" + fixture.BasePolicy}})
	w.Says(w.Tailnet(), "PolicyApplied=False/OverwriteHeld", "can't be parsed")
	w.Patch(w.Tailnet(), `{policy: {overwriteHash: "`+w.status().Policy.LiveHash+`"}}`)
	w.has("PolicyApplied=True/Applied")
}

func TestAReturnToApplyIsHeldOnlyAfterAHandEdit(t *testing.T) {
	w := start(t, options{})
	w.letGuestIn()
	w.Patch(w.Tailnet(), dryRun)
	w.liveLacks(guest)
	w.Patch(w.Ingress("db"), `{allowFrom: ["group:admins"]}`)
	w.Patch(w.Tailnet(), `{policy: {mode: Apply}}`)
	w.liveHas(guest)
	w.noDrift()

	w.Patch(w.Tailnet(), dryRun)
	w.liveLacks(guest)
	edited := withOwnRule(w.liveText())
	w.setLive(edited)
	w.Patch(w.Tailnet(), `{policy: {mode: Apply}}`)
	w.Says(w.Tailnet(), "PolicyApplied=False/OverwriteHeld", "admin@ -> 10.20.0.9/32")
	w.writesNothing()
	w.overwrite(edited)
	w.liveHas(guest)
	w.hasSaved(edited)
}

func TestEachHandEditIsKeptAndOneThatCannotBeStaysWhileAccessEnds(t *testing.T) {
	w := start(t, options{})
	v := w.letVisitorIn()
	rendered := w.liveText()
	edits := []string{withOwnRule(rendered), handKept, w.LivePolicy().Text() + "// Without the mark.\n"}
	for _, edit := range edits {
		w.setLive(edit)
		w.Until("the render is back", func() bool { return w.liveText() == rendered })
	}
	for _, edit := range edits {
		w.hasSaved(edit)
	}

	for i := len(edits); i < 50; i++ {
		meta := w.own(fmt.Sprint("tailnet-$W-overwritten-", i))
		meta.Labels = w.overwrittenLabels()
		w.Must(w.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}))
	}
	w.Polls(1)
	w.setLive(withOwnRule(rendered) + "// One too many.\n")
	w.Says(w.Tailnet(), "PolicyApplied=False/ApplyFailed", "not overwritten", "delete those ConfigMaps")
	w.expireIn(v.grant, -time.Second)
	v.shutOut()
	w.SetBase(strings.Replace(fixture.BasePolicy, `"demo@"`, "", 1))
	w.liveLacks("demo@")
	w.liveHas(ownRule)
	w.writesNothing()

	last := w.liveText()
	w.deleteConfigMap("tailnet-$W-overwritten-49")
	w.settle()
	w.hasSaved(last)
}

func TestWithoutItsRecordATailnetEndsGrantsAndBeginsNone(t *testing.T) {
	w := start(t, options{})
	grant := w.letGuestIn()
	w.settle()
	lift := w.Intercept(func(write fixture.Write) fixture.Fate {
		if strings.HasSuffix(write.Path, w.expand("/tailnet-$W-written")) {
			return fixture.Fail
		}
		return fixture.Pass
	})
	defer lift()
	w.Declare(w.Grant("new"), `{sources: [new@], target: {tag: "tag:ingress-$W-db"}, ports: [5432]}`)
	w.Says(w.Tailnet(), "PolicyApplied=False/ApplyFailed", "could not be saved")
	w.liveHas(guest)
	w.Delete(grant)
	w.liveLacks(guest)
	equal(w, "the new grant is live", false, strings.Contains(w.liveText(), "new@"))
	lift()
	w.liveHas("new@")
	w.noDrift()
}

func TestASecondInstallationStopsUntilThePolicyIsHandedOver(t *testing.T) {
	first := start(t, options{})
	first.settle()
	empty := first.liveText()
	second := first.stranger()
	second.Says(second.Tailnet(), "PolicyApplied=False/NotPolicyWriter", "the Tailnet "+first.Name, first.hashOf(empty))
	// Its render now has all that is live, and more.
	second.site("b", "10.22.0.0/24")
	second.Says(second.publish("web"), "Ready=False", "NotPolicyWriter")
	second.Delete(second.Ingress("web"))
	first.setLive(first.LivePolicy().Text())
	first.Until("the mark is back", func() bool { return first.liveText() == empty })
	first.writesNothing()

	second.overwrite(empty)
	second.liveHas("10.22.0.0/24")
	first.Says(first.Tailnet(), "PolicyApplied=False/NotPolicyWriter", "the Tailnet "+second.Name)
	second.settle()

	// Each spec now names the hash of the other's render.
	first.overwrite(second.liveText())
	first.liveLacks("10.22.0.0/24")
	second.Says(second.Tailnet(), "PolicyApplied=False/NotPolicyWriter", "anew")
	first.writesNothing()
}

// forgetWrites leaves what a controller that kept no record and wrote no mark would have.
func (w world) forgetWrites() {
	w.T.Helper()
	w.deleteConfigMap("tailnet-$W-written")
	w.setLive(w.LivePolicy().Text())
}

// The worlds share one restart, since no other test can run beside it.
func TestWhoWritesThePolicyOutlivesARestartAnUpgradeAndARestore(t *testing.T) {
	newWorld := func() world { return world{fixture.NewWorld(t, options{})} }
	stopped := newWorld()
	upgraded := newWorld()
	upgradedInDryRun := newWorld()
	restored := newWorld()
	v := stopped.letVisitorIn()
	grant := upgraded.letGuestIn()
	upgradedInDryRun.letGuestIn()
	site := restored.site("a", "10.20.0.0/24")
	restored.liveHas("10.20.0.0/24")
	for _, w := range []world{stopped, upgraded, upgradedInDryRun, restored} {
		w.settle()
	}

	stopped.StopController(t)
	stopped.Patch(stopped.Tailnet(), policyOff)
	stopped.Delete(v.grant)
	// Someone has made the grant's own entry wider.
	stopped.setLive(strings.Replace(stopped.liveText(), `["10.20.0.5/32"]`, `["10.20.0.5/32", "10.20.0.6/32"]`, 1))
	upgraded.forgetWrites()
	upgraded.setLive(withOwnRule(upgraded.liveText()))
	upgraded.Delete(grant)
	upgradedInDryRun.forgetWrites()
	upgradedInDryRun.Patch(upgradedInDryRun.Tailnet(), dryRun)
	restored.Delete(restored.Tailnet())
	restored.DropFinalizers(restored.Tailnet())
	restored.CreateTailnet("")
	puts := restored.puts()
	stopped.StartController()

	v.shutOut()
	stopped.liveHas("10.20.0.6/32")
	upgraded.liveLacks(guest)
	upgraded.has("PolicyApplied=True")
	upgradedInDryRun.liveLacks(guest)
	equal(upgradedInDryRun, "the ingress's own grant stays", true, upgradedInDryRun.admits("db"))
	restored.has("PolicyApplied=True/InSync")
	equal(restored, "policy writes", puts, restored.puts())
	restored.Delete(site)
	restored.liveLacks("10.20.0.0/24")
	restored.noDrift()
}
