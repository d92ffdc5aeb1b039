package ingress_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// withdrawn waits until an ingress has nothing and claims nothing.
func (w world) withdrawn(ref plan.Ref, reason string, texts ...string) {
	w.T.Helper()
	w.Says(ref, "Ready=False/"+reason, texts...)
	w.bare(ref)
	s := w.status(ref)
	equal(w, "the claims of "+ref.Name,
		s.Tag+s.Hostname+s.NodeID+s.DNSName+strings.Join(append(s.Hosts, s.TailnetIPs...), ""), "")
}

func TestTheLoserOfAConflictIsWithdrawnAndReturns(t *testing.T) {
	t.Parallel()
	for reason, wish := range map[string]string{
		"TagConflict":      `tag: "tag:ingress-$W-holder"`,
		"HostnameConflict": `hostname: $W-holder`,
		"DNSNameConflict": `exposes: [{name: web, port: 443, mode: http, dnsLabel: holder, ` +
			`backend: {service: web, port: 80}}]`,
	} {
		t.Run(reason, func(t *testing.T) {
			w := parallel(t, "")
			// The older one loses: editing it evicts nobody.
			editor := w.declare("editor", ownTLS, plaintext)
			holder := w.declare("holder", ownTLS, plaintext)
			w.Ready(editor, holder)
			held := w.node(holder)
			w.Patch(editor, wish)
			w.withdrawn(editor, reason, "TailnetIngress/$W/holder")
			w.inHeadscale(1, held.ID)
			w.Until("the loser has no grant or DNS record", func() bool {
				return !strings.Contains(w.LivePolicy().Text()+w.ConfigMapEntry("$W-hosts", "hosts"), "editor")
			})
			w.Ready(holder)
			w.started(holder, 1)

			w.Delete(holder)
			w.Ready(editor)
			node := w.node(editor)
			w.inHeadscale(1, node.ID)
			equal(w, "the node's name", node.GivenName, w.status(editor).Hostname)
		})
	}
}

func TestATagThatIsNotTheTenantsGetsNoKey(t *testing.T) {
	w := parallel(t, "")
	outside := w.declare("outside", `tag: "tag:ingress-elsewhere-db", `, tcp)
	approver := w.declare("approver", `tag: "tag:fabric", `, tcp)
	db := w.serve("db", tcp)
	w.withdrawn(outside, "TagDenied", "ingressTagAllowlist")
	w.withdrawn(approver, "TagDenied")
	w.Patch(w.Tailnet(), `ingressTagAllowlist: ["tag:ingress-{namespace}-*", "tag:fabric"]`)
	w.withdrawn(approver, "TagDenied", "routeApprovers")
	equal(w, "the keys minted", w.minted(), 1)

	w.SetBase(strings.Replace(fixture.BasePolicy, `"tagOwners": {`,
		`"tagOwners": {"tag:ingress-$W-db": [], "tag:prod": ["tag:ingress-$W-db"], `, 1))
	w.withdrawn(db, "TagDenied", "owner or approver")
	w.inHeadscale(0)
	w.SetBase(fixture.BasePolicy)
	w.Ready(db)
}

func TestATagIsHandedOnOnlyOnceItsNodeHasGone(t *testing.T) {
	w := parallel(t, "")
	const shared = `tag: "tag:ingress-$W-shared", `
	first := w.serve("first", shared, tcp)
	second := w.declare("second", shared, tcp)
	w.withdrawn(second, "TagConflict")

	lift := w.Headscale.Inject(tailnet.Fault{Method: http.MethodDelete, Path: "/api/v1/node/*"})
	defer lift()
	w.Patch(first, `tag: null`)
	w.Says(second, "Ready=False/ReleasePending", "TailnetIngress/$W/first")
	w.Condition(first, "Ready=False/ApiUnreachable")
	w.look(second)
	equal(w, "the keys minted", w.minted(), 1)

	lift()
	w.Ready(first, second)
	w.inHeadscale(2, w.status(first).NodeID, w.status(second).NodeID)
}

func TestOfNewcomersThatWantOneTagOnlyOneGetsAKey(t *testing.T) {
	w := parallel(t, "")
	var all []plan.Ref
	for _, name := range []string{"a", "b", "c", "d"} {
		all = append(all, w.declare(name, `tag: "tag:ingress-$W-shared", `, tcp))
	}
	w.Ready(all[0])
	for _, ref := range all[1:] {
		w.withdrawn(ref, "TagConflict", "TailnetIngress/$W/a")
	}
	equal(w, "the keys minted", w.minted(), 1)
}
