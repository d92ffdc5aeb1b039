package plan

import (
	"net/netip"
	"slices"
)

// parsePrefixes returns the distinct prefixes in order. Admission has refused
// those that do not parse.
func parsePrefixes(written ...string) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, text := range written {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	return sortedPrefixes(prefixes)
}

func sortedPrefixes(prefixes []netip.Prefix) []netip.Prefix {
	return slices.Compact(slices.SortedFunc(slices.Values(prefixes), netip.Prefix.Compare))
}

func hostRoute(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// covering returns the narrowest prefix that has the address. An exit node's
// default route covers nothing.
func covering(prefixes []netip.Prefix, addr netip.Addr) (best netip.Prefix) {
	for _, prefix := range prefixes {
		if prefix.Contains(addr) && prefix.Bits() > max(0, best.Bits()) {
			best = prefix
		}
	}
	return best
}

func covers(prefixes []netip.Prefix, addr netip.Addr) bool { return covering(prefixes, addr).IsValid() }

// intersection returns the space that both lists cover. A site that narrows or
// widens a prefix still holds that much.
func intersection(these, those []netip.Prefix) []netip.Prefix {
	var both []netip.Prefix
	for _, this := range these {
		for _, that := range those {
			switch {
			case !this.Overlaps(that):
			case this.Bits() > that.Bits():
				both = append(both, this)
			default:
				both = append(both, that)
			}
		}
	}
	return sortedPrefixes(both)
}

func without(prefixes, others []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(prefixes), func(prefix netip.Prefix) bool {
		return slices.Contains(others, prefix)
	})
}
