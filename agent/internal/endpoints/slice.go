package endpoints

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/balance"
)

// serviceLabel names the Service that a slice belongs to.
const serviceLabel = "kubernetes.io/service-name"

// sliceObject is the part of an EndpointSlice that is read.
type sliceObject struct {
	Metadata struct {
		UID             string            `json:"uid"`
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels"`
	} `json:"metadata"`
	Ports     []slicePort      `json:"ports"`
	Endpoints []endpointObject `json:"endpoints"`
}

type slicePort struct {
	Name string `json:"name"`
	Port uint16 `json:"port"`
}

type endpointObject struct {
	// Only the first of Addresses has a meaning.
	Addresses []string `json:"addresses"`
	// Ready and Serving are true if they are absent.
	Conditions struct {
		Ready       *bool `json:"ready"`
		Serving     *bool `json:"serving"`
		Terminating bool  `json:"terminating"`
	} `json:"conditions"`
	TargetRef struct {
		UID string `json:"uid"`
	} `json:"targetRef"`
}

// slice is what is kept of an EndpointSlice.
type slice struct {
	service   string
	ports     []slicePort
	endpoints []endpoint
}

// endpoint is one that is ready, or that is terminating and still serves.
type endpoint struct {
	address     netip.Addr
	key         string
	terminating bool
}

// Identity implements [kube.Object].
func (o sliceObject) Identity() (uid, resourceVersion string) {
	return o.Metadata.UID, o.Metadata.ResourceVersion
}

// Summary implements [kube.Object].
func (o sliceObject) Summary() *slice {
	s := &slice{service: o.Metadata.Labels[serviceLabel], ports: o.Ports}
	for _, e := range o.Endpoints {
		usable := e.Conditions.Ready
		if e.Conditions.Terminating {
			usable = e.Conditions.Serving
		}
		if len(e.Addresses) == 0 || usable != nil && !*usable {
			continue
		}
		// A slice of the type FQDN has no addresses.
		if address, err := netip.ParseAddr(e.Addresses[0]); err == nil {
			key := affinityKey(cmp.Or(e.TargetRef.UID, o.Metadata.UID), address)
			s.endpoints = append(s.endpoints, endpoint{address, key, e.Conditions.Terminating})
		}
	}
	return s
}

// affinityKey is the same for every agent. A hash of the address alone could be
// undone by trying all addresses, but a client cannot guess the UID.
func affinityKey(uid string, address netip.Addr) string {
	sum := sha256.Sum256([]byte(uid + " " + address.String()))
	return hex.EncodeToString(sum[:16])
}

// port returns the number that the slice's endpoints serve a Service's port on, or 0.
func (s *slice) port(service envelope.Service) uint16 {
	if len(s.ports) == 0 {
		return service.Port
	}
	for _, p := range s.ports {
		if p.Name == service.PortName {
			return cmp.Or(p.Port, service.Port)
		}
	}
	return 0
}

// usable returns the endpoints to use among a Service's slices, and whether they
// are ready ones. It takes one address family, so that no Pod counts twice.
func usable(service envelope.Service, all []*slice) (endpoints []balance.Endpoint, ready bool) {
	type class struct{ terminating, ipv6 bool }
	byClass := map[class][]balance.Endpoint{}
	for _, s := range all {
		port := s.port(service)
		for i := 0; port != 0 && i < len(s.endpoints); i++ {
			e := s.endpoints[i]
			c := class{terminating: e.terminating, ipv6: e.address.Is6()}
			address := netip.AddrPortFrom(e.address, port).String()
			byClass[c] = append(byClass[c], balance.Endpoint{Address: address, Key: e.key})
		}
	}
	for _, c := range []class{{}, {ipv6: true}, {terminating: true}, {terminating: true, ipv6: true}} {
		if endpoints = byClass[c]; len(endpoints) > 0 {
			slices.SortFunc(endpoints, func(a, b balance.Endpoint) int {
				return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Key, b.Key))
			})
			// An endpoint is in two slices while it moves between them.
			sameAddress := func(a, b balance.Endpoint) bool { return a.Address == b.Address }
			return slices.CompactFunc(endpoints, sameAddress), !c.terminating
		}
	}
	return nil, false
}
