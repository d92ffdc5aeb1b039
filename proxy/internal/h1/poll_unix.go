//go:build unix

package h1

import (
	"io"
	"net"
	"os"
	"syscall"
)

// kernelPoll returns a read of c that never waits, or nil if c is no kernel socket.
func kernelPoll(c net.Conn) func([]byte) (int, error) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	// The state is shared by all calls, so that a poll allocates nothing.
	var (
		buf   []byte
		n     int
		errno error
	)
	read := func(fd uintptr) bool {
		n, errno = syscall.Read(int(fd), buf)
		return true
	}
	return func(p []byte) (int, error) {
		buf = p
		switch err := raw.Read(read); {
		case err != nil:
			return 0, err
		case errno == nil && n == 0:
			return 0, io.EOF
		case errno == nil:
			return n, nil
		case errno == syscall.EAGAIN, errno == syscall.EINTR:
			return 0, os.ErrDeadlineExceeded
		default:
			return 0, errno
		}
	}
}
