package envelope

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// AccessVersion is the first version in which an agent checks its callers itself.
const AccessVersion = 8

// Callers is a named set of callers. Targets share sets by their names. A caller
// is in the set if any one field matches it, and an empty set has nobody.
type Callers struct {
	Name string `json:"name"`
	// Users are the control server's numeric user ids. They match the users'
	// nodes that have no tag.
	Users []uint64 `json:"users,omitempty"`
	// Tags match the nodes that have one of them.
	Tags []string `json:"tags,omitempty"`
	// AnyUser matches every node that has no tag, and AnyTag every node that has one.
	AnyUser bool `json:"anyUser,omitempty"`
	AnyTag  bool `json:"anyTag,omitempty"`
	// Prefixes match the caller's address. Only they can match an address behind
	// a subnet router.
	Prefixes []netip.Prefix `json:"prefixes,omitempty"`
	// Includes names other sets, whose callers are in this one too. Those can include none themselves.
	Includes []string `json:"includes,omitempty"`
	// Ports, if set, are the only ones on which the set has anybody.
	Ports []uint16 `json:"ports,omitempty"`
	// Hosts, if set, are the only names for which the set has anybody: the Host of a request, or the SNI of a tls
	// route. In one like *.example.com the star is one or more labels. A tcp or udp route has no name.
	Hosts []string `json:"hosts,omitempty"`
	// Until, if set, is the time from which the set has nobody, by the agent's clock.
	Until time.Time `json:"until,omitzero"`
	// Login and Group are for [Kubernetes] backends, whether or not a route names the set. Login is that of its
	// only user, and Group is one that all its callers are in.
	Login string `json:"login,omitempty"`
	Group string `json:"group,omitempty"`
}

// Expired reports whether the set's Until has come. It goes by the wall clock.
func (c *Callers) Expired(now time.Time) bool {
	return !c.Until.IsZero() && !now.Round(0).Before(c.Until)
}

// HasHost reports whether the set counts for a name, which is in lower case.
func (c *Callers) HasHost(name string) bool {
	return len(c.Hosts) == 0 || slices.ContainsFunc(c.Hosts, func(host string) bool { return Covers(host, name) })
}

// Covers reports whether a host is the name, or a wildcard whose star can stand for some labels of it.
func Covers(host, name string) bool {
	parent, isWildcard := strings.CutPrefix(host, "*")
	return host == name || isWildcard && strings.HasSuffix(name, parent)
}

// HasPort reports whether the set counts on a port.
func (c *Callers) HasPort(port uint16) bool {
	return len(c.Ports) == 0 || slices.Contains(c.Ports, port)
}

// RoutedPrefixes returns its networks that only a subnet router can lead to. A prefix of all addresses is none.
func (c *Callers) RoutedPrefixes() []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(c.Prefixes), func(prefix netip.Prefix) bool {
		return prefix.Bits() == 0 || slices.ContainsFunc(tailnetRanges, func(own netip.Prefix) bool {
			return own.Bits() <= prefix.Bits() && own.Contains(prefix.Addr())
		})
	})
}

// Empty reports whether nothing but its includes could put a caller in the set.
func (c *Callers) Empty() bool {
	return len(c.Users) == 0 && len(c.Tags) == 0 && len(c.Prefixes) == 0 && !c.AnyUser && !c.AnyTag
}

// SetsInForce returns the named sets, and those that they include, that can match a caller at the time now.
func (e *Envelope) SetsInForce(names []string, now time.Time) []string {
	var inForce []string
	names = slices.Clone(names)
	for _, set := range e.Callers {
		if !set.Expired(now) && slices.Contains(names, set.Name) {
			names = append(names, set.Includes...)
		}
	}
	for _, set := range e.Callers {
		if !set.Empty() && !set.Expired(now) && slices.Contains(names, set.Name) {
			inForce = append(inForce, set.Name)
		}
	}
	return inForce
}

// NamesRoutedCallers reports whether a set of callers names a network that only a subnet router can lead to.
func (e *Envelope) NamesRoutedCallers() bool {
	return slices.ContainsFunc(e.Callers, func(set Callers) bool { return len(set.RoutedPrefixes()) > 0 })
}

// Access says who may use a target or a route, by the names of sets in [Envelope.Callers].
type Access struct {
	// Allow has the sets that may use the target. If it is empty, nobody may.
	Allow []string `json:"allow,omitempty"`
	// RestrictedTo is for a [Target.Restricted] target. A caller in one of these
	// sets needs no [Capability], but still has to be in Allow.
	RestrictedTo []string `json:"restrictedTo,omitempty"`
}

// Capability is the application capability that opens restricted targets. Each
// of its values is a [CapabilityValue].
const Capability = "tsunaro.io/cap/ingress"

// CapabilityValue is one value of Capability.
type CapabilityValue struct {
	// Exposes are the names of the targets that it opens.
	Exposes []string `json:"exposes"`
}

// access validates the sets of callers, and the references to them.
func (p *problems) access(e *Envelope) {
	names := map[string]string{}
	for i, set := range e.Callers {
		path := fmt.Sprintf("callers[%d]", i)
		p.required(path+".name", set.Name)
		p.unique(names, path+".name", set.Name)
		p.callers(path, set)
	}
	p.subjects(e.Callers)
	plain := map[string]string{}
	for _, set := range e.Callers {
		if len(set.Includes) == 0 {
			plain[set.Name] = set.Name
		}
	}
	for i, set := range e.Callers {
		p.references(fmt.Sprintf("callers[%d].includes", i), set.Includes, plain, "the callers without includes")
	}
	if len(e.Callers) > 0 && !e.IsIngress() {
		p.add("callers", "is only for targets and routes")
	}
	for i, t := range e.Targets {
		p.rule(fmt.Sprintf("targets[%d].access", i), t.Access, t.Restricted, names)
	}
	for i, r := range e.Routes {
		p.rule(fmt.Sprintf("routes[%d].access", i), r.Access, r.Restricted, names)
	}
}

func (p *problems) rule(path string, access *Access, restricted bool, sets map[string]string) {
	if access == nil {
		// One that was overlooked must not be the one that is open to all.
		if len(sets) > 0 {
			p.add(path, "is required when the envelope has callers")
		}
		return
	}
	p.references(path+".allow", access.Allow, sets, "callers")
	p.references(path+".restrictedTo", access.RestrictedTo, sets, "callers")
	if len(access.RestrictedTo) > 0 && !restricted {
		p.add(path+".restrictedTo", "needs restricted: true")
	}
}

func (p *problems) callers(path string, set Callers) {
	for i, user := range set.Users {
		if user == 0 {
			p.add(fmt.Sprintf("%s.users[%d]", path, i), "must be a user's id, from 1")
		}
	}
	for i, tag := range set.Tags {
		if name, ok := strings.CutPrefix(tag, "tag:"); !ok || name == "" {
			p.add(fmt.Sprintf("%s.tags[%d]", path, i), "%q does not look like tag:name", tag)
		}
	}
	for i, port := range set.Ports {
		p.port(fmt.Sprintf("%s.ports[%d]", path, i), port)
	}
	p.hostPatterns(path+".hosts", set.Hosts)
	for i, prefix := range set.Prefixes {
		p.prefix(fmt.Sprintf("%s.prefixes[%d]", path, i), prefix)
	}
}

func (p *problems) references(path string, references []string, declared map[string]string, list string) {
	for i, name := range references {
		if _, ok := declared[name]; !ok {
			p.add(fmt.Sprintf("%s[%d]", path, i), "%q is not the name of one of %s", name, list)
		}
	}
}
