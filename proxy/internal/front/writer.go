package front

import (
	"net"
	"runtime"
	"sync"
	"time"
)

// BatchSize is the most that a Writer holds back.
const BatchSize = 64 << 10

type batch struct {
	bytes [BatchSize]byte
	// bytes[sent:filled] is still to be written.
	sent, filled int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// Writer is the writing half of a connection. TLS writes each record of at most
// 16 KiB by itself, and a Writer can join them. It has a buffer only while
// something waits in it. One Write may run at a time.
type Writer struct {
	conn net.Conn

	mu sync.Mutex
	// held is nil if nothing waits.
	held           *batch
	corked, behind bool
	// bounded is set while there is a write deadline.
	bounded bool
	// sending is set while a goroutine is busy emptying held.
	sending bool
	sent    sync.Cond
	// err is the failure that lost held bytes. Nothing may follow them.
	err error
}

// NewWriter takes over the writes and the write deadline of conn.
func NewWriter(conn net.Conn) *Writer {
	w := &Writer{conn: conn}
	w.sent.L = &w.mu
	return w
}

// Cork holds writes back until Uncork, or until there are [BatchSize] bytes.
func (w *Writer) Cork() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.corked = true
}

// Uncork sends what is held back.
func (w *Writer) Uncork() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.corked = false
	return w.drain()
}

// WriteBehind lets each later Write return before it is sent. That happens once
// the goroutines that are ready have had their turn, along with what they wrote.
// It suits HTTP/2, where many streams write small frames and none can cork.
//
// A Write that has a deadline still waits. That is how TLS writes its last alert,
// so closing TLS loses nothing.
func (w *Writer) WriteBehind() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.behind = true
}

// SetWriteDeadline is that of a [net.Conn].
func (w *Writer) SetWriteDeadline(t time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.bounded && t.IsZero() {
		return nil
	}
	w.bounded = !t.IsZero()
	return w.conn.SetWriteDeadline(t)
}

// Behind reports whether a Write has returned whose bytes are not sent yet.
func (w *Writer) Behind() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.behind && w.held != nil
}

// Wait returns when no write is under way behind the caller's back. Close the
// connection first.
func (w *Writer) Wait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.sending {
		w.sent.Wait()
	}
}

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	if !w.corked && !w.behind && w.held == nil && w.err == nil {
		w.mu.Unlock()
		return w.conn.Write(p)
	}
	defer w.mu.Unlock()
	for rest := p; len(rest) > 0 && w.err == nil; {
		if w.held == nil {
			w.held = batches.Get().(*batch)
		}
		n := copy(w.held.bytes[w.held.filled:], rest)
		w.held.filled += n
		rest = rest[n:]
		if len(rest) > 0 {
			_ = w.drain() // The error sticks.
		}
	}
	switch {
	case w.corked, w.held == nil:
	case !w.behind, w.bounded:
		_ = w.drain() // The error sticks.
	case !w.sending:
		w.sending = true
		go w.sendSoon()
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *Writer) drain() error {
	for w.sending {
		w.sent.Wait()
	}
	if w.held != nil {
		w.sending = true
		w.send()
	}
	return w.err
}

func (w *Writer) sendSoon() {
	runtime.Gosched()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send()
	if w.err != nil {
		// No caller is there to hear of it, but the one that reads will now.
		w.conn.Close()
	}
}

// send empties held, which may grow meanwhile. Its caller has set sending.
func (w *Writer) send() {
	b := w.held
	for b.sent < b.filled && w.err == nil {
		part := b.bytes[b.sent:b.filled]
		w.mu.Unlock()
		_, err := w.conn.Write(part)
		w.mu.Lock()
		b.sent += len(part)
		w.err = err
	}
	b.sent = 0
	b.filled = 0
	batches.Put(b)
	w.held = nil
	w.sending = false
	w.sent.Broadcast()
}
