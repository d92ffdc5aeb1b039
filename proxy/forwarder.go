package proxy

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
)

// dialTimeout bounds a Forwarder's dial.
const dialTimeout = 10 * time.Second

// Destination is where a [Forwarder] sends new connections, or a [UDPForwarder]
// new flows.
type Destination struct {
	// Target names it in logs and records.
	Target string
	// Dial must return when ctx ends, which is after 10 seconds at most. The
	// connection must outlive ctx.
	Dial func(ctx context.Context) (net.Conn, error)
	// ProxyProtocol starts each TCP connection with a PROXY v2 header, which
	// gives the addresses of the accepted one.
	ProxyProtocol bool
	// Gate, if set, says who may use it. Nothing is dialled for anyone else.
	Gate *Gate
}

// ForwarderOptions configure a [Forwarder] for its whole life. All may be nil.
type ForwarderOptions struct {
	// Observe is called once for each connection, when it has ended. Calls are
	// concurrent.
	Observe func(ConnRecord)
	Logger  *slog.Logger
	// Quota bounds the open connections. One past it is reset, and not observed.
	Quota *Quota
}

// ConnRecord describes a finished connection.
type ConnRecord struct {
	Target string
	// Peer is the caller's address and port.
	Peer string
	// Connected is false if the caller was refused, or the dial failed.
	Connected bool
	// BytesIn went from the peer to the backend, and BytesOut the other way.
	BytesIn, BytesOut int64
	Duration          time.Duration
	// Err is nil if both directions ended in good order.
	Err error
}

// Forwarder joins each accepted connection to one that it dials, with [Splice].
// A failed dial resets the caller. It is safe for concurrent use.
type Forwarder struct {
	opts ForwarderOptions
	dest atomic.Pointer[destination]
	work *workGroup
	// accepting ends when Shutdown is called.
	accepting     context.Context
	stopAccepting context.CancelFunc
}

type destination struct {
	Destination
	health *health
}

// followedBy returns what takes the place of d, which may be nil. A target keeps
// its health, so that an update neither repeats a warning nor hides a recovery.
func (d *destination) followedBy(next Destination, logger *slog.Logger) *destination {
	if d != nil && d.Target == next.Target {
		return &destination{next, d.health}
	}
	return &destination{next, newHealth(logger, next.Target)}
}

// NewForwarder returns a forwarder that sends connections to dest.
func NewForwarder(dest Destination, opts ForwarderOptions) *Forwarder {
	opts.Logger = orDiscard(opts.Logger)
	f := &Forwarder{opts: opts, work: newWorkGroup()}
	f.accepting, f.stopAccepting = context.WithCancel(context.Background())
	f.Update(dest)
	return f
}

// Update replaces the destination for new connections. Open ones carry on.
func (f *Forwarder) Update(dest Destination) {
	f.dest.Store(f.dest.Load().followedBy(dest, f.opts.Logger))
}

// Admits reports whether the destination's gate lets peer in, and observes a
// refusal. With it, a listener can refuse a connection before the handshake.
func (f *Forwarder) Admits(peer netip.AddrPort) bool {
	if !f.work.enter() {
		return false
	}
	defer f.work.leave()
	dest := f.dest.Load()
	err := dest.Gate.check(peer.Addr().Unmap())
	if err != nil {
		f.observe(ConnRecord{Target: dest.Target, Peer: peer.String(), Err: err})
	}
	return err == nil
}

// Serve accepts connections until Shutdown, and then returns nil. If l fails or
// is closed before that, it returns the error and open connections carry on. It
// closes l, and may be called for several listeners.
func (f *Forwarder) Serve(l net.Listener) error {
	if !f.work.enter() {
		l.Close()
		return nil
	}
	defer f.work.leave()
	closeListener := sync.OnceFunc(func() { l.Close() })
	defer closeListener()
	defer context.AfterFunc(f.accepting, closeListener)()
	for {
		peer, err := accept(f.accepting, l)
		switch {
		case err == nil && f.work.enter():
			go f.forward(peer)
		case err == nil:
			reset(peer)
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
	return f.work.drain(ctx)
}

func (f *Forwarder) forward(peer net.Conn) {
	defer f.work.leave()
	life, cut := context.WithCancelCause(f.work.ctx)
	defer cut(nil)
	dest, start := f.dest.Load(), time.Now()
	record := ConnRecord{Target: dest.Target, Peer: remoteAddress(peer)}
	address := addrPort(peer.RemoteAddr()).Addr()
	// The gate goes first, so that a refused caller takes no place in the quota.
	leave, err := dest.Gate.enter(address, cut)
	if err != nil {
		reset(peer)
		record.Err = err
		f.observe(record)
		return
	}
	defer leave()
	claim, err := f.opts.Quota.Admit(address, func() { cut(errShortOfMemory) })
	if err != nil {
		reset(peer)
		return
	}
	defer claim.Release()

	ctx, cancel := context.WithTimeout(life, dialTimeout)
	unwatch := onRevoke(peer, func(error) { cancel() })
	backend, err := dest.connect(ctx, peer)
	revoked := !unwatch()
	cancel()
	if err != nil {
		reset(peer)
		record.Err = fmt.Errorf("connect to the backend: %w", err)
		if errors.Is(context.Cause(life), ErrAccessEnded) {
			record.Err = ErrAccessEnded
		} else if life.Err() == nil && !revoked {
			dest.health.failed(record.Err)
		}
	} else {
		dest.health.succeeded()
		record.Connected = true
		record.BytesIn, record.BytesOut, record.Err = Splice(life, peer, backend)
	}
	record.Duration = time.Since(start)
	f.observe(record)
}

func (f *Forwarder) observe(record ConnRecord) {
	if f.opts.Observe != nil {
		f.opts.Observe(record)
	}
}
