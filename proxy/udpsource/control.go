package udpsource

import (
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// Socket is a [*net.UDPConn], or a type that embeds one.
type Socket interface {
	net.PacketConn
	net.Conn
}

// Enable makes a socket report where each datagram was sent, in a control message.
// It is false if the socket has only one address, or cannot do that.
func Enable(socket Socket) bool {
	if local, ok := socket.LocalAddr().(*net.UDPAddr); !ok || !local.IP.IsUnspecified() {
		return false
	}
	// A socket of both families needs both, and one of them may be refused.
	err4 := ipv4.NewPacketConn(socket).SetControlMessage(ipv4.FlagDst, true)
	err6 := ipv6.NewPacketConn(socket).SetControlMessage(ipv6.FlagDst, true)
	return err4 == nil || err6 == nil
}

// NewBuffer returns a buffer for the control message of one datagram.
func NewBuffer() []byte {
	return append(ipv4.NewControlMessage(ipv4.FlagDst), ipv6.NewControlMessage(ipv6.FlagDst)...)
}

// Destination returns the address that a datagram was sent to. It is invalid if the
// control message does not say.
func Destination(control []byte) netip.Addr {
	var v4 ipv4.ControlMessage
	var v6 ipv6.ControlMessage
	var to netip.Addr
	if v6.Parse(control) == nil && v6.Dst != nil {
		to, _ = netip.AddrFromSlice(v6.Dst)
	} else if v4.Parse(control) == nil {
		to, _ = netip.AddrFromSlice(v4.Dst)
	}
	return to.Unmap()
}

// From returns the control message that sends a datagram from source, or nil if that is invalid.
func From(source netip.Addr) []byte {
	switch {
	case !source.IsValid():
		return nil
	case source.Is4():
		return (&ipv4.ControlMessage{Src: source.AsSlice()}).Marshal()
	default:
		return (&ipv6.ControlMessage{Src: source.AsSlice()}).Marshal()
	}
}
