//go:build !unix

package h1

import "net"

// newKernel returns nil: this system has no read that never waits.
func newKernel(net.Conn) kernel { return nil }
