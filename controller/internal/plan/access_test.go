package plan_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// withWeb is a policy that declares tag:ingress-web and has these grants.
func withWeb(grants string) string {
	return `{"groups": {"group:staff": ["ann@"]}, "tagOwners": {"tag:ingress-web": []}, "grants": [` + grants + `]}`
}

func accessConditions(in *plan.Ingress) []string {
	return list(condition(in.Part, "TagKnown"), condition(in.Part, "PolicyGranted"),
		condition(in.Part, "AccessEnforced"), in.Replicas[0].KeyProblem.Reason)
}

func TestWithoutApplyTheLivePolicyIsOnlyRead(t *testing.T) {
	const toWeb = `"dst": ["tag:ingress-web"], "ip": `
	cases := map[string]struct {
		live string
		want []string
	}{
		"allow-all":           {`{}`, list("True/TagKnown", "True/Granted", "True/SourceUnresolved", "")},
		"the tag is missing":  {denyAll, list("False/TagUnknown", "False/NoGrant", "True/Restricted", "TagUnknown")},
		"the grant is absent": {withWeb(""), list("True/TagKnown", "False/NoGrant", "True/Restricted", "")},
		"one port of two": {
			withWeb(`{"src": ["group:staff"], ` + toWeb + `["443"]}`),
			list("True/TagKnown", "False/NoGrant", "True/Restricted", ""),
		},
		"a wider grant": {
			withWeb(`{"src": ["autogroup:member"], ` + toWeb + `["*"]}`),
			list("True/TagKnown", "True/Granted", "True/Restricted", ""),
		},
		"one port to anyone": {
			withWeb(`{"src": ["*"], ` + toWeb + `["443"]}`),
			list("True/TagKnown", "False/NoGrant", "True/Restricted", ""),
		},
	}
	for mode, field := range map[string]string{"off": policyOff, "dry run": inDryRun, "file mode": inApply} {
		w := load(t, tailnet(field), ingress("shop/web", exposes(web("a"), l4("db", 5432))))
		equal(t, mode+", not observed", accessConditions(w.plan().Ingresses[0]),
			list("Unknown/NotObserved", "Unknown/NotObserved", "True/Restricted", "NotObserved"))
		for name, c := range cases {
			t.Run(mode+"/"+name, func(t *testing.T) {
				w.see(t, c.live).Headscale.ReadOnly = mode == "file mode"
				in := w.plan().Ingresses[0]
				equal(t, "conditions", accessConditions(in), c.want)
				equal(t, "a missing grant blocks", in.PolicyEnforced, false)
				equal(t, "accepted", in.Status().Accepted, true)
			})
		}
	}
}

func TestTheEntryThatPolicyGrantedPrintsIsTheOneToAdd(t *testing.T) {
	w := load(t, tailnet(policyOff), ingress("shop/web")).see(t, withWeb(""))
	_, entry, _ := strings.Cut(message(w.plan().Ingresses[0].Part, "PolicyGranted"), "grants: ")
	equal(t, "once it is pasted", condition(w.see(t, withWeb(entry)).plan().Ingresses[0].Part, "PolicyGranted"),
		"True/Granted")
}

func TestInApplyAKeyWaitsForTheRender(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), egress("out"), router("gw", "tags: [tag:gw]"))
	keys := func() []string {
		r := w.plan()
		return list(r.Ingresses[0].Replicas[0].KeyProblem.Reason, r.Egresses[0].Replicas[0].KeyProblem.Reason,
			r.Routers[0].KeyProblem.Reason)
	}
	equal(t, "not observed", keys(), list("NotObserved", "NotObserved", "NotObserved"))
	for _, live := range list(denyAll, `{}`,
		`{"tagOwners": {"tag:ingress-web": [], "tag:egress-out": [], "tag:gw": []}}`) {
		w.see(t, live)
		equal(t, "under "+live, keys(), list("TagUnknown", "TagUnknown", "TagUnknown"))
	}
	w.synced()
	equal(t, "in sync", keys(), list("", "", ""))
	equal(t, "conditions", accessConditions(w.plan().Ingresses[0]),
		list("True/TagKnown", "True/Granted", "True/Restricted", ""))
}

