package dnsserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// maxInFlight bounds the forwarded queries of one zone, so that dead
	// upstreams cost little and starve no other zone.
	maxInFlight = 256
	// forwardTimeout ends a query before a stub resolver gives up on it, at 5 s.
	forwardTimeout = 4 * time.Second
	// attemptTimeout is how long an upstream gets while another is left to try.
	attemptTimeout = 1500 * time.Millisecond

	// A query that an upstream sends back looks like a second client with the
	// same question, for no mark on it survives every resolver. So only maxAlike
	// equal questions go upstream at once, and further ones wait for the answer
	// to any of those. In a loop none comes, and after loopPatience it unwinds.
	maxAlike     = 32
	loopPatience = 750 * time.Millisecond
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// question is all of a query that an upstream gets to see.
type question struct {
	name                       string
	qtype                      uint16
	dnssecOK, checkingDisabled bool
}

// forwarder asks the upstreams of one extra zone.
type forwarder struct {
	configured []string
	upstreams  []*upstream
	slots      chan struct{}

	mu      sync.Mutex
	flights map[question]*flight
}

// flight is the queries that are asking one question.
type flight struct {
	// answered is closed once answer is set.
	answered chan struct{}
	answer   *dns.Msg

	// Guarded by forwarder.mu.
	asking  int
	looping bool
}

func newForwarder(upstreams []string, dial dialFunc, log *slog.Logger) (*forwarder, error) {
	if len(upstreams) == 0 {
		return nil, errors.New("has no upstreams")
	}
	f := &forwarder{
		configured: slices.Clone(upstreams),
		slots:      make(chan struct{}, maxInFlight),
		flights:    map[question]*flight{},
	}
	for _, text := range upstreams {
		address, err := envelope.ParseUpstream(text)
		if err != nil {
			return nil, fmt.Errorf("the upstream %q is not an IP address with an optional port", text)
		}
		f.upstreams = append(f.upstreams, &upstream{address: address.String(), dial: dial, log: log})
	}
	return f, nil
}

// admit takes a slot if one is free. The caller then releases it.
func (f *forwarder) admit() bool {
	select {
	case f.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (f *forwarder) release() { <-f.slots }

// resolve returns an upstream's answer, which must only be read, or nil.
func (f *forwarder) resolve(ctx context.Context, q question) (answer *dns.Msg) {
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	fl, position := f.join(q)
	if position > maxAlike {
		return f.await(ctx, fl)
	}
	defer func() { f.leave(q, fl, answer) }()
	upstreams := f.inOrder()
	for i, u := range upstreams {
		timeout := attemptTimeout
		if i == len(upstreams)-1 {
			timeout = forwardTimeout
		}
		answer = u.ask(ctx, q, timeout)
		// If each turn of a loop failed over, the work would multiply with each.
		if answer != nil || ctx.Err() != nil || position > 1 && f.isLooping(fl) {
			break
		}
	}
	return answer
}

// join returns the flight of q and the caller's position in it, from 1. With a
// position up to maxAlike, the caller has to leave it again.
func (f *forwarder) join(q question) (*flight, int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fl := f.flights[q]
	if fl == nil {
		fl = &flight{answered: make(chan struct{})}
		f.flights[q] = fl
	}
	if fl.asking == maxAlike {
		return fl, maxAlike + 1
	}
	fl.asking++
	return fl, fl.asking
}

func (f *forwarder) leave(q question, fl *flight, answer *dns.Msg) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fl.asking--
	if f.flights[q] != fl {
		return
	}
	if answer != nil {
		fl.answer = answer
		close(fl.answered)
	}
	if answer != nil || fl.asking == 0 {
		delete(f.flights, q)
	}
}

func (f *forwarder) await(ctx context.Context, fl *flight) *dns.Msg {
	if f.isLooping(fl) {
		return nil
	}
	select {
	case <-fl.answered:
		return fl.answer
	case <-ctx.Done():
	case <-time.After(loopPatience):
		f.mu.Lock()
		defer f.mu.Unlock()
		fl.looping = true
	}
	return nil
}

func (f *forwarder) isLooping(fl *flight) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return fl.looping
}

// inOrder returns the upstreams as configured, but those that failed lately last.
func (f *forwarder) inOrder() []*upstream {
	var good, suspect []*upstream
	for _, u := range f.upstreams {
		if u.suspect() {
			suspect = append(suspect, u)
		} else {
			good = append(good, u)
		}
	}
	return append(good, suspect...)
}
