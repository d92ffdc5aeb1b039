package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/consumers"
	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/sockets"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

// socket is "tcp" or "udp", and an EgressTarget.Listen.
type socket struct{ network, address string }

func (s socket) String() string { return s.address + "/" + s.network }

func (s socket) port() int {
	// The envelope has checked the address.
	_, text, _ := net.SplitHostPort(s.address)
	number, _ := strconv.Atoi(text)
	return number
}

func (s socket) sharesPort(other socket) bool {
	return s.network == other.network && s.port() == other.port()
}

// ports are the open local ports, each with its forwarder. Calls of set and
// drain must not overlap.
type ports struct {
	options      tcpproxy.Options
	udpOptions   udpproxy.Options
	drainTimeout time.Duration
	// gate stands before every port.
	gate *consumers.Gate
	// sockets gets the UDP ports, and the connections that the gate admits.
	sockets *sockets.Set

	// wg counts accept loops, and removed ports that are still draining.
	wg sync.WaitGroup
	// cut ends the connections of removed ports.
	removed context.Context
	cut     context.CancelFunc

	mu   sync.Mutex
	open map[socket]*port
	// lost is why a port is missing from open, until a set succeeds.
	lost error
}

// port has a net.Listener and a forwarder, or a net.PacketConn and datagrams.
type port struct {
	listener  io.Closer
	forwarder *tcpproxy.Forwarder
	datagrams *udpproxy.Forwarder
	// failure is set if the listener has failed, after which set opens it anew.
	failure atomic.Pointer[error]
}

func newPorts(
	options tcpproxy.Options, udpOptions udpproxy.Options, account kube.Account, drainTimeout time.Duration,
) *ports {
	p := &ports{options: options, udpOptions: udpOptions, drainTimeout: drainTimeout, open: map[socket]*port{}}
	p.removed, p.cut = context.WithCancel(context.Background())
	p.gate = consumers.New(consumers.Options{Account: account, Logger: options.Logger, EndFlows: p.endFlowsIf})
	return p
}

// set opens, repoints and closes ports, and touches no open connection of one
// that stays. If a port cannot be opened, all stay as they were.
func (p *ports) set(wanted map[socket]proxy.Destination) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s, open := range p.open {
		if failure := open.failure.Load(); failure != nil {
			p.lost = *failure
			p.remove(s)
		}
	}
	var added, inTheWay []socket
	for _, s := range slices.SortedFunc(maps.Keys(wanted), func(a, b socket) int {
		return strings.Compare(a.String(), b.String())
	}) {
		if p.open[s] == nil {
			added = append(added, s)
		}
	}
	// A port that is merely busy fails before any open one is closed.
	var free, contested []socket
	for s := range p.open {
		_, stays := wanted[s]
		if !stays && slices.ContainsFunc(added, s.sharesPort) {
			inTheWay = append(inTheWay, s)
		}
	}
	for _, a := range added {
		if slices.ContainsFunc(inTheWay, a.sharesPort) {
			contested = append(contested, a)
		} else {
			free = append(free, a)
		}
	}
	listeners, err := p.listenAll(free)
	if err != nil {
		return err
	}
	for _, s := range inTheWay {
		p.open[s].listener.Close()
	}
	moved, err := p.listenAll(contested)
	if err != nil {
		for _, l := range listeners {
			l.Close()
		}
		return &role.DisruptedError{Cause: errors.Join(err, p.reopen(inTheWay))}
	}
	added = slices.Concat(free, contested)
	listeners = append(listeners, moved...)
	for s, old := range p.open {
		switch destination, stays := wanted[s]; {
		case !stays:
			p.remove(s)
		case old.datagrams != nil:
			old.datagrams.Update(destination)
		default:
			old.forwarder.Update(destination)
		}
	}
	for i, s := range added {
		if s.network == "udp" {
			p.open[s] = &port{datagrams: udpproxy.NewForwarder(wanted[s], p.udpOptions)}
		} else {
			p.open[s] = &port{forwarder: tcpproxy.NewForwarder(wanted[s], p.options)}
		}
		p.serve(s, listeners[i])
	}
	p.lost = nil
	return nil
}

// endFlows has the clients of a UDP port start anew, since a busy flow would
// keep its old destination for good.
func (p *ports) endFlows(s socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if open := p.open[s]; open != nil && open.datagrams != nil {
		open.datagrams.EndFlows()
	}
}

// endFlowsIf ends the flows of the callers that match, on all ports.
func (p *ports) endFlowsIf(match func(netip.Addr) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, open := range p.open {
		if open.datagrams != nil {
			open.datagrams.EndFlowsIf(match)
		}
	}
}

// listenAll opens every socket or none.
func (p *ports) listenAll(sockets []socket) ([]io.Closer, error) {
	var listeners []io.Closer
	for _, s := range sockets {
		l, err := p.listen(s)
		if err != nil {
			for _, opened := range listeners {
				opened.Close()
			}
			return nil, fmt.Errorf("egress.targets: %w", err)
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

func (p *ports) listen(s socket) (io.Closer, error) {
	if s.network == "udp" {
		conn, err := net.ListenPacket(s.network, s.address)
		if err != nil {
			return nil, err
		}
		p.sockets.Add(conn.(*net.UDPConn))
		return p.gate.PacketConn(conn.(*net.UDPConn)), nil
	}
	l, err := net.Listen(s.network, s.address)
	if err != nil {
		return nil, err
	}
	return p.sockets.Listener(p.gate.Listener(l.(*net.TCPListener))), nil
}

// reopen forgets a port that it cannot open, so that the next set tries again.
func (p *ports) reopen(sockets []socket) (failed error) {
	for _, s := range sockets {
		if l, err := p.listen(s); err != nil {
			p.remove(s)
			p.lost = fmt.Errorf("%s could not be opened again: %w", s, err)
			failed = errors.Join(failed, err)
		} else {
			p.serve(s, l)
		}
	}
	return failed
}

// broken returns why a port that should be open is not. The next set tries again.
func (p *ports) broken() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, open := range p.open {
		if failure := open.failure.Load(); failure != nil {
			return *failure
		}
	}
	return p.lost
}

func (p *ports) serve(s socket, l io.Closer) {
	open := p.open[s]
	open.listener = l
	p.wg.Go(func() {
		var err error
		if open.datagrams != nil {
			err = open.datagrams.ServePackets(l.(net.PacketConn))
		} else {
			err = open.forwarder.Serve(l.(net.Listener))
		}
		if err != nil && !errors.Is(err, net.ErrClosed) {
			open.failure.Store(new(fmt.Errorf("%s no longer accepts connections: %w", s, err)))
			p.options.Logger.Error("a port no longer accepts connections", "listen", s.String(), "error", err)
		}
	})
}

// remove closes a port, and gives its connections the drain timeout to finish.
func (p *ports) remove(s socket) {
	old := p.open[s]
	delete(p.open, s)
	old.listener.Close()
	p.wg.Go(func() {
		ctx, cancel := context.WithTimeout(p.removed, p.drainTimeout)
		defer cancel()
		if old.datagrams != nil {
			old.datagrams.Shutdown()
		} else if old.forwarder.Shutdown(ctx) != nil {
			p.options.Logger.Warn("cut connections that did not finish in time", "listen", s.address)
		}
	})
}

// drain closes all ports, and waits for their connections until ctx ends.
func (p *ports) drain(ctx context.Context) {
	defer p.cut()
	defer context.AfterFunc(ctx, p.cut)()
	p.mu.Lock()
	for s := range p.open {
		p.remove(s)
	}
	p.mu.Unlock()
	p.wg.Wait()
	p.gate.Close()
}
