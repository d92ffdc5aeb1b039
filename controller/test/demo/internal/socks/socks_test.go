package socks_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/controller/test/demo/internal/echo"
	"github.com/tailmoor/tailmoor/controller/test/demo/internal/socks"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Port 7 of "echo" is the one address that the server under test can reach.
const (
	greeting = "\x05\x01\x00"
	echoPort = "\x03\x04echo\x00\x07"
	accepted = "\x05\x00"
	unbound  = "\x00\x01\x00\x00\x00\x00\x00\x00"
)

func send(t *testing.T, message string) *net.TCPConn {
	t.Helper()
	service, err := echo.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(service.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	t.Cleanup(server.Wait)
	server.Go(func() {
		socks.Serve(t.Context(), listener, func(ctx context.Context, network, address string) (net.Conn, error) {
			switch network + " " + address {
			case "tcp echo:7":
				return service.DialTCP(ctx, "echo", nil)
			case "udp echo:7":
				return service.DialUDP(ctx)
			case "tcp [2001:db8::1]:1":
				return nil, errors.New("connection was refused")
			}
			return nil, errors.New("no route")
		})
	})
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, message)
	return conn.(*net.TCPConn)
}

func TestReplies(t *testing.T) {
	for name, c := range map[string]struct{ sent, want string }{
		"data, then half-close": {
			greeting + "\x05\x01\x00" + echoPort + "hello", accepted + "\x05\x00" + unbound + "hello",
		},
		"no route": {
			greeting + "\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50", accepted + "\x05\x04" + unbound,
		},
		"refused": {
			greeting + "\x05\x01\x00\x04" + string(net.ParseIP("2001:db8::1")) + "\x00\x01",
			accepted + "\x05\x05" + unbound,
		},
		"BIND":                 {greeting + "\x05\x02\x00" + echoPort, accepted + "\x05\x07" + unbound},
		"unknown address type": {greeting + "\x05\x01\x00\x09", accepted + "\x05\x08" + unbound},
		"password only":        {"\x05\x01\x02", "\x05\xff"},
	} {
		t.Run(name, func(t *testing.T) {
			conn := send(t, c.sent)
			_ = conn.CloseWrite()
			if got, err := io.ReadAll(conn); err != nil || string(got) != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestDatagramsAreRelayed(t *testing.T) {
	control := send(t, greeting+"\x05\x03"+unbound)
	reply := make([]byte, 12)
	if _, err := io.ReadFull(control, reply); err != nil {
		t.Fatal(err)
	}
	relay, err := net.DialUDP("udp", nil, &net.UDPAddr{IP: reply[6:10], Port: int(reply[10])<<8 | int(reply[11])})
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()
	_ = relay.SetDeadline(time.Now().Add(time.Minute))
	const fragment, whole = "\x00\x00\x01" + echoPort + "dropped", "\x00\x00\x00" + echoPort + "hello"
	for _, datagram := range []string{"\x00", fragment, whole} {
		_, _ = io.WriteString(relay, datagram)
	}
	got := make([]byte, 100)
	if n, err := relay.Read(got); err != nil || string(got[:n]) != whole {
		t.Errorf("got %q, %v", got[:n], err)
	}
}
