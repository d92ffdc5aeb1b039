package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

// NodeName returns the name that MagicDNS has for a hostname, or "" if its domain is not known.
func NodeName(dns v1alpha1.TailnetDNS, hostname string) string {
	if dns.MagicDNSDomain == "" {
		return ""
	}
	return hostname + "." + dns.MagicDNSDomain
}

// IsNodeName reports whether a host lies directly under the MagicDNS domain. Such a name comes only with a
// hostname, and no entry of dns.domains gives it.
func IsNodeName(dns v1alpha1.TailnetDNS, host string) bool {
	label, _, _ := strings.Cut(host, ".")
	return label != "" && host == NodeName(dns, label)
}

// OutsideMagicDNS returns the names that some other DNS server has to answer.
func OutsideMagicDNS(dns v1alpha1.TailnetDNS, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return IsNodeName(dns, name) })
}

// A nodeName is what is known of a replica's name in MagicDNS. The zero value is nothing.
type nodeName struct {
	confirmed bool
	// further means that no HTTP expose has asked for it, so the ingress is ready without its certificate.
	further bool
	// renamed is set if Headscale calls the node something else.
	renamed Problem
}

// nameNodes has each ingress served at the MagicDNS names of its replicas.
func (p *planner) nameNodes() {
	dns := p.tailnet.Spec.DNS
	if dns.MagicDNSDomain == "" {
		return
	}
	givenNames := map[string]string{}
	for _, node := range p.nodes {
		givenNames[node.ID] = node.GivenName
	}
	for _, in := range p.ingresses {
		if in.Withdrawn || in.Gateway != nil {
			continue
		}
		main := in.mainExpose(NodeName(dns, in.Hostname))
		in.nodeNames = map[string]nodeName{}
		var further []string
		for _, r := range in.Replicas {
			name := NodeName(dns, r.Hostname)
			seen := p.observeNodeName(r, givenNames)
			if slices.Contains(in.Names, name) {
				in.LostHost = cmp.Or(in.LostHost, seen.renamed)
			}
			seen.further = !seen.renamed.Exists() && (main == nil || !main.serves(name))
			if seen.further {
				further = append(further, name)
			}
			in.nodeNames[name] = seen
		}
		// One with a Problem may have asked for a hostname that it did not get.
		in.Names = slices.DeleteFunc(in.Names, func(name string) bool {
			_, own := in.nodeNames[name]
			return IsNodeName(dns, name) && !own
		})
		p.serveAlsoAt(in, main, further)
	}
}

// observeNodeName does not take the agent's word, since a tenant can give their node any name.
func (p *planner) observeNodeName(r *Replica, givenNames map[string]string) nodeName {
	enrollment := p.observed.Enrollments[r.Ref]
	given, exists := givenNames[enrollment.NodeID]
	switch {
	case !exists:
		return nodeName{}
	case given != r.Hostname:
		return nodeName{renamed: p.renamed(enrollment.NodeID, given, r.Hostname)}
	}
	return nodeName{confirmed: !p.observed.Headscale.Stale}
}

// renamed says what to do about a node that Headscale does not call by its hostname.
func (p *planner) renamed(id, given, hostname string) Problem {
	remedy := fmt.Sprintf("run `headscale nodes rename -i %s %s`", id, hostname)
	if i := slices.IndexFunc(p.nodes, func(node headscale.Node) bool { return node.GivenName == hostname }); i >= 0 {
		remedy = fmt.Sprintf("rename the node with the id %s, which has that name, and %s", p.nodes[i].ID, remedy)
	}
	return problemf(v1alpha1.ReasonNodeRenamed,
		"Headscale calls the node %.63q, so MagicDNS does not lead to it under its hostname; "+
			"if that lasts, %s, or set another spec.hostname", given, remedy)
}

// serveAlsoAt gives the routes of the ingress's main host further names. Only the built-in CA is asked for those:
// an issuer that refused one would fail the others too.
func (p *planner) serveAlsoAt(in *ingress, main *Expose, names []string) {
	switch {
	case main == nil:
		in.publishAlso(names)
		return
	case p.isBuiltIn(in, main.DNSName):
		in.publishAlso(names)
		main.DNSAliases = sorted(slices.Concat(main.DNSAliases, names))
	default:
		in.OptionalNames = names
	}
	if !in.hasNamedRoutes() {
		return
	}
	for i := range in.routes {
		if route := &in.routes[i]; in.isRouteOf(main, *route) {
			if len(route.Hosts) == 0 {
				route.Hosts = []string{main.DNSName}
			}
			route.Hosts = slices.Concat(route.Hosts, names)
		}
	}
}

// publishAlso adds names of the node itself, which lead to each of its TCP and UDP exposes.
func (in *ingress) publishAlso(names []string) {
	in.Names = sorted(slices.Concat(in.Names, names))
	for i := range in.Exposes {
		if expose := &in.Exposes[i]; !expose.NeedsCertificate && !HasRouting(in.object) {
			expose.DNSAliases = sorted(slices.Concat(expose.DNSAliases, names))
		}
	}
}

// mainExpose returns the HTTP expose that has the node's name, or else the ingress's main name, or else the first.
func (in *ingress) mainExpose(ofNode string) *Expose {
	for _, name := range []string{ofNode, in.DNSName, ""} {
		for i := range in.Exposes {
			expose := &in.Exposes[i]
			speaksHTTP := expose.NeedsCertificate || in.secrets[expose.DNSName].Optional
			if speaksHTTP && (name == "" || expose.serves(name)) {
				return expose
			}
		}
	}
	return nil
}

// denyNodeName says why an ingress does not get the MagicDNS name of another hostname than its own.
func (in *ingress) denyNodeName(dns v1alpha1.TailnetDNS, host string) Problem {
	return problemf(v1alpha1.ReasonHostOutsideTemplates,
		"%s is a name in MagicDNS, where this node is only %s; use that, or set another spec.hostname",
		host, NodeName(dns, in.Hostname))
}
