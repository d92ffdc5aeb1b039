package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/envelope"
)

// maxAliases bounds the CNAMEs that are followed from a target's name.
const maxAliases = 8

// tailnet is the part of a node that leads to targets.
type tailnet interface {
	Route(addr netip.Addr) (node.Route, bool)
	RouterAway(addr netip.Addr) bool
	Dial(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error)
	Greet(ctx context.Context, addr netip.Addr)
}

// diagnosis is where a target leads at one moment.
type diagnosis struct {
	// addresses are permitted and routed, in the order in which they are tried.
	addresses []netip.Addr
	// resolved is the first of them, or else an address that has no route.
	resolved netip.Addr
	route    node.Route
	// verdict and err say why there are no addresses.
	verdict envelope.Probe
	err     error
	silent  silence
}

// resolver finds the addresses of one target.
type resolver struct {
	target  envelope.EgressTarget
	tailnet tailnet
	split   *splitDNS
}

func newResolver(target envelope.EgressTarget, t tailnet) *resolver {
	return &resolver{target: target, tailnet: t, split: newSplitDNS(t)}
}

// diagnose may use a name's addresses from a moment ago, but whose they are
// and the way to them are as of now.
func (r *resolver) diagnose(ctx context.Context, names node.Names) diagnosis {
	literal, err := netip.ParseAddr(r.target.Address)
	candidates := []netip.Addr{literal}
	named := err != nil
	var found record
	if named {
		found = r.lookup(ctx, names)
		if found.err != nil {
			return diagnosis{verdict: envelope.ProbeNameUnresolved, err: found.err, silent: found.silent}
		}
		candidates = found.addresses
	}
	var d diagnosis
	var refusal error
	var peers []string
	for _, addr := range inOrder(candidates) {
		route, routed := r.tailnet.Route(addr)
		if err := r.permit(route); named && err != nil {
			refusal = err
			continue
		}
		if !d.resolved.IsValid() || routed && len(d.addresses) == 0 {
			d.resolved = addr
			d.route = route
		}
		// A node that does not answer at one address does not at its other.
		if !routed || route.ToPeer && slices.Contains(peers, route.Peer) {
			continue
		}
		d.addresses = append(d.addresses, addr)
		if route.ToPeer {
			peers = append(peers, route.Peer)
		}
	}
	switch {
	case len(d.addresses) > 0:
	case refusal != nil:
		d = diagnosis{verdict: envelope.ProbeNameUnresolved, err: refusal}
	default:
		d.verdict = envelope.ProbeNoRoute
		d.err = fmt.Errorf("%s: %w", d.resolved, node.ErrNoRoute)
	}
	d.silent = found.silent
	return d
}

// follow returns the addresses that flows may have after d, given those before,
// and whether one has gone. A resolver's silence takes away no permitted address.
func (r *resolver) follow(before []netip.Addr, d diagnosis) (after []netip.Addr, left bool) {
	after = slices.Clone(d.addresses)
	for _, addr := range before {
		if slices.Contains(d.addresses, addr) {
			continue
		}
		silent := addr.Is4() && d.silent.four || addr.Is6() && d.silent.six
		if route, routed := r.tailnet.Route(addr); !silent || !routed || r.permit(route) != nil {
			return d.addresses, true
		}
		after = append(after, addr)
	}
	return after, false
}

// inOrder puts IPv4 first, and undoes a resolver's rotation so that the status
// keeps still.
func inOrder(addresses []netip.Addr) []netip.Addr {
	plain := make([]netip.Addr, len(addresses))
	for i, addr := range addresses {
		plain[i] = addr.WithZone("").Unmap()
	}
	slices.SortFunc(plain, netip.Addr.Compare)
	return slices.Compact(plain)
}

// lookup returns at least one address for the target's name, or an error.
func (r *resolver) lookup(ctx context.Context, names node.Names) record {
	name := r.target.Address
	if !strings.Contains(name, ".") && names.Suffix != "" && names.Hosts[name] == nil {
		name += "." + names.Suffix
	}
	for range maxAliases + 1 {
		if addresses := names.Hosts[name]; len(addresses) > 0 {
			return record{addresses: addresses}
		}
		resolvers := names.Resolvers(name)
		if len(resolvers) == 0 {
			return record{
				err: fmt.Errorf(
					"%s is neither a node that the policy lets this one see, nor an extra record, "+
						"nor in a split DNS zone",
					name,
				),
			}
		}
		found := r.split.lookup(ctx, name, resolvers)
		if found.alias == "" {
			return found
		}
		name = found.alias
	}
	return record{err: errors.New(r.target.Address + " leads through too many CNAME records")}
}

// permit says why the target's name must not lead along route, if it must not.
func (r *resolver) permit(route node.Route) error {
	t := r.target
	switch {
	case !route.ToPeer && t.Tag != "" && !strings.Contains(t.Address, "."):
		return fmt.Errorf("%s is not a node with %s", t.Address, t.Tag)
	case !route.ToPeer, t.Tag != "" && slices.Contains(route.Tags, t.Tag):
		return nil
	case t.Tag != "":
		return fmt.Errorf("%s leads to the node %s, which lacks %s", t.Address, route.Peer, t.Tag)
	}
	for _, tag := range route.Tags {
		if slices.ContainsFunc(t.DenyTags, func(glob string) bool { return matches(glob, tag) }) {
			return fmt.Errorf(
				"%s leads to the node %s, and a name may not lead to one with %s",
				t.Address,
				route.Peer,
				tag,
			)
		}
	}
	return nil
}

// matches compares text with a glob whose only special character is *. With
// path.Match, a stray [ would make the glob match nothing, and so deny nothing.
func matches(glob, text string) bool {
	parts := strings.Split(glob, "*")
	if len(parts) == 1 {
		return glob == text
	}
	text, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}
