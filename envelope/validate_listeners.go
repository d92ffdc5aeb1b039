package envelope

import (
	"fmt"
	"strconv"
)

func (p *problems) listeners(listeners []Listener, certificates map[string]string) map[string]Listener {
	byName := map[string]Listener{}
	names := map[string]string{}
	ports := map[string]string{}
	hostnames := map[string]string{}
	firstOnPort := map[string]Listener{}
	for i, l := range listeners {
		path := fmt.Sprintf("listeners[%d]", i)
		p.listener(path, l, certificates)
		p.unique(names, path+".name", l.Name)
		port := strconv.Itoa(int(l.Port))
		if l.Protocol == ProtocolUDP {
			port += "/udp"
		}
		if !firstOnPort[port].sharesPortWith(l) {
			p.unique(ports, path+".port", port)
			firstOnPort[port] = l
		}
		if l.GatewayRules {
			p.unique(hostnames, path+".hostname", l.Hostname+":"+port)
		}
		byName[l.Name] = l
	}
	return byName
}

func (l Listener) sharesPortWith(other Listener) bool {
	plain := l.Protocol == ProtocolHTTP && other.Protocol == ProtocolHTTP
	return l.GatewayRules && other.GatewayRules && (plain || l.Protocol.hasSNI() && other.Protocol.hasSNI())
}

func (p Protocol) hasSNI() bool { return p == ProtocolHTTPS || p == ProtocolTLS }

func (p *problems) listener(path string, l Listener, certificates map[string]string) {
	p.name(path+".name", l.Name)
	p.port(path+".port", l.Port)
	switch {
	case l.Protocol.IsHTTP(), l.Protocol == ProtocolTLS:
		p.references(path+".certificates", l.Certificates, certificates, "certificates")
	case l.Protocol != ProtocolTCP && l.Protocol != ProtocolUDP:
		p.add(path+".protocol", "%q is none of http, https, tls, tcp and udp", l.Protocol)
	case len(l.Certificates) > 0:
		p.add(path+".certificates", "is only for http, https and tls listeners")
	case l.Hostname != "":
		p.add(path+".hostname", "is only for http, https and tls listeners")
	}
	if !l.GatewayRules && (l.Protocol == ProtocolTLS || l.Hostname != "" || l.ClientCA != nil) {
		p.add(path+".gatewayRules", "is required with hostname, clientCA and the protocol tls")
	}
	if l.Hostname != "" {
		p.hostPattern(path+".hostname", l.Hostname)
	}
	if l.Passthrough && (l.Protocol != ProtocolTLS || len(l.Certificates) > 0) {
		p.add(path+".passthrough", "is only for a tls listener without certificates")
	}
	if l.ClientCA != nil {
		p.required(path+".clientCA.caFile", l.ClientCA.CAFile)
		if l.Protocol != ProtocolHTTPS {
			p.add(path+".clientCA", "is only for https listeners")
		}
	}
}

func (p *problems) holders(e *Envelope) {
	if len(e.Listeners) == 0 && (len(e.Holders) > 0 || e.TrustedNamespace != "") {
		p.add("listeners", "is required with holders and trustedNamespace")
	}
	if e.TrustedNamespace != "" {
		p.label("trustedNamespace", e.TrustedNamespace)
	}
	for i, holder := range e.Holders {
		path := fmt.Sprintf("holders[%d]", i)
		p.label(path+".namespace", holder.Namespace)
		p.hostPatterns(path+".hosts", holder.Hosts)
	}
}
