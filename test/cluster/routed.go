//go:build e2e

package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/stock"
)

// RoutedHost is a machine on a network of its own, which Pods and tests reach through the node. It
// runs the servers of package echo and answers pings.
type RoutedHost struct {
	*echo.Client
	Address netip.Addr
	Network netip.Prefix
	// Namespace is for further listeners or programs on the host.
	Namespace *netns.Namespace
}

// RoutedHost adds a host on a new network.
func (c *Cluster) RoutedHost(t testing.TB) *RoutedHost {
	t.Helper()
	network, err := netip.ParsePrefix(fmt.Sprintf("10.210.%d.0/24", c.node.networks.Add(1)))
	check(t, err)
	router := network.Addr().Next()
	host := &RoutedHost{Address: router.Next(), Network: network, Namespace: netns.New(t)}
	host.Client = echo.NewClient(host.Address.String())
	netns.Join(t, netns.Self(t).End(router.String()+"/24"), host.Namespace.End(host.Address.String()+"/24"))
	host.Namespace.IP(t, "route", "add", "default", "via", router.String())

	var server *echo.Server
	check(t, host.Namespace.Do(func() (err error) {
		server, err = echo.Start(host.Address.String(), host.Address.String(), host.Namespace.Dial)
		return err
	}))
	c.cleanup(t, func(context.Context) error { return server.Close() })
	return host
}

// Laptop returns a host on a new network, which a stock tailscaled has joined to the tailnet as a user's device.
func (c *Cluster) Laptop(t testing.TB, tn *Tailnet, user string) *netns.Namespace {
	t.Helper()
	host := c.RoutedHost(t).Namespace
	stock.Start(t, tn.Tailnet, host, user, "laptop")
	return host
}
