//go:build unix

package micro

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/bench/internal/baseline"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// envChild makes the test binary run as a proxy.
const envChild = "TAILMOOR_BENCH_CHILD"

const host = "bench.example.test"

func TestMain(m *testing.M) {
	if os.Getenv(envChild) == "" {
		goleak.VerifyTestMain(m)
	} else if err := runChild(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// childConfig is the first thing that a child reads.
type childConfig struct {
	Baseline, L4, BackendTLS bool
	Backend                  string
	CA, Cert, Key            []byte
}

// usage is what a child has spent so far.
type usage struct {
	CPU                time.Duration
	Allocs, AllocBytes uint64
	// Mapped is all the memory that the runtime has taken from the system.
	Mapped uint64
}

// runChild writes its address, and then its usage for each value that it reads.
// It ends with its input, so it cannot outlive its parent.
func runChild() error {
	in := json.NewDecoder(os.Stdin)
	out := json.NewEncoder(os.Stdout)
	var config childConfig
	if err := in.Decode(&config); err != nil {
		return err
	}
	serve, err := config.server()
	if err != nil {
		return err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { panic(serve(l)) }()
	err = out.Encode(l.Addr().String())
	for err == nil && in.Decode(&struct{}{}) == nil {
		var mem runtime.MemStats
		runtime.ReadMemStats(&mem)
		var ru syscall.Rusage
		err = syscall.Getrusage(syscall.RUSAGE_SELF, &ru)
		if err == nil {
			err = out.Encode(
				usage{time.Duration(ru.Utime.Nano() + ru.Stime.Nano()), mem.Mallocs, mem.TotalAlloc, mem.Sys},
			)
		}
	}
	return err
}

func (c childConfig) server() (func(net.Listener) error, error) {
	switch {
	case c.L4 && c.Baseline:
		return c.copyLoop, nil
	case c.L4:
		dest := proxy.Destination{Dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", c.Backend)
		}}
		return tcpproxy.NewForwarder(dest, tcpproxy.Options{}).Serve, nil
	case c.Baseline:
		return c.reverseProxy()
	default:
		return c.httpServer()
	}
}

func (c childConfig) httpServer() (func(net.Listener) error, error) {
	var cert httpproxy.Certificate
	if err := cert.Update(proxy.File{Content: c.Cert}, proxy.File{Content: c.Key}, []string{host}); err != nil {
		return nil, err
	}
	target := envelope.Target{
		Name:    "bench",
		Mode:    envelope.ModeHTTP,
		DNSName: host,
		Backend: envelope.Backend{Address: c.Backend},
	}
	if c.BackendTLS {
		target.Backend.TLS = &envelope.BackendTLS{ServerName: host, CAFile: "ca"}
	}
	var sent atomic.Int64
	server := httpproxy.NewServer(httpproxy.Options{Observe: func(r httpproxy.RequestRecord) { sent.Add(r.BytesOut) }})
	short := envelope.Envelope{
		Targets: []envelope.Target{target}, TLS: new(envelope.TLS), CertificateDNSNames: []string{host},
	}
	server.Update(httpproxy.Config{
		Envelope:     new(short.LongForm()),
		Certificates: map[string]*httpproxy.Certificate{envelope.ShortFormCertificate: &cert},
		Bundles:      map[string]proxy.File{"ca": {Content: c.CA}},
	})
	return func(l net.Listener) error { return server.Serve(l, 0) }, nil
}

// reverseProxy is the HTTP baseline.
func (c childConfig) reverseProxy() (func(net.Listener) error, error) {
	pair, err := tls.X509KeyPair(c.Cert, c.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(c.CA) {
		return nil, errors.New("no CA")
	}
	var backendTLS *tls.Config
	if c.BackendTLS {
		backendTLS = &tls.Config{RootCAs: roots, ServerName: host}
	}
	return func(l net.Listener) error { return baseline.Serve(l, pair, c.Backend, backendTLS) }, nil
}

// copyLoop is the L4 baseline. It hides the sockets from io.Copy, because the
// kernel cannot splice a tailnet connection.
func (c childConfig) copyLoop(l net.Listener) error {
	carry := func(dst, src net.Conn) {
		defer dst.Close()
		_, _ = io.Copy(struct{ io.Writer }{dst}, struct{ io.Reader }{src}) // The client checks what arrives.
	}
	for {
		peer, err := l.Accept()
		if err != nil {
			return err
		}
		backend, err := net.Dial("tcp", c.Backend)
		if err != nil {
			return err
		}
		go carry(peer, backend)
		go carry(backend, peer)
	}
}
