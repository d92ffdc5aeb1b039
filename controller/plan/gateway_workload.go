package plan

import (
	"net/netip"

	"github.com/tailmoor/tailmoor/envelope"
)

// GatewayWorkload is what runs a gateway.
type GatewayWorkload struct {
	Envelope envelope.Envelope
}

func (w *GatewayWorkload) objects() []Object { return nil }

const dirDNS = "/etc/tailmoor/dns"

func (p *planner) buildGateways() {
	for _, gw := range p.gateways {
		if !gw.serving() {
			continue
		}
		e := envelope.Envelope{
			Node:    envelope.Node{Hostname: gw.Hostname, State: envelope.State{Secret: gw.Ref.Name + "-state"}},
			Gateway: &envelope.Gateway{Routes: gw.Routes, DNS: gw.dns()},
		}
		if _, gw.Problem = p.configFiles(&e); !gw.Problem.Exists() {
			gw.Workload = &GatewayWorkload{Envelope: e}
		}
	}
}

func (gw *gateway) dns() *envelope.DNS {
	spec := gw.object.Spec.DNS
	dns := &envelope.DNS{
		Zone: spec.Zone, Listen: ":5353", Addresses: gw.fixedDNSAddresses(), AliasZones: spec.AliasZones,
		HostsFile: dirDNS + "/hosts", LocalHostsFile: dirDNS + "/local-hosts",
	}
	// An address that is absent stays the zero value.
	dns.WildcardAddress, _ = netip.ParseAddr(spec.WildcardAddress)
	for _, record := range spec.StaticRecords {
		addr, _ := netip.ParseAddr(record.Address)
		dns.Records = append(dns.Records, envelope.Record{Name: record.Name, Address: addr, Target: record.Target})
	}
	for _, zone := range spec.ExtraZones {
		dns.ExtraZones = append(dns.ExtraZones, envelope.ExtraZone{Zone: zone.Zone, Upstreams: zone.Upstreams})
	}
	return dns
}
