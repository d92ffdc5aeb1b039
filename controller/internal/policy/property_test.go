package policy_test

import (
	"encoding/json"
	"flag"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// check runs a property on the same inputs every time, unless -rapid.seed asks for others.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

var (
	sources = []string{"a@", "b@", "tag:a", "tag:b"}
	tags    = []string{"tag:a", "tag:b", "tag:c"}
	ports   = map[string]policy.Port{"tcp:80": tcp(80), "tcp:443": tcp(443), "udp:53": udp(53)}
	routes  = []netip.Prefix{
		netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("10.0.0.0/24"), netip.MustParsePrefix("fd00::/8"),
	}
)

func some(from []string) *rapid.Generator[[]string] {
	return rapid.SliceOfN(rapid.SampledFrom(from), 0, 3)
}

var grants = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) policy.Grant {
	return policy.Grant{
		Src: some(sources).Draw(t, "src"), Dst: some(tags).Draw(t, "dst"),
		IP: some(slices.Sorted(maps.Keys(ports))).Draw(t, "ip"),
	}
}), 0, 5)

var additions = rapid.Custom(func(t *rapid.T) policy.Additions {
	return policy.Additions{
		TagOwners: rapid.MapOfN(rapid.SampledFrom(tags), some(sources), 0, 3).Draw(t, "owners"),
		Grants:    grants.Draw(t, "grants"),
		Routes:    rapid.MapOfN(rapid.SampledFrom(routes), some(sources), 0, 3).Draw(t, "routes"),
	}
})

// written is a base policy as encoding/json sees it, which makes it a check that is independent of Render.
type written struct {
	TagOwners     map[string][]string
	Grants        []policy.Grant
	AutoApprovers struct{ Routes map[netip.Prefix][]string }
}

func byHand(t *rapid.T, content policy.Additions) *policy.Document {
	w := written{TagOwners: content.TagOwners, Grants: append([]policy.Grant{}, content.Grants...)}
	w.AutoApprovers.Routes = content.Routes
	text, err := json.Marshal(w)
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, string(text))
}

func union(base, add policy.Additions) policy.Additions {
	all := policy.Additions{
		TagOwners: map[string][]string{},
		Routes:    map[netip.Prefix][]string{},
		Grants:    slices.Concat(base.Grants, add.Grants),
	}
	maps.Copy(all.TagOwners, add.TagOwners)
	maps.Copy(all.TagOwners, base.TagOwners)
	for _, route := range routes {
		all.Routes[route] = slices.Concat(base.Routes[route], add.Routes[route])
	}
	return all
}

func TestRenderIsIdempotent(t *testing.T) {
	check(t, func(t *rapid.T) {
		add := additions.Draw(t, "add")
		once := render(t, byHand(t, additions.Draw(t, "base")), add)
		if twice := render(t, parse(t, once.Text()), add); twice.Text() != once.Text() || twice.Hash() != once.Hash() {
			t.Fatalf("%s\nbecame\n%s", once.Text(), twice.Text())
		}
	})
}

func TestRenderIsIndependentOfOrder(t *testing.T) {
	shuffled := func(t *rapid.T, add policy.Additions) policy.Additions {
		mixed := func(list []string) []string {
			return append([]string{}, rapid.Permutation(list).Draw(t, "members")...)
		}
		add.Grants = slices.Clone(rapid.Permutation(add.Grants).Draw(t, "order"))
		for i, g := range add.Grants {
			add.Grants[i] = policy.Grant{Src: mixed(g.Src), Dst: mixed(g.Dst), IP: mixed(g.IP)}
		}
		return add
	}
	check(t, func(t *rapid.T) {
		base := additions.Draw(t, "base")
		add := additions.Draw(t, "add")
		a := render(t, byHand(t, base), add)
		b := render(t, byHand(t, shuffled(t, base)), shuffled(t, add))
		if a.Text() != b.Text() {
			t.Fatalf("%s\ndiffers from\n%s", a.Text(), b.Text())
		}
	})
}

func TestMovingEntriesIntoTheBaseKeepsTheHash(t *testing.T) {
	check(t, func(t *rapid.T) {
		base := additions.Draw(t, "base")
		add := additions.Draw(t, "add")
		rendered := render(t, byHand(t, base), add)
		moved := byHand(t, union(base, add))
		if rendered.Hash() != moved.Hash() || render(t, moved, add).Hash() != moved.Hash() {
			t.Fatalf("%s\nhashes unlike\n%s", rendered.Text(), moved.Text())
		}
	})
}

func TestRenderKeepsEveryEntryOfTheBase(t *testing.T) {
	decode := func(t *rapid.T, d *policy.Document) (w written) {
		if err := json.Unmarshal([]byte(d.Text()), &w); err != nil {
			t.Fatal(err)
		}
		return w
	}
	check(t, func(t *rapid.T) {
		base := byHand(t, additions.Draw(t, "base"))
		before := decode(t, base)
		after := decode(t, render(t, base, additions.Draw(t, "add")))
		for tag, owners := range before.TagOwners {
			if kept, ok := after.TagOwners[tag]; !ok || !slices.Equal(kept, owners) {
				t.Fatalf("the owners of %s changed", tag)
			}
		}
		for _, g := range before.Grants {
			if !slices.ContainsFunc(after.Grants, func(kept policy.Grant) bool { return kept.String() == g.String() }) {
				t.Fatalf("%s is gone", g)
			}
		}
		for route, approvers := range before.AutoApprovers.Routes {
			for _, approver := range approvers {
				if !slices.Contains(after.AutoApprovers.Routes[route], approver) {
					t.Fatalf("%s no longer approves %s", approver, route)
				}
			}
		}
	})
}

// allowed lists what the grants allow, by plain enumeration.
func allowed(all []policy.Grant) map[[3]string]bool {
	set := map[[3]string]bool{}
	for _, g := range all {
		for _, src := range g.Src {
			for _, dst := range g.Dst {
				for _, ip := range g.IP {
					set[[3]string{src, dst, ip}] = true
				}
			}
		}
	}
	return set
}

func TestRenderAllowsWhatWasAskedAndNeverAll(t *testing.T) {
	check(t, func(t *rapid.T) {
		base := additions.Draw(t, "base")
		add := additions.Draw(t, "add")
		d := parse(t, render(t, byHand(t, base), add).Text())
		want := allowed(union(base, add).Grants)
		for _, tag := range tags {
			for ip, port := range ports {
				if d.Open() || d.Allows("*", tagged(tag), port) {
					t.Fatalf("everyone is allowed:\n%s", d.Text())
				}
				for _, src := range sources {
					if got := d.Allows(src, tagged(tag), port); got != want[[3]string{src, tag, ip}] {
						t.Fatalf("%s to %s on %s: %v\n%s", src, tag, ip, got, d.Text())
					}
				}
			}
		}
	})
}

func TestHashesAreEqualExactlyWhenAccessIs(t *testing.T) {
	check(t, func(t *rapid.T) {
		a := grants.Draw(t, "grants")
		b := slices.Concat(a[:rapid.IntRange(0, len(a)).Draw(t, "kept")], grants.Draw(t, "others"))
		sameHash := byHand(t, policy.Additions{Grants: a}).Hash() == byHand(t, policy.Additions{Grants: b}).Hash()
		if sameHash != maps.Equal(allowed(a), allowed(b)) {
			t.Fatalf("same hash: %v", sameHash)
		}
	})
}
