package tcpproxy

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// The parts of a header of the PROXY protocol, version 2.
const (
	proxySignature = "\r\n\r\n\x00\r\nQUIT\n"
	// proxyLocal is a whole header, for a connection made on nobody's behalf.
	proxyLocal = proxySignature + "\x20\x00\x00\x00"
	// These have the command, the family and the length of the addresses.
	proxyTCP4 = proxySignature + "\x21\x11\x00\x0c"
	proxyTCP6 = proxySignature + "\x21\x21\x00\x24"
)

var errNoAddress = errors.New("the caller's connection has no IP addresses for the PROXY header")

// proxyHeader describes the connection of peer.
func proxyHeader(peer net.Conn) ([]byte, error) {
	src := netconn.AddrPort(peer.RemoteAddr())
	dst := netconn.AddrPort(peer.LocalAddr())
	var header []byte
	switch from, to := src.Addr(), dst.Addr(); {
	case !from.IsValid() || !to.IsValid():
		return nil, errNoAddress
	case from.Is4() && to.Is4():
		header = append(append([]byte(proxyTCP4), from.AsSlice()...), to.AsSlice()...)
	default:
		from16 := from.As16()
		to16 := to.As16()
		header = append(append([]byte(proxyTCP6), from16[:]...), to16[:]...)
	}
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(header, src.Port()), dst.Port()), nil
}

// connect dials the destination on behalf of peer.
func connect(ctx context.Context, d proxy.Destination, peer net.Conn) (net.Conn, error) {
	if !d.ProxyProtocol {
		return d.Dial(ctx)
	}
	header, err := proxyHeader(peer)
	if err != nil {
		return nil, err
	}
	backend, err := d.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := backend.Write(header); err != nil {
		netconn.Reset(backend)
		return nil, fmt.Errorf("send the PROXY header: %w", err)
	}
	return backend, nil
}

// ProbeProxyProtocol checks a backend that expects the PROXY protocol. It
// sends the LOCAL header that is meant for health checks, so that the backend
// sees no protocol error.
func ProbeProxyProtocol(ctx context.Context, dial proxy.DialFunc, address string) (envelope.Probe, error) {
	ctx, cancel := context.WithTimeout(ctx, upstream.ConnectTimeout)
	defer cancel()
	conn, err := upstream.Plain(dial, address).Open(ctx)
	if err != nil {
		return envelope.ProbeUnreachable, err
	}
	defer conn.Close()
	if _, err := conn.Write([]byte(proxyLocal)); err != nil {
		return envelope.ProbeUnreachable, fmt.Errorf("send the PROXY header: %w", err)
	}
	return envelope.ProbeReachable, nil
}
