package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tailmoor/tailmoor/envelope"
)

// ErrEmpty is Render's answer to an Open base, which its first grant would close to all others.
var ErrEmpty = errors.New(`the base policy has neither "acls" nor "grants", which means allow-all, ` +
	`and the first added grant would lock all others out; write the rules out, or "grants": [] to deny by default`)

// Additions is what Render adds to a base.
type Additions struct {
	// TagOwners declares tags. A tag that the base declares keeps the base's owners.
	TagOwners map[string][]string
	// Grants with no source, destination, or neither port nor expose, say nothing, and are dropped.
	Grants []Grant
	// Routes adds approvers to autoApprovers.routes.
	Routes map[netip.Prefix][]string
}

// Grant is an entry of a policy's grants: each of Src may reach each of Dst on each of IP, such as "tcp:443".
type Grant struct {
	Src, Dst, IP []string
	// App is given to Src as a value of [envelope.Capability]. It opens no port.
	App envelope.CapabilityValue `json:",omitzero"`
}

// String returns the entry as one line of JSON, ready to be pasted into a policy.
func (g Grant) String() string { return g.entry(listOf).line() }

func (g Grant) entry(list func([]string) *value) *value {
	members := []member{{keySrc, list(g.Src)}, {keyDst, list(g.Dst)}}
	if len(g.IP) > 0 || len(g.App.Exposes) == 0 {
		members = append(members, member{keyIP, list(g.IP)})
	}
	if len(g.App.Exposes) > 0 {
		members = append(members, member{keyApp, accessValue(list(g.App.Exposes))})
	}
	return grantShape.recordOf(members)
}

func (g Grant) empty() bool {
	return len(g.Src) == 0 || len(g.Dst) == 0 || len(g.IP)+len(g.App.Exposes) == 0
}

// Render returns the set union of base and add, which is never Open. What the base says already
// is not repeated. It does not check that the additions name only what the result declares.
func Render(base *Document, add Additions) (*Document, error) {
	if base.Open() {
		return nil, ErrEmpty
	}
	root, err := withRoutes(base.root, add.Routes)
	if err != nil {
		return nil, err
	}

	var owners []member
	for tag, list := range add.TagOwners {
		if !base.DeclaresTag(tag) {
			owners = append(owners, member{tag, stringSet(list)})
		}
	}
	if len(owners) > 0 {
		root = policyShape.with(root, keyTagOwners, objectOf(append(owners, root.get(keyTagOwners).fields()...)))
	}

	var grants []*value
	for _, g := range add.Grants {
		g = base.said().without(g)
		if !g.empty() {
			grants = append(grants, g.entry(stringSet))
		}
	}
	if len(grants) > 0 {
		root = policyShape.with(root, keyGrants, setOf(append(grants, root.get(keyGrants).elements()...)))
	}
	return newDocument(root), nil
}

// WithGrantsOf returns the policy with the grants of another in place of its own.
func (d *Document) WithGrantsOf(other *Document) *Document {
	return newDocument(policyShape.with(d.root, keyGrants, setOf(other.root.get(keyGrants).elements())))
}

func withRoutes(root *value, add map[netip.Prefix][]string) (*value, error) {
	approvers := root.get(keyApprovers)
	routes := map[string]*value{}
	for _, m := range approvers.get(keyRoutes).fields() {
		routes[m.name] = m.value
	}
	added := false
	for prefix, list := range add {
		if !prefix.IsValid() {
			return nil, fmt.Errorf("the route to be approved by %q is not a valid prefix", list)
		}
		if len(list) > 0 {
			routes[prefix.String()] = stringSet(append(routes[prefix.String()].strings(), list...))
			added = true
		}
	}
	if !added {
		return root, nil
	}
	members := make([]member, 0, len(routes))
	for name, list := range routes {
		members = append(members, member{name, list})
	}
	return policyShape.with(root, keyApprovers, approversShape.with(approvers, keyRoutes, objectOf(members))), nil
}

// saidGrants indexes the plain grants of a base by destination. It compares words, not effects:
// were an addition dropped because a wider rule covers it, moving it to the base would change the hash.
type saidGrants struct{ byDst map[string][]*rule }

func indexGrants(root *value) *saidGrants {
	said := &saidGrants{byDst: map[string][]*rule{}}
	for _, r := range grantRules(root.get(keyGrants)) {
		if r.terms == "" {
			for _, dst := range r.dst {
				said.byDst[dst] = append(said.byDst[dst], r)
			}
		}
	}
	return said
}

// without drops each source, destination, port and expose of g that takes part in nothing new.
func (s *saidGrants) without(g Grant) Grant {
	newSrc := map[string]bool{}
	newDst := map[string]bool{}
	newIP := map[string]bool{}
	newExposes := map[string]bool{}
	sources := normalAliases(g.Src)
	for _, dst := range g.Dst {
		rules := s.byDst[normalAlias(dst)]
		note := func(service, name string, isNew map[string]bool) {
			for i, src := range sources {
				if !slices.ContainsFunc(rules, func(r *rule) bool {
					return slices.Contains(r.services, service) && slices.Contains(r.src, src)
				}) {
					newSrc[g.Src[i]] = true
					newDst[dst] = true
					isNew[name] = true
				}
			}
		}
		for _, ip := range g.IP {
			for _, service := range splitServices(ip) {
				note(service, ip, newIP)
			}
		}
		for _, expose := range g.App.Exposes {
			note(accessService(expose), expose, newExposes)
		}
	}
	keep := func(list []string, wanted map[string]bool) []string {
		return slices.DeleteFunc(slices.Clone(list), func(name string) bool { return !wanted[name] })
	}
	return Grant{
		Src: keep(g.Src, newSrc),
		Dst: keep(g.Dst, newDst),
		IP:  keep(g.IP, newIP),
		App: envelope.CapabilityValue{Exposes: keep(g.App.Exposes, newExposes)},
	}
}
