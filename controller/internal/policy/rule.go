package policy

import (
	"slices"
	"strconv"
	"strings"
)

// rule is an entry of acls or grants as a product: each source may reach each destination on
// each service. An ACL gives one rule per destination, since each has ports of its own.
type rule struct {
	src, dst []string // normal aliases
	services []string // "443", "tcp:1-5", "*", or an app capability
	// terms is whatever else the entry says, such as via. It is empty for a plain rule.
	terms string
	// termsText is terms as the policy spells it.
	termsText string
	via       bool
}

// appService starts a service that is an app capability, and so opens no port.
const appService = "app "

func grantRules(grants *value) []*rule {
	var rules []*rule
	for _, entry := range grants.elements() {
		r := &rule{
			src: normalAliases(entry.get(keySrc).strings()),
			dst: normalAliases(entry.get(keyDst).strings()),
			via: len(entry.get(keyVia).elements()) > 0,
		}
		r.terms, r.termsText = otherTerms(entry, grantShape, keySrc, keyDst, keyIP, keyApp)
		for _, ip := range entry.get(keyIP).strings() {
			r.services = append(r.services, splitServices(ip)...)
		}
		for _, m := range entry.get(keyApp).fields() {
			r.services = append(r.services, appServices(m)...)
		}
		rules = append(rules, r)
	}
	return rules
}

func aclRules(acls *value) []*rule {
	var rules []*rule
	for _, entry := range acls.elements() {
		src := normalAliases(entry.get(keySrc).strings())
		read := []string{keySrc, keyDst, keyProto}
		if entry.get(keyAction).scalar() == "accept" {
			read = append(read, keyAction)
		}
		terms, termsText := otherTerms(entry, aclShape, read...)
		for _, dst := range entry.get(keyDst).strings() {
			alias, ports := splitDestination(dst)
			if proto := entry.get(keyProto).scalar(); proto != "" {
				ports = protocolName(strings.ToLower(proto)) + ":" + ports
			}
			rules = append(rules, &rule{
				src:       src,
				dst:       []string{normalAlias(alias)},
				services:  splitServices(ports),
				terms:     terms,
				termsText: termsText,
			})
		}
	}
	return rules
}

// otherTerms returns what an entry says beside the named fields.
func otherTerms(entry *value, s *shape, read ...string) (meaning, text string) {
	rest := slices.DeleteFunc(slices.Clone(entry.members), func(m member) bool { return slices.Contains(read, m.name) })
	said := &value{kind: kindObject, members: rest}
	if terms := essence(said, s); terms != nil {
		return terms.line(), said.line()
	}
	return "", ""
}

// splitDestination cuts an ACL's "tag:web:80,443" or "[fd00::1]:22" before its ports.
func splitDestination(dst string) (alias, ports string) {
	i := strings.LastIndexByte(dst, ':')
	if i < 0 {
		return dst, ""
	}
	alias = dst[:i]
	ports = dst[i+1:]
	if inner, ok := strings.CutPrefix(alias, "["); ok {
		alias = strings.Replace(inner, "]", "", 1)
	}
	return alias, ports
}

// splitServices turns "tcp:80,443" into "tcp:80" and "tcp:443".
func splitServices(ip string) []string {
	proto := ip[:strings.IndexByte(ip, ':')+1]
	services := strings.Split(ip[len(proto):], ",")
	for i := range services {
		services[i] = proto + services[i]
	}
	return services
}

func protocolName(proto string) string {
	switch proto {
	case "6":
		return "tcp"
	case "17":
		return "udp"
	}
	return proto
}

// opens reports whether one of the rule's services includes the port.
func (r *rule) opens(port Port) bool {
	return slices.ContainsFunc(r.services, func(service string) bool {
		if strings.HasPrefix(service, appService) {
			return false
		}
		if proto, ports, ok := strings.Cut(service, ":"); ok {
			if proto != "" && protocolName(proto) != port.Proto {
				return false
			}
			service = ports
		}
		if service == "*" {
			return true
		}
		from, to, isRange := strings.Cut(service, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		return errFirst == nil && errLast == nil && first <= int(port.Number) && int(port.Number) <= last
	})
}
