package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// planned is the time at which a world is planned.
var planned = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func grant(fields ...string) string {
	return document("TailnetGrant", "g",
		append([]string{inCorp, "sources: [bob@]", "target: {tag: tag:ingress-web}", "ports: [5432]"}, fields...)...)
}

func expires(after time.Duration) string {
	return fmt.Sprintf("expiresAt: %q", planned.Add(after).Format(time.RFC3339))
}

func ready(r *plan.Result) string { return condition(r.Grants[0].Part, v1alpha1.ConditionReady) }

// withBob makes the source of a grant one of Headscale's users.
func (w *world) withBob() *world {
	w.Headscale.Users = []headscale.User{{ID: 1, Name: "bob"}}
	return w
}

func TestAGrantNamesASourceThatAdmitsNobody(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), grant("sources: [bob@, alcie@]")).synced().withBob()
	for _, mode := range []v1alpha1.PolicyMode{v1alpha1.PolicyModeApply, v1alpha1.PolicyModeDryRun} {
		w.Tailnets[0].Spec.Policy.Mode = mode
		r := w.plan()
		equal(t, string(mode), ready(r), "True/SourceUnresolved")
		if message := r.Grants[0].Conditions[0].Message; !strings.Contains(message, "alcie@") {
			t.Errorf("in %s, the message does not name the source: %s", mode, message)
		}
	}
}

func TestWhatAGrantComesTo(t *testing.T) {
	const toWeb = "[bob@] -> [tag:ingress-web] [tcp:5432]"
	rejected := func(ref plan.Ref) func(*world) {
		return func(w *world) { w.Rejections = map[plan.Ref]string{ref: "no"} }
	}
	for name, c := range map[string]struct {
		field   string
		change  func(*world)
		ready   string
		entries []string
	}{
		"an ingress":      {ready: "True/Granted", entries: list(toWeb)},
		"not yet expired": {field: expires(time.Second), ready: "True/Granted", entries: list(toWeb)},
		"just expired":    {field: expires(0), ready: "False/Expired"},
		"inside sites": {
			field:   "target: {prefixes: [10.1.0.0/24, 10.2.0.9/32]}",
			ready:   "True/Granted",
			entries: list("[bob@] -> [10.1.0.0/24 10.2.0.9/32] [tcp:5432]"),
		},
		"wider than one": {field: "target: {prefixes: [10.1.0.0/23]}", ready: "False/TargetOutsideSites"},
		"partly outside": {
			field: "target: {prefixes: [10.1.0.0/24, 10.9.0.0/24]}",
			ready: "False/TargetOutsideSites",
		},
		"a blocked site":  {field: "target: {prefixes: [10.3.0.0/24]}", ready: "False/TargetOutsideSites"},
		"a router's tag":  {field: "target: {tag: tag:fabric}", ready: "False/TargetUnknown"},
		"an egress's tag": {field: "target: {tag: tag:egress-out}", ready: "False/TargetUnknown"},
		"a loser's tag":   {field: "target: {tag: tag:ingress-late}", ready: "False/TargetUnknown"},
		"an unknown group": {
			field:   "sources: [bob@, group:typo]",
			ready:   "False/SourceGroupUnknown",
			entries: list(toWeb),
		},
		"a predecessor": {
			change: func(w *world) { w.enroll(ingressRef("old/web"), "tag:ingress-web", "old") },
			ready:  "False/TargetUnknown",
		},
		"rejected": {
			change: rejected(plan.Ref{Kind: v1alpha1.KindTailnetGrant, Name: "g"}),
			ready:  "False/PolicyRejected",
		},
		"ingress rejected": {change: rejected(ingressRef("shop/web")), ready: "False/TargetUnknown"},
		"deleted": {
			change: func(w *world) { w.Grants[0].DeletionTimestamp = new(metav1.Now()) },
			ready:  "False/Deleting",
		},
		"DryRun": {
			change: func(w *world) { w.Tailnets[0].Spec.Policy.Mode = v1alpha1.PolicyModeDryRun },
			ready:  "False/NotPolicyWriter",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := load(t, tailnet(), ingress("shop/web"), ingress("shop/late", "hostname: ingress-web"), egress("out"),
				site("a", "10.1.0.0/24"), site("b", "10.2.0.0/24"), site("c", "10.2.0.0/25, 10.3.0.0/24"),
				grant(cmp.Or(c.field, inCorp)))
			if c.change != nil {
				c.change(w)
			}
			r := w.synced().withBob().plan()
			equal(t, "Ready", ready(r), c.ready)
			equal(t, "entries", entries(r, v1alpha1.KindTailnetGrant), c.entries)
		})
	}
}

