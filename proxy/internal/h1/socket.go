package h1

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// errSpoiled means that an idle connection was closed or had been written to,
// and that nothing was sent on it.
var errSpoiled = errors.New("the idle connection is spoiled")

// kernel is what a socket with a descriptor can do.
type kernel interface {
	// poll is a read that fails with [os.ErrDeadlineExceeded] instead of waiting.
	poll(p []byte) (int, error)
	// ask fails with errSpoiled unless the socket is open and silent. Otherwise it
	// writes as much of request as it can at once. If that is all, it sets the read
	// deadline and waits until a read would not.
	ask(request []byte, deadline time.Time) (written int, err error)
}

// mode is how a socket treats reads and writes.
type mode int

const (
	waiting mode = iota
	// polling fails a Read that has nothing to return with
	// [os.ErrDeadlineExceeded], which TLS survives.
	polling
	// offline fails every Read like that, and keeps what is written in request.
	offline
)

// socket is the connection below TLS.
type socket struct {
	net.Conn
	// direct reads and writes Conn.
	direct io.ReadWriter
	// kernel is nil if Conn has no descriptor.
	kernel  kernel
	mode    mode
	request []byte
	// asked is set when kernel has waited already, and the next Read need not.
	asked bool
	// late, if set, is told when the read deadline passes, and the Read goes on.
	late *exchange
}

func newSocket(c net.Conn) *socket {
	return &socket{Conn: c, direct: netconn.Direct(c), kernel: newKernel(c)}
}

func (s *socket) Read(p []byte) (int, error) {
	switch {
	case s.mode == offline:
		return 0, os.ErrDeadlineExceeded
	case s.mode == polling && s.kernel != nil:
		return s.kernel.poll(p)
	case s.mode == polling:
		return s.readBriefly(p)
	case s.asked:
		s.asked = false
		if n, err := s.kernel.poll(p); err == nil || !netconn.IsDeadline(err) {
			return n, err
		}
	}
	n, err := s.direct.Read(p)
	if err != nil && s.late != nil && netconn.IsDeadline(err) {
		s.late.watch()
		return s.direct.Read(p)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.mode != offline {
		return s.direct.Write(p)
	}
	s.request = append(s.request, p...)
	return len(p), nil
}

// readBriefly polls a connection that has no descriptor. The deadline lies
// ahead, because one in the past fails a Read before it looks for data.
func (s *socket) readBriefly(p []byte) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(100 * time.Microsecond)); err != nil {
		return 0, err
	}
	n, err := s.direct.Read(p)
	if err := s.SetReadDeadline(time.Time{}); err != nil {
		return n, err
	}
	return n, err
}
