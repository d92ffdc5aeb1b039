package buffer

import "io"

// awaiter is a connection that can wait for data without being given a buffer.
type awaiter interface{ AwaitRead() }

const (
	// waitingSize is the buffer with which any other stream is waited for.
	waitingSize = 2 << 10
	// fullRecord is what TLS returns at a time of a stream that goes on.
	fullRecord = 16 << 10
)

// Reader reads a stream into lent buffers. While a TCP socket or an awaiter is
// silent, it holds none. For another stream it then usually holds a small one of its own.
type Reader struct {
	read func() ([]byte, error)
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
	if patient, ok := src.(awaiter); ok {
		r.read = func() ([]byte, error) {
			r.Release()
			patient.AwaitRead()
			return readInto(r.borrow(), src)
		}
		return r
	}
	waiting := make([]byte, waitingSize)
	r.read = func() ([]byte, error) {
		if r.last == waitingSize || r.last >= fullRecord {
			return readInto(r.borrow(), src)
		}
		r.Release()
		return readInto(waiting, src)
	}
	return r
}

func readInto(buf []byte, src io.Reader) ([]byte, error) {
	n, err := src.Read(buf)
	return buf[:n], err
}

// Next returns the outcome of one read. The bytes are good until the next call.
func (r *Reader) Next() ([]byte, error) {
	data, err := r.read()
	r.last = len(data)
	return data, err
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
