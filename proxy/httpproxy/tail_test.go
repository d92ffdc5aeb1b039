package httpproxy_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// The body fits in what the proxy writes behind, so HTTP/2 counts it as sent and
// closes the connection while the client is not reading. The clock is a fake one.
func TestASlowHTTP2ClientGetsTheTailOfItsResponseInAShutdown(t *testing.T) {
	const size = 40 << 10
	cert, err := pipedCertificate()
	check(t, err)
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // The certificate is not valid at the clock's start.
		server := httpproxy.NewServer(
			httpproxy.Options{Dial: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				go eachRequest(t, far, func(*http.Request) {
					send(
						far,
						fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size)),
					)
				})
				return near, nil
			}},
		)
		server.Update(shortForm(cert, []envelope.Target{target(hostA, hostA+":80")}))
		near, far := net.Pipe()
		_ = server.Serve(&oneConn{conn: far}, 443) // It ends with its one connection accepted.
		f := newFramed(t, near)
		f.get("/")
		await[*http2.MetaHeadersFrame](f)

		stopped := make(chan error)
		go func() { stopped <- server.Shutdown(t.Context()) }()
		defer func() {
			near.Close()
			check(t, <-stopped)
		}()
		time.Sleep(20 * time.Second) // TLS by itself gives a close 5 s.
		received := 0
		for ended := false; !ended; {
			data := await[*http2.DataFrame](f)
			received += len(data.Data())
			ended = data.StreamEnded()
		}
		equal(t, "bytes of the body", received, size)
	})
}
