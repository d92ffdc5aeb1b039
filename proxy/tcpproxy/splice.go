package tcpproxy

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/buffer"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

const (
	// drainTime is how long a side that refused a write still has its own data
	// passed on, which often says why.
	drainTime = time.Second
	// livenessInterval is how often a half-closed side is checked for life.
	livenessInterval = time.Second
	// settleTime is how long an EOF waits for a write to the same side.
	settleTime = 50 * time.Millisecond
)

// Splice copies between two connections until both directions have ended, and
// closes both. It returns the bytes that went from peer to backend (in) and back
// (out).
//
// An EOF is passed on with CloseWrite, and the other direction goes on; without
// that method it ends both. When a side fails, ctx ends or peer is revoked (see
// [proxy.Revocable]), Splice returns the cause, and resets (see [proxy.Resetter]) each side
// that has not been sent all there was, so that a stream cut short never looks
// whole.
//
// Splice has no idle timer. It notices a vanished peer when the connection does,
// so turn on TCP keepalive.
func Splice(ctx context.Context, peer, backend net.Conn) (in, out int64, err error) {
	done := make(chan struct{})
	s := newSplice(ctx, peer, backend, func(toBackend, toPeer int64, cause error) {
		in, out, err = toBackend, toPeer, cause
		close(done)
	})
	go s.carry(&s.sides[0], &s.sides[1])
	s.carry(&s.sides[1], &s.sides[0])
	<-done
	return in, out, err
}

// StartSplice is [Splice] without a goroutine that waits for it. It passes the results to done.
func StartSplice(ctx context.Context, peer, backend net.Conn, done func(in, out int64, err error)) {
	s := newSplice(ctx, peer, backend, done)
	go s.carry(&s.sides[0], &s.sides[1])
	go s.carry(&s.sides[1], &s.sides[0])
}

func newSplice(ctx context.Context, peer, backend net.Conn, done func(in, out int64, err error)) *splice {
	s := &splice{ended: make(chan struct{})}
	for i, conn := range []net.Conn{peer, backend} {
		s.sides[i].conn = conn
		s.sides[i].writer = netconn.Direct(conn)
	}
	unwatch := context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })
	unwatchRevoke := netconn.OnRevoke(peer, s.end)
	s.finish = func() {
		unwatch()
		unwatchRevoke()
		done(s.sides[1].sent, s.sides[0].sent, s.err)
	}
	return s
}

// ErrIdle may be returned by the Read of a connection that has been silent for a while. [Splice] then
// gives up the goroutine and the buffer of that direction, and reads on by way of [netconn.WhenReadable].
var ErrIdle = errors.New("the connection is idle")

// Layered is a stream, such as TLS, over a socket. [Splice] half-closes the stream and then the
// socket, and after an EOF watches the socket itself for errors.
type Layered interface {
	Socket() net.Conn
}

type splice struct {
	sides [2]side
	// finished counts the directions that are done. The second calls finish.
	finished atomic.Int32
	finish   func()
	// eofs counts the directions that have ended in good order.
	eofs atomic.Int32

	// ending is set by the first call of end, which alone sets err.
	ending atomic.Bool
	err    error
	// ended is closed by end, after it has closed both sides.
	ended chan struct{}
}

// side is a connection, and how writing to it has gone.
type side struct {
	conn net.Conn
	// writer writes to conn.
	writer io.Writer
	// sent belongs to the direction that writes.
	sent     int64
	writing  atomic.Bool
	writeErr atomic.Pointer[error]
	// complete is set when it has been sent all that the other side had.
	complete atomic.Bool
}

// carry runs one direction, which is done when the splice has ended.
func (s *splice) carry(src, dst *side) {
	readErr, writeErr := copySide(dst, src.conn)
	switch {
	case errors.Is(readErr, ErrIdle):
		netconn.WhenReadable(src.conn, func() { s.carry(src, dst) })
		return
	case writeErr != nil:
		s.endSoon(writeErr, src)
	case readErr != nil:
		s.end(readErr)
	default:
		s.passEOF(src, dst)
	}
	<-s.ended
	if s.finished.Add(1) == 2 {
		s.finish()
	}
}

