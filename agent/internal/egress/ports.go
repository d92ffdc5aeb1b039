package egress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
)

// ports are the open local ports, each with its forwarder. Calls must not overlap.
type ports struct {
	options      proxy.ForwarderOptions
	drainTimeout time.Duration
	open         map[string]*port // by EgressTarget.Listen

	// wg counts accept loops, and removed ports that are still draining.
	wg sync.WaitGroup
	// cut ends the connections of removed ports.
	removed context.Context
	cut     context.CancelFunc
}

type port struct {
	listener  net.Listener
	forwarder *proxy.Forwarder
}

func newPorts(options proxy.ForwarderOptions, drainTimeout time.Duration) *ports {
	p := &ports{options: options, drainTimeout: drainTimeout, open: map[string]*port{}}
	p.removed, p.cut = context.WithCancel(context.Background())
	return p
}

// set opens, repoints and closes ports, and touches no open connection of one
// that stays. If a port cannot be opened, all stay as they were.
func (p *ports) set(wanted map[string]proxy.Destination) error {
	var added, inTheWay []string
	for _, address := range slices.Sorted(maps.Keys(wanted)) {
		if p.open[address] == nil {
			added = append(added, address)
		}
	}
	for address, old := range p.open {
		_, stays := wanted[address]
		if !stays && slices.ContainsFunc(added, func(a string) bool { return portOf(a) == portOf(address) }) {
			old.listener.Close()
			inTheWay = append(inTheWay, address)
		}
	}
	listeners, err := listenAll(added)
	if err != nil {
		return errors.Join(err, p.reopen(inTheWay))
	}
	for address, old := range p.open {
		if destination, stays := wanted[address]; stays {
			old.forwarder.Update(destination)
		} else {
			p.remove(address)
		}
	}
	for i, address := range added {
		p.serve(address, listeners[i], proxy.NewForwarder(wanted[address], p.options))
	}
	return nil
}

func portOf(address string) int {
	// The envelope has checked the address.
	_, text, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(text)
	return number
}

// listenAll opens every address or none.
func listenAll(addresses []string) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, address := range addresses {
		l, err := net.Listen("tcp", address)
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

func (p *ports) reopen(addresses []string) error {
	listeners, err := listenAll(addresses)
	for i, l := range listeners {
		p.serve(addresses[i], l, p.open[addresses[i]].forwarder)
	}
	return err
}

func (p *ports) serve(address string, l net.Listener, f *proxy.Forwarder) {
	p.open[address] = &port{listener: l, forwarder: f}
	p.wg.Go(func() {
		if err := f.Serve(l); err != nil && !errors.Is(err, net.ErrClosed) {
			p.options.Logger.Error("a port no longer accepts connections", "listen", address, "error", err)
		}
	})
}

// remove closes a port, and gives its connections the drain timeout to finish.
func (p *ports) remove(address string) {
	ctx, cancel := context.WithTimeout(p.removed, p.drainTimeout)
	p.shutDown(ctx, address, cancel)
}

func (p *ports) shutDown(ctx context.Context, address string, done func()) {
	old := p.open[address]
	delete(p.open, address)
	old.listener.Close()
	p.wg.Go(func() {
		defer done()
		if old.forwarder.Shutdown(ctx) != nil {
			p.options.Logger.Warn("cut connections that did not finish in time", "listen", address)
		}
	})
}

// drain closes all ports, and waits for their connections until ctx ends.
func (p *ports) drain(ctx context.Context) {
	defer p.cut()
	defer context.AfterFunc(ctx, p.cut)()
	for address := range p.open {
		p.shutDown(ctx, address, func() {})
	}
	p.wg.Wait()
}
