package agent_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// The ports of streamTargets, beside 443.
const (
	linePort = 5432
	// deafPort never reads, and mutePort never writes.
	deafPort, mutePort = 5433, 5434
	datagramPort       = 5353
	// streamsOfAPeer is how many backend sockets openStreams takes.
	streamsOfAPeer = 7
)

// sockets counts what an agent has open to its backends.
type sockets struct{ open atomic.Int64 }

type countedTCP struct {
	*net.TCPConn
	closed func()
}

func (c countedTCP) Close() error {
	c.closed()
	return c.TCPConn.Close()
}

type countedUDP struct {
	net.Conn
	closed func()
}

func (c countedUDP) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (s *sockets) count(o *agent.Options) {
	o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		s.open.Add(1)
		closed := sync.OnceFunc(func() { s.open.Add(-1) })
		if tcp, ok := conn.(*net.TCPConn); ok {
			return countedTCP{tcp, closed}, nil
		}
		return countedUDP{conn, closed}, nil
	}
}

// echoHandler sends back a WebSocket's messages, or a request's lines as they come.
func echoHandler(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
			_, _ = io.Copy(conn, conn)
			_ = socket.CloseNow()
		}
		return
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	_ = control.Flush()
	for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
		fmt.Fprintln(w, lines.Text())
	}
}

func streamTargets(t *testing.T) []envelope.Target {
	web := httptest.NewServer(http.HandlerFunc(echoHandler))
	t.Cleanup(web.Close)
	return []envelope.Target{
		{
			Name:    "web",
			Mode:    envelope.ModeHTTP,
			Port:    443,
			Backend: envelope.Backend{Address: web.Listener.Addr().String()},
		},
		tcpTarget("line", linePort, lineBackend(t, "line")),
		tcpTarget("deaf", deafPort, tcpBackend(t, func(*net.TCPConn) { <-t.Context().Done() })),
		tcpTarget("mute", mutePort, tcpBackend(t, func(c *net.TCPConn) {
			_, _ = io.Copy(io.Discard, c)
			<-t.Context().Done()
		})),
		udpTarget(datagramPort, udpBackend(t, "datagrams")),
	}
}

// streams are one peer's open streams, of every kind.
type streams struct {
	// echoing answer a line with a line, and silent ones only end.
	echoing map[string]io.ReadWriter
	silent  map[string]io.Reader
	udp     net.Conn
}

func openStreams(s *site, r *running, peer *tailnet.Peer) *streams {
	t := s.t
	http2 := s.browser(peer, r)
	http1 := s.browser(peer, r)
	transport := http1.Transport.(*http.Transport)
	transport.ForceAttemptHTTP2 = false
	transport.TLSClientConfig = &tls.Config{RootCAs: s.ca.Pool()}
	http1.Timeout = 0
	http2.Timeout = 0
	socket, _, err := websocket.Dial(
		t.Context(),
		"wss://"+webName,
		&websocket.DialOptions{HTTPClient: http1},
	) //nolint:bodyclose // It is the socket.
	check(t, err)
	context.AfterFunc(t.Context(), func() { _ = socket.CloseNow() })

	stalled := dial(t, peer, r.at(deafPort))
	halfClosed := dial(t, peer, r.at(mutePort))
	check(t, halfClosed.(interface{ CloseWrite() error }).CloseWrite())
	for chunk := make([]byte, 256<<10); err == nil; _, err = stalled.Write(chunk) {
		check(t, stalled.SetWriteDeadline(time.Now().Add(500*time.Millisecond)))
	}
	return &streams{
		echoing: map[string]io.ReadWriter{
			"TCP": dial(t, peer, r.at(linePort)), "HTTP/1.1": duplex(t, http1, 1), "HTTP/2": duplex(t, http2, 2),
			"WebSocket": websocket.NetConn(t.Context(), socket, websocket.MessageText),
		},
		silent: map[string]io.Reader{"stalled TCP": stalled, "half-closed TCP": halfClosed},
		udp:    dialUDP(t, peer, r.at(datagramPort)),
	}
}

// duplex is a request whose two bodies stay open.
func duplex(t *testing.T, client *http.Client, protoMajor int) io.ReadWriter {
	body, upload := io.Pipe()
	context.AfterFunc(t.Context(), func() { upload.Close() })
	response := must(
		client.Do(must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+webName, body))(t)),
	)(
		t,
	)
	t.Cleanup(func() { response.Body.Close() })
	if response.ProtoMajor != protoMajor {
		t.Fatalf("the request went over %s", response.Proto)
	}
	return struct {
		io.Reader
		io.Writer
	}{response.Body, upload}
}

