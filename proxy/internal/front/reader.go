package front

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// Reader is the reading half of a connection. net/http moves the read deadline
// six times for each request, and a Reader passes on only those moves that would
// end a read sooner. One Read may run at a time.
type Reader struct {
	conn net.Conn

	mu sync.Mutex
	// deadline is the one that was asked for, and armed the one that conn has.
	deadline, armed time.Time
	reading         bool
	// eager is set once every move is passed on.
	eager bool
	// delay is how long the next Read waits before it looks at conn.
	delay time.Duration
	woken sync.Cond
	alarm *time.Timer
}

// NewReader takes over the reads and the read deadline of conn.
func NewReader(conn net.Conn) *Reader {
	r := &Reader{conn: conn}
	r.woken.L = &r.mu
	return r
}

// DelayRead has the next Read leave the connection alone for d, or until Wake or
// SetReadDeadline is called. That is for the Read with which net/http watches
// for the client to leave, and which it calls off when the response is sent.
func (r *Reader) DelayRead(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.reading && r.deadline.IsZero() {
		r.delay = d
	}
}

// Wake ends the delay of a Read.
func (r *Reader) Wake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wake()
}

func (r *Reader) wake() {
	if r.delay > 0 {
		r.delay = 0
		r.woken.Signal()
	}
}

// SetReadDeadline is that of a [net.Conn].
func (r *Reader) SetReadDeadline(t time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deadline = t
	r.wake()
	if r.eager {
		r.armed = t
		return r.conn.SetReadDeadline(t)
	}
	if r.reading {
		return r.tighten()
	}
	return nil
}

// PassOnDeadlines has conn take this deadline and every later one, for one who also reads conn itself.
func (r *Reader) PassOnDeadlines() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.eager = true
	r.armed = r.deadline
	return r.conn.SetReadDeadline(r.armed)
}

// tighten makes sure that a read of conn ends by the deadline.
func (r *Reader) tighten() error {
	if r.deadline.IsZero() || !r.armed.IsZero() && !r.deadline.Before(r.armed) {
		return nil
	}
	r.armed = r.deadline
	return r.conn.SetReadDeadline(r.armed)
}

func (r *Reader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.delay > 0 {
		r.sitOut()
		if passed(r.deadline) {
			return 0, os.ErrDeadlineExceeded
		}
	}
	// Setting a deadline fails only on a closed connection, which the read reports.
	_ = r.tighten()
	for {
		r.reading = true
		r.mu.Unlock()
		n, err := r.conn.Read(p)
		r.mu.Lock()
		r.reading = false
		if n > 0 || !r.isStale(err) {
			return n, err
		}
		r.armed = r.deadline
		if r.conn.SetReadDeadline(r.armed) != nil {
			return 0, net.ErrClosed
		}
	}
}

// isStale reports whether err comes from a deadline that has since been put off.
func (r *Reader) isStale(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout() && passed(r.armed) && !passed(r.deadline)
}

func (r *Reader) sitOut() {
	if r.alarm == nil {
		r.alarm = time.AfterFunc(r.delay, r.Wake)
	} else {
		r.alarm.Reset(r.delay)
	}
	for r.delay > 0 {
		r.woken.Wait()
	}
	r.alarm.Stop()
}

func passed(deadline time.Time) bool {
	return !deadline.IsZero() && time.Until(deadline) <= 0
}
