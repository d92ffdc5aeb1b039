package inquiry

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
)

// A subject is a user, a set of tags, or a network behind a router.
type subject struct {
	name string
	// callers has one for each device, and at least one.
	callers []caller
	// overIPv6 has the same devices at their other address, which the routers' DNS does not lead to.
	overIPv6 []caller
}

// A caller is one device.
type caller struct {
	// device is empty for one that has yet to join.
	device  string
	address netip.Addr
	// identity is nil behind a router.
	identity *access.Identity
	// sources are all that a rule of the policy could call it.
	sources []string
}

// unassigned is the address of a device that has yet to join. It is in the tailnet's range, and no node ever has it.
var unassigned = netip.MustParseAddr("100.100.100.100")

func newSubject(name string, id access.Identity, sources []string, devices []headscalecopy.Device) subject {
	if len(devices) == 0 {
		devices = []headscalecopy.Device{{Addresses: []netip.Addr{unassigned}}}
	}
	s := subject{name: name}
	for _, device := range devices {
		for i, address := range device.Addresses {
			c := caller{device: device.Name, address: address, identity: &id}
			c.sources = append(slices.Clip(sources), address.String())
			if i == 0 {
				s.callers = append(s.callers, c)
			} else {
				c.device += " over IPv6"
				s.overIPv6 = append(s.overIPv6, c)
			}
		}
	}
	return s
}

// UserName returns the most usual source that stands for a user alone. One whom none does is named by id.
func (t *Tailnet) UserName(user headscale.User) string {
	return cmp.Or(cmp.Or(t.resolver.SpellingsOf(user.ID)...), fmt.Sprintf("%s@ (id %d)", user.Name, user.ID))
}

// Users returns Headscale's users, as far as they are known.
func (t *Tailnet) Users() []headscale.User { return cmp.Or(t.headscale, &headscalecopy.Copy{}).Users }

func (t *Tailnet) user(name string, id uint64) subject {
	sources := append(t.resolver.SpellingsOf(id), policy.AnyUser)
	return newSubject(name, access.Identity{User: id}, sources, t.devices[id])
}

// withTags is the nodes that have just these tags, which are in order.
func (t *Tailnet) withTags(tags []string) subject {
	name := strings.Join(tags, ",")
	return newSubject(name, access.Identity{Tags: tags}, tags, t.tagged[name])
}

// Source completes what people type for a user, since a name without an @ means a host to the policy.
func Source(text string) string {
	if strings.Contains(text, "@") || strings.HasPrefix(text, "tag:") || strings.HasPrefix(text, "group:") {
		return text
	}
	return text + "@"
}

// subjectNamed takes a user or some tags, such as tag:a,tag:b.
func (t *Tailnet) subjectNamed(source string) (subject, error) {
	if !policy.IsUser(source) {
		return t.withTags(slices.Sorted(strings.SplitSeq(source, ","))), nil
	}
	id, err := t.resolver.User(source)
	return t.user(source, id), err
}

// subjects yields all whom some of the sets may have: users, then tags, then networks.
func (t *Tailnet) subjects(sets []envelope.Callers) iter.Seq[subject] {
	var anyUser, anyTag bool
	var users []uint64
	tags := map[string]bool{}
	var networks []netip.Prefix
	for _, set := range sets {
		anyUser = anyUser || set.AnyUser || len(set.Prefixes) > 0
		anyTag = anyTag || set.AnyTag || len(set.Prefixes) > 0
		users = append(users, set.Users...)
		for _, tag := range set.Tags {
			tags[tag] = true
		}
		networks = append(networks, set.RoutedPrefixes()...)
	}
	if anyUser {
		users = t.userIDs
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	return func(yield func(subject) bool) {
		seen := map[uint64]bool{}
		for _, id := range users {
			if user, exists := t.users[id]; exists && !seen[id] && !yield(t.user(t.UserName(user), id)) {
				return
			}
			seen[id] = true
		}
		others := t.taggedSubjects(tags, anyTag)
		for _, network := range slices.Compact(networks) {
			host := caller{address: network.Addr(), sources: []string{network.String()}}
			others = append(others, subject{name: network.String(), callers: []caller{host}})
		}
		slices.Values(others)(yield)
	}
}

// taggedSubjects has each of the tags by itself, even if no node has it yet.
func (t *Tailnet) taggedSubjects(wanted map[string]bool, anyTag bool) (all []subject) {
	names := slices.Collect(maps.Keys(wanted))
	for name, devices := range t.tagged {
		if anyTag || slices.ContainsFunc(devices[0].Tags, func(tag string) bool { return wanted[tag] }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		all = append(all, t.withTags(strings.Split(name, ",")))
	}
	return all
}