func TestATagIsReleasedBeforeItsNextHolderGetsGrantOrKey(t *testing.T) {
	w := load(t, tailnet(), ingress("old/web"), ingress("new/web", `allowFrom: ["group:admins"]`))
	w.enroll(ingressRef("old/web"), "tag:ingress-web", "ingress-web", "100.64.0.1").synced()
	w.Ingresses = w.Ingresses[1:]

	r := w.plan()
	equal(t, "while the old node lives: key", r.Ingresses[0].Replicas[0].KeyProblem.Reason, "ReleasePending")
	mentions(t, r.Ingresses[0].Replicas[0].KeyProblem.Message, "TailnetIngress/old/web")
	equal(t, "grants", entries(r, v1alpha1.KindTailnetIngress), nil)
	equal(t, "hosts", r.Hosts.String(), "")

	clear(w.Enrollments)
	r = w.plan()
	equal(t, "while the old grant is live: key", r.Ingresses[0].Replicas[0].KeyProblem.Reason, "PolicyPending")
	equal(t, "PolicyGranted", condition(r.Ingresses[0].Part, "PolicyGranted"), "False/PolicyPending")
	equal(t, "grants", entries(r, v1alpha1.KindTailnetIngress), list("[group:admins] -> [tag:ingress-web] [tcp:5432]"))

	equal(t, "once it is written: key", w.synced().plan().Ingresses[0].Replicas[0].KeyProblem.Reason, "")
}

func TestATenantsNodeGainsNothingWhenAnAdminTakesItsTag(t *testing.T) {
	for kind, object := range map[string]string{
		v1alpha1.KindTailnetEgress:  egress("out", "tag: tag:ingress-web"),
		v1alpha1.KindTailnetGateway: router("gw", "tags: [tag:ingress-web]"),
		v1alpha1.KindTailnetSite:    site("depot", "10.50.0.0/24", "advertisedBy: {tags: [tag:ingress-web]}"),
	} {
		t.Run(kind, func(t *testing.T) {
			w := load(t, tailnet(), ingress("shop/web"), object).base(withWeb("")).enroll(ingressRef("shop/web"),
				"tag:ingress-web", "ingress-web", "100.64.0.1")
			r := w.synced(node(1, "web", "tag:ingress-web", "+10.50.0.0/24")).plan()
			equal(t, "entries", entries(r, kind), nil)
			equal(t, "approvals", r.Approvals, nil)

			clear(w.Enrollments)
			equal(t, "has entries once the tag is released", len(entries(w.synced().plan(), kind)) > 0, true)
		})
	}
}

func TestAHostnameIsReleasedBeforeItsNextHolderGetsAKey(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), router("gw")).
		enroll(ingressRef("gone/a"), "tag:ingress-a", "ingress-web").enroll(ingressRef("gone/b"), "tag:ingress-b", "gw")
	r := w.synced().plan()
	equal(t, "keys", list(r.Ingresses[0].Replicas[0].KeyProblem.Reason, r.Routers[0].KeyProblem.Reason),
		list("ReleasePending", "ReleasePending"))
}

func TestAFirstKeyWaitsOnlyForWhatThePolicySaysOfItsOwnTag(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), ingress("busy/other")).synced()
	w.Ingresses[1].Spec.AllowFrom = list("group:admins")
	equal(t, "another tenant's edit is pending", w.plan().Ingresses[0].Replicas[0].KeyProblem.Reason, "")

	for name, leftover := range map[string]string{
		"an ACL": `"acls": [{"action": "accept", "src": ["tag:ingress-web"], "dst": ["tag:db:22"]}]`,
		"an SSH rule": `"ssh": [{"action": "accept", "src": ["tag:ingress-web"], "dst": ["tag:db"], "users": ` +
			`["root"]}]`,
		"an approver": `"autoApprovers": {"routes": {"10.0.0.0/8": ["tag:ingress-web"]}}`,
	} {
		live := w.plan().Policy.Document.Text()
		equal(t, name+" is still live",
			w.see(t, "{"+leftover+","+live[1:]).plan().Ingresses[0].Replicas[0].KeyProblem.Reason, "PolicyPending")
	}
}
