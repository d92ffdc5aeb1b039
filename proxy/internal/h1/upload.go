package h1

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/buffer"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// headPatience is how long a head waits for a short body, to share a packet with it.
const headPatience = time.Millisecond

// upload sends a request's body while the exchange waits for the response, so
// that the two can flow at once.
type upload struct {
	conn *conn
	req  *http.Request
	buf  *buffer.Buffer
	// done is closed by the upload's goroutine, after it has set whole.
	done  chan struct{}
	whole bool

	mu sync.Mutex
	// headerTimeout starts when the body is sent. It is zeroed by the response.
	headerTimeout time.Duration
	readErr       error
}

func startUpload(c *conn, req *http.Request, headerTimeout time.Duration) *upload {
	u := &upload{conn: c, req: req, done: make(chan struct{}), headerTimeout: headerTimeout}
	go u.run()
	return u
}

func (u *upload) run() {
	defer close(u.done)
	readErr, writeErr := u.send()
	upstream.NoteSent(u.req)
	u.whole = readErr == nil && writeErr == nil

	u.mu.Lock()
	defer u.mu.Unlock()
	if readErr != nil {
		// The backend must not take half a body for all of it.
		u.readErr = readErr
		u.conn.abort()
	} else if u.headerTimeout > 0 {
		// After a failed write too: a backend that stops reading may have
		// answered already, and that answer is still to be read.
		u.conn.setReadDeadline(time.Now().Add(u.headerTimeout))
	}
}

func (u *upload) send() (readErr, writeErr error) {
	u.buf = buffer.Get()
	defer func() { u.buf.Release() }()
	if isChunked(u.req) {
		return u.sendChunks()
	}
	for left := u.req.ContentLength; left > 0; {
		n, err := u.read(u.buf.Bytes[:min(left, int64(len(u.buf.Bytes)))])
		left -= int64(n)
		if errors.Is(err, io.EOF) && left > 0 {
			return io.ErrUnexpectedEOF, nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err, nil
		}
		_, _ = u.conn.bw.Write(u.buf.Bytes[:n]) // An error sticks.
		if err := u.conn.bw.Flush(); err != nil {
			return nil, err
		}
		u.buf = u.buf.Next(n)
	}
	return nil, nil
}

// read sends a head that waits for the body by itself, if the body is slow to come.
func (u *upload) read(p []byte) (int, error) {
	if u.conn.bw.Buffered() == 0 {
		return u.req.Body.Read(p)
	}
	flushed := make(chan struct{})
	late := time.AfterFunc(headPatience, func() {
		defer close(flushed)
		_ = u.conn.bw.Flush() // An error sticks.
	})
	n, err := u.req.Body.Read(p)
	if !late.Stop() {
		<-flushed
	}
	return n, err
}

// sendChunks frames each read in place, so that a chunk is one write.
func (u *upload) sendChunks() (readErr, writeErr error) {
	const sizeRoom, crlf = len("fffff\r\n"), "\r\n"
	for readErr == nil {
		var n int
		buf := u.buf.Bytes
		n, readErr = u.req.Body.Read(buf[sizeRoom : len(buf)-len(crlf)])
		if n == 0 {
			continue
		}
		size := strconv.FormatInt(int64(n), 16) + crlf
		chunk := buf[sizeRoom-len(size) : sizeRoom+n+len(crlf)]
		copy(chunk[len(size)+n:], crlf)
		copy(chunk, size)
		if _, err := u.conn.stream.Write(chunk); err != nil {
			return nil, err
		}
		u.buf = u.buf.Next(n)
	}
	if readErr != io.EOF {
		return readErr, nil
	}
	u.conn.write("0", crlf)
	if err := u.req.Trailer.WriteSubset(u.conn.bw, framing); err != nil {
		return nil, err
	}
	u.conn.write(crlf)
	return nil, u.conn.bw.Flush()
}

// answered keeps the header timeout from starting from now on.
func (u *upload) answered() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.headerTimeout = 0
}

// await waits until the upload has ended, the request has, or limit has passed.
func (u *upload) await(limit time.Duration) {
	select {
	case <-u.done:
	case <-u.req.Context().Done():
	case <-time.After(limit):
	}
}

// blame returns the failure to read the body if there was one, and else err.
func (u *upload) blame(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.readErr != nil {
		return fmt.Errorf("%w: %w", upstream.ErrRequestBody, u.readErr)
	}
	return err
}

// stop ends the upload and reports whether all of the body was sent.
func (u *upload) stop() bool {
	u.req.Body.Close()
	select {
	case <-u.done:
	default:
		// A deadline, unlike Close, spares a connection whose last write has
		// gone out but not yet returned.
		if u.conn.sock.SetWriteDeadline(time.Unix(1, 0)) != nil {
			u.conn.abort()
		}
		<-u.done
		return u.whole && u.conn.sock.SetWriteDeadline(time.Time{}) == nil
	}
	return u.whole
}