func copySide(dst *side, src io.Reader) (readErr, writeErr error) {
	from := buffer.NewReader(src)
	defer from.Release()
	for {
		data, err := from.Next()
		if len(data) > 0 {
			if err := dst.write(data); err != nil {
				return nil, err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return err, nil
		}
	}
}

func (d *side) write(p []byte) error {
	d.writing.Store(true)
	defer d.writing.Store(false)
	n, err := d.writer.Write(p)
	d.sent += int64(n)
	if err != nil {
		d.writeErr.Store(new(err))
	}
	return err
}

// closeWrite passes an EOF on. TLS's closing alert is a write like any other, and may be the one to meet a reset.
func (d *side) closeWrite() error {
	layered, ok := d.conn.(Layered)
	if !ok {
		return netconn.CloseWrite(d.conn)
	}
	d.writing.Store(true)
	defer d.writing.Store(false)
	// The FIN says the same, so it does not matter if there is no alert, or no room for it.
	err := netconn.CloseWrite(d.conn)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) && !netconn.IsDeadline(err) {
		d.writeErr.Store(&err)
	}
	// The alert leaves a deadline that has passed, which a check of the socket would take for a failure.
	_ = layered.Socket().SetWriteDeadline(time.Time{})
	return netconn.CloseWrite(layered.Socket())
}

// failure returns the error that a write to d has met. A socket reports a reset
// once: if a write gets it, the reader sees a plain EOF, and may see it first.
func (d *side) failure() error {
	for start := time.Now(); d.writing.Load() && time.Since(start) < settleTime; {
		time.Sleep(time.Millisecond)
	}
	if err := d.writeErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *splice) passEOF(src, dst *side) {
	if s.ending.Load() {
		return // In gVisor, our own Close looks like an EOF to the reader.
	}
	if err := src.failure(); err != nil {
		s.end(err)
		return
	}
	dst.complete.Store(true)
	last := s.eofs.Add(1) == 2
	switch err := dst.closeWrite(); {
	case last:
		s.end(nil)
	case errors.Is(err, errors.ErrUnsupported):
		src.complete.Store(true)
		s.end(nil)
	default:
		// If dst is dead, the direction that reads it is about to find out.
		s.watch(src.conn)
	}
}

// watch ends the splice if c dies after its EOF, when no Read is waiting on it.
func (s *splice) watch(c net.Conn) {
	tick := time.NewTicker(livenessInterval)
	defer tick.Stop()
	for {
		select {
		case <-s.ended:
			return
		case <-tick.C:
		}
		// With both EOFs in, the error may be from our own CloseWrite.
		if err := pendingError(c); err != nil && s.eofs.Load() < 2 {
			s.end(err)
		}
	}
}

// pendingError returns the error of a connection that is past its EOF. gVisor
// reports it to a read, and the kernel to a write, even an empty one.
func pendingError(c net.Conn) error {
	if layered, ok := c.(Layered); ok {
		c = layered.Socket()
	}
	if _, err := c.Read(make([]byte, 1)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err := c.Write(nil)
	return err
}

// endSoon ends the splice once reader has been sent what a failed side had left.
func (s *splice) endSoon(err error, reader *side) {
	if !reader.complete.Load() {
		select {
		case <-s.ended:
		case <-time.After(drainTime):
		}
	}
	s.end(err)
}

func (s *splice) end(err error) {
	if s.ending.Swap(true) {
		return
	}
	s.err = err
	for i := range s.sides {
		if side := &s.sides[i]; side.complete.Load() {
			side.conn.Close()
		} else {
			netconn.Reset(side.conn)
		}
	}
	close(s.ended)
}
