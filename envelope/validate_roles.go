package envelope

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (p *problems) ingress(e *Envelope) {
	names := map[string]string{}
	ports := map[string]string{}
	hosts := map[string]string{}
	if e.RedirectHTTP {
		ports["80"] = "redirectHTTP"
	}
	var web []Target
	for i, t := range e.Targets {
		path := fmt.Sprintf("targets[%d]", i)
		p.target(path, t)
		p.unique(names, path+".name", t.Name)
		switch {
		case t.Mode == ModeUDP:
			p.unique(ports, path+".port", strconv.Itoa(int(t.Port))+"/udp")
		case t.Mode != ModeHTTP || len(web) == 0:
			p.unique(ports, path+".port", strconv.Itoa(int(t.Port)))
		case t.Port != web[0].Port:
			p.add(path+".port", "all http targets share one port, and the first has %d", web[0].Port)
		case t.DNSName == "" || web[0].DNSName == "":
			p.add(path+".dnsName", "several http targets need version 3 and a dnsName each")
		}
		if t.Mode == ModeHTTP {
			web = append(web, t)
			p.hosts(path, t, e.CertificateDNSNames, hosts)
		}
	}
	for i, name := range e.CertificateDNSNames {
		p.dnsName(fmt.Sprintf("certificateDNSNames[%d]", i), name)
	}
	switch {
	case len(web) > 0 && e.TLS == nil:
		p.add("tls", "is required with an http target")
	case len(web) > 0:
		p.required("tls.certFile", e.TLS.CertFile)
		p.required("tls.keyFile", e.TLS.KeyFile)
	case e.TLS != nil:
		p.add("tls", "is only for http targets")
	case len(e.CertificateDNSNames) > 0:
		p.add("certificateDNSNames", "is only for http targets")
	case e.RedirectHTTP:
		p.add("redirectHTTP", "is only for http targets")
	}
}

func (p *problems) target(path string, t Target) {
	p.label(path+".name", t.Name)
	p.port(path+".port", t.Port)
	if !t.RoutesOnly {
		p.targetBackend(path+".backend", t.Backend)
	} else if t.Backend != (Backend{}) || len(t.Routes) == 0 {
		p.add(path+".routesOnly", "needs routes, and no backend")
	}
	if t.ProxyProtocol && t.Mode != ModeTCP {
		p.add(path+".proxyProtocol", "is only for tcp targets")
	}
	switch t.Mode {
	case ModeHTTP:
		p.routes(path, t.Routes)
	case ModeTCP, ModeUDP:
		httpOnly := func(field string, set bool) {
			if set {
				p.add(path+"."+field, "is only for http targets")
			}
		}
		httpOnly("backend.tls", t.Backend.TLS != nil)
		httpOnly("backend.http2", t.Backend.HTTP2)
		httpOnly("timeouts", t.Timeouts != Timeouts{})
		httpOnly("dnsName", t.DNSName != "")
		httpOnly("dnsAliases", len(t.DNSAliases) > 0)
		httpOnly("routes", len(t.Routes) > 0)
		httpOnly("identityHeaders", t.IdentityHeaders)
		httpOnly("restricted", t.Restricted)
	default:
		p.add(path+".mode", "%q is none of tcp, udp and http", t.Mode)
	}
}

func (p *problems) targetBackend(path string, b Backend) {
	p.backend(path, b)
	if b.Name != "" || b.Service != nil || b.Affinity != nil || b.Revocable {
		p.add(path, "name, service, affinity and revocable are only for the entries of backends")
	}
	if b.Kubernetes != nil {
		p.add(path+".kubernetes", "is only for the entries of backends")
	}
}

func (p *problems) backend(path string, b Backend) {
	if host, ok := splitAddress(b.Address); !ok || !isHost(strings.ToLower(strings.TrimSuffix(host, "."))) {
		p.add(path+".address", "%q is not host:port", b.Address)
	}
	if b.TLS == nil {
		return
	}
	if !isHost(b.TLS.ServerName) {
		p.add(path+".tls.serverName", "%q is not a lower-case DNS name or an IP address", b.TLS.ServerName)
	}
	if !b.TLS.SystemRoots {
		p.required(path+".tls.caFile", b.TLS.CAFile)
	} else if b.TLS.CAFile != "" {
		p.add(path+".tls.systemRoots", "takes the place of caFile")
	}
	for i, name := range b.TLS.AltNames {
		uri, err := url.Parse(name)
		if isURI := err == nil && uri.IsAbs() && isVisible(name); !isURI && !isDNSName(strings.TrimPrefix(name, "*.")) {
			p.add(fmt.Sprintf("%s.tls.altNames[%d]", path, i), "%q is neither a lower-case DNS name nor a URI", name)
		}
	}
	if client := b.TLS.Client; client != nil {
		p.required(path+".tls.client.certFile", client.CertFile)
		p.required(path+".tls.client.keyFile", client.KeyFile)
	}
}

// pathPattern admits the paths that need no escape and have one reading.
var pathPattern = regexp.MustCompile(`^(/[-A-Za-z0-9._~!$&'()*+,=:@]+)*/?$`)

func (p *problems) literalPath(path, value string) {
	segments := strings.Split(value, "/")
	hasDots := slices.Contains(segments, ".") || slices.Contains(segments, "..")
	if value == "" || hasDots || !pathPattern.MatchString(value) {
		p.add(path, "%q is not a path such as /api/v1, without escapes, semicolons, dot segments or empty ones", value)
	}
}

