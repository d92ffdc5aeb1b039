package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// defaultMaxFlows bounds the sockets of one target.
const defaultMaxFlows = 1024

// MaxBurst is how many bytes of one flow's datagrams should be able to wait, in each direction.
const MaxBurst = 512 << 10

// UDPOptions configure a [UDPForwarder] for its whole life. All may be zero.
type UDPOptions struct {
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
	Quota *Quota
}

// FlowRecord describes a finished UDP flow. Err is nil if it expired or was ended
// on purpose, unless that was over access.
type FlowRecord struct {
	ConnRecord
	// DatagramsIn went from the peer to the backend, and DatagramsOut the other
	// way. Dropped found a queue or socket full, or could not be sent.
	DatagramsIn, DatagramsOut, Dropped int64
	// Evicted is set if it made room for a newer flow.
	Evicted bool
}

// UDPForwarder relays datagrams. Each flow, which is one address and port of a
// peer, has its own connection to the backend. It is safe for concurrent use.
type UDPForwarder struct {
	opts  UDPOptions
	dest  atomic.Pointer[destination]
	flows *flowTable
	work  *workGroup
	// queued counts the bytes that ServePackets has read and no flow has taken.
	queued atomic.Int64
}

// NewUDPForwarder returns a forwarder that sends flows to dest, whose Dial must
// return a connection of datagrams. dest may be zero if only Relay is used.
func NewUDPForwarder(dest Destination, opts UDPOptions) *UDPForwarder {
	opts.Logger = orDiscard(opts.Logger)
	if opts.ObserveDrops == nil {
		opts.ObserveDrops = func(string, int64) {}
	}
	f := &UDPForwarder{opts: opts, flows: newFlowTable(cmp.Or(max(opts.MaxFlows, 0), defaultMaxFlows)), work: newWorkGroup()}
	f.Update(dest)
	return f
}

// Update replaces the destination for new flows. Open ones carry on.
func (f *UDPForwarder) Update(dest Destination) {
	f.dest.Store(f.dest.Load().followedBy(dest, f.opts.Logger))
}

// EndFlows ends the open flows, so that each peer's next datagram starts a new one.
func (f *UDPForwarder) EndFlows() { f.flows.endIf(func(netip.Addr) bool { return true }) }

// EndFlowsIf ends the open flows of the peers that match. match must not call f.
func (f *UDPForwarder) EndFlowsIf(match func(peer netip.Addr) bool) { f.flows.endIf(match) }

// Flows returns the number of open flows.
func (f *UDPForwarder) Flows() int { return f.flows.count() }

// Serve takes each connection of l as one flow. It returns as [Forwarder.Serve] does.
func (f *UDPForwarder) Serve(l net.Listener) error {
	return f.serve(l.Close, func() error {
		peer, err := accept(f.work.ctx, l)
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
func (f *UDPForwarder) serve(closeSource, next func() error) error {
	stop := sync.OnceFunc(func() { _ = closeSource() }) // It may be closed already.
	if !f.work.enter() {
		stop()
		return nil
	}
	defer f.work.leave()
	defer stop()
	defer context.AfterFunc(f.work.ctx, stop)()
	for {
		if err := next(); err != nil && f.work.ctx.Err() == nil {
			return err
		} else if err != nil {
			return nil
		}
	}
}

// Relay carries one flow between peer and dest, and closes peer. It returns when
// the flow has expired or been evicted, ctx has ended or peer has been closed.
func (f *UDPForwarder) Relay(ctx context.Context, peer net.Conn, dest Destination) {
	// The caller has many destinations, so one's failure is not logged.
	if fl := f.admit(ctx, peer, &destination{dest, &health{logger: orDiscard(nil)}}); fl != nil {
		f.run(fl)
	}
}

// Shutdown closes the listeners, ends all flows and waits for that. No call of
// Observe comes after it.
func (f *UDPForwarder) Shutdown() {
	f.work.cut()
	_ = f.work.drain(f.work.ctx) // A flow has no end that could be waited for.
}

// admit returns a flow that must be run. After Shutdown, for a caller without
// access, or past the quota, it closes peer and returns nil.
func (f *UDPForwarder) admit(ctx context.Context, peer datagramConn, dest *destination) *flow {
	if !f.work.enter() {
		peer.Close()
		return nil
	}
	fl := newFlow(ctx, peer, dest, f.opts.ObserveDrops)
	if !f.claim(fl) {
		fl.end()
		peer.Close()
		f.work.leave()
		return nil
	}
	if evicted := f.flows.add(fl); evicted != nil {
		// Waiting keeps a flood from opening sockets faster than they close.
		<-evicted.finished
	}
	return fl
}

// claim asks the gate first, so that a refused caller takes no place in the quota
// and evicts no flow.
func (f *UDPForwarder) claim(fl *flow) bool {
	var err error
	fl.leaveGate, err = fl.dest.Gate.enter(fl.source.Addr(), fl.cancel)
	if err != nil {
		f.observe(FlowRecord{ConnRecord: ConnRecord{Target: fl.dest.Target, Peer: fl.source.String(), Err: err}})
		return false
	}
	fl.claim, err = f.opts.Quota.Admit(fl.source.Addr(), func() { fl.cancel(errEvicted) })
	if err != nil {
		fl.leaveGate()
	}
	return err == nil
}

func (f *UDPForwarder) run(fl *flow) {
	defer f.work.leave()
	defer context.AfterFunc(f.work.ctx, fl.end)()
	defer onRevoke(fl.peer, fl.cancel)()
	record := fl.carry(f.opts.Idle)
	f.flows.remove(fl)
	fl.claim.Release()
	fl.leaveGate()
	close(fl.finished)
	f.observe(record)
}

func (f *UDPForwarder) observe(record FlowRecord) {
	if f.opts.Observe != nil {
		f.opts.Observe(record)
	}
}
