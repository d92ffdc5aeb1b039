package plan_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

func encode[T any](t *rapid.T, value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func shuffled[T any](t *rapid.T, values []T) []T { return rapid.Permutation(values).Draw(t, "order") }

func TestAPlanLeavesItsInputAloneAndIgnoresItsOrder(t *testing.T) {
	g := newGenerator(t)
	rapid.Check(t, func(t *rapid.T) {
		w := g.world(t)
		g.observe(t, w)
		input := func() string {
			objects := encode(t, w.Tailnets) + encode(t, w.Ingresses) + encode(t, w.Egresses) + encode(t, w.Sites) +
				encode(t, w.Routers) + encode(t, w.Grants) + encode(t, w.ConfigMaps)
			return objects + encode(t, w.Headscale) + fmt.Sprint(w.Enrollments)
		}
		output := func() string { r := w.plan(); return encode(t, r) + r.Policy.Document.Text() }
		shuffle := func() {
			w.Ingresses = shuffled(t, w.Ingresses)
			w.Egresses = shuffled(t, w.Egresses)
			w.Sites = shuffled(t, w.Sites)
			w.Routers = shuffled(t, w.Routers)
			w.Grants = shuffled(t, w.Grants)
			w.Headscale.Nodes = shuffled(t, w.Headscale.Nodes)
		}
		first := output()
		shuffle()
		if second := output(); second != first {
			t.Fatalf("the plan depends on the order of its input:\n%s\n%s", first, second)
		}

		// Nothing has planned this one yet.
		seen := w.Observed
		w = g.world(t)
		w.Observed = seen
		before := input()
		w.plan()
		if input() != before {
			t.Fatalf("the input changed from\n%s\nto\n%s", before, input())
		}
	})
}

func TestTheRenderIsIdempotentASupersetOfTheBaseAndNeverAllowAll(t *testing.T) {
	g := newGenerator(t)
	rapid.Check(t, func(t *rapid.T) {
		w := g.world(t)
		sources := some(t, sourcePool[:3], 0, 3)
		routes := some(t, prefixPool, 0, 3)
		var grants, approvers []string
		for _, source := range sources {
			grants = append(grants,
				policy.Grant{Src: list(source), Dst: list("tag:db", "tag:ingress-a"), IP: list("tcp:443")}.String())
		}
		for _, route := range routes {
			approvers = append(approvers, fmt.Sprintf(`%q: ["tag:db"]`, route))
		}
		w.base(fmt.Sprintf(`{%s, "grants": [%s], "autoApprovers": {"routes": {%s}}}`, declarations,
			strings.Join(grants, ","), strings.Join(approvers, ",")))
		g.observe(t, w)
		r := w.plan()
		render := r.Policy.Document

		var read struct {
			AutoApprovers struct{ Routes map[string][]string }
		}
		if err := json.Unmarshal([]byte(render.Text()), &read); err != nil {
			t.Fatal(err)
		}
		lostRoute := slices.ContainsFunc(routes, func(route string) bool {
			return !slices.Contains(read.AutoApprovers.Routes[route], "tag:db")
		})
		lostGrant := slices.ContainsFunc(sources, func(source string) bool { return !admits(r, source, "tag:db", 443) })
		switch {
		case lostRoute || lostGrant:
			t.Fatalf("something of the base is gone from\n%s", render.Text())
		case render.Open() || strings.Contains(render.Text(), `"*"`):
			t.Fatalf("everyone is admitted by\n%s", render.Text())
		case len(render.UndeclaredTags()) > 0 || strings.Contains(render.Text(), "typo"):
			t.Fatalf("Headscale would refuse\n%s", render.Text())
		}
		for _, in := range r.Ingresses {
			if render.Privileged(in.Tag) {
				t.Fatalf("%s has power in\n%s", in.Tag, render.Text())
			}
		}
		if again := w.base(render.Text()).plan().Policy.Document; again.Text() != render.Text() {
			t.Fatalf("rendering on\n%s\ngives\n%s", render.Text(), again.Text())
		}
	})
}

// holdings returns the claims of each object that is not withdrawn.
func holdings(r *plan.Result) map[plan.Ref][]string {
	all := map[plan.Ref][]string{}
	for _, a := range agents(r) {
		if !a.Withdrawn {
			all[a.Ref] = append(list(a.Tag, a.Hostname), a.Names...)
		}
	}
	for _, rt := range r.Routers {
		if !rt.Withdrawn {
			all[rt.Ref] = append(list(rt.Hostname), rt.Tags...)
		}
	}
	for _, s := range r.Sites {
		if !s.Withdrawn {
			all[s.Ref] = texts.Of(s.Prefixes)
		}
	}
	return all
}

func clash(these, those []string) bool {
	return slices.ContainsFunc(these, func(this string) bool {
		return slices.ContainsFunc(those, func(that string) bool {
			a, _ := netip.ParsePrefix(this)
			b, _ := netip.ParsePrefix(that)
			return this == that || a.Overlaps(b)
		})
	})
}

// exclusive returns those claims of a holder that a rival may not have. An egress may share with an
// ingress the aliases of a target that has a name or its address, and those that it holds already.
func (w *world) exclusive(holder, rival plan.Ref, claims []string) []string {
	var shared []string
	for _, eg := range w.Egresses {
		if holder != egressRef(eg.Name) || rival.Kind != v1alpha1.KindTailnetIngress {
			continue
		}
		shared = slices.Clone(eg.Status.Aliases)
		for _, target := range eg.Spec.Targets {
			addr, err := netip.ParseAddr(target.Address)
			if err != nil || slices.Contains(w.Enrollments[rival].Addresses, addr) {
				shared = append(shared, target.Aliases...)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(claims), func(claim string) bool { return slices.Contains(shared, claim) })
}

func TestEachClaimHasOneWinnerWhoStaysOnceItIsRecorded(t *testing.T) {
	g := newGenerator(t)
	rapid.Check(t, func(t *rapid.T) {
		w := g.world(t)
		r := w.plan()
		won := holdings(r)
		for this, these := range won {
			for that, those := range won {
				if this != that && clash(w.exclusive(this, that, these), w.exclusive(that, this, those)) {
					t.Fatalf("%s has %v, and %s has %v", this, these, that, those)
				}
			}
		}
		w.record(r)
		if after := holdings(w.plan()); !maps.EqualFunc(won, after, slices.Equal) {
			t.Fatalf("recording %v leads to %v", won, after)
		}
	})
}

func TestNeitherANewcomerNorAnEditToAnotherObjectDisplacesAHolder(t *testing.T) {
	g := newGenerator(t)
	rapid.Check(t, func(t *rapid.T) {
		w := g.world(t)
		r := w.plan()
		for round := range 3 {
			w.record(r)
			untouched := holdings(r)
			for _, object := range w.all() {
				if rapid.IntRange(0, 2).Draw(t, "edit") == 2 {
					delete(untouched, g.edit(t, object))
				}
			}
			g.add(t, w, fmt.Sprint("new", round))
			r = w.plan()
			for ref, before := range untouched {
				if after := holdings(r)[ref]; !slices.Equal(before, after) {
					t.Fatalf("%s held %v, and now has %v", ref, before, after)
				}
			}
		}
	})
}

func TestALoserNamesAWinnerAndReturnsWhenTheConflictIsGone(t *testing.T) {
	g := newGenerator(t)
	conflicts := list(v1alpha1.ReasonTagConflict, v1alpha1.ReasonHostnameConflict, v1alpha1.ReasonDNSNameConflict,
		v1alpha1.ReasonOverlapsSite)
	rapid.Check(t, func(t *rapid.T) {
		w := g.world(t)
		w.record(w.plan())
		r := w.plan()
		i := slices.IndexFunc(r.Statuses(), func(v plan.Status) bool {
			return slices.Contains(conflicts, v.Reason) && strings.Contains(v.Message, "Tailnet")
		})
		if i < 0 {
			return
		}
		// Each rival that it is told of is deleted in turn.
		for status := r.Statuses()[i]; holdings(r)[status.Ref] == nil; {
			winners := slices.Collect(maps.Keys(holdings(r)))
			at := slices.IndexFunc(winners, func(ref plan.Ref) bool {
				return strings.Contains(status.Message, ref.String()+";") ||
					strings.Contains(status.Message, ref.String()+" ")
			})
			if at < 0 {
				t.Fatalf("%s is kept out by no winner: %s", status.Ref, status.Message)
			}
			w.all()[slices.IndexFunc(w.all(), func(o metav1.Object) bool {
				return o.GetName() == winners[at].Name
			})].SetDeletionTimestamp(new(metav1.Now()))
			r = w.plan()
			w.record(r)
			status = r.Statuses()[i]
		}
	})
}

// Objects stored under an earlier CRD, and statuses, have not passed today's admission.
func TestEveryObjectGetsAStatusWhateverItHolds(t *testing.T) {
	g := newGenerator(t)
	junk := rapid.OneOf(rapid.SampledFrom(list("", "*", "[", `\`, "{name}", "}", "tag:", "::ffff:10.0.0.1",
		"::ffff:10.0.0.0/104", "fe80::1%a", "0.0.0.0/0", "10.0.0.5/24")), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		w := g.world(t)
		if rapid.Bool().Draw(t, "observed") {
			g.observe(t, w)
		}
		s := &w.Tailnets[0].Spec
		fields := []*string{&s.Server, &s.IngressTagTemplate, &s.HostnameTemplate, &s.DNS.IngressNameTemplate,
			&s.DNS.IngressAliasTemplate,
			&s.Policy.BaseConfigMap, &s.Policy.IngressSourceAllowlist[0], &s.Policy.TagOwners[0],
			&s.ReservedNetworks[0].Prefixes[0]}
		for _, o := range w.Ingresses {
			fields = append(fields, &o.Spec.Tag, &o.Spec.Hostname, &o.Spec.AllowFrom[0], &o.Spec.Exposes[0].Name,
				&o.Spec.Exposes[0].DNSLabel, &o.Status.Tag)
		}
		for _, o := range w.Egresses {
			fields = append(fields, &o.Spec.Tag, &o.Spec.Targets[0].Name, &o.Spec.Targets[0].Address)
		}
		for _, o := range w.Sites {
			fields = append(fields, &o.Spec.Prefixes[0])
		}
		for _, o := range w.Routers {
			fields = append(fields, &o.Spec.Hostname, &o.Spec.Routes.LAN[0], &o.Spec.DNS.Address, &o.Spec.DNS.Zone)
		}
		for _, field := range fields {
			if rapid.IntRange(0, 3).Draw(t, "spoil") == 3 {
				*field = junk.Draw(t, "junk")
			}
		}
		r := w.plan()
		if got, want := len(reasons(r)), len(w.all())+len(w.Grants); got != want {
			t.Fatalf("%d objects have %d statuses", want, got)
		}
		encode(t, r.Objects())
	})
}
