package consumers

import (
	"bytes"
	"errors"
	"net"
	"os"
	"time"
)

// PacketConn returns a socket whose ReadFrom and ReadMsgUDP return only the
// datagrams of admitted callers. It owns socket, and its read deadline.
func (g *Gate) PacketConn(socket *net.UDPConn) net.PacketConn {
	return &packetConn{UDPConn: socket, gate: g}
}

type packetConn struct {
	*net.UDPConn
	gate *Gate
	// admitted were held, and are yet to be read. Gate.mu guards it.
	admitted []*datagram
}

type datagram struct {
	payload, control []byte
	flags            int
	from             *net.UDPAddr
}

func (c *packetConn) ReadFrom(buf []byte) (int, net.Addr, error) {
	n, _, _, from, err := c.ReadMsgUDP(buf, nil)
	if err != nil {
		return 0, nil, err
	}
	return n, from, nil
}

func (c *packetConn) ReadMsgUDP(buf, control []byte) (n, controlLength, flags int, from *net.UDPAddr, err error) {
	for {
		if d := c.nextAdmitted(); d != nil {
			return copy(buf, d.payload), copy(control, d.control), d.flags, d.from, nil
		}
		n, controlLength, flags, from, err = c.UDPConn.ReadMsgUDP(buf, control)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = c.SetReadDeadline(time.Time{}) // If it is closed, the next round says so.
			continue
		} else if err != nil {
			return 0, 0, 0, nil, err
		}
		if c.admitOrHold(datagram{payload: buf[:n], control: control[:controlLength], flags: flags, from: from}) {
			return n, controlLength, flags, from, nil
		}
	}
}

func (c *packetConn) nextAdmitted() *datagram {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	return shift(&c.admitted)
}

// admitOrHold is false if it holds a copy of the datagram.
func (c *packetConn) admitOrHold(d datagram) bool {
	g := c.gate
	address := plainAddress(d.from.AddrPort())
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, admitted := g.lookupLocked(address); admitted {
		return true
	}
	kept := &datagram{payload: bytes.Clone(d.payload), control: bytes.Clone(d.control), flags: d.flags, from: d.from}
	size := len(d.payload) + datagramOverhead
	g.holdLocked(&g.udp, &caller{address: address, size: size, refuse: func() {}, admit: func(string) {
		c.admitted = append(c.admitted, kept)
		_ = c.SetReadDeadline(time.Now()) // This wakes the reader.
	}})
	return false
}
