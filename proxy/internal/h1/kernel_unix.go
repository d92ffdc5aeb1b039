//go:build unix

package h1

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// unixSocket keeps the arguments and results of its callbacks, so that a call
// allocates nothing.
type unixSocket struct {
	conn          *net.TCPConn
	raw           syscall.RawConn
	onPoll, onAsk func(fd uintptr) bool

	buf      []byte
	deadline time.Time
	n        int
	err      error
	asked    bool
	stray    [1]byte
}

// newKernel returns nil if c is no kernel socket.
func newKernel(c net.Conn) kernel {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	s := &unixSocket{conn: tcp, raw: raw}
	s.onPoll = s.readOnce
	s.onAsk = s.checkAndWrite
	return s
}

func (s *unixSocket) poll(p []byte) (int, error) {
	s.buf = p
	switch err := s.raw.Read(s.onPoll); {
	case err != nil:
		return 0, err
	case s.err == nil && s.n == 0:
		return 0, io.EOF
	case s.err == nil:
		return s.n, nil
	case wouldWait(s.err):
		return 0, os.ErrDeadlineExceeded
	default:
		return 0, s.err
	}
}

func (s *unixSocket) readOnce(fd uintptr) bool {
	s.n, s.err = netconn.Receive(fd, s.buf)
	return true
}

func (s *unixSocket) ask(request []byte, deadline time.Time) (int, error) {
	s.buf = request
	s.deadline = deadline
	s.asked = false
	// What cuts the wait short also fails the next read.
	_ = s.raw.Read(s.onAsk)
	s.buf = nil
	if !s.asked {
		return 0, errSpoiled
	}
	return max(s.n, 0), nil
}

// checkAndWrite returns false to wait until the socket is readable, and is then
// called again. The runtime may wait only after a read that found nothing, and the
// check is such a read.
func (s *unixSocket) checkAndWrite(fd uintptr) bool {
	if s.asked {
		return true
	}
	if _, err := netconn.Receive(fd, s.stray[:]); !wouldWait(err) {
		return true
	}
	s.asked = true
	// A failure shows when the rest is written.
	s.n, _ = netconn.Send(fd, s.buf)
	return s.n < len(s.buf) || s.conn.SetReadDeadline(s.deadline) != nil
}

func wouldWait(err error) bool {
	return errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR)
}
