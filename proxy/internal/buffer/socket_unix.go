//go:build unix

package buffer

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// socketRead returns a read that gives the buffer back before it waits, or nil
// if src is no plain TCP socket. A wrapper that leaves reads alone can offer its
// socket with a method TCPSocket.
func (r *Reader) socketRead(src io.Reader) func() (int, error) {
	if wrapper, ok := src.(interface{ TCPSocket() *net.TCPConn }); ok {
		src = wrapper.TCPSocket()
	}
	conn, ok := src.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	var n int
	var failure error
	attempt := func(fd uintptr) (done bool) {
		for failure = syscall.EINTR; errors.Is(failure, syscall.EINTR); {
			n, failure = syscall.Read(int(fd), r.borrow())
		}
		if errors.Is(failure, syscall.EAGAIN) {
			r.Release()
			return false
		}
		return true
	}
	return func() (int, error) {
		switch err := raw.Read(attempt); {
		case err != nil:
			return 0, err
		case failure != nil:
			return 0, &net.OpError{
				Op:     "read",
				Net:    "tcp",
				Source: conn.LocalAddr(),
				Addr:   conn.RemoteAddr(),
				Err:    os.NewSyscallError("read", failure),
			}
		case n == 0:
			return 0, io.EOF
		}
		return n, nil
	}
}
