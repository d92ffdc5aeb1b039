package ingress_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func TestANewcomerGetsNeitherTheTagNorTheNameOfAForeignNode(t *testing.T) {
	w := parallel(t, "")
	billing := w.device("tag:ingress-$W-billing", "billing")
	nas := w.device("tag:fabric", "nas")
	w.Polls(2)
	byTag := w.declare("billing", tcp)
	byName := w.declare("files", "hostname: nas, ", tcp)
	w.withdrawn(byTag, "TagDenied", "billing")
	w.withdrawn(byName, "HostnameConflict", "nas")
	equal(w, "the keys minted", w.minted(), 0)
	equal(w, "the policy has the tag", strings.Contains(w.LivePolicy().Text(), "billing"), false)

	w.Must(w.Headscale.Client.DeleteNode(t.Context(), billing.ID))
	w.Must(w.Headscale.Client.DeleteNode(t.Context(), nas.ID))
	w.Ready(byTag, byName)
}

func TestATagThatTheBaseMentionsWaitsForItsNamespace(t *testing.T) {
	w := parallel(t, `{ingressTagTemplate: "tag:ingress-{name}"}`)
	w.SetBase(strings.Replace(fixture.BasePolicy, `"grants": []`,
		`"grants": [{"src": ["tag:ingress-web"], "dst": ["tag:fabric"], "ip": ["22"]}]`, 1))
	web := w.serve("web", tcp)
	w.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $W-rival}}`)
	rival := w.Declare(plan.Ref{Kind: web.Kind, Namespace: w.Name + "-rival", Name: "web"}, spec(staff, tcp))
	w.Condition(rival, "Ready=False/TagConflict")

	w.Delete(web)
	w.Gone(web)
	w.Says(rival, "Ready=False/TagDenied", "kept for the namespace $W")
	w.Ready(w.declare("web", tcp))
	equal(w, "the keys minted", w.minted(), 2)

	w.Delete(web)
	w.SetBase(fixture.BasePolicy)
	w.Ready(rival)
}

func TestAMistypedEditCostsNoNode(t *testing.T) {
	for name, c := range map[string]struct{ typo, correction, reason string }{
		"the tag":     {`tag: "tag:ingres-db"`, `tag: null`, "TagDenied"},
		"the Tailnet": {`tailnetRef: {name: $W-typo}`, `tailnetRef: {name: $W}`, "NoTailnet"},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t, "")
			demo := w.user("demo@")
			db := w.serve("db", tcp)
			before := w.status(db)
			w.Patch(db, c.typo)
			w.Condition(db, "Ready=False/"+c.reason)
			w.admits(db)
			w.look(db)
			w.inHeadscale(1, before.NodeID)
			equal(w, "the claims", w.status(db).Hosts, before.Hosts)

			w.Patch(db, c.correction)
			w.Ready(db)
			w.admits(db, demo)
			equal(w, "the addresses", w.status(db).TailnetIPs, before.TailnetIPs)
		})
	}
}
