package tailnet

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// listener serves HTTP/1.1 and can drop every connection, upgraded ones included.
// While it is down it keeps its port, which another process could otherwise take.
type listener struct {
	*net.TCPListener
	served chan struct{}

	mu       sync.Mutex
	handler  http.Handler // nil while down
	conns    map[*trackedConn]struct{}
	inFlight sync.WaitGroup // added to only under mu, while up
}

type trackedConn struct {
	*net.TCPConn
	owner *listener
}

func (c *trackedConn) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.conns, c)
	c.owner.mu.Unlock()
	return c.TCPConn.Close()
}

// listen returns a listener that is down. A nil config means plain HTTP.
func listen(addr netip.Addr, config *tls.Config) (*listener, error) {
	tcp, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, 0)))
	if err != nil {
		return nil, err
	}
	l := &listener{TCPListener: tcp, served: make(chan struct{}), conns: map[*trackedConn]struct{}{}}
	var source net.Listener = l
	if config != nil {
		source = tls.NewListener(l, config)
	}
	server := &http.Server{Handler: l, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() {
		defer close(l.served)
		_ = server.Serve(source) // ends when the socket is closed
	}()
	return l, nil
}

func (l *listener) addr() netip.AddrPort {
	return netip.MustParseAddrPort(l.Addr().String())
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		conn := &trackedConn{tcp, l}
		l.mu.Lock()
		up := l.handler != nil
		if up {
			l.conns[conn] = struct{}{}
		}
		l.mu.Unlock()
		if up {
			return conn, nil
		}
		reset(tcp)
	}
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	handler := l.handler
	if handler != nil {
		l.inFlight.Add(1)
		defer l.inFlight.Done()
	}
	l.mu.Unlock()
	if handler == nil {
		panic(http.ErrAbortHandler)
	}
	handler.ServeHTTP(w, r)
}

func (l *listener) up(handler http.Handler) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handler = handler
}

// down returns once no request is in flight.
func (l *listener) down() {
	l.mu.Lock()
	l.handler = nil
	for conn := range l.conns {
		reset(conn.TCPConn)
	}
	l.mu.Unlock()
	l.inFlight.Wait()
}

func (l *listener) close() {
	l.down()
	_ = l.Close()
	<-l.served
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
