//go:build unix

package buffer

import (
	"cmp"
	"errors"
	"io"
	"syscall"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// socketRead returns a read that gives the buffer back before it waits, or nil
// if src is no kernel socket.
func (r *Reader) socketRead(src io.Reader) func() ([]byte, error) {
	conn := netconn.Kernel(src)
	if conn == nil {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	var n int
	var failure error
	attempt := func(fd uintptr) (done bool) {
		n, failure = netconn.Receive(fd, r.borrow())
		if errors.Is(failure, syscall.EAGAIN) {
			r.Release()
			return false
		}
		return true
	}
	return func() ([]byte, error) {
		switch err := raw.Read(attempt); {
		case err != nil || failure != nil:
			return nil, netconn.Failure(conn, "read", cmp.Or(err, failure))
		case n == 0:
			return nil, io.EOF
		}
		return r.buf.Bytes[:n], nil
	}
}
