package echo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
)

// Service answers for any number of backends.
type Service struct {
	tcp  *net.TCPListener
	udp  net.PacketConn
	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex // held while a connection is made, so that each dial meets its own accept
	running sync.WaitGroup
}

// Start opens the service's sockets. The caller must Close it.
func Start() (*Service, error) {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	s := &Service{tcp: tcp, udp: udp}
	s.life, s.end = context.WithCancel(context.Background())
	s.running.Go(s.serveUDP)
	return s, nil
}

// Close ends all connections and waits for them.
func (s *Service) Close() {
	s.end()
	_ = s.tcp.Close()
	_ = s.udp.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running.Wait()
}

// DialUDP returns a flow on which each datagram comes back.
func (s *Service) DialUDP(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "udp", s.udp.LocalAddr().String())
}

// DialTCP returns a connection to a backend that calls itself name. With a config, that backend
// takes TLS as well as plaintext.
func (s *Service) DialTCP(ctx context.Context, name string, config *tls.Config) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	near, err := new(net.Dialer).DialContext(ctx, "tcp", s.tcp.Addr().String())
	if err != nil {
		return nil, err
	}
	for {
		far, err := s.tcp.Accept()
		if err != nil {
			return nil, errors.Join(err, near.Close())
		}
		if far.RemoteAddr().String() == near.LocalAddr().String() {
			s.running.Go(func() { s.serveTCP(far, name, config) })
			return near, nil
		}
		_ = far.Close() // left over from a dial that was cancelled
	}
}

func (s *Service) serveUDP() {
	datagram := make([]byte, 64<<10)
	for {
		n, from, err := s.udp.ReadFrom(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			_, _ = s.udp.WriteTo(datagram[:n], from) // UDP promises nothing.
		}
	}
}

const tlsHandshakeRecord = 0x16

func (s *Service) serveTCP(socket net.Conn, name string, config *tls.Config) {
	defer socket.Close()
	defer context.AfterFunc(s.life, func() { _ = socket.Close() })()

	conn := &peekConn{Conn: socket, reader: bufio.NewReaderSize(socket, 64<<10)}
	if conn.startsWith(proxyproto.SIGV2) {
		header, err := proxyproto.Read(conn.reader)
		if err != nil {
			return
		}
		name += fmt.Sprint(", by PROXY v2 for ", header.SourceAddr)
	}
	first, err := conn.reader.Peek(1)
	switch {
	case err != nil:
	case config != nil && first[0] == tlsHandshakeRecord:
		serveHTTP(tls.Server(conn, config), name)
	case conn.startsWithRequest():
		serveHTTP(conn, name)
	default:
		_, _ = io.Copy(socket, conn.reader) // The client sees how it ended.
	}
}

// peekConn is a connection whose first bytes can be looked at.
type peekConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *peekConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// startsWith waits for the first bytes, and for no more than those.
func (c *peekConn) startsWith(prefix []byte) bool {
	_, _ = c.reader.Peek(1)
	head, _ := c.reader.Peek(c.reader.Buffered())
	return bytes.HasPrefix(head, prefix)
}

var (
	requestLine      = regexp.MustCompile(`^[A-Z-]+ [^ \r\n]+ HTTP/(1\.[01]|2\.0)\r?\n`)
	requestLineSoFar = regexp.MustCompile(`^[A-Z-]+( [^ \r\n]*( [HTP/.012]{0,8}\r?)?)?$`)
)

// restOfLine is how long data that may yet become a request line is held back.
const restOfLine = 500 * time.Millisecond

func (c *peekConn) startsWithRequest() bool {
	_ = c.SetReadDeadline(time.Now().Add(restOfLine))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	for {
		head, _ := c.reader.Peek(c.reader.Buffered())
		if !requestLineSoFar.Match(head) {
			return requestLine.Match(head)
		}
		if _, err := c.reader.Peek(len(head) + 1); err != nil {
			return false
		}
	}
}

// serveHTTP returns once the connection has ended.
func serveHTTP(conn net.Conn, name string) {
	listener := &oneConn{conn: conn, addr: conn.LocalAddr(), done: make(chan struct{})}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Protocols: protocols,
		Handler:   describe(name),
		ErrorLog:  log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(listener.done)
			}
		},
	}
	_ = server.Serve(listener) // It always ends with the listener's own error.
}

// oneConn is a listener that yields one connection, and fails when that one is done.
type oneConn struct {
	conn net.Conn
	addr net.Addr
	done chan struct{}
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }

// maxBody is how much of a request's body is shown. The rest is only counted.
const maxBody = 1 << 20

func describe(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			returnMessages(w, r)
			return
		}
		body, _ := io.ReadAll(io.LimitReader(r.Body, maxBody))
		more, _ := io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		how := ""
		if r.TLS != nil {
			how = ", over TLS"
		}
		if r.ProtoMajor == 2 {
			how += ", in HTTP/2"
		}
		if login := r.Header.Get("Tailscale-User-Login"); login != "" {
			how += ", to " + login
		}
		fmt.Fprintf(w, "Hello from %s%s\n\n%s %s %s\r\nHost: %s\r\n",
			name, how, r.Method, r.RequestURI, r.Proto, r.Host)
		_ = r.Header.Write(w)
		if len(body) > 0 {
			fmt.Fprintf(w, "\r\n%s", body)
		}
		if more > 0 {
			fmt.Fprintf(w, "\n(and %d more bytes)\n", more)
		}
	}
}
