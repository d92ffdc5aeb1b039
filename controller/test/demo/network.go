package demo

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/tailmoor/tailmoor/controller/test/demo/internal/echo"
	"github.com/tailmoor/tailmoor/envelope"
)

// hostNetwork is all that one agent finds on its own side: the cluster's Services, or a site's hosts.
// Only what the user named for it is really dialled.
type hostNetwork struct {
	echo *echo.Service
	// backends are keyed by their address in the envelope.
	backends map[string]*backend
	// upstreams are the resolvers to which a router forwards.
	upstreams map[netip.AddrPort]bool
}

type backend struct {
	name    string // service.namespace:port
	address string // from --backend; empty for the echo service
	// tls lets the echo service prove the names that the exposes expect of it.
	tls *tls.Config
}

// backendName is service.namespace:port, for an address that the plan made.
func backendName(b envelope.Backend) string {
	host, port, _ := net.SplitHostPort(b.Address)
	labels := strings.SplitN(host, ".", 3)
	return labels[0] + "." + labels[1] + ":" + port
}

func newHostNetwork(service *echo.Service, e envelope.Envelope) *hostNetwork {
	n := &hostNetwork{echo: service, backends: map[string]*backend{}, upstreams: map[netip.AddrPort]bool{}}
	if e.Gateway == nil || e.Gateway.DNS == nil {
		return n
	}
	for _, zone := range e.Gateway.DNS.ExtraZones {
		for _, text := range zone.Upstreams {
			if upstream, err := envelope.ParseUpstream(text); err == nil {
				n.upstreams[upstream] = true
			}
		}
	}
	return n
}

func (n *hostNetwork) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if b := n.backends[address]; b != nil {
		if b.address != "" {
			return new(net.Dialer).DialContext(ctx, network, b.address)
		}
		if network == "udp" {
			return n.echo.DialUDP(ctx)
		}
		return n.echo.DialTCP(ctx, b.name, b.tls)
	}
	if upstream, err := netip.ParseAddrPort(address); err == nil && n.upstreams[upstream] {
		if !upstream.Addr().IsLoopback() {
			return nil, errors.New("the demo asks no resolver beyond this machine")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	switch network {
	case "tcp":
		return n.echo.DialTCP(ctx, "the routed host "+address, nil)
	case "udp", "ping":
		return n.echo.DialUDP(ctx)
	}
	return nil, fmt.Errorf("the demo has no %s network", network)
}
