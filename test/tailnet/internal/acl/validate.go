package acl

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailscale.com/tailcfg"
)

const (
	members  = "autogroup:member"
	tagged   = "autogroup:tagged"
	self     = "autogroup:self"
	internet = "autogroup:internet"
	anywhere = "autogroup:danger-all"
)

var (
	sourceGroups      = []string{members, tagged, anywhere}
	destinationGroups = []string{members, tagged, self, internet}

	tagName      = regexp.MustCompile(`^tag:[A-Za-z]`)
	reservedCaps = []string{"drive", "relay", "webui", "kubernetes", "tsidp"}
)

// validator collects every fault of a document.
type validator struct {
	doc    *document
	legacy bool
	faults []error
}

func (v *validator) note(err error) {
	if err != nil {
		v.faults = append(v.faults, err)
	}
}

func (v *validator) require(ok bool, format string, args ...any) {
	if !ok {
		v.note(fmt.Errorf(format, args...))
	}
}

func (d *document) validate(legacy bool) error {
	v := &validator{doc: d, legacy: legacy}
	if legacy {
		v.require(d.Grants == nil, `unknown field: "grants"`)
		v.require(d.NodeAttrs == nil, `unknown field: "nodeAttrs"`)
		v.require(d.Tests == nil, `unknown field: "tests"`)
	}
	v.definitions()
	for _, e := range d.ACLs {
		v.entry(e)
	}
	for _, g := range d.Grants {
		v.grant(g)
	}
	for _, approvers := range d.AutoApprovers.Routes {
		v.owners(approvers)
	}
	v.owners(d.AutoApprovers.ExitNode)
	for _, rule := range d.SSH {
		v.require(rule.Action == "accept" || rule.Action == "check", "invalid SSH action %q", rule.Action)
		v.require(len(rule.Users) > 0, "an SSH rule needs users")
		v.aliases(rule.Src, members, tagged)
		v.aliases(rule.Dst, members, tagged, self)
		v.require(!slices.Contains(rule.Dst, "*"), "an SSH destination cannot be *")
	}
	for _, attrs := range d.NodeAttrs {
		v.aliases(attrs.Target, members, tagged)
	}
	// Maps are walked in no order, and one policy should always get one message.
	slices.SortFunc(v.faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(v.faults...)
}

func (v *validator) definitions() {
	for group, users := range v.doc.Groups {
		v.require(strings.HasPrefix(group, "group:"), "group %q must start with 'group:'", group)
		for _, user := range users {
			v.require(isUser(user), "member %q of %s must contain @", user, group)
		}
	}
	for host, address := range v.doc.Hosts {
		_, ok := parseAddress(address)
		v.require(ok && !strings.ContainsAny(host, "@:"), "invalid host %q: %q", host, address)
	}
	for tag, owners := range v.doc.TagOwners {
		v.require(tagName.MatchString(tag) || v.legacy && strings.HasPrefix(tag, "tag:"),
			"tag %q must be 'tag:' and then a letter", tag)
		v.owners(owners)
		v.require(!v.legacy || !v.ownedInACircle(tag), "circular ownership of %q", tag)
	}
}

func (v *validator) ownedInACircle(tag string) bool {
	seen := map[string]bool{}
	for queue := []string{tag}; len(queue) > 0; queue = queue[1:] {
		for _, owner := range v.doc.TagOwners[queue[0]] {
			if !seen[owner] {
				seen[owner] = true
				queue = append(queue, owner)
			}
		}
	}
	return seen[tag]
}

// owners checks a list that may hold users, groups and tags only.
func (v *validator) owners(names []string) {
	for _, name := range names {
		v.require(isUser(name) || strings.HasPrefix(name, "group:") || strings.HasPrefix(name, "tag:"),
			"invalid owner format: %q", name)
	}
	v.aliases(names)
}

func (v *validator) aliases(names []string, autogroups ...string) {
	for _, name := range names {
		_, isAddress := parseAddress(name)
		switch {
		case isAddress, name == "*", isUser(name):
		case strings.HasPrefix(name, "group:"):
			v.require(has(v.doc.Groups, name), "group not defined in policy: %q", name)
		case strings.HasPrefix(name, "tag:"):
			v.require(has(v.doc.TagOwners, name), "tag not found: %q", name)
		case strings.HasPrefix(name, "autogroup:"):
			v.require(slices.Contains(autogroups, name), "autogroup not supported here: %q", name)
		case strings.Contains(name, ":"):
			v.note(fmt.Errorf("invalid alias format: %q", name))
		default:
			v.require(has(v.doc.Hosts, name), "host not defined in policy: %q", name)
		}
	}
}

func (v *validator) entry(e entry) {
	v.require(e.Action == "accept" || e.Action == "", "invalid ACL action %q", e.Action)
	proto := strings.ToLower(e.Proto)
	_, err := parseProtocol(proto)
	v.note(err)
	v.aliases(e.Src, sourceGroups...)
	for _, dst := range e.Dst {
		alias, ports, err := parseDestination(dst)
		if err != nil {
			v.note(err)
			continue
		}
		v.aliases([]string{alias}, destinationGroups...)
		hasPorts := slices.Contains([]string{"", "tcp", "udp", "sctp"}, proto)
		v.require(hasPorts || ports[0] == tailcfg.PortRangeAny, "protocol %q has no ports", proto)
		if alias == self {
			v.people(e.Src, "*")
		}
	}
}

func (v *validator) grant(g grant) {
	v.require(len(g.IP) > 0 || len(g.App) > 0, "ip and app can not both be empty")
	v.aliases(g.Src, sourceGroups...)
	v.aliases(g.Dst, destinationGroups...)
	for _, dst := range g.Dst {
		prefix, ok := parseAddress(dst)
		v.require(!ok || prefix.Bits() > 0, "dst %q: use * for every address", dst)
		v.require(dst != internet || len(g.App) == 0, "%s takes no app grant", internet)
		if dst == self {
			v.people(g.Src)
		}
	}
	for _, service := range g.IP {
		_, _, err := parseService(service)
		v.note(err)
	}
	for name := range g.App {
		domain, path, _ := strings.Cut(string(name), "/")
		v.require(!strings.Contains(string(name), "://"), "capability %q must have the form {domain}/{path}", name)
		v.require(domain != "tailscale.com" || slices.Contains(reservedCaps, strings.TrimPrefix(path, "cap/")),
			"capability %q must not be in the tailscale.com domain", name)
	}
	for _, tag := range g.Via {
		v.require(has(v.doc.TagOwners, tag), "via: tag not found: %q", tag)
	}
}

// people checks the sources of a rule that leads to autogroup:self.
func (v *validator) people(sources []string, also ...string) {
	for _, src := range sources {
		v.require(isUser(src) || strings.HasPrefix(src, "group:") || src == members || slices.Contains(also, src),
			"%s cannot be reached from %q", self, src)
	}
}

func isUser(name string) bool { return strings.Contains(name, "@") }

func has[V any](m map[string]V, key string) bool {
	_, ok := m[key]
	return ok
}
