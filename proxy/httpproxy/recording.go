package httpproxy

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	// maxRecordedBody is the largest body that can be sent again or mirrored.
	maxRecordedBody = 256 << 10
	// budgetBytes is the size of a budget.
	budgetBytes = 16 << 20
)

// budget bounds the memory that all requests together hold for one purpose.
type budget struct{ used atomic.Int64 }

// take reports whether there was room. If so, give must follow.
func (b *budget) take(size int) bool {
	if b.used.Add(int64(size)) > budgetBytes {
		b.give(size)
		return false
	}
	return true
}

func (b *budget) give(size int) { b.used.Add(-int64(size)) }

// recording is a copy of a request's body, made while that is read. It is safe for concurrent use.
type recording struct {
	budget *budget
	// whenWhole, if set, is called once, by the reader of the body's end.
	whenWhole func(content []byte)

	mu      sync.Mutex
	content []byte
	// At most one of these is set. Neither is while more may come.
	whole, dropped bool
}

// startRecording does nothing for a body that is known to be too large. The result may be nil, and must be dropped.
func (x *exchange) startRecording() *recording {
	if x.body == nil || x.in.ContentLength > maxRecordedBody {
		return nil
	}
	x.body.recording = &recording{budget: &x.conn.server.recordings}
	return x.body.recording
}

func (r *recording) add(piece []byte, last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.whole || r.dropped {
		return
	}
	if len(r.content)+len(piece) > maxRecordedBody || !r.budget.take(len(piece)) {
		r.dropLocked()
		return
	}
	r.content = append(r.content, piece...)
	r.whole = last
	if last && r.whenWhole != nil {
		r.whenWhole(r.content)
	}
}

// drop gives up the copy. r may be nil.
func (r *recording) drop() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropLocked()
}

func (r *recording) dropLocked() {
	r.budget.give(len(r.content))
	r.content = nil
	r.whole = false
	r.dropped = true
}

// complete returns the body if all of it is there. r may be nil.
func (r *recording) complete() (content []byte, ok bool) {
	if r == nil {
		return nil, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.content, r.whole
}

// replay gives out a body from memory, for which nobody has to be asked to continue.
func replay(out *http.Request, content []byte) {
	out.Body = io.NopCloser(bytes.NewReader(content))
	delete(out.Header, "Expect")
}
