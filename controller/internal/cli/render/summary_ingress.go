package render

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/envelope"
)

// source writes the details of an Ingress or a Service: its part of each node that it uses.
func (s *summary) source(t translator.Translation) {
	for _, node := range s.translated.Nodes {
		in := s.ingresses[node.Ref()]
		if in == nil || !slices.Contains(t.Nodes, node.Name) {
			continue
		}
		s.line("becomes", title(in.Ref)+note(node.Wanted.Spec.Suspend, "suspended"))
		s.ingress(in, t.Source)
		s.policyEntries(in.Ref)
	}
	for _, warning := range t.Warnings {
		s.line("warning", warning.Message)
	}
}

// ingress writes a node, with the routes that come from one object.
func (s *summary) ingress(in *plan.Ingress, source plan.Ref) {
	if in.Workload() == nil {
		return
	}
	s.replicas(&in.Agent)
	e := in.Workload().Envelope
	var hosts []string
	redirects := false
	for _, route := range e.Routes {
		if route.Source != (envelope.Source{Kind: source.Kind, Namespace: source.Namespace, Name: source.Name}) {
			continue
		}
		hosts = append(hosts, in.HostsOf(route)...)
		switch listener := e.Listener(route.Listeners[0]); {
		case route.Status == http.StatusNotFound:
		case listener.Protocol == envelope.ProtocolHTTP && route.Filters.Redirect != nil &&
			*route.Filters.Redirect == toHTTPS(route.Filters.Redirect.Port):
			redirects = true
		default:
			s.route(in, listener, route)
		}
	}
	if redirects {
		s.line("redirects", "port 80 to HTTPS")
	}
	s.certificates(in, hosts)
	s.unanswered(in, slices.Compact(slices.Sorted(slices.Values(hosts))))
}

func toHTTPS(port uint16) envelope.Redirect {
	return envelope.Redirect{Status: http.StatusPermanentRedirect, Scheme: "https", Port: port}
}

func (s *summary) route(in *plan.Ingress, listener envelope.Listener, route envelope.Route) {
	outcome := outcomeOf(in, route)
	outcome += note(route.Filters.Rewrite.Path != "", "rewritten to "+route.Filters.Rewrite.Path)
	outcome += note(route.ProxyProtocol, "with PROXY v2")
	outcome += note(route.IdentityHeaders, "with identity headers")
	outcome += note(route.Restricted, "only for its own allowFrom")
	hosts := in.HostsOf(route)
	if !listener.Protocol.IsHTTP() {
		host := cmp.Or(cmp.Or(hosts...), in.Hostname)
		s.line("serves", fmt.Sprintf("%s://%s:%d -> %s", listener.Protocol, host, listener.Port, outcome))
		return
	}
	for _, host := range hosts {
		s.line("serves", fmt.Sprintf("%s://%s%s -> %s", listener.Protocol, host, matchText(route.Match), outcome))
	}
}

func matchText(match envelope.Match) string {
	text := match.Path
	switch match.PathType {
	case envelope.PathPrefix:
		text = strings.TrimSuffix(text, "/")
	case envelope.PathExact, envelope.PathRegex:
		text = strings.TrimPrefix(text, "(?i)") + " (" + string(match.PathType) + ")"
	}
	for _, header := range match.Headers {
		text += fmt.Sprintf(" with the header %s: %s", header.Name, header.Value)
	}
	for _, cookie := range match.Cookies {
		text += fmt.Sprintf(" with the cookie %s=%s", cookie.Name, cookie.Value)
	}
	return text
}

func outcomeOf(in *plan.Ingress, route envelope.Route) string {
	if to := route.Filters.Redirect; to != nil {
		return fmt.Sprintf("%d to %s", to.Status, cmp.Or(to.URL, to.Scheme+"://"+to.Host))
	}
	if route.Status != 0 {
		return fmt.Sprintf("%d %s", route.Status, http.StatusText(int(route.Status)))
	}
	var backends []string
	for _, ref := range route.Backends {
		backend := in.Backend(ref.Name)
		text := backend.Label + note(backend.HTTP2, "in HTTP/2")
		if backend.TLS != nil {
			text += ", over TLS as " + backend.TLS.ServerName
		}
		if len(route.Backends) > 1 {
			text += fmt.Sprintf(" (weight %d)", ref.Weight)
		}
		backends = append(backends, text)
	}
	return strings.Join(backends, " or ")
}

// certificates names the Secrets that the hosts have theirs from.
func (s *summary) certificates(in *plan.Ingress, hosts []string) {
	var lines []string
	for _, c := range in.Certificates {
		line := "Secret " + c.Secret.Name
		if c.Issuer != nil {
			line += fmt.Sprintf(", from the %s %s", cmp.Or(c.Issuer.Kind, "Issuer"), c.Issuer.Name)
		}
		used := slices.ContainsFunc(c.Names, func(name string) bool { return slices.Contains(hosts, name) })
		if used && !slices.Contains(lines, line) {
			lines = append(lines, line)
			s.line("tls", line)
		}
	}
}

// unanswered warns of names outside the routers' zones. With no router in the input, or with a
// hosts file, something else may answer them.
func (s *summary) unanswered(in *plan.Ingress, names []string) {
	tailnet := s.tailnets[in.Ref]
	if tailnet == nil || tailnet.Spec.DNS.HostsConfigMap != "" || len(s.zones[tailnet.Name]) == 0 {
		return
	}
	zones := slices.Concat(s.zones[tailnet.Name], plan.DomainNames(tailnet.Spec.DNS))
	if outside := plan.OutsideZones(names, zones); len(outside) > 0 {
		s.line("warning", fmt.Sprintf("no router has a zone for %s; see their dns.zone and dns.aliasZones",
			strings.Join(outside, ", ")))
	}
}
