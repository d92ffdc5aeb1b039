package buffer

import "sync"

// Size is two TLS records.
const Size = 32 << 10

var pool = sync.Pool{New: func() any { return new([Size]byte) }}

// Get returns a buffer that may hold another user's bytes.
func Get() *[Size]byte { return pool.Get().(*[Size]byte) }

// Put takes back a buffer that nothing refers to any more.
func Put(buf *[Size]byte) { pool.Put(buf) }
