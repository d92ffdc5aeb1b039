package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"github.com/tailmoor/tailmoor/agent/internal/consumers"
	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/agent/internal/ports"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/sockets"
	"github.com/tailmoor/tailmoor/proxy"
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

// listeners opens the local ports. Calls of set and drain must not overlap.
type listeners struct {
	open *ports.Set[socket]
	// gate stands before every port.
	gate *consumers.Gate
	// sockets gets the UDP ports, and the connections that the gate admits.
	sockets *sockets.Set

	mu sync.Mutex
	// lost is why a port is missing from open, until a set succeeds.
	lost error
}

func newListeners(opts ports.Options, account kube.Account) *listeners {
	p := &listeners{open: ports.NewSet[socket](opts)}
	p.gate = consumers.New(consumers.Options{Account: account, Logger: opts.TCP.Logger, EndFlows: p.endFlowsIf})
	return p
}

// set opens, repoints and closes ports, and touches no open connection of one
// that stays. If a port cannot be opened, all stay as they were.
func (p *listeners) set(wanted map[socket]proxy.Destination) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s, port := range p.open.All() {
		if failure := port.Failure(); failure != nil {
			p.lost = failure
			p.open.Remove(s)
		}
	}
	// A port that is merely busy fails before any open one is closed.
	free, contested, inTheWay := p.plan(wanted)
	opened, err := p.listenAll(free)
	if err != nil {
		return err
	}
	for _, s := range inTheWay {
		p.open.Get(s).CloseListener()
	}
	moved, err := p.listenAll(contested)
	if err != nil {
		for _, l := range opened {
			l.Close()
		}
		return &role.DisruptedError{Cause: errors.Join(err, p.reopen(inTheWay))}
	}
	for s, port := range p.open.All() {
		if destination, stays := wanted[s]; stays {
			port.Update(destination)
		} else {
			p.open.Remove(s)
		}
	}
	opened = append(opened, moved...)
	for i, s := range slices.Concat(free, contested) {
		p.open.Serve(s, p.open.Forwarding(s.network, wanted[s]), opened[i])
	}
	p.lost = nil
	return nil
}

// plan returns the new sockets that can be opened at once, and those that need
// the port of an open one that goes, which is then in the way.
func (p *listeners) plan(wanted map[socket]proxy.Destination) (free, contested, inTheWay []socket) {
	open := p.open.All()
	added := slices.SortedFunc(maps.Keys(wanted), func(a, b socket) int { return cmp.Compare(a.String(), b.String()) })
	added = slices.DeleteFunc(added, func(s socket) bool { return open[s] != nil })
	for s := range open {
		if _, stays := wanted[s]; !stays && slices.ContainsFunc(added, s.sharesPort) {
			inTheWay = append(inTheWay, s)
		}
	}
	for _, s := range added {
		if slices.ContainsFunc(inTheWay, s.sharesPort) {
			contested = append(contested, s)
		} else {
			free = append(free, s)
		}
	}
	return free, contested, inTheWay
}

func (p *listeners) endFlows(s socket) { p.open.Get(s).EndFlows() }

// endFlowsIf ends the flows of the callers that match, on all ports.
func (p *listeners) endFlowsIf(match func(netip.Addr) bool) {
	for _, port := range p.open.All() {
		port.EndFlowsIf(match)
	}
}

// listenAll opens every socket or none.
func (p *listeners) listenAll(sockets []socket) ([]io.Closer, error) {
	var all []io.Closer
	for _, s := range sockets {
		l, err := p.listen(s)
		if err != nil {
			for _, opened := range all {
				opened.Close()
			}
			return nil, fmt.Errorf("egress.targets: %w", err)
		}
		all = append(all, l)
	}
	return all, nil
}

func (p *listeners) listen(s socket) (io.Closer, error) {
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
func (p *listeners) reopen(sockets []socket) (failed error) {
	for _, s := range sockets {
		if l, err := p.listen(s); err != nil {
			p.open.Remove(s)
			p.lost = fmt.Errorf("%s could not be opened again: %w", s, err)
			failed = errors.Join(failed, err)
		} else {
			p.open.Serve(s, p.open.Get(s), l)
		}
	}
	return failed
}

// broken returns why a port that should be open is not. The next set tries again.
func (p *listeners) broken() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, port := range p.open.All() {
		if failure := port.Failure(); failure != nil {
			return failure
		}
	}
	return p.lost
}

// drain closes all ports, and waits for their connections until ctx ends.
func (p *listeners) drain(ctx context.Context) {
	p.open.Drain(ctx)
	p.gate.Close()
}
