package echo

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The ports of a server.
const (
	// HTTPPort and HTTPSPort answer each request with its [Record], as JSON.
	HTTPPort  = 8080
	HTTPSPort = 8443
	// RawPort sends back what it gets, over TCP and UDP. It keeps half-close.
	RawPort = 7000
	// ControlPort is for a [Client]. What happens there is not recorded.
	ControlPort = 8081
)

// MirrorPath is where [HTTPPort] and [HTTPSPort] answer with the request's own body, and keep no record.
const MirrorPath = "/mirror"

// StreamPath is where they send a line every 100 ms for ever, and SilentPath where they never answer.
const (
	StreamPath = "/stream"
	SilentPath = "/silent"
)

// bodyLimit is how much of a request's body a record keeps.
const bodyLimit = 4096

// Record is one request, TCP connection or datagram.
type Record struct {
	// Server is the name of the server that got it.
	Server string
	// Protocol is http, https, tcp or udp.
	Protocol string
	Time     time.Time
	From     string
	// Method, Host, Target and Header are those of a request.
	Method, Host, Target string
	Header               http.Header
	// Body is the start of a request's body or of a datagram.
	Body string
}

// DialFunc is how a server connects when it is asked to.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Server is the running servers.
type Server struct {
	name        string
	dial        DialFunc
	certificate atomic.Pointer[tls.Certificate]
	unready     atomic.Bool
	ctx         context.Context
	cancel      context.CancelFunc
	running     sync.WaitGroup

	mu      sync.Mutex
	records []Record
}

// Start listens on every port at the address, which may be empty. It opens its sockets in the calling
// goroutine, and so in that goroutine's network namespace.
func Start(name, address string, dial DialFunc) (*Server, error) {
	s := &Server{name: name, dial: dial}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for port, serve := range map[int]func(net.Listener){
		HTTPPort:    func(l net.Listener) { s.serveHTTP(l, http.HandlerFunc(s.answer)) },
		HTTPSPort:   func(l net.Listener) { s.serveHTTP(s.withTLS(l), http.HandlerFunc(s.answer)) },
		RawPort:     s.serveTCP,
		ControlPort: func(l net.Listener) { s.serveHTTP(l, s.control()) },
	} {
		listener, err := net.Listen("tcp", net.JoinHostPort(address, strconv.Itoa(port)))
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.own(listener, func() { serve(listener) })
	}
	packets, err := net.ListenPacket("udp", net.JoinHostPort(address, strconv.Itoa(RawPort)))
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.own(packets, func() { s.serveUDP(packets) })
	return s, nil
}

// Close cuts every connection and waits for the servers to end.
func (s *Server) Close() error {
	s.cancel()
	s.running.Wait()
	return nil
}

// own runs serve, and closes the socket when either serve or the server ends.
func (s *Server) own(socket io.Closer, serve func()) {
	s.running.Go(func() {
		defer socket.Close()
		defer context.AfterFunc(s.ctx, func() { socket.Close() })()
		serve()
	})
}

func (s *Server) record(r Record) Record {
	r.Server = s.name
	r.Time = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = append(s.records, r)
	return r
}

func (s *Server) withTLS(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
	})
}

func (s *Server) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, Protocols: &http.Protocols{}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	defer server.Close()
	_ = server.Serve(listener) // Until the listener is closed.
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case MirrorPath:
		mirror(w, r)
	case StreamPath:
		stream(w, r)
	case SilentPath:
		<-r.Context().Done()
	default:
		s.describe(w, r)
	}
}

func stream(w http.ResponseWriter, r *http.Request) {
	for ; r.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
		_, _ = io.WriteString(w, "more\n")
		_ = http.NewResponseController(w).Flush()
	}
}

func (s *Server) describe(w http.ResponseWriter, r *http.Request) {
	// A request that is cut short still counts as having arrived.
	body, _ := io.ReadAll(io.LimitReader(r.Body, bodyLimit))
	record := Record{
		Protocol: "http",
		From:     r.RemoteAddr,
		Method:   r.Method,
		Host:     r.Host,
		Target:   r.RequestURI,
		Header:   r.Header,
		Body:     string(body),
	}
	if r.TLS != nil {
		record.Protocol = "https"
	}
	record = s.record(record)
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(record)
}

func mirror(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(body)
}

func (s *Server) serveTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		s.record(Record{Protocol: "tcp", From: conn.RemoteAddr().String()})
		s.own(conn, func() { _, _ = io.Copy(conn, conn) })
	}
}

func (s *Server) serveUDP(conn net.PacketConn) {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		s.record(Record{Protocol: "udp", From: from.String(), Body: string(buffer[:min(n, bodyLimit)])})
		_, _ = conn.WriteTo(buffer[:n], from)
	}
}
