package udpproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

const (
	// udpIdle is the least that RFC 4787 allows a NAT.
	udpIdle = 2 * time.Minute
	// dnsIdle is short because most resolvers use a new flow for each query.
	dnsIdle = 15 * time.Second
	dnsPort = 53

	maxDatagram = 1 << 16
)

var (
	errFlowEnded = errors.New("the flow was ended")
	errEvicted   = errors.New("the flow made room for another")
)

// datagramConn reads and writes one whole datagram at a time.
type datagramConn interface {
	io.ReadWriteCloser
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
}

// flow is one UDP conversation.
type flow struct {
	peer        datagramConn
	source      netip.AddrPort
	dest        *health.Destination
	reservation *quota.Reservation
	leaveGate   func()
	// ctx ends when the flow is to.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// finished is closed once its sockets are.
	finished chan struct{}

	started time.Time
	// active is the time from started to its last datagram.
	active atomic.Int64
	// busy has a value if there was a datagram since drops were last looked for.
	busy  chan struct{}
	drops dropCounter
}

func newFlow(ctx context.Context, peer datagramConn, dest *health.Destination, observeDrops func(string, int64)) *flow {
	f := &flow{
		peer: peer, source: netconn.AddrPort(peer.RemoteAddr()), dest: dest,
		finished: make(chan struct{}), started: time.Now(), busy: make(chan struct{}, 1),
		drops: dropCounter{observe: func(count int64) { observeDrops(dest.Target, count) }},
	}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	return f
}

func (f *flow) end() { f.cancel(errFlowEnded) }

func (f *flow) touch() {
	f.active.Store(int64(time.Since(f.started)))
	select {
	case f.busy <- struct{}{}:
	default:
	}
}

func (f *flow) lastActive() time.Time { return f.started.Add(time.Duration(f.active.Load())) }

// carry dials the backend, relays until the flow ends, and closes both connections.
func (f *flow) carry(idle time.Duration) FlowRecord {
	dest := f.dest
	record := FlowRecord{ConnRecord: proxy.ConnRecord{Target: dest.Target, Peer: f.source.String(), To: dest.To}}
	ctx, cancel := context.WithTimeout(f.ctx, proxy.DialTimeout)
	backend, err := dest.Dial(ctx)
	cancel()
	if err == nil {
		backend, unwatch := netconn.Unlease(backend, f.cancel)
		defer unwatch()
		dest.Health.Succeeded()
		record.Connected = true
		f.relay(backend, idle, &record)
	} else {
		if f.ctx.Err() == nil {
			record.Err = fmt.Errorf("connect to the backend: %w", err)
			dest.Health.Failed(record.Err)
		}
		f.end()
		f.drops.update(f.peer)
		f.peer.Close()
	}
	record.Dropped = f.drops.update()
	record.Duration = time.Since(f.started)
	record.Evicted = errors.Is(context.Cause(f.ctx), errEvicted)
	if errors.Is(context.Cause(f.ctx), access.ErrEnded) {
		record.Err = access.ErrEnded
	}
	return record
}

func (f *flow) relay(backend net.Conn, idle time.Duration, record *FlowRecord) {
	if idle <= 0 {
		idle = udpIdle
		if netconn.AddrPort(backend.RemoteAddr()).Port() == dnsPort ||
			netconn.AddrPort(f.peer.LocalAddr()).Port() == dnsPort {
			idle = dnsIdle
		}
	}
	f.touch()
	var (
		directions    sync.WaitGroup
		inErr, outErr error
	)
	directions.Go(func() { record.DatagramsIn, record.BytesIn, inErr = f.pass(backend, f.peer) })
	directions.Go(func() { record.DatagramsOut, record.BytesOut, outErr = f.pass(f.peer, backend) })
	f.awaitEnd(backend, idle)
	f.end()
	f.drops.update(f.peer, backend)
	f.peer.Close()
	backend.Close()
	directions.Wait()
	record.Err = errors.Join(inErr, outErr)
}

// awaitEnd returns when the flow is ended or has been idle. Until then it reports drops.
func (f *flow) awaitEnd(backend net.Conn, idle time.Duration) {
	busy := f.busy
	var settled <-chan time.Time
	for f.ctx.Err() == nil && time.Since(f.lastActive()) < idle {
		select {
		case <-f.ctx.Done():
		case <-time.After(idle - time.Since(f.lastActive())):
		case <-busy:
			busy = nil
			settled = time.After(dropInterval)
		case <-settled:
			busy = f.busy
			settled = nil
			f.drops.update(f.peer, backend)
		}
	}
}

// pass runs one direction, and ends the flow when that cannot go on.
func (f *flow) pass(to io.Writer, from io.Reader) (count, size int64, err error) {
	defer f.end()
	for read := newDatagramReader(from); ; {
		buf, n, err := read()
		if err == nil && f.ctx.Err() == nil && f.send(to, buf[:n]) {
			count++
			size += int64(n)
		}
		datagrams.Put(buf)
		switch {
		case f.ctx.Err() != nil, errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed):
			return count, size, nil
		// A socket reports a closed port on a later call. The port may open again,
		// as when its server restarts, and the flow should keep its source port.
		case err != nil && !errors.Is(err, syscall.ECONNREFUSED):
			return count, size, err
		}
	}
}

// send is false if the datagram was dropped.
func (f *flow) send(to io.Writer, datagram []byte) bool {
	f.touch()
	_, err := to.Write(datagram)
	if errors.Is(err, syscall.ECONNREFUSED) {
		_, err = to.Write(datagram)
	}
	if err != nil {
		f.drops.add()
	}
	return err == nil
}
