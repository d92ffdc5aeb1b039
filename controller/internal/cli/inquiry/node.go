package inquiry

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// A Node is an ingress, with what its agent was given.
type Node struct {
	Ingress *v1alpha1.TailnetIngress

	// envelope is in the long form. It is nil if there is none, and the fields below are then unset.
	envelope *envelope.Envelope
	index    func() *httpproxy.Index
	sets     access.Sets
	subjects access.Subjects
	callers  map[string]envelope.Callers
	// streams has the route of each tcp and udp listener, by the listener's name.
	streams map[string]*envelope.Route
}

// SetEnvelope takes a valid one, in either form.
func (n *Node) SetEnvelope(e envelope.Envelope) {
	e = e.LongForm()
	n.envelope = &e
	n.index = sync.OnceValue(func() *httpproxy.Index { return httpproxy.NewIndex(&e) })
	n.sets = access.NewSets(e.Callers)
	n.subjects = n.sets.Subjects()
	n.callers = map[string]envelope.Callers{}
	for _, set := range e.Callers {
		n.callers[set.Name] = set
	}
	n.streams = map[string]*envelope.Route{}
	for i, route := range e.Routes {
		for _, name := range route.Listeners {
			n.streams[name] = &e.Routes[i]
		}
	}
}

func (n *Node) ref() plan.Ref {
	return plan.Ref{Kind: v1alpha1.KindTailnetIngress, Namespace: n.Ingress.Namespace, Name: n.Ingress.Name}
}

// source is the object that the user wrote.
func (n *Node) source() plan.Ref {
	source, _ := plan.SourceOf(n.Ingress)
	return cmp.Or(source, n.ref())
}

// Holder returns the namespace that holds one of the node's names.
func (n *Node) Holder(name string) string {
	return plan.HolderOf(cmp.Or(n.envelope, &envelope.Envelope{}).Holders, name, n.Ingress.Namespace)
}

// Sources returns all that the node's lists name.
func (n *Node) Sources() (all []string) {
	for _, set := range cmp.Or(n.envelope, &envelope.Envelope{}).Callers {
		if len(set.Includes) == 0 && set.Login == "" {
			all = append(all, plan.AdmissionOf(set).Source)
		}
	}
	return all
}

// Destination is the node as a rule of the policy could call it.
func (n *Node) Destination() policy.Destination {
	status := n.Ingress.Status
	addresses := slices.Clone(status.TailnetIPs)
	for _, replica := range status.Replicas {
		addresses = append(addresses, replica.TailnetIPs...)
	}
	return policy.Destination{Tags: []string{status.Tag}, Addrs: parseAddresses(addresses)}
}

func parseAddresses(texts []string) (all []netip.Addr) {
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			all = append(all, addr)
		}
	}
	return all
}

// leaves replaces the sets that only include others by those.
func (n *Node) leaves(names []string) (all []envelope.Callers) {
	for _, name := range names {
		if set := n.callers[name]; len(set.Includes) > 0 {
			all = append(all, n.leaves(set.Includes)...)
		} else {
			all = append(all, set)
		}
	}
	return all
}

// A place is one route on one port, as it is reached under one name.
type place struct {
	node     *Node
	route    *envelope.Route
	protocol envelope.Protocol
	port     uint16
	// host is empty for tcp and udp, where the agent learns no name.
	host string
	// own is false for a route that takes the name only because it takes many.
	own bool
}

