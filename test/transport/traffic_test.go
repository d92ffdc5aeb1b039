//go:build e2e && linux

package transport

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	mib = 1 << 20
	// transferPort is where tests run serveTransfer.
	transferPort = 7000
)

// pattern is what transfers repeat. Its length is a prime, so that bytes out of place show.
var pattern = func() []byte {
	p := make([]byte, 65521)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // It never fails.
	return p
}()

// transfer is how many bytes go to the server, and how many then come back.
type transfer struct{ Up, Down int64 }

// serveTransfer serves one transfer, so it is the first to close.
func serveTransfer(conn net.Conn) {
	var asked transfer
	if binary.Read(conn, binary.BigEndian, &asked) == nil && readPattern(conn, asked.Up) == nil {
		_ = writePattern(conn, asked.Down) // The client notices.
	}
}

// run makes the transfer, checks each byte, and waits for the server to close.
func (tr transfer) run(conn net.Conn) error {
	defer conn.Close()
	if err := binary.Write(conn, binary.BigEndian, tr); err != nil {
		return err
	}
	if err := writePattern(conn, tr.Up); err != nil {
		return err
	}
	if err := readPattern(conn, tr.Down); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, conn)
	return err
}

// transfer returns how long the transfer took, without the handshake.
func (p *peer) transfer(server netip.Addr, tr transfer) (time.Duration, error) {
	conn, err := p.dial("tcp", netip.AddrPortFrom(server, transferPort))
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = tr.run(conn)
	return time.Since(began), err
}

func writePattern(w io.Writer, size int64) error {
	for ; size > 0; size -= int64(len(pattern)) {
		if _, err := w.Write(pattern[:min(size, int64(len(pattern)))]); err != nil {
			return err
		}
	}
	return nil
}

func readPattern(r io.Reader, size int64) error {
	buffer := make([]byte, min(size, int64(len(pattern))))
	for ; size > 0; size -= int64(len(pattern)) {
		part := buffer[:min(size, int64(len(pattern)))]
		if _, err := io.ReadFull(r, part); err != nil {
			return fmt.Errorf("with %d bytes to go: %w", size, err)
		}
		if !bytes.HasPrefix(pattern, part) {
			return fmt.Errorf("with %d bytes to go, other bytes came than were sent", size)
		}
	}
	return nil
}

// startIngress runs an agent whose backend serves transfers.
func (w *world) startIngress(h *host) *agent {
	h.serve(fmt.Sprint("127.0.0.1:", transferPort), serveTransfer)
	return w.startAgent(h, tcpIngress(transferPort))
}

// startControl runs a stock peer whose kernel serves transfers to client.
func (w *world) startControl(client *peer) netip.Addr {
	control := w.startPeer(w.newHost(), client.Addresses[0])
	control.serve(fmt.Sprint(":", transferPort), serveTransfer)
	client.reach(control.Addresses[0])
	return control.Addresses[0]
}

// awaitServed waits until a new connection to server works.
func (p *peer) awaitServed(server netip.Addr) {
	eventually(p.t, func() error {
		ctx, cancel := context.WithTimeout(p.t.Context(), 250*time.Millisecond)
		defer cancel()
		conn, err := p.Dial(ctx, "tcp", netip.AddrPortFrom(server, transferPort).String())
		if err != nil {
			return err
		}
		_ = conn.SetDeadline(time.Now().Add(patience)) // It is open.
		return transfer{}.run(conn)
	})
}

// idleConnections returns connections that have asked for no transfer yet.
func (p *peer) idleConnections(server netip.Addr, count int) []net.Conn {
	conns := make([]net.Conn, count)
	for i := range conns {
		conns[i] = must(p.dial("tcp", netip.AddrPortFrom(server, transferPort)))
		p.t.Cleanup(func() { conns[i].Close() })
	}
	return conns
}

// repeat calls do count times, 16 at a time, and stops at the first error.
func repeat(count int, do func() error) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(16)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(do)
	}
	return group.Wait()
}
