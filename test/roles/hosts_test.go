package roles

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

// The ports of every host.
const (
	// echoPort sends everything back at once, over TCP and UDP.
	echoPort = 7
	// latePort reads to the end, and then sends it all back and closes.
	latePort = 8
	// closedPort refuses.
	closedPort = 9
)

// serve runs handle on each connection of l until the test ends.
func serve(t *testing.T, l net.Listener, handle func(net.Conn)) string {
	var done sync.WaitGroup
	done.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			done.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		l.Close()
		done.Wait()
	})
	return l.Addr().String()
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

func echoLate(conn net.Conn) {
	if all, err := io.ReadAll(conn); err == nil {
		_, _ = conn.Write(all)
	}
}

func serveDatagrams(t *testing.T) string {
	pc := must(net.ListenPacket("udp", "127.0.0.1:0"))
	var done sync.WaitGroup
	done.Go(func() {
		for buf := make([]byte, 1<<16); ; {
			n, from, err := pc.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = pc.WriteTo(buf[:n], from)
		}
	})
	t.Cleanup(func() {
		pc.Close()
		done.Wait()
	})
	return pc.LocalAddr().String()
}

// site is a network whose every address leads to the same loopback servers.
type site struct {
	servers map[string]string // by network and port, such as tcp/7

	mu     sync.Mutex
	dialed []string
}

// silentHost answers no ping.
const silentHost = "10.20.0.99"

func newSite(t *testing.T) *site {
	return &site{servers: map[string]string{
		"tcp/7": serve(t, must(net.Listen("tcp", "127.0.0.1:0")), echo),
		"tcp/8": serve(t, must(net.Listen("tcp", "127.0.0.1:0")), echoLate),
		"udp/7": serveDatagrams(t),
	}}
}

func (s *site) dial(ctx context.Context, network, address string) (net.Conn, error) {
	s.mu.Lock()
	s.dialed = append(s.dialed, network+" "+address)
	s.mu.Unlock()
	if network == "ping" && address != silentHost {
		conn, _ := net.Pipe()
		return conn, nil
	}
	_, port, _ := net.SplitHostPort(address)
	if server := s.servers[network+"/"+port]; server != "" {
		return new(net.Dialer).DialContext(ctx, network, server)
	}
	return nil, errors.New("connection refused")
}

func (s *site) wasDialed(network, address string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.dialed, network+" "+address)
}

func at(host string, port uint16) string { return netip.AddrPortFrom(addr(host), port).String() }

func dialPeer(t *testing.T, peer *tailnet.Peer, network, address string) net.Conn {
	t.Helper()
	conn, err := peer.Dial(t.Context(), network, address)
	check(t, err)
	return tended(t, conn)
}

func dialLocal(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	return tended(t, conn)
}

// tended closes conn when the test's context ends, which is before any agent drains.
func tended(t *testing.T, conn net.Conn) net.Conn {
	_ = conn.SetDeadline(time.Now().Add(patience))
	context.AfterFunc(t.Context(), func() { conn.Close() })
	return conn
}

// roundTrip sends size bytes to an echo, and checks what comes back.
func roundTrip(conn net.Conn, size int) error {
	sent := make([]byte, size)
	got := make([]byte, size)
	_, _ = rand.Read(sent)
	if _, err := conn.Write(sent); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(got, sent) {
		return errors.New("the echo differs")
	}
	return nil
}

// halfClose sends 2 MiB to latePort, and checks that all of it comes back.
func halfClose(conn net.Conn) error {
	sent := make([]byte, 2<<20)
	_, _ = rand.Read(sent)
	if _, err := conn.Write(sent); err != nil {
		return err
	}
	if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return err
	}
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		return fmt.Errorf("got %d of %d bytes back, and %w", len(got), len(sent), err)
	}
	return nil
}

func expectReset(t *testing.T, conn net.Conn) {
	t.Helper()
	var timeout net.Error
	_, err := conn.Read(make([]byte, 1))
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded) ||
		errors.As(err, &timeout) && timeout.Timeout() {
		t.Errorf("got %v, want a reset", err)
	}
}
