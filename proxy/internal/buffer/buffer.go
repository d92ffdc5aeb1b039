package buffer

import "sync"

const (
	smallSize = 32 << 10
	// largeSize is the size of a buffer for a stream that keeps filling it.
	largeSize = 128 << 10
)

var (
	small = sync.Pool{New: func() any { return &Buffer{Bytes: make([]byte, smallSize)} }}
	large = sync.Pool{New: func() any { return &Buffer{Bytes: make([]byte, largeSize)} }}
)

// Buffer is lent memory, which may hold another user's bytes.
type Buffer struct{ Bytes []byte }

// Get returns a small buffer.
func Get() *Buffer { return small.Get().(*Buffer) }

// Release takes back a buffer that nothing refers to any more.
func (b *Buffer) Release() {
	if len(b.Bytes) == largeSize {
		large.Put(b)
	} else {
		small.Put(b)
	}
}

// Next returns the buffer for the read after one of n bytes, and may release b.
// A fast stream gets a large one and so makes fewer calls, while a stream that
// trickles waits with a small one.
func (b *Buffer) Next(n int) *Buffer {
	switch fast := n > smallSize/2; {
	case fast == (len(b.Bytes) == largeSize):
		return b
	case fast:
		b.Release()
		return large.Get().(*Buffer)
	default:
		b.Release()
		return Get()
	}
}
