package udpproxy

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/flowtable"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/work"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

// defaultMaxFlows bounds the sockets of one target.
const defaultMaxFlows = 1024

// Options configure a [Forwarder] for its whole life. All may be zero.
type Options struct {
	// MaxFlows bounds the open flows, and is 1,024 by default. One more evicts a
	// stale flow of the peer that has the most.
	MaxFlows int
	// Idle is how long a flow lasts without a datagram in either direction. The
	// default is 2 minutes, or 15 seconds if it is to port 53.
	Idle time.Duration
	// Observe is called once for each flow, when it has ended. Calls are
	// concurrent.
	Observe func(FlowRecord)
	// ObserveDrops is told of datagrams that a flow has dropped, within about a second.
	// Calls are concurrent.
	ObserveDrops func(target string, count int64)
	Logger       *slog.Logger
	// Quota bounds the flows further. The datagrams of one past it are dropped.
	Quota *quota.Quota
}

// FlowRecord describes a finished UDP flow. Err is nil if it expired or was ended
// on purpose, unless that was over access.
type FlowRecord struct {
	proxy.ConnRecord
	// DatagramsIn went from the peer to the backend, and DatagramsOut the other
	// way. Dropped found a queue or socket full, or could not be sent.
	DatagramsIn, DatagramsOut, Dropped int64
	// Evicted is set if it made room for a newer flow.
	Evicted bool
}

// Forwarder relays datagrams. Each flow, which is one address and port of a
// peer, has its own connection to the backend. It is safe for concurrent use.
type Forwarder struct {
	opts  Options
	dest  atomic.Pointer[health.Destination]
	flows *flowtable.Table[flow]
	work  *work.Group
	// queued counts the bytes that ServePackets has read and no flow has taken.
	queued atomic.Int64
}

// NewForwarder returns a forwarder that sends flows to dest, whose Dial must
// return a connection of datagrams. dest may be zero if only Relay is used.
func NewForwarder(dest proxy.Destination, opts Options) *Forwarder {
	opts.Logger = health.OrDiscard(opts.Logger)
	if opts.ObserveDrops == nil {
		opts.ObserveDrops = func(string, int64) {}
	}
	f := &Forwarder{
		opts:  opts,
		flows: flowtable.New(cmp.Or(max(opts.MaxFlows, 0), defaultMaxFlows), (*flow).lastActive),
		work:  work.NewGroup(),
	}
	f.Update(dest)
	return f
}

// Update replaces the destination for new flows. Open ones carry on.
func (f *Forwarder) Update(dest proxy.Destination) {
	f.dest.Store(f.dest.Load().FollowedBy(dest, f.opts.Logger))
}

// EndFlows ends the open flows, so that each peer's next datagram starts a new one.
func (f *Forwarder) EndFlows() { f.EndFlowsIf(func(netip.Addr) bool { return true }) }

// EndFlowsIf ends the open flows of the peers that match.
func (f *Forwarder) EndFlowsIf(match func(peer netip.Addr) bool) {
	for _, fl := range f.flows.All() {
		if match(fl.source.Addr()) {
			fl.end()
		}
	}
}

// Flows returns the number of open flows.
func (f *Forwarder) Flows() int { return f.flows.Len() }

// Serve takes each connection of l as one flow. It closes l, and returns nil after
// Shutdown. If l fails or is closed before that, it returns the error.
func (f *Forwarder) Serve(l net.Listener) error {
	return f.serve(l.Close, func() error {
		peer, err := netconn.Accept(f.work.Context(), l)
		if err != nil {
			return err
		}
		if fl := f.admit(context.Background(), peer, f.dest.Load()); fl != nil {
			go f.run(fl)
		}
		return nil
	})
}

// serve calls next until it fails, which Shutdown brings about with closeSource.
func (f *Forwarder) serve(closeSource, next func() error) error {
	stop := sync.OnceFunc(func() { _ = closeSource() }) // It may be closed already.
	if !f.work.Enter() {
		stop()
		return nil
	}
	defer f.work.Leave()
	defer stop()
	defer context.AfterFunc(f.work.Context(), stop)()
	for {
		if err := next(); err != nil && f.work.Context().Err() == nil {
			return err
		} else if err != nil {
			return nil
		}
	}
}

// Relay carries one flow between peer and dest, and closes peer. It returns when
// the flow has expired or been evicted, ctx has ended or peer has been closed.
func (f *Forwarder) Relay(ctx context.Context, peer net.Conn, dest proxy.Destination) {
	// The caller has many destinations, so one's failure is not logged.
	if fl := f.admit(ctx, peer, health.Untracked(dest)); fl != nil {
		f.run(fl)
	}
}

// Shutdown closes the listeners, ends all flows and waits for that. No call of
// Observe comes after it.
func (f *Forwarder) Shutdown() {
	f.work.Cut()
	_ = f.work.Drain(f.work.Context()) // A flow has no end that could be waited for.
}

// admit returns a flow that must be run. After Shutdown, for a caller without
// access, or past the quota, it closes peer and returns nil.
func (f *Forwarder) admit(ctx context.Context, peer datagramConn, dest *health.Destination) *flow {
	if !f.work.Enter() {
		peer.Close()
		return nil
	}
	fl := newFlow(ctx, peer, dest, f.opts.ObserveDrops)
	if !f.reserve(fl) {
		fl.end()
		peer.Close()
		f.work.Leave()
		return nil
	}
	if evicted := f.flows.Add(fl, fl.source.Addr()); evicted != nil {
		evicted.cancel(errEvicted)
		// Waiting keeps a flood from opening sockets faster than they close.
		<-evicted.finished
	}
	return fl
}

// reserve asks the gate first, so that a refused caller takes no slot in the quota
// and evicts no flow.
func (f *Forwarder) reserve(fl *flow) bool {
	var err error
	fl.leaveGate, err = fl.dest.Gate.Enter(fl.source.Addr(), fl.cancel)
	if err != nil {
		f.observe(FlowRecord{ConnRecord: proxy.ConnRecord{Target: fl.dest.Target, Peer: fl.source.String(), Err: err}})
		return false
	}
	fl.reservation, err = f.opts.Quota.Admit(fl.source.Addr(), func() { fl.cancel(errEvicted) })
	if err != nil {
		fl.leaveGate()
	}
	return err == nil
}

func (f *Forwarder) run(fl *flow) {
	defer f.work.Leave()
	defer context.AfterFunc(f.work.Context(), fl.end)()
	defer netconn.OnRevoke(fl.peer, fl.cancel)()
	record := fl.carry(f.opts.Idle)
	f.flows.Remove(fl)
	fl.reservation.Release()
	fl.leaveGate()
	close(fl.finished)
	f.observe(record)
}

func (f *Forwarder) observe(record FlowRecord) {
	if f.opts.Observe != nil {
		f.opts.Observe(record)
	}
}