// places returns those that a target can lead to, which is published under a name. The most usual comes first.
func (n *Node) places(target Target, name string) (all []place) {
	if n.envelope == nil {
		return nil
	}
	seen := map[policy.Port]bool{}
	for _, l := range n.envelope.Listeners {
		port := plan.ListenerPort(l.Protocol, l.Port)
		if seen[port] {
			continue
		}
		seen[port] = true
		for _, p := range n.placesOn(l, target) {
			p.own = n.lists(p.route, name)
			// Any name leads to each TCP port of its node, but only a question about that port means it.
			reachedByName := p.own || p.host != "" && l.GatewayRules
			if target.fits(p.protocol, p.port) && (reachedByName || target.Port != 0) {
				all = append(all, p)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b place) int { return cmp.Compare(a.rank(), b.rank()) })
	return all
}

func (p place) rank() int {
	rank := 2 * slices.Index(protocols, p.protocol)
	if p.port != usualPorts[p.protocol] {
		rank++
	}
	if !p.own {
		rank += 2 * len(protocols)
	}
	return rank
}

// placesOn leaves out the routes that an earlier one hides whole.
func (n *Node) placesOn(l envelope.Listener, target Target) (all []place) {
	if l.Protocol == envelope.ProtocolTCP || l.Protocol == envelope.ProtocolUDP {
		return []place{{node: n, route: n.streams[l.Name], protocol: l.Protocol, port: l.Port}}
	}
	routes := n.index().Routes(l, target.name())
	if target.Request != nil {
		taker := n.index().Match(l, target.name(), target.Request)
		routes = slices.DeleteFunc(routes, func(route *envelope.Route) bool { return route != taker })
	}
	matches := map[string]bool{}
	for _, route := range routes {
		p := place{node: n, route: route, protocol: n.protocolOf(route, l.Port), port: l.Port, host: target.name()}
		if match := fmt.Sprint(route.Match); !matches[match] {
			matches[match] = true
			all = append(all, p)
		}
		if p.takesAll() {
			break
		}
	}
	return all
}

// protocolOf tells https from tls, which may share a port.
func (n *Node) protocolOf(route *envelope.Route, port uint16) envelope.Protocol {
	i := slices.IndexFunc(route.Listeners, func(name string) bool { return n.envelope.Listener(name).Port == port })
	return n.envelope.Listener(route.Listeners[i]).Protocol
}

// lists reports whether a route is meant for a published name.
func (n *Node) lists(route *envelope.Route, name string) bool {
	if len(route.Hosts) > 0 {
		return slices.Contains(route.Hosts, name)
	}
	return slices.ContainsFunc(n.exposesOf(name), func(e v1alpha1.ExposeStatus) bool { return e.Name == route.Target })
}

func (n *Node) exposesOf(name string) []v1alpha1.ExposeStatus {
	return slices.DeleteFunc(slices.Clone(n.Ingress.Status.Exposes), func(e v1alpha1.ExposeStatus) bool {
		return e.DNSName != name && !slices.Contains(e.DNSAliases, name)
	})
}

func (p place) conditional() bool {
	m := p.route.Match
	return m.Method != "" || len(m.Headers)+len(m.Cookies)+len(m.Query) > 0
}

func (p place) takesAll() bool {
	m := p.route.Match
	return !p.conditional() && (m.Path == "" || m.Path == "/" && m.PathType == envelope.PathPrefix)
}

// leadsNowhere is true of the routes that only stand for a refusal or for the paths that do not exist.
func (p place) leadsNowhere() bool {
	return p.route.Status == http.StatusForbidden || p.route.Status == http.StatusNotFound
}

// source is the object that the route comes from.
func (p place) source() string {
	if p.route.Source == (envelope.Source{}) {
		return p.node.source().String()
	}
	return p.route.Source.String()
}

// String is like https:443/admin or tcp:5432.
func (p place) String() string {
	text := fmt.Sprintf("%s:%d", p.protocol, p.port)
	if !p.takesAll() {
		text += p.route.Match.Path
	}
	if p.conditional() {
		text += " (some requests)"
	}
	return text
}

// url is the address of the place, for people.
func (p place) url(target Target) string {
	text := string(p.protocol) + "://" + target.Host
	if p.port != usualPorts[p.protocol] {
		text += fmt.Sprint(":", p.port)
	}
	switch match := p.route.Match; {
	case !p.protocol.IsHTTP():
		return text
	case target.Request != nil:
		return text + target.Request.String()
	case match.PathType == envelope.PathRegex:
		return text + "/"
	}
	return text + "/" + strings.TrimPrefix(p.route.Match.Path, "/")
}
