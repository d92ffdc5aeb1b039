package policy

import (
	"net/netip"
	"strings"
)

const (
	everyone        = "*"
	autogroupMember = "autogroup:member"
	autogroupTagged = "autogroup:tagged"
	autogroupSelf   = "autogroup:self"
	autogroupAll    = "autogroup:danger-all"
)

// AnyUser is the source that stands for every node without a tag.
const AnyUser = autogroupMember

// aliasKind is what a source or a destination names.
type aliasKind uint8

const (
	aliasHost aliasKind = iota
	aliasNetwork
	aliasEveryone
	aliasUser
	aliasGroup
	aliasTag
	aliasAutogroup
)

// classify decides in Headscale's order, by which anything with an @ in it is a user.
func classify(alias string) aliasKind {
	switch {
	case alias == everyone:
		return aliasEveryone
	case strings.Contains(alias, "@"):
		return aliasUser
	case strings.HasPrefix(alias, "group:"):
		return aliasGroup
	case strings.HasPrefix(alias, "tag:"):
		return aliasTag
	case strings.HasPrefix(alias, "autogroup:"):
		return aliasAutogroup
	}
	if _, ok := parseNetwork(alias); ok {
		return aliasNetwork
	}
	return aliasHost
}

// IsUser reports whether a source names one user.
func IsUser(source string) bool { return classify(source) == aliasUser }

// parseNetwork reads a prefix, or an address as the prefix of just itself.
func parseNetwork(text string) (netip.Prefix, bool) {
	if strings.Contains(text, "/") {
		prefix, err := netip.ParsePrefix(text)
		return prefix, err == nil
	}
	addr, err := netip.ParseAddr(text)
	return netip.PrefixFrom(addr, addr.BitLen()), err == nil
}

// normalAlias gives all spellings of one source or destination the same text.
func normalAlias(alias string) string {
	alias = strings.TrimSpace(alias)
	if classify(alias) == aliasNetwork {
		prefix, _ := parseNetwork(alias)
		return prefix.String()
	}
	return alias
}

func normalAliases(aliases []string) []string {
	normal := make([]string, len(aliases))
	for i, alias := range aliases {
		normal[i] = normalAlias(alias)
	}
	return normal
}