func (s *streams) wantOpen(t *testing.T) {
	t.Helper()
	for kind, stream := range s.echoing {
		_, err := fmt.Fprintln(stream, "ping")
		if err == nil {
			_, err = bufio.NewReader(stream).ReadString('\n')
		}
		if err != nil {
			t.Fatalf("%s: %v", kind, err)
		}
	}
	awaitDatagram(t, s.udp, "datagrams")
}

func (s *streams) wantReset(t *testing.T) {
	t.Helper()
	for kind, stream := range s.echoing {
		s.silent[kind] = stream
	}
	for kind, stream := range s.silent {
		failed := make(chan error, 1)
		go func() {
			_, err := stream.Read(make([]byte, 1))
			failed <- err
		}()
		select {
		case err := <-failed:
			if err == nil || err == io.EOF || os.IsTimeout(err) { //nolint:errorlint // Only a bare EOF is a clean end.
				t.Errorf("%s ended with %v, want a reset", kind, err)
			}
		case <-time.After(patience):
			t.Fatalf("%s is still open at the peer", kind)
		}
	}
}

func TestRevocationEndsEveryKindOfStreamOfThatPeerAlone(t *testing.T) {
	t.Parallel()
	bobs := portGrant("bob@", "*")
	for name, c := range map[string]struct {
		before []string
		revoke func(s *site, alice *tailnet.Peer)
		// Nodes with no rule between them drop each other, and no reset gets through.
		staysAPeer bool
	}{
		"ports taken away": {
			[]string{bobs, portGrant("alice@", "*")},
			func(s *site, _ *tailnet.Peer) { s.setPolicy(bobs, portGrant("alice@", "tcp:9")) }, true,
		},
		"grant removed": {
			[]string{bobs, portGrant("alice@", "*")}, func(s *site, _ *tailnet.Peer) { s.setPolicy(bobs) }, false,
		},
		"node deleted under a wildcard": {[]string{portGrant("*", "*")}, func(s *site, alice *tailnet.Peer) {
			check(s.t, s.tn.Client.DeleteNode(s.t.Context(), alice.ID))
		}, false},
		"node expired under a wildcard": {[]string{portGrant("*", "*")}, func(s *site, alice *tailnet.Peer) {
			check(s.t, s.tn.ExpireNode(s.t.Context(), alice.ID))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, streamTargets(t)...)
			s.envelope.ProbeInterval = new(envelope.Duration(0))
			s.write()
			alice := s.peer("alice")
			bob := s.peer("bob")
			s.setPolicy(c.before...)
			var backends sockets
			// Nothing that the stalled streams hold is worth waiting for.
			r := s.start(backends.count, func(o *agent.Options) { o.DrainTimeout = time.Millisecond })
			hers := openStreams(s, r, alice)
			his := openStreams(s, r, bob)
			hers.wantOpen(t)
			his.wantOpen(t)
			eventually(t, "all streams are open", func() bool { return backends.open.Load() == 2*streamsOfAPeer })

			start := time.Now()
			c.revoke(s, alice)
			eventually(
				t,
				"her backend sockets are closed",
				func() bool { return backends.open.Load() <= streamsOfAPeer },
			)
			t.Logf("the backend sockets were closed %s after the change was sent", time.Since(start))
			if c.staysAPeer {
				hers.wantReset(t)
				t.Logf("the peer had all resets after %s", time.Since(start))
				// The packet filter still lets this in, as part of a flow that was answered.
				if answer, err := exchange(hers.udp); !errors.Is(err, os.ErrDeadlineExceeded) && !os.IsTimeout(err) {
					t.Errorf("her UDP flow gave %q and %v", answer, err)
				}
			}
			his.wantOpen(t)
			r.awaitMetric(`tailmoor_revoked_flows_total{protocol="tcp"} 6`)
			r.awaitMetric(`tailmoor_revoked_flows_total{protocol="udp"} 1`)
			if open := backends.open.Load(); open != streamsOfAPeer {
				t.Errorf("%d backend sockets are open, want his %d", open, streamsOfAPeer)
			}
			wantText(t, r.log.String(), `no longer admits" peer=`+alice.IPv4.String())
		})
	}
}
