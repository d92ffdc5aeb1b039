//go:build !unix

package h1

import "net"

// kernelPoll returns nil: this system has no read that never waits.
func kernelPoll(net.Conn) func([]byte) (int, error) { return nil }
