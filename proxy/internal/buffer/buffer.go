package buffer

import (
	"sync"
	"time"
)

// The sizes of buffers. A stream that trickles waits with a small one, and one that keeps filling its
// buffer gets a larger one and so makes fewer calls. A slow reader, who holds it for long, gets no huge one.
const smallSize, largeSize, hugeSize = 32 << 10, 128 << 10, 256 << 10

// quickRound is the longest that a stream with a huge buffer may take from one read to the next.
const quickRound = 20 * time.Millisecond

var small, large, huge = poolOf(smallSize), poolOf(largeSize), poolOf(hugeSize)

func poolOf(size int) *sync.Pool {
	pool := new(sync.Pool)
	pool.New = func() any { return &Buffer{Bytes: make([]byte, size), pool: pool} }
	return pool
}

// Buffer is lent memory, which may hold another user's bytes.
type Buffer struct {
	Bytes []byte
	pool  *sync.Pool
	// began is when Next last returned it, unless it is small.
	began time.Time
}

// Get returns a small buffer.
func Get() *Buffer { return small.Get().(*Buffer) }

// Release takes back a buffer that nothing refers to any more.
func (b *Buffer) Release() { b.pool.Put(b) }

// Next returns the buffer for the read after one of n bytes, and may release b.
func (b *Buffer) Next(n int) *Buffer {
	if n <= smallSize/2 {
		return b.replacedFrom(small)
	}
	now := time.Now()
	pool := large
	if n > largeSize/2 && now.Sub(b.began) < quickRound {
		pool = huge
	}
	next := b.replacedFrom(pool)
	next.began = now
	return next
}

func (b *Buffer) replacedFrom(pool *sync.Pool) *Buffer {
	if b.pool == pool {
		return b
	}
	b.Release()
	return pool.Get().(*Buffer)
}
