package render

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/envelope"
)

// source writes the details of an object of a standard kind: its part of each node that it uses.
func (s *summary) source(t translator.Translation) {
	for _, node := range s.translated.Nodes {
		in := s.ingresses[node.Ref()]
		if in == nil || !slices.Contains(t.Nodes, node.Name) {
			continue
		}
		if gateway, _ := plan.SourceOf(node.Wanted); in.Gateway != nil && gateway != t.Source {
			s.line("uses", title(gateway))
			s.routes(in, t.Source)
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
	if in.Gateway == nil {
		s.routes(in, source)
		return
	}
	for _, l := range in.Gateway.Listeners {
		s.line("listens", fmt.Sprintf("%s://%s:%d", l.Protocol, cmp.Or(l.Hostname, "*"), l.Port))
	}
}

func (s *summary) routes(in *plan.Ingress, source plan.Ref) {
	if in.Workload() == nil {
		return
	}
	e := in.Workload().Envelope
	var hosts []string
	redirects := false
	for _, route := range e.Routes {
		if route.Source != (envelope.Source{Kind: source.Kind, Namespace: source.Namespace, Name: source.Name}) {
			continue
		}
		hosts = append(hosts, in.HostsOf(route)...)
		for _, name := range route.Listeners {
			switch listener := e.Listener(name); {
			case route.Status == http.StatusNotFound:
			case listener.Protocol == envelope.ProtocolHTTP && listener.Port == httpPort && leadsToHTTPS(route):
				redirects = true
			default:
				s.route(in, listener, route)
			}
		}
	}
	if redirects {
		s.line("redirects", "port 80 to HTTPS")
	}
	s.certificates(in, hosts)
	s.unanswered(in, slices.Compact(slices.Sorted(slices.Values(hosts))))
}

const httpPort, httpsPort = 80, 443

func leadsToHTTPS(route envelope.Route) bool {
	to := ptr.Deref(route.Filters.Redirect, envelope.Redirect{})
	to.Port = 0
	return to == plan.ToHTTPS
}

func (s *summary) route(in *plan.Ingress, listener envelope.Listener, route envelope.Route) {
	outcome := outcomeOf(in, route)
	outcome += note(route.Filters.Rewrite.Path != "", "rewritten to "+route.Filters.Rewrite.Path)
	outcome += note(route.Filters.Rewrite.Prefix != "", "with the prefix "+route.Filters.Rewrite.Prefix)
	for _, mirror := range route.Filters.Mirrors {
		outcome += ", mirrored to " + in.Backend(mirror.Backend).Label
	}
	outcome += note(route.ProxyProtocol, "with PROXY v2")
	outcome += note(route.IdentityHeaders, "with identity headers")
	outcome += note(route.Restricted, "only for its own allowFrom")
	hosts := in.HostsOf(route)
	if !listener.Protocol.IsHTTP() {
		host := cmp.Or(cmp.Or(hosts...), in.Hostname)
		s.line("serves", fmt.Sprintf("%s://%s:%d -> %s", listener.Protocol, host, listener.Port, outcome))
		return
	}
	if len(hosts) == 0 && in.Gateway != nil {
		hosts = []string{"*"}
	}
	for _, host := range hosts {
		if listener.Port != httpPort && listener.Port != httpsPort {
			host += fmt.Sprint(":", listener.Port)
		}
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
	for _, parameter := range match.Query {
		text += fmt.Sprintf(" with the parameter %s=%s", parameter.Name, parameter.Value)
	}
	if match.Method != "" {
		text += " with the method " + match.Method
	}
	for _, cookie := range match.Cookies {
		text += fmt.Sprintf(" with the cookie %s=%s", cookie.Name, cookie.Value)
	}
	return text
}

// targetText has a star for each part that stays as in the request.
func targetText(to envelope.Redirect) string {
	text := cmp.Or(to.Scheme, "*") + "://" + cmp.Or(to.Host, "*")
	if to.Port != 0 {
		text += fmt.Sprint(":", to.Port)
	}
	return text + cmp.Or(to.Path, to.Prefix)
}

func outcomeOf(in *plan.Ingress, route envelope.Route) string {
	if to := route.Filters.Redirect; to != nil {
		return fmt.Sprintf("%d to %s", to.Status, cmp.Or(to.URL, targetText(*to)))
	}
	if route.Status != 0 {
		return fmt.Sprintf("%d %s", route.Status, http.StatusText(int(route.Status)))
	}
	var backends []string
	for _, ref := range route.Backends {
		backend := plan.Backend{Label: http.StatusText(int(ref.Status))}
		if ref.Name != "" {
			backend = in.Backend(ref.Name)
		}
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
		if c.BuiltIn {
			line = "from the built-in CA"
		} else if c.Issuer != nil {
			line += fmt.Sprintf(", from the %s %s", plan.IssuerKind(c.Issuer), c.Issuer.Name)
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
	if outside := plan.OutsideZones(plan.OutsideMagicDNS(tailnet.Spec.DNS, names), zones); len(outside) > 0 {
		s.line("warning", fmt.Sprintf("no router has a zone for %s; see their dns.zone and dns.aliasZones",
			strings.Join(outside, ", ")))
	}
}
