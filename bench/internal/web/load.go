//go:build linux

package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
)

// load is one round of GET requests.
type load struct {
	// major is the HTTP version, and size that of a response's body.
	major, size int
	// connections times streams is how many requests are in flight.
	requests, connections, streams int
}

var (
	h1Small = load{major: 1, size: 1 << 10, requests: 10000, connections: 32, streams: 1}
	h2Small = load{major: 2, size: 1 << 10, requests: 10000, connections: 4, streams: 8}
	h1Large = load{major: 1, size: 1 << 20, requests: 400, connections: 8, streams: 1}
)

// file names the origin's file.
func (l load) file() string { return fmt.Sprintf("%dKiB", l.size>>10) }

func (srv *server) url() string {
	_, port, _ := strings.Cut(srv.address, ":")
	return "https://" + net.JoinHostPort(srv.hosts[0], port) + "/" + srv.load.file()
}

func (s *stage) contender(name string, srv *server) harness.Contender {
	send := s.wrk
	if srv.load.major == 2 {
		send = s.h2load
	}
	round := func(requests int) func(context.Context) (float64, error) {
		l := srv.load
		l.requests = requests
		return func(ctx context.Context) (float64, error) { return float64(requests), send(ctx, srv, l) }
	}
	// Handshakes are left out, since their cost follows the machine's choice of curve.
	return harness.Contender{
		Name: name, Processes: []*harness.Process{srv.Process},
		Work: round(srv.load.requests), Short: round(srv.load.requests / 20),
	}
}

// wrk compares each body byte for byte: see conf/wrk.lua.
func (s *stage) wrk(ctx context.Context, srv *server, l load) error {
	out, err := s.Output(ctx, harness.Command{Program: "wrk", Args: append([]string{
		"--threads", "1", "--connections", strconv.Itoa(l.connections), "--duration", "2m", "--timeout", "2m",
		"--script", s.script, srv.url(), "--", l.file(), strconv.Itoa(l.requests),
	}, srv.hosts...)})
	if err != nil {
		return err
	}
	return l.checkWrk(out)
}

// checkWrk also finds requests that got no response, which wrk replaces in silence.
func (l load) checkWrk(out string) error {
	var received, sent int
	_, last, _ := strings.Cut(out, "checked ")
	// Before it starts, wrk makes one request that it never sends.
	if _, err := fmt.Sscanf(
		last,
		"%d of %d",
		&received,
		&sent,
	); err != nil || received != l.requests ||
		sent > received+l.connections {
		return fmt.Errorf("not every request was answered:\n%s", out)
	}
	return nil
}

// h2load shows no bodies. It holds each to its Content-Length, and adds them up.
func (s *stage) h2load(ctx context.Context, srv *server, l load) error {
	out, err := s.Output(ctx, harness.Command{Program: "h2load", Args: []string{
		"--requests", strconv.Itoa(l.requests), "--clients", strconv.Itoa(l.connections),
		"--max-concurrent-streams", strconv.Itoa(l.streams), "--connection-inactivity-timeout", "1m",
		"--connect-to", srv.address, srv.url(),
	}})
	if err != nil {
		return err
	}
	return l.checkH2load(out)
}

func (l load) checkH2load(out string) error {
	for _, want := range []string{
		"Application protocol: h2",
		fmt.Sprintf(" %d succeeded, 0 failed", l.requests),
		fmt.Sprintf("status codes: %d 2xx", l.requests),
		fmt.Sprintf("(%d) data", l.requests*l.size),
	} {
		if !strings.Contains(out, want) {
			return fmt.Errorf("h2load did not report %q:\n%s", want, out)
		}
	}
	return nil
}

// sample makes one request, and checks what the load generators do not: the
// certificate, the cipher, and a body in HTTP/2.
func (s *stage) sample(ctx context.Context, srv *server) error {
	var protocols http.Protocols
	protocols.SetHTTP1(srv.load.major == 1)
	protocols.SetHTTP2(srv.load.major == 2)
	transport := &http.Transport{
		Protocols: &protocols, TLSClientConfig: &tls.Config{RootCAs: s.ca.Pool()},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, srv.address)
		},
	}
	defer transport.CloseIdleConnections()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, srv.url(), nil)
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch body, err := io.ReadAll(resp.Body); {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK || !bytes.Equal(body, s.bodies[srv.load.file()]):
		return fmt.Errorf("a wrong response: %s with %d bytes", resp.Status, len(body))
	case resp.TLS.CipherSuite != tls.TLS_AES_128_GCM_SHA256:
		return fmt.Errorf("its cipher is %s, unlike the others'", tls.CipherSuiteName(resp.TLS.CipherSuite))
	}
	return nil
}
