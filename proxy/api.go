package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

var errUnbuilt = errors.New("proxy: not built yet")

// DialFunc opens a connection, like [net.Dialer.DialContext].
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// File is the outcome of reading a file: its content, or why there is none.
type File struct {
	Content []byte
	Err     error
}

// Certificate holds the pair that an HTTPServer presents. The zero value has none.
type Certificate struct{}

// Update offers a pair that must cover names. A bad one keeps the last good.
func (c *Certificate) Update(cert, key File, names []string) error { return errUnbuilt }

// Status reports the pair in use, and why the last one offered is not.
func (c *Certificate) Status() envelope.CertificateStatus { return envelope.CertificateStatus{} }

// Ready is nil while the pair in use is within its dates and covers all names.
func (c *Certificate) Ready() error { return errUnbuilt }

// HTTPOptions configure an HTTPServer for its whole life.
type HTTPOptions struct {
	Certificate *Certificate
	Dial        DialFunc
	Observe     func(RequestRecord)
	Logger      *slog.Logger
}

// RequestRecord describes a finished request.
type RequestRecord struct {
	Target, Peer, Proto, Method, Host, Path string
	Status                                  int
	BytesIn, BytesOut                       int64
	Duration                                time.Duration
	Err                                     error
}

// HTTPServer terminates TLS and proxies requests by their Host.
type HTTPServer struct{}

// NewHTTPServer returns a server with no routes.
func NewHTTPServer(opts HTTPOptions) *HTTPServer { return &HTTPServer{} }

// Update replaces the routes. bundles is keyed by BackendTLS.CAFile, the result by target name.
func (s *HTTPServer) Update(targets []envelope.Target, bundles map[string]File) map[string]envelope.FileStatus {
	return nil
}

// Serve accepts plain connections until Shutdown, and then returns nil.
func (s *HTTPServer) Serve(l net.Listener) error { return errUnbuilt }

// Shutdown drains until ctx ends, and then cuts what is left.
func (s *HTTPServer) Shutdown(ctx context.Context) error { return errUnbuilt }

// Probe connects to a backend and, if it has TLS, verifies it against bundle.
func Probe(ctx context.Context, dial DialFunc, backend envelope.Backend, bundle File) (envelope.Probe, error) {
	return envelope.ProbePending, errUnbuilt
}

// Destination is where a Forwarder sends new connections.
type Destination struct {
	Target string
	Dial   func(ctx context.Context) (net.Conn, error)
}

// ForwarderOptions configure a Forwarder for its whole life.
type ForwarderOptions struct {
	Observe func(ConnRecord)
	Logger  *slog.Logger
}

// ConnRecord describes a finished connection.
type ConnRecord struct {
	Target, Peer      string
	Connected         bool
	BytesIn, BytesOut int64
	Duration          time.Duration
	Err               error
}

// Forwarder joins each accepted connection to one that it dials.
type Forwarder struct{}

// NewForwarder returns a forwarder that sends connections to dest.
func NewForwarder(dest Destination, opts ForwarderOptions) *Forwarder { return &Forwarder{} }

// Update replaces the destination for new connections.
func (f *Forwarder) Update(dest Destination) {}

// Serve accepts connections until Shutdown, and then returns nil.
func (f *Forwarder) Serve(l net.Listener) error { return errUnbuilt }

// Shutdown drains until ctx ends, and then resets what is left.
func (f *Forwarder) Shutdown(ctx context.Context) error { return errUnbuilt }

// Resetter is a connection that can be closed with a reset.
type Resetter interface {
	Reset() error
}

// Splice copies both ways until both directions end or ctx does, and closes both.
func Splice(ctx context.Context, peer, backend net.Conn) (in, out int64, err error) {
	return 0, 0, errUnbuilt
}
