package proxytest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

// PeerNumber returns the nth loopback address.
func PeerNumber(n byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, n}) }

// DialAs connects from the address of [PeerNumber].
func DialAs(t *testing.T, peer byte, address string) net.Conn {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: PeerNumber(peer).AsSlice()}}
	c, err := dialer.Dial("tcp", address)
	Check(t, err)
	t.Cleanup(func() { c.Close() })
	Check(t, c.SetDeadline(time.Now().Add(Patience)))
	return c
}

// ExpectTurnedAway wants a reset, which on loopback may overtake the end of the dial.
func ExpectTurnedAway(t *testing.T, address string) {
	t.Helper()
	c, err := net.Dial("tcp", address)
	if err == nil {
		defer c.Close()
		Check(t, c.SetDeadline(time.Now().Add(Patience)))
		_, err = c.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a connection past the quota got %v, want a reset", err)
	}
}

// Holds waits until so many slots are taken.
func Holds(t *testing.T, q *quota.Quota, slots int) {
	t.Helper()
	Eventually(t, "the quota has the right count", func() bool { return q.Stats().Held == slots })
}

// LiveBytes is the memory that the process holds on to.
func LiveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // Pools keep their content through one collection.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// Granted returns a caller that may use the named targets.
func Granted(exposes ...string) *access.Caller {
	return access.NewCaller(access.Identity{Login: "user@example.test", Node: "laptop"}, exposes)
}

// The set "staff", with all loopback addresses and with nobody.
var (
	Local   = envelope.Callers{Name: "staff", Prefixes: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	Emptied = envelope.Callers{Name: "staff"}
)

// Allowing limits a target to the named sets of callers.
func Allowing(t envelope.Target, sets ...string) envelope.Target {
	t.Access = &envelope.Access{Allow: sets}
	return t
}

// PortTarget returns a TCP target for the named sets of callers.
func PortTarget(name string, port uint16, sets ...string) envelope.Target {
	return Allowing(envelope.Target{Name: name, Mode: envelope.ModeTCP, Port: port}, sets...)
}

// LongForm returns the envelope that a proxy gets for targets. It has a redirect if they are HTTP ones.
func LongForm(targets []envelope.Target, callers ...envelope.Callers) *envelope.Envelope {
	return new(envelope.Envelope{Targets: targets, Callers: callers, RedirectHTTP: true}.LongForm())
}

// Outage is a backend that is down at first, and the log of a proxy in front of it.
type Outage struct {
	Address string
	over    atomic.Bool
	Log     bytes.Buffer
}

// Logger writes to Log.
func (o *Outage) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(&o.Log, nil)) }

// Dial fails until the outage is over.
func (o *Outage) Dial(ctx context.Context, network, _ string) (net.Conn, error) {
	if !o.over.Load() {
		return nil, io.ErrClosedPipe
	}
	return new(net.Dialer).DialContext(ctx, network, o.Address)
}

// ExpectOneTransition calls use, which returns once it was observed, after each update.
func (o *Outage) ExpectOneTransition(t *testing.T, update, use func()) {
	t.Helper()
	for _, over := range []bool{false, false, true, true} {
		o.over.Store(over)
		update()
		use()
	}
	Equal(t, "warnings", strings.Count(o.Log.String(), "the backend is failing"), 1)
	Equal(t, "recoveries", strings.Count(o.Log.String(), "the backend answers again"), 1)
}
