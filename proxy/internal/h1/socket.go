package h1

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"
)

// socket is the connection below TLS. While polling is set, a Read that has
// nothing to return fails with [os.ErrDeadlineExceeded] instead of waiting,
// which TLS survives.
type socket struct {
	net.Conn
	polling bool
	poll    func(p []byte) (int, error)
}

func newSocket(c net.Conn) *socket {
	s := &socket{Conn: c, poll: kernelPoll(c)}
	if s.poll == nil {
		s.poll = s.readBriefly
	}
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	if s.polling {
		return s.poll(p)
	}
	return s.Conn.Read(p)
}

// readBriefly polls a connection that has no descriptor. The deadline lies
// ahead, because one in the past fails a Read before it looks for data.
func (s *socket) readBriefly(p []byte) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(100 * time.Microsecond)); err != nil {
		return 0, err
	}
	n, err := s.Conn.Read(p)
	if err := s.SetReadDeadline(time.Time{}); err != nil {
		return n, err
	}
	return n, err
}

// isDeadline reports whether err comes from a deadline that we set. Not every
// connection says so with [os.ErrDeadlineExceeded], and ETIMEDOUT is a dead peer.
func isDeadline(err error) bool {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return true
	}
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() && !errors.Is(err, syscall.ETIMEDOUT)
}
