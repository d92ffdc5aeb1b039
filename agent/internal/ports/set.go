package ports

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

// Options configure a [Set]. TCP must have a Logger.
type Options struct {
	TCP tcpproxy.Options
	UDP udpproxy.Options
	// DrainTimeout is how long the connections of a removed port may go on.
	DrainTimeout time.Duration
}

// Key tells a port from the others of its set.
type Key interface {
	comparable
	fmt.Stringer
}

// Set is the open ports of a role. Calls of Serve, Remove and Drain must not
// overlap, and all else is safe for concurrent use.
type Set[K Key] struct {
	opts Options
	// wg counts accept loops, and removed ports that are still draining.
	wg sync.WaitGroup
	// cut ends the connections of removed ports.
	removed context.Context
	cut     context.CancelFunc

	mu   sync.Mutex
	open map[K]*Port
}

// Port forwards TCP or UDP, or hands its listener to a server.
type Port struct {
	// Exactly one of these three is set.
	tcp    *tcpproxy.Forwarder
	udp    *udpproxy.Forwarder
	server func(net.Listener) error

	listener io.Closer
	failure  atomic.Pointer[error]
}

// NewSet returns an empty set, which must be drained.
func NewSet[K Key](opts Options) *Set[K] {
	s := &Set[K]{opts: opts, open: map[K]*Port{}}
	s.removed, s.cut = context.WithCancel(context.Background())
	return s
}

// Forwarding returns a port that forwards "tcp" or "udp", for [Set.Serve].
func (s *Set[K]) Forwarding(network string, dest proxy.Destination) *Port {
	if network == "udp" {
		return &Port{udp: udpproxy.NewForwarder(dest, s.opts.UDP)}
	}
	return &Port{tcp: tcpproxy.NewForwarder(dest, s.opts.TCP)}
}

// ServedBy returns a port whose connections are a server's to end, for [Set.Serve].
func ServedBy(server func(net.Listener) error) *Port { return &Port{server: server} }

// Serve puts p in the set, and serves it on a net.Listener or a net.PacketConn. A
// port whose listener was closed can be given another.
func (s *Set[K]) Serve(key K, p *Port, listener io.Closer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[key] = p
	p.listener = listener
	s.wg.Go(func() {
		if err := p.serve(listener); err != nil && !errors.Is(err, net.ErrClosed) {
			p.failure.Store(new(fmt.Errorf("%s no longer accepts connections: %w", key, err)))
			s.opts.TCP.Logger.Error("a port no longer accepts connections", "listen", key.String(), "error", err)
		}
	})
}

func (p *Port) serve(listener io.Closer) error {
	l, isListener := listener.(net.Listener)
	switch {
	case !isListener:
		return p.udp.ServePackets(listener.(net.PacketConn))
	case p.udp != nil:
		return p.udp.Serve(l)
	case p.tcp != nil:
		return p.tcp.Serve(l)
	}
	return p.server(l)
}

// Get returns nil if the set has no such port.
func (s *Set[K]) Get(key K) *Port {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[key]
}

// All returns a copy of the set.
func (s *Set[K]) All() map[K]*Port {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.open)
}

// Remove closes a port. Its TCP connections get the drain timeout to finish.
func (s *Set[K]) Remove(key K) {
	s.mu.Lock()
	p := s.open[key]
	delete(s.open, key)
	s.mu.Unlock()
	p.CloseListener()
	s.wg.Go(func() {
		ctx, cancel := context.WithTimeout(s.removed, s.opts.DrainTimeout)
		defer cancel()
		switch {
		case p.udp != nil:
			p.udp.Shutdown()
		case p.tcp != nil && p.tcp.Shutdown(ctx) != nil:
			s.opts.TCP.Logger.Warn("cut connections that did not finish in time", "listen", key.String())
		}
	})
}

// RemoveAll is Remove for every port.
func (s *Set[K]) RemoveAll() {
	for key := range s.All() {
		s.Remove(key)
	}
}

// Drain removes all ports, and waits for their connections until ctx ends.
func (s *Set[K]) Drain(ctx context.Context) {
	defer s.cut()
	defer context.AfterFunc(ctx, s.cut)()
	s.RemoveAll()
	s.wg.Wait()
}

// Update sends the port's new connections and flows to dest.
func (p *Port) Update(dest proxy.Destination) {
	switch {
	case p.udp != nil:
		p.udp.Update(dest)
	case p.tcp != nil:
		p.tcp.Update(dest)
	}
}

// Admits is [tcpproxy.Forwarder.Admits], and true for other ports.
func (p *Port) Admits(peer netip.AddrPort) bool { return p.tcp == nil || p.tcp.Admits(peer) }

// EndFlows has the clients of a UDP port start anew, since a busy flow would keep
// its old destination for good. p may be nil.
func (p *Port) EndFlows() {
	if p != nil && p.udp != nil {
		p.udp.EndFlows()
	}
}

// EndFlowsIf ends the UDP flows of the callers that match.
func (p *Port) EndFlowsIf(match func(netip.Addr) bool) {
	if p.udp != nil {
		p.udp.EndFlowsIf(match)
	}
}

// CloseListener frees the port's number, and leaves its connections alone.
func (p *Port) CloseListener() { p.listener.Close() }

// Failure says why the port's listener has stopped by itself, or is nil.
func (p *Port) Failure() error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
