package node

import (
	"context"
	"net"
	"strings"
	"time"

	"tailscale.com/net/ktimeout"
	"tailscale.com/net/netx"
)

// controlSilence is how long the control server's host may leave packets, or
// keepalive probes, unanswered.
const controlSilence = 25 * time.Second

// boundControlSilence has the kernel end a connection to the control server that
// has gone silent. tsnet would keep it: when the path returns, both ends are deep
// in TCP's backoff, and the node stays deaf to a new policy for up to two minutes.
func (n *Node) boundControlSilence() {
	dialer := net.Dialer{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: controlSilence * 3 / 5, Interval: controlSilence / 5, Count: 2},
		Control:         ktimeout.UserTimeout(controlSilence),
	}
	*unexported[netx.DialFunc](n.sys.Dialer.Get(), "sysDialForTest") = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(network, "tcp") {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return dialer.DialContext(ctx, network, address)
	}
}