func (p *problems) routes(target string, routes []PathRoute) {
	seen := map[string]string{}
	for i, route := range routes {
		path := fmt.Sprintf("%s.routes[%d]", target, i)
		p.literalPath(path+".path", route.Path)
		switch route.PathType {
		case PathPrefix:
			p.unique(seen, path+".path", "prefix "+strings.TrimSuffix(route.Path, "/")+"/")
		case PathExact:
			p.unique(seen, path+".path", "exact "+route.Path)
		default:
			p.add(path+".pathType", "%q is neither prefix nor exact", route.PathType)
		}
		p.targetBackend(path+".backend", route.Backend)
	}
}

func (p *problems) hosts(path string, t Target, covered []string, seen map[string]string) {
	host := func(path, name string) {
		p.dnsName(path, name)
		p.unique(seen, path, name)
		if !slices.Contains(covered, name) {
			p.add(path, "%q is missing from certificateDNSNames", name)
		}
	}
	if t.DNSName != "" {
		host(path+".dnsName", t.DNSName)
	} else if len(t.DNSAliases) > 0 {
		p.add(path+".dnsName", "is required with dnsAliases")
	}
	for i, alias := range t.DNSAliases {
		host(fmt.Sprintf("%s.dnsAliases[%d]", path, i), alias)
	}
}

func (p *problems) egress(e *Egress) {
	if len(e.Targets) == 0 {
		p.add("egress.targets", "is required")
	}
	for i, namespace := range e.ConsumerNamespaces {
		p.label(fmt.Sprintf("egress.consumerNamespaces[%d]", i), namespace)
	}
	names := map[string]string{}
	listens := map[string]string{}
	for i, t := range e.Targets {
		path := fmt.Sprintf("egress.targets[%d]", i)
		p.label(path+".name", t.Name)
		p.unique(names, path+".name", t.Name)
		p.listen(path+".listen", t.Listen)
		if t.UDP {
			p.unique(listens, path+".listen", t.Listen+"/udp")
		} else {
			p.unique(listens, path+".listen", t.Listen)
		}
		p.port(path+".port", t.Port)
		if !isHost(t.Address) {
			p.add(path+".address", "%q is not one IP address or a lower-case DNS name", t.Address)
		}
		if t.Tag != "" && !strings.HasPrefix(t.Tag, "tag:") {
			p.add(path+".tag", "%q does not look like tag:name", t.Tag)
		}
	}
}

// The ranges from which a tailnet's nodes get their addresses.
var tailnetRanges = []netip.Prefix{
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("fd7a:115c:a1e0::/48"),
}

func (p *problems) gateway(g *Gateway) {
	if len(g.Routes) == 0 && g.DNS == nil {
		p.add("gateway", "needs routes or dns")
	}
	for i, route := range g.Routes {
		switch path := fmt.Sprintf("gateway.routes[%d]", i); {
		case !p.prefix(path, route):
		case route.Bits() == 0:
			p.add(path, "a gateway is not an exit node")
		case slices.ContainsFunc(tailnetRanges, route.Overlaps):
			p.add(path, "%s overlaps the tailnet's own addresses", route)
		}
	}
	if g.DNS != nil {
		p.dns(g.DNS, g.Routes)
		p.records(g.DNS)
	}
}

func (p *problems) dns(d *DNS, routes []netip.Prefix) {
	zones := map[string]string{}
	zone := func(path, name string) {
		p.dnsName(path, name)
		p.unique(zones, path, name)
	}
	zone("gateway.dns.zone", d.Zone)
	if d.Listen != "" {
		p.listen("gateway.dns.listen", d.Listen)
	}
	for i, addr := range d.Addresses {
		if !slices.ContainsFunc(routes, func(route netip.Prefix) bool { return route.Contains(addr) }) {
			p.add(fmt.Sprintf("gateway.dns.addresses[%d]", i), "%s lies in none of gateway.routes", addr)
		}
	}
	for i, alias := range d.AliasZones {
		zone(fmt.Sprintf("gateway.dns.aliasZones[%d]", i), alias)
	}
	for i, domain := range d.Domains {
		p.dnsName(fmt.Sprintf("gateway.dns.domains[%d]", i), domain)
	}
	for i, extra := range d.ExtraZones {
		path := fmt.Sprintf("gateway.dns.extraZones[%d]", i)
		zone(path+".zone", extra.Zone)
		if len(extra.Upstreams) == 0 {
			p.add(path+".upstreams", "is required")
		}
		for j, upstream := range extra.Upstreams {
			if parsed, err := ParseUpstream(upstream); err != nil || parsed.Port() == 0 {
				p.add(
					fmt.Sprintf("%s.upstreams[%d]", path, j),
					"%q is not an IP address with an optional port",
					upstream,
				)
			}
		}
	}
}

func (p *problems) records(d *DNS) {
	count := map[string]int{}
	for _, r := range d.Records {
		count[r.Name]++
	}
	for i, r := range d.Records {
		path := fmt.Sprintf("gateway.dns.records[%d]", i)
		p.dnsName(path+".name", r.Name)
		switch {
		case r.Name != d.Zone && !strings.HasSuffix(r.Name, "."+d.Zone):
			p.add(
				path+".name",
				"%q is not in the zone %s; write it in full, or from version %d on relative to the zone",
				r.Name,
				d.Zone,
				relativeNamesSince,
			)
		case r.Address.IsValid() == (r.Target != ""):
			p.add(path, "exactly one of address and target is required")
		case r.Target == "":
		case r.Name == d.Zone || count[r.Name] > 1:
			p.add(path+".target", "a CNAME must be the only record of %s, and not at the top of the zone", r.Name)
		default:
			p.dnsName(path+".target", r.Target)
		}
	}
}
