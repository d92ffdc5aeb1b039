//go:build !linux

package link

import "net"

// NewSocket returns nil, since only Linux has calls for batches.
func NewSocket(*net.UDPConn) Batcher { return nil }
