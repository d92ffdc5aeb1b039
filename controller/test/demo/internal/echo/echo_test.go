package echo_test

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/controller/test/demo/internal/echo"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func dial(t *testing.T, config *tls.Config) net.Conn {
	t.Helper()
	service, err := echo.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(service.Close)
	conn, err := service.DialTCP(t.Context(), "web.shop:80", config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

func TestWhatIsNotHTTPComesBackWithoutMoreBeingSent(t *testing.T) {
	for _, sent := range []string{"hello", "PING", "GET /", "GET key\r\n", "\x16\x03\x01"} {
		conn, got := dial(t, nil), make([]byte, len(sent))
		_, _ = io.WriteString(conn, sent)
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != sent {
			t.Errorf("sent %q, got %q, %v", sent, got, err)
		}
	}
}

func TestARequestIsDescribed(t *testing.T) {
	ca := pki.NewCA("test")
	secured := dial(t, &tls.Config{Certificates: []tls.Certificate{ca.Issue("web").TLS}})
	for greeting, conn := range map[string]net.Conn{
		"Hello from web.shop:80\n":           dial(t, nil),
		"Hello from web.shop:80, over TLS\n": tls.Client(secured, &tls.Config{RootCAs: ca.Pool(), ServerName: "web"}),
	} {
		_, _ = io.WriteString(conn,
			"PUT /a//%2f?b;c HTTP/1.1\r\nHost: h\r\nX-Y: z\r\nConnection: close\r\nContent-Length: 4\r\n\r\nbody")
		answer, _ := io.ReadAll(conn)
		for _, want := range []string{greeting, "PUT /a//%2f?b;c HTTP/1.1", "Host: h", "X-Y: z", "\r\nbody"} {
			if !strings.Contains(string(answer), want) {
				t.Errorf("%q is not in\n%s", want, answer)
			}
		}
	}
}
