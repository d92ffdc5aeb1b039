package plan_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

func TestAnEgressThatClaimedAForeignNodesTagLetsThatNodeNowhere(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"),
		egress("out", targets("{name: db, address: web.shop.ts.example.com, port: 5432}")))
	// Headscale has not been read yet.
	w.record(w.plan())
	r := w.synced(node(1, "far", "tag:egress-out")).plan()
	equal(t, "reasons", reasons(r), list("Accepted", "TagDenied"))
	equal(t, "entries", entries(r, v1alpha1.KindTailnetEgress), nil)
	equal(t, "access", accessOf(r.Ingresses[0])["db"], allow("group:staff"))
}

func TestANodeThatSharesOneOfOurTagsKeepsItsNameAndItsOtherTags(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/billing"), ingress("shop/a", "hostname: nas"), ingress("shop/old"),
		ingress("shop/extra"), egress("shared", "tag: tag:db"))
	w.enroll(egressRef("shared"), "tag:db", "egress-shared")
	w.enroll(ingressRef("shop/old"), "tag:ingress-old", "ingress-old")
	r := w.synced(node(1, "nas", "tag:db", "tag:ingress-billing"), node(2, "egress-shared", "tag:db"),
		node(3, "far", "tag:ingress-old", "tag:ingress-extra")).plan()
	equal(t, "reasons", reasons(r), list("TagDenied", "HostnameConflict", "Accepted", "TagDenied", "Accepted"))
}

func TestAnIngressKeepsItsNodeIfItsNewTagWouldGetNoKey(t *testing.T) {
	for live, want := range map[string]string{
		`{}`: "NamespaceNotTrusted",
		`{"tagOwners": {"tag:ingress-web": []}, "grants": []}`: "TagUnknown",
	} {
		w := load(t, tailnet(inDryRun), ingress("shop/web", "tag: tag:ingress-typo"))
		w.Tailnets[0].Spec.TrustedNamespaces = nil
		r := w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web").see(t, live).plan()
		equal(t, "the reason", r.Ingresses[0].Problem.Reason, want)
		equal(t, "the tag", r.Ingresses[0].Tag, "tag:ingress-web")
	}
}

func TestReleasedTagsFromABackupJoinThoseOfTheRestoredTailnet(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), grant("target: {tag: tag:ingress-old}"), ingress("bank/old"))
	w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web").synced()
	own := w.plan().TagsConfigMap
	w.ConfigMaps[own.Name] = own.Data
	w.ConfigMaps["tailnet-corp-tags.backup"] = map[string]string{"tags.json": `{"tag:ingress-old": "shop"}`}
	equal(t, "the tags", w.plan().TagsConfigMap.Data["tags.json"],
		`{"tag:ingress-old":"shop","tag:ingress-web":"shop"}`)
}
