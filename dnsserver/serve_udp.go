package dnsserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/proxy/udpsource"
)

// flowIdle outlasts forwardTimeout, so a flow is still there for its answer.
const flowIdle = forwardTimeout + time.Second

// ServePacket answers the datagrams of conn until ctx ends, when it returns
// nil, or until conn fails. It closes conn.
func (s *Server) ServePacket(ctx context.Context, conn net.PacketConn, view View) error {
	sess := session{server: s, view: view}
	defer conn.Close()
	defer sess.forwards.Wait()
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	serve := packetServer(conn)
	for {
		err := serve(ctx, &sess)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading DNS queries on %s: %w", conn.LocalAddr(), err)
		}
	}
}

// packetServer returns a function that waits for datagrams and answers them. A
// reply that cannot be sent is lost like any datagram.
func packetServer(conn net.PacketConn) func(context.Context, *session) error {
	udp, isSocket := conn.(*net.UDPConn)
	if isSocket && runtime.GOOS == "linux" {
		return newBatcher(udp).serve
	}
	buf := make([]byte, maxDatagram)
	if isSocket && udpsource.Enable(udp) {
		return func(ctx context.Context, sess *session) error {
			n, from, err := dns.ReadFromSessionUDP(udp, buf)
			if err == nil {
				sess.handle(ctx, buf[:n], func(reply []byte) { _, _ = dns.WriteToSessionUDP(udp, reply, from) })
			}
			return err
		}
	}
	return func(ctx context.Context, sess *session) error {
		n, from, err := conn.ReadFrom(buf)
		if err == nil {
			sess.handle(ctx, buf[:n], func(reply []byte) { _, _ = conn.WriteTo(reply, from) })
		}
		return err
	}
}

// ServeFlow answers one client's datagrams, of which conn gives one for each
// Read. It closes conn when ctx ends or the client has been silent for 5 s.
func (s *Server) ServeFlow(ctx context.Context, conn net.Conn, view View) {
	sess := session{server: s, view: view}
	defer conn.Close()
	defer sess.forwards.Wait()
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	reply := func(message []byte) { _, _ = conn.Write(message) }
	buf := make([]byte, maxDatagram)
	for extend(ctx, conn, flowIdle) == nil {
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		sess.handle(ctx, buf[:n], reply)
	}
}

// extend moves the read deadline of conn. It looks at ctx afterwards, in case
// that has just overwritten the deadline that the end of ctx sets.
func extend(ctx context.Context, conn net.Conn, by time.Duration) error {
	return errors.Join(conn.SetReadDeadline(time.Now().Add(by)), ctx.Err())
}