func TestAGrantFollowsTheLivePolicy(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), grant("ports: [5432, 22]", expires(time.Hour)))
	equal(t, "unobserved", ready(w.plan()), "Unknown/NotObserved")
	equal(t, "unwritten", ready(w.see(t, denyAll).plan()), "False/PolicyPending")
	equal(t, "under allow-all", ready(w.see(t, "{}").plan()), "False/PolicyPending")
	equal(t, "written", ready(w.synced().withBob().plan()), "True/Granted")
	w.Headscale.ReadOnly = true
	equal(t, "in file mode", ready(w.plan()), "True/Granted")
	written := w.Headscale.Policy
	w.Headscale.Policy = parse(t, denyAll)
	equal(t, "in file mode, where the policy lacks it", ready(w.plan()), "False/NotPolicyWriter")
	w.Headscale = &plan.Headscale{Policy: written}

	later := func() *plan.Result { return plan.Plan(w.Objects, w.Observed, planned.Add(time.Hour)) }
	equal(t, "expired and live", ready(later()), "False/ExpiryPending")
	w.base("{").AcceptedBase = parse(t, denyAll)
	equal(t, "in the render on the last accepted base", admits(later(), "bob@", "tag:ingress-web", 22), false)

	// What the base gives too is not the grant's to take away.
	const kept = `{"src": ["bob@"], "dst": ["tag:ingress-web"], "ip": ["tcp:22"]}`
	w.base(`{` + declarations + `, "grants": [` + kept + `]}`)
	equal(t, "half of it live", ready(later()), "False/ExpiryPending")
	w.see(t, `{"grants": [`+kept+`]}`)
	equal(t, "gone", ready(later()), "False/Expired")

	w.Headscale = nil
	equal(t, "never seen to go", ready(later()), "False/ExpiryPending")
	w.Grants[0].Status = v1alpha1.TailnetGrantStatus{
		ObservedGeneration: 1,
		Conditions:         []metav1.Condition{{Type: "Ready", Reason: "Expired"}},
	}
	equal(t, "seen to go before a restart", ready(later()), "False/Expired")
}

func TestThePolicyChangesOnlyAtNextChangeAndNeverHasAnExpiredGrant(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), grant())
	model := w.Grants[0]
	rapid.Check(t, func(t *rapid.T) {
		w.Grants = nil
		for i, seconds := range rapid.SliceOfN(rapid.IntRange(-2, 5), 0, 5).Draw(t, "expiries") {
			g := model.DeepCopy()
			g.Name = fmt.Sprint("g", i)
			g.Spec.Sources = some(t, list("a@", "b@", "c@"), 1, 2)
			if seconds < 5 {
				g.Spec.ExpiresAt = new(metav1.NewTime(planned.Add(time.Duration(seconds) * time.Second)))
			}
			w.Grants = append(w.Grants, g)
		}
		for now := planned; !now.IsZero(); {
			r := plan.Plan(w.Objects, w.Observed, now)
			for _, user := range list("a@", "b@", "c@") {
				want := slices.ContainsFunc(w.Grants, func(g *v1alpha1.TailnetGrant) bool {
					return slices.Contains(g.Spec.Sources, user) &&
						(g.Spec.ExpiresAt == nil || g.Spec.ExpiresAt.After(now))
				})
				if admits(r, user, "tag:ingress-web", 5432) != want {
					t.Fatalf("at %s, %s is admitted: %v", now, user, !want)
				}
			}
			until := now.AddDate(1, 0, 0)
			if !r.NextChange.IsZero() {
				until = r.NextChange.Add(-time.Nanosecond)
			}
			if until.Before(now) ||
				plan.Plan(w.Objects, w.Observed, until).Policy.Document.Text() != r.Policy.Document.Text() {
				t.Fatalf("at %s the next change is at %s, but the policy is another by %s", now, r.NextChange, until)
			}
			now = r.NextChange
		}
	})
}

func TestAGrantForAnIngressThatRefusesEveryoneIsNotReady(t *testing.T) {
	for _, mode := range list(inApply, inDryRun) {
		for _, field := range list("suspend: true", "tag: tag:typo") {
			w := load(t, tailnet(mode), ingress("shop/web", field), grant())
			w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web").see(t, `{}`)
			if mode == inApply {
				w.synced()
			}
			equal(t, mode+" with "+field, ready(w.plan()), "False/TargetUnknown")
		}
	}
}
