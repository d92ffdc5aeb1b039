package h1

import (
	"io"
	"net"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// socket is the connection below TLS.
type socket struct {
	net.Conn
	// direct reads and writes Conn.
	direct io.ReadWriter
	// polling fails a Read that has nothing to return with [os.ErrDeadlineExceeded], which TLS survives.
	polling bool
}

func newSocket(c net.Conn) *socket { return &socket{Conn: c, direct: netconn.Direct(c)} }

func (s *socket) Read(p []byte) (int, error) {
	if !s.polling {
		return s.direct.Read(p)
	}
	if kernel, ok := s.direct.(interface{ Poll([]byte) (int, error) }); ok {
		return kernel.Poll(p)
	}
	return s.readBriefly(p)
}

func (s *socket) Write(p []byte) (int, error) { return s.direct.Write(p) }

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
