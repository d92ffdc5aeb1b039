package httpproxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
	"github.com/tailmoor/tailmoor/proxy/internal/work"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

const (
	// headerTimeout bounds a client's handshake, and its headers in HTTP/1.1.
	headerTimeout = 10 * time.Second
	// maxHeaderBytes bounds a request's line and headers.
	maxHeaderBytes = 256 << 10
	// maxFrameSize is the largest HTTP/2 frame, which is read whole into a buffer
	// that the connection keeps.
	maxFrameSize = 128 << 10
	// clientIdleTimeout closes a client's connection that has no request.
	clientIdleTimeout = 2 * time.Minute
	// The HTTP/2 upload windows. The connection's is the larger, so that one
	// backend that stops reading does not stall the uploads to others.
	streamWindow     = 1 << 20
	connectionWindow = 8 << 20
	// lastHandshakes is how long Shutdown waits for the handshakes that are under way.
	lastHandshakes = time.Second
	// goAwayInterval is how often Shutdown tells HTTP/2 clients to leave.
	goAwayInterval = time.Second
)

// Options configure a [Server] for its whole life.
type Options struct {
	// Endpoints, if set, knows the endpoints of the Services that backends name.
	Endpoints *balance.Directory
	// Dial reaches the backends.
	Dial proxy.DialFunc
	// Identify is called for each request to a route that has identity headers,
	// or whose access the caller's address does not settle. A nil result makes
	// that request a 403.
	Identify access.IdentifyFunc
	// Trail, if set, is told of each request that is admitted or refused.
	Trail *access.Trail
	// Observe, if set, is called once for each request, when it has ended; for
	// a tunnel, when that has. Calls are concurrent and must be quick: the last
	// bytes of the response may be waiting.
	Observe func(RequestRecord)
	// ObserveConn is Observe for the connections of tls routes.
	ObserveConn func(proxy.ConnRecord)
	// Logger, if set, is told when a backend starts and stops failing, and at
	// debug level about refused handshakes.
	Logger *slog.Logger
	// Quota, if set, bounds connections and HTTP/2 streams. A connection past it
	// is reset, and a stream gets a 503.
	Quota *quota.Quota
}

// RequestRecord describes a finished request.
type RequestRecord struct {
	// Target and Source are the route's, and empty if the request had none.
	Target string
	Source envelope.Source
	// Backend is empty if the request was not meant for one.
	Backend string
	// Peer is the caller's address and port.
	Peer string
	// These are the client's own text, so none is fit for a metric's label.
	// Path is still escaped, and has no query.
	Proto, Method, Host, Path string
	// Status is the one sent, or 499 if the client was gone before there was one.
	Status int
	// BytesIn and BytesOut count the two bodies, or a tunnel's two directions.
	BytesIn, BytesOut int64
	Duration          time.Duration
	// Err says why the proxy answered by itself, or cut the response short.
	Err error
}

// Server terminates TLS and proxies requests by their routes. It is safe for
// concurrent use.
type Server struct {
	opts   Options
	http   *http.Server
	tls    *tls.Config
	work   *work.Group
	routes atomic.Pointer[routeTable]
	// greeting counts the calls of Serve and the handshakes.
	greeting *work.Group
	// accepting ends when Shutdown is called.
	accepting     context.Context
	stopAccepting context.CancelFunc
	// conns has each open *frontConn as a key.
	conns sync.Map
	// sessions counts the connections that net/http serves in HTTP/1.
	sessions atomic.Int64
	// rechecks counts the calls of Recheck that have begun.
	rechecks atomic.Uint64
	// These bound the copies of bodies, and the mirrored requests under way.
	recordings, mirrors budget

	// mu orders the writers of routes. Requests never take it.
	mu      sync.Mutex
	stopped bool
}

// NewServer returns a server with no routes.
func NewServer(opts Options) *Server {
	opts.Logger = health.OrDiscard(opts.Logger)
	s := &Server{opts: opts, work: work.NewGroup(), greeting: work.NewGroup()}
	s.accepting, s.stopAccepting = context.WithCancel(context.Background())
	s.routes.Store(new(routeTable))
	s.tls = &tls.Config{
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{"h2", "http/1.1"},
		GetConfigForClient: s.admit,
		GetCertificate:     s.keyPair,
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true) // It is how gRPC clients use an http listener.
	s.http = &http.Server{
		Protocols:                    &protocols,
		Handler:                      http.HandlerFunc(s.handle),
		ReadHeaderTimeout:            headerTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		IdleTimeout:                  clientIdleTimeout,
		DisableGeneralOptionsHandler: true,
		BaseContext:                  baseContext,
		ErrorLog:                     log.New(serverLog{opts.Logger}, "", 0),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReadFrameSize:              maxFrameSize,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: connectionWindow,
		},
	}
	return s
}

// Update replaces the routes. The result has an entry for each backend with TLS,
// under its name; while its Error is set, that backend's requests fail.
//
// Requests that start after Update returns use only the new routes and bundles.
// Those under way finish as they began, unless their caller has lost access (see
// [Server.Recheck]). A target keeps its connections to a backend whose address,
// Service, protocol, server name and bundle are unchanged.
func (s *Server) Update(config Config) map[string]envelope.FileStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.routes.Load()
	next, statuses := s.newRouteTable(old, config)
	if s.stopped {
		next.retire(old)
		return statuses
	}
	s.routes.Store(next)
	s.Recheck()
	old.retire(next)
	return statuses
}

// Serve accepts the connections of the https and tls listeners with that port until
// Shutdown, and then returns nil. If l fails or is closed before that, it returns
// the error and open connections carry on. It closes l, and may be called for
// several listeners.
func (s *Server) Serve(l net.Listener, port uint16) error {
	return s.serve(l, listenerKey{port: port})
}

// ServePlain is [Server.Serve] for an http listener.
func (s *Server) ServePlain(l net.Listener, port uint16) error {
	return s.serve(l, listenerKey{port: port, plaintext: true})
}

// Shutdown closes the listeners and idle connections, and waits for requests and
// tunnels to end. If ctx ends first, it resets what is left and returns the error
// of ctx. No call of Observe comes after it.
func (s *Server) Shutdown(ctx context.Context) error {
	// Closing a TLS connection can block on a client that does not read.
	defer context.AfterFunc(ctx, s.work.Cut)()
	s.closeFront(ctx)
	err := s.work.Drain(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	none := new(routeTable)
	s.routes.Swap(none).retire(none)
	return err
}

// closeFront waits for the connections that net/http still has, until ctx ends.
func (s *Server) closeFront(ctx context.Context) {
	s.stopAccepting()
	patience, cancel := context.WithTimeout(ctx, lastHandshakes)
	defer cancel()
	_ = s.greeting.Drain(patience) // A client that is cut off has asked for nothing yet.
	// One at a time, since a goroutine for each would take more memory than they do. A client that
	// does not read holds up the others that rest, and nothing else.
	go func() {
		for conn := range s.conns.Range {
			conn.(*frontConn).endRest()
		}
	}()
	for {
		// Each round sends a GOAWAY, so one reaches the connections that net/http
		// had not begun to serve during the last.
		round, cancel := context.WithTimeout(ctx, goAwayInterval)
		err := s.http.Shutdown(round)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return
		}
	}
}
