package netconn

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func socketPair(t *testing.T) (near, far *net.TCPConn) {
	l := proxytest.Listen(t)
	near = proxytest.Dial(t, l.Addr().String())
	accepted, err := l.Accept()
	proxytest.Check(t, err)
	t.Cleanup(func() { accepted.Close() })
	return near, accepted.(*net.TCPConn)
}

func TestWhenReadableLeavesASocketsDataAndItsEndToTheRead(t *testing.T) {
	for want, happen := range map[string]func(near, far *net.TCPConn){
		"data":   func(_, far *net.TCPConn) { proxytest.Send(far, "data") },
		"EOF":    func(_, far *net.TCPConn) { far.Close() },
		"reset":  func(_, far *net.TCPConn) { Reset(far) },
		"closed": func(near, _ *net.TCPConn) { near.Close() },
	} {
		for _, early := range []bool{true, false} {
			near, far := socketPair(t)
			if early {
				happen(near, far)
			}
			started := make(chan struct{})
			WhenReadable(near, func() { close(started) })
			if !early {
				select {
				case <-started:
					t.Errorf("%s: it did not wait", want)
				case <-time.After(20 * time.Millisecond):
				}
				happen(near, far)
			}
			proxytest.Receive(t, want, started)
			got := make([]byte, 4)
			if _, err := near.Read(got); err != nil {
				proxytest.Mentions(t, err, want)
			} else {
				proxytest.Equal(t, "read", string(got), want)
			}
		}
	}
}

// withholding keeps back the last byte of each write until the next.
type withholding struct {
	net.Conn
	on   bool
	last []byte
}

func (w *withholding) Write(p []byte) (int, error) {
	all := slices.Concat(w.last, p)
	end := len(all)
	if w.on {
		end--
	}
	w.last = all[end:]
	_, err := w.Conn.Write(all[:end])
	return len(p), err
}

func TestReleaseBuffersFreesWhatIsEmptyAndKeepsPartOfARecord(t *testing.T) {
	ca := pki.NewCA("test")
	leaf := ca.Issue("web.test")
	pair, err := tls.X509KeyPair(leaf.CertPEM, leaf.KeyPEM)
	proxytest.Check(t, err)
	near, far := socketPair(t)
	wire := &withholding{Conn: far}
	server := tls.Server(near, &tls.Config{Certificates: []tls.Certificate{pair}})
	client := tls.Client(wire, &tls.Config{RootCAs: ca.Pool(), ServerName: "web.test"})
	long := strings.Repeat("x", 20<<10)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		proxytest.Send(client, long)
	}()
	proxytest.Expect(t, server, long)
	<-sent
	ReleaseBuffers(server)
	if len(tlsBuffers) != 2 {
		t.Error("this version of crypto/tls has other buffers: see whether it still keeps them")
	}
	for _, buffer := range readBuffers(server) {
		proxytest.Equal(t, "the size of a buffer", buffer.Cap(), 0)
	}

	wire.on = true
	proxytest.Send(client, "first")
	proxytest.Check(t, server.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if _, err := io.ReadAll(server); !IsDeadline(err) {
		t.Fatalf("read part of a record: %v", err)
	}
	ReleaseBuffers(server)
	wire.on = false
	proxytest.Send(client, "second")
	proxytest.Check(t, server.SetReadDeadline(time.Time{}))
	proxytest.Expect(t, server, "firstsecond")
}
