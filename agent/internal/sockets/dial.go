package sockets

import (
	"context"
	"net"

	"github.com/tailmoor/tailmoor/proxy"
)

// Dialer returns a function that dials with dial, or if that is nil on the host's
// network, and whose connections join the set.
func (s *Set) Dialer(dial proxy.DialFunc) proxy.DialFunc {
	if dial == nil {
		dial = new(portRecycler).dial
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		if err == nil {
			s.Add(c)
		}
		return c, err
	}
}
