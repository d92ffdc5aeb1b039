package buffer

import "io"

// awaiter is a connection that can wait for data without being given a buffer.
type awaiter interface{ AwaitRead() }

// Reader reads a stream into lent buffers. While a TCP socket or an awaiter is
// silent, it holds none.
type Reader struct {
	read func() (int, error)
	buf  *Buffer
	// last is the size of the last read, which picks the next buffer.
	last int
}

// NewReader returns a reader of src, which has to be released.
func NewReader(src io.Reader) *Reader {
	r := &Reader{}
	r.read = r.socketRead(src)
	if r.read != nil {
		return r
	}
	patient, _ := src.(awaiter)
	r.read = func() (int, error) {
		if patient != nil {
			r.Release()
			patient.AwaitRead()
		}
		return src.Read(r.borrow())
	}
	return r
}

// Next returns the outcome of one read. The bytes are good until the next call.
func (r *Reader) Next() ([]byte, error) {
	n, err := r.read()
	r.last = n
	if n == 0 {
		return nil, err
	}
	return r.buf.Bytes[:n], err
}

func (r *Reader) borrow() []byte {
	if r.buf == nil {
		r.buf = Get()
	}
	r.buf = r.buf.Next(r.last)
	return r.buf.Bytes
}

// Release gives back the buffer, if there is one.
func (r *Reader) Release() {
	if r.buf != nil {
		r.buf.Release()
		r.buf = nil
	}
}
