package node

import (
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/types/netmap"
)

// Names is what the control server had said about DNS at one moment. All names
// are in lower case and have no trailing dot.
type Names struct {
	// Suffix is the MagicDNS domain.
	Suffix string
	// Hosts has the full names of the visible peers, and the extra records.
	Hosts map[string][]netip.Addr
	// Split has the resolvers of each split DNS zone. A zone without any is
	// answered from Hosts alone.
	Split map[string][]netip.AddrPort
}

// Names reads the netmap. Its cost grows with the number of peers.
func (n *Node) Names() Names {
	if nm := n.backend.NetMapWithPeers(); nm != nil {
		return namesOf(nm)
	}
	return Names{}
}

func namesOf(nm *netmap.NetworkMap) Names {
	names := Names{
		Suffix: bareName(nm.MagicDNSSuffix()),
		Hosts:  map[string][]netip.Addr{},
		Split:  map[string][]netip.AddrPort{},
	}
	for _, record := range nm.DNS.ExtraRecords {
		addr, err := netip.ParseAddr(record.Value)
		if err == nil && slices.Contains([]string{"", "A", "AAAA"}, record.Type) {
			name := bareName(record.Name)
			names.Hosts[name] = append(names.Hosts[name], addr)
		}
	}
	for _, peer := range nm.Peers {
		// A record is the administrator's word, and a hostname only the node's.
		if name := bareName(peer.Name()); names.Hosts[name] == nil {
			names.Hosts[name] = addressesOf(peer.Addresses().AsSlice())
		}
	}
	names.Split[names.Suffix] = nil
	for zone, resolvers := range nm.DNS.Routes {
		var addresses []netip.AddrPort
		for _, resolver := range resolvers {
			// A resolver that is given as a URL is not on the tailnet.
			if address, ok := resolver.IPPort(); ok {
				addresses = append(addresses, address)
			}
		}
		names.Split[bareName(zone)] = addresses
	}
	return names
}

// Resolvers returns those of the innermost split DNS zone around name.
func (n Names) Resolvers(name string) []netip.AddrPort {
	for more := true; more; _, name, more = strings.Cut(name, ".") {
		if resolvers, ok := n.Split[name]; ok {
			return resolvers
		}
	}
	return nil
}

// Addresses returns the node's own tailnet addresses.
func (n *Node) Addresses() []netip.Addr {
	if nm := n.backend.NetMapNoPeers(); nm != nil {
		return addressesOf(nm.GetAddresses().AsSlice())
	}
	return nil
}

func addressesOf(prefixes []netip.Prefix) []netip.Addr {
	addresses := make([]netip.Addr, len(prefixes))
	for i, prefix := range prefixes {
		addresses[i] = prefix.Addr()
	}
	return addresses
}

func bareName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
