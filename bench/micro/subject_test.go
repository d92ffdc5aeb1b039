//go:build unix

package micro

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/bench/internal/baseline"
	"github.com/tailmoor/tailmoor/test/pki"
)

var (
	ca   = pki.NewCA("bench")
	leaf = ca.Issue(host)
)

// scenario is one kind of traffic.
type scenario struct {
	name string
	// major is the client's HTTP version. At L4 it speaks plain HTTP/1.1.
	major          int
	l4, backendTLS bool
	// up and down are the sizes of the two bodies.
	up, down int
}

func (s scenario) inFlight() int {
	if s.up+s.down >= mib {
		return 8
	}
	return 32
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

var payload = func() []byte {
	p := make([]byte, mib)
	_, _ = rand.Read(p) // It never fails.
	return p
}()

// matches reports whether r holds exactly the first n bytes of payload.
func matches(r io.Reader, n int) bool {
	buf := scratch.Get()
	defer scratch.Put(buf)
	for want := payload[:n]; ; {
		n, err := r.Read(buf)
		if !bytes.HasPrefix(want, buf[:n]) {
			return false
		}
		want = want[n:]
		if err != nil {
			return err == io.EOF && len(want) == 0
		}
	}
}

var scratch baseline.BufferPool

func (s scenario) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !matches(r.Body, s.up) {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(s.down))
	_, _ = w.Write(payload[:s.down]) // The client checks what arrives.
}

func startBackend(tb testing.TB, handler http.Handler, secure bool) string {
	server := httptest.NewUnstartedServer(handler)
	if secure {
		server.TLS = &tls.Config{Certificates: []tls.Certificate{leaf.TLS}}
		server.StartTLS()
	} else {
		server.Start()
	}
	tb.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// subject is a proxy in a child process, and a client for it.
type subject struct {
	scenario
	url    string
	client *http.Client
	in     *json.Encoder
	out    *json.Decoder
}

func startSubject(tb testing.TB, s scenario, backend string, baseline bool) *subject {
	self, err := os.Executable()
	must(tb, err)
	cmd := exec.Command(self)
	// The race detector would otherwise sleep for a second at each exit.
	cmd.Env = append(os.Environ(), envChild+"=1", "GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	must(tb, err)
	stdout, err := cmd.StdoutPipe()
	must(tb, err)
	must(tb, cmd.Start())
	tb.Cleanup(func() {
		stdin.Close()
		must(tb, cmd.Wait())
	})

	sub := &subject{
		scenario: s,
		url:      "https://" + host + "/item?id=1",
		in:       json.NewEncoder(stdin),
		out:      json.NewDecoder(stdout),
	}
	if s.l4 {
		sub.url = "http://" + host + "/item?id=1"
	}
	must(tb, sub.in.Encode(childConfig{
		Baseline:   baseline,
		L4:         s.l4,
		BackendTLS: s.backendTLS,
		Backend:    backend,
		CA:         ca.PEM(),
		Cert:       leaf.CertPEM,
		Key:        leaf.KeyPEM,
	}))
	var address string
	must(tb, sub.out.Decode(&address))

	var protocols http.Protocols
	protocols.SetHTTP1(s.major == 1)
	protocols.SetHTTP2(s.major == 2)
	sub.client = &http.Client{Transport: &http.Transport{
		Protocols: &protocols, MaxIdleConnsPerHost: 64, MaxConnsPerHost: s.inFlight(), DisableCompression: true,
		TLSClientConfig: &tls.Config{RootCAs: ca.Pool()},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	tb.Cleanup(sub.client.CloseIdleConnections)
	return sub
}

func (s *subject) usage(tb testing.TB) (u usage) {
	must(tb, s.in.Encode(struct{}{}))
	must(tb, s.out.Decode(&u))
	return u
}

// load makes n requests, and checks each response.
func (s *subject) load(tb testing.TB, n int) {
	var taken atomic.Int64
	var group errgroup.Group
	for range s.inFlight() {
		group.Go(func() (err error) {
			for err == nil && taken.Add(1) <= int64(n) {
				err = s.request(tb.Context())
			}
			return err
		})
	}
	must(tb, group.Wait())
}

func (s *subject) request(ctx context.Context) error {
	method := http.MethodGet
	if s.up > 0 {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, s.url, bytes.NewReader(payload[:s.up]))
	if err != nil {
		return err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || resp.ProtoMajor != s.major || !matches(resp.Body, s.down) {
		return fmt.Errorf("a wrong response: %s %s", resp.Proto, resp.Status)
	}
	return nil
}
