package agent_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const backendName = "backend.internal.test"

func tcpTarget(name string, port uint16, backend string) envelope.Target {
	return envelope.Target{Name: name, Mode: envelope.ModeTCP, Port: port, Backend: envelope.Backend{Address: backend}}
}

// webBackend answers "hello". At /stream it sends a line, and another on release.
type webBackend struct {
	*httptest.Server
	leaf           atomic.Pointer[pki.Leaf]
	requests, open atomic.Int64
	release        func()
}

// newWebBackend speaks TLS if it has a leaf.
func newWebBackend(t *testing.T, leaf *pki.Leaf) *webBackend {
	released := make(chan struct{})
	b := &webBackend{release: sync.OnceFunc(func() { close(released) })}
	b.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.requests.Add(1)
		w.Header().Set("Seen-For", r.Header.Get("X-Forwarded-For"))
		if r.URL.Path == "/stream" {
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		fmt.Fprint(w, "hello")
	}))
	b.Config.ErrorLog = log.New(io.Discard, "", 0)
	b.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		b.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	b.leaf.Store(leaf)
	if leaf != nil {
		b.Listener = tls.NewListener(b.Listener, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &b.leaf.Load().TLS, nil },
		})
	}
	b.Start()
	t.Cleanup(func() {
		b.release()
		b.Close()
	})
	return b
}

func (b *webBackend) target() envelope.Target {
	return envelope.Target{
		Name:    "web",
		Mode:    envelope.ModeHTTP,
		Port:    443,
		Backend: envelope.Backend{Address: b.Listener.Addr().String()},
	}
}

// verifiedTarget trusts the bundle that site.bundle writes.
func (b *webBackend) verifiedTarget() envelope.Target {
	target := b.target()
	target.Backend.TLS = &envelope.BackendTLS{ServerName: backendName, CAFile: "../backend-ca/ca.crt"}
	return target
}

func (s *site) bundle(pem []byte) string {
	s.project("backend-ca", map[string][]byte{"ca.crt": pem})
	return envelope.Digest(pem)
}

// openStream returns once the first line is in. finish checks the rest.
func openStream(t *testing.T, client *http.Client) (finish func() error) {
	t.Helper()
	response := must(client.Get("https://" + webName + "/stream"))(t)
	t.Cleanup(func() { response.Body.Close() })
	body := bufio.NewReader(response.Body)
	if line := must(body.ReadString('\n'))(t); line != "first\n" {
		t.Fatalf("the stream starts with %q", line)
	}
	return func() error {
		rest, err := io.ReadAll(body)
		if err == nil && string(rest) != "hello" {
			return fmt.Errorf("the stream ends with %q", rest)
		}
		return err
	}
}

// tcpBackend runs serve for each connection, and returns its address.
func tcpBackend(t *testing.T, serve func(*net.TCPConn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	var wg sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				defer conn.Close()
				serve(conn.(*net.TCPConn))
			})
		}
	})
	return listener.Addr().String()
}

// lineBackend answers each line with its own name and that line.
func lineBackend(t *testing.T, name string) string {
	return tcpBackend(t, func(c *net.TCPConn) {
		for lines := bufio.NewScanner(c); lines.Scan(); {
			fmt.Fprintln(c, name, lines.Text())
		}
	})
}

func dial(t *testing.T, peer *tailnet.Peer, address string) net.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn := must(peer.Dial(ctx, "tcp", address))(t)
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	// Before the agents are stopped, which would wait for it.
	context.AfterFunc(t.Context(), func() { conn.Close() })
	return conn
}

func wantBackend(t *testing.T, conn net.Conn, name string) {
	t.Helper()
	must(fmt.Fprintln(conn, "ping"))(t)
	if got := must(bufio.NewReader(conn).ReadString('\n'))(t); got != name+" ping\n" {
		t.Fatalf("the answer is %q, want one from %s", got, name)
	}
}

func wantRefused(t *testing.T, peer *tailnet.Peer, address string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn, err := peer.Dial(ctx, "tcp", address)
	if err == nil {
		conn.Close()
		t.Fatalf("%s takes connections", address)
	}
	wantText(t, err.Error(), "refused")
}
