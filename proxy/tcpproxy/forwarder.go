package tcpproxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/work"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

// Options configure a [Forwarder] for its whole life. All may be nil.
type Options struct {
	// Observe is called once for each connection, when it has ended. Calls are
	// concurrent.
	Observe func(proxy.ConnRecord)
	Logger  *slog.Logger
	// Quota bounds the open connections. One past it is reset, and not observed.
	Quota *quota.Quota
}

// Forwarder joins each accepted connection to one that it dials, with [Splice].
// A failed dial resets the caller. It is safe for concurrent use.
type Forwarder struct {
	opts Options
	dest atomic.Pointer[health.Destination]
	work *work.Group
	// accepting ends when Shutdown is called.
	accepting     context.Context
	stopAccepting context.CancelFunc
}

// NewForwarder returns a forwarder that sends connections to dest.
func NewForwarder(dest proxy.Destination, opts Options) *Forwarder {
	opts.Logger = health.OrDiscard(opts.Logger)
	f := &Forwarder{opts: opts, work: work.NewGroup()}
	f.accepting, f.stopAccepting = context.WithCancel(context.Background())
	f.Update(dest)
	return f
}

// Update replaces the destination for new connections. Open ones carry on.
func (f *Forwarder) Update(dest proxy.Destination) {
	f.dest.Store(f.dest.Load().FollowedBy(dest, f.opts.Logger))
}

// Admits reports whether the destination's gate lets peer in, and observes a
// refusal. With it, a listener can refuse a connection before the handshake.
func (f *Forwarder) Admits(peer netip.AddrPort) bool {
	if !f.work.Enter() {
		return false
	}
	defer f.work.Leave()
	dest := f.dest.Load()
	err := dest.Gate.Check(peer.Addr().Unmap())
	if err != nil {
		f.opts.observe(proxy.ConnRecord{Target: dest.Target, Peer: peer.String(), Err: err})
	}
	return err == nil
}

// Serve accepts connections until Shutdown, and then returns nil. If l fails or
// is closed before that, it returns the error and open connections carry on. It
// closes l, and may be called for several listeners.
func (f *Forwarder) Serve(l net.Listener) error {
	if !f.work.Enter() {
		l.Close()
		return nil
	}
	defer f.work.Leave()
	closeListener := sync.OnceFunc(func() { l.Close() })
	defer closeListener()
	defer context.AfterFunc(f.accepting, closeListener)()
	for {
		peer, err := netconn.Accept(f.accepting, l)
		switch {
		case err == nil && f.work.Enter():
			go f.forward(peer)
		case err == nil:
			netconn.Reset(peer)
		case f.accepting.Err() == nil:
			return err
		default:
			return nil
		}
	}
}

// Shutdown closes the listeners and waits for open connections to end. If ctx
// ends first, it resets those that are left and returns the error of ctx. No
// call of Observe comes after it.
func (f *Forwarder) Shutdown(ctx context.Context) error {
	f.stopAccepting()
	return f.work.Drain(ctx)
}

func (f *Forwarder) forward(peer net.Conn) {
	defer f.work.Leave()
	f.opts.carry(f.work, Handover{Conn: peer}, f.dest.Load())
}

// carry returns when the connection has ended, or has been cut with the rest of group.
func (o *Options) carry(group *work.Group, from Handover, dest *health.Destination) {
	life, cut := context.WithCancelCause(context.Background())
	defer cut(nil)
	defer group.OnCut(cut)()
	peer := from.Conn
	start := time.Now()
	record := proxy.ConnRecord{Target: dest.Target, Peer: netconn.RemoteAddress(peer)}
	address := netconn.AddrPort(peer.RemoteAddr()).Addr()
	// The gate goes first, so that a refused caller takes no slot in the quota.
	leave, err := dest.Gate.Enter(address, cut)
	if err != nil {
		netconn.Reset(peer)
		record.Err = err
		o.observe(record)
		return
	}
	defer leave()
	reservation, err := o.Quota.Admit(address, func() { cut(quota.ErrShortOfMemory) })
	if err != nil {
		netconn.Reset(peer)
		return
	}
	defer reservation.Release()

	dialling, cancel := context.WithTimeout(life, proxy.DialTimeout)
	unwatch := netconn.OnRevoke(peer, func(error) { cancel() })
	backend, err := connect(dialling, dest.Destination, peer)
	revoked := !unwatch()
	cancel()
	if err != nil {
		netconn.Reset(peer)
		record.Err = fmt.Errorf("connect to the backend: %w", err)
		if errors.Is(context.Cause(life), access.ErrEnded) {
			record.Err = access.ErrEnded
		} else if life.Err() == nil && !revoked {
			dest.Health.Failed(record.Err)
		}
	} else {
		backend, unwatch := netconn.Unlease(backend, cut)
		defer unwatch()
		dest.Health.Succeeded()
		record.Connected = true
		record.BytesIn, record.BytesOut, record.Err = from.join(life, backend)
	}
	record.Duration = time.Since(start)
	o.observe(record)
}

func (o *Options) observe(record proxy.ConnRecord) {
	if o.Observe != nil {
		o.Observe(record)
	}
}
