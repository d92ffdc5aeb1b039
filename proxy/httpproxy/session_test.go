package httpproxy_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

const (
	// longPause is within the idle timeout of two minutes.
	longPause = 119 * time.Second
	// shortPause is within the 10 s that the head of a request may take.
	shortPause = 5 * time.Second
)

// idleClient has had one answer. Its backend answers with the path and scheme of each request.
type idleClient struct {
	net.Conn
	t      *testing.T
	r      *bufio.Reader
	server *httpproxy.Server
	scheme string
}

// withIdleClient runs test on a fake clock, with TLS and without.
func withIdleClient(t *testing.T, test func(*testing.T, *idleClient)) {
	cert := new(httpproxy.Certificate)
	for _, scheme := range []string{"http", "https"} {
		synctest.Test(t, func(t *testing.T) {
			c := &idleClient{t: t, scheme: scheme, server: httpproxy.NewServer(httpproxy.Options{Dial: dialPathEcho})}
			near, far := net.Pipe()
			c.Conn = near
			if scheme == "http" {
				c.server.Update(httpproxy.Config{Envelope: new(longForm(oneBackend("web:80"), routeTo("web", hostA)))})
				_ = c.server.ServePlain(&oneConn{conn: far}, 80) // It ends with its one connection accepted.
			} else {
				check(t, offer(cert, frontCA.IssueBetween(time.Now(), time.Now().Add(time.Hour), hostA)))
				c.server.Update(shortForm(cert, []envelope.Target{target(hostA, "web:80")}))
				_ = c.server.Serve(&oneConn{conn: far}, 443)
				// The authority is not valid yet on the fake clock.
				c.Conn = tls.Client(near, &tls.Config{ServerName: hostA, InsecureSkipVerify: true})
			}
			c.r = bufio.NewReader(c.Conn)
			go send(c, getOf("/first"))
			c.expect("/first")
			test(t, c)
			near.Close()
			check(t, c.server.Shutdown(t.Context()))
		})
	}
}

func dialPathEcho(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		if req, err := http.ReadRequest(bufio.NewReader(far)); err == nil {
			seen := req.Header.Get("X-Forwarded-Proto") + req.URL.Path
			send(far, "HTTP/1.0 200 OK\r\nContent-Length: 0\r\nSeen: "+seen+"\r\n\r\n")
		}
	}()
	return near, nil
}

func getOf(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: " + hostA + "\r\n\r\n" }

func (c *idleClient) expect(path string) {
	c.t.Helper()
	equal(c.t, "what the backend saw", statusOn(c.t, c.r).Header.Get("Seen"), c.scheme+path)
}

// countServed counts the connections that net/http has, in tests with a fake clock.
func countServed() int { return countInside("\nnet/http.(*conn).serve(") }

// countInside counts the goroutines that wait in a function, in tests with a fake clock.
func countInside(function string) (count int) {
	synctest.Wait()
	stacks := make([]byte, 8<<20)
	for stack := range bytes.SplitSeq(stacks[:runtime.Stack(stacks, true)], []byte("\n\n")) {
		if bytes.Contains(stack, []byte("synctest bubble")) && bytes.Contains(stack, []byte(function)) {
			count++
		}
	}
	return count
}

func TestAnIdleConnectionLeavesNetHTTPAndComesBack(t *testing.T) {
	withIdleClient(t, func(t *testing.T, c *idleClient) {
		for range 3 {
			equal(t, "served after a request", countServed(), 1)
			time.Sleep(longPause)
			equal(t, "served after a pause", countServed(), 0)
			send(c, getOf("/again"))
			c.expect("/again")
		}
	})
}

func TestNoPartOfARequestIsLostInAPause(t *testing.T) {
	second := getOf("/second")
	for split := range len(second) {
		withIdleClient(t, func(_ *testing.T, c *idleClient) {
			send(c, getOf("/pipelined")+second[:split])
			c.expect("/pipelined")
			time.Sleep(shortPause)
			send(c, second[split:])
			c.expect("/second")
		})
	}
}

func TestAnEmptyLineBeforeARequestIsPassedOverAfterAPause(t *testing.T) {
	withIdleClient(t, func(_ *testing.T, c *idleClient) {
		time.Sleep(shortPause)
		send(c, "\r\n"+getOf("/second"))
		c.expect("/second")
	})
}

func TestTheIdleTimeoutClosesAConnectionThatRests(t *testing.T) {
	for _, sent := range []string{"", "G"} {
		withIdleClient(t, func(t *testing.T, c *idleClient) {
			send(c, getOf("/last")+sent)
			c.expect("/last")
			began := time.Now()
			_, err := c.r.ReadByte()
			equal(t, "error", err, io.EOF)
			equal(t, "after", time.Since(began), 2*time.Minute)
		})
	}
}

func TestShutdownClosesAConnectionThatRests(t *testing.T) {
	withIdleClient(t, func(t *testing.T, c *idleClient) {
		time.Sleep(shortPause)
		began := time.Now()
		go func() { _ = c.server.Shutdown(t.Context()) }()
		_, err := c.r.ReadByte()
		equal(t, "error", err, io.EOF)
		equal(t, "after", time.Since(began), 0)
		time.Sleep(shortPause)
	})
}

func TestATunnelCarriesOnAfterEachSilence(t *testing.T) {
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	onFakeClock(t, envelope.Timeouts{}, func(c net.Conn, r *bufio.Reader) {
		send(c, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade)
		_, _ = io.Copy(c, r)
	}, func(t *testing.T, c net.Conn) {
		send(c, plainGet+upgrade)
		r := bufio.NewReader(c)
		equal(t, "status", statusOn(t, r).StatusCode, http.StatusSwitchingProtocols)
		equal(t, "served by net/http", countServed(), 0)
		for _, silence := range []time.Duration{0, time.Millisecond, time.Second, time.Hour, time.Hour} {
			time.Sleep(silence)
			message := strings.Repeat(silence.String(), 2000) + "\n"
			go send(c, message)
			echo, err := r.ReadString('\n')
			check(t, err)
			equal(t, "echo", echo, message)
			time.Sleep(20 * time.Millisecond)
			equal(t, "directions that have rested", countInside("netconn.WhenReadable.func"), 2)
		}
	})
}

func TestAmongManyConnectionsOneRestsAtOnce(t *testing.T) {
	withIdleClient(t, func(t *testing.T, c *idleClient) {
		if c.scheme != "http" {
			return
		}
		for range 600 {
			near, far := net.Pipe()
			defer near.Close()
			_ = c.server.ServePlain(&oneConn{conn: far}, 80) // It ends with its one connection accepted.
			send(near, getOf("/"))
			statusOn(t, bufio.NewReader(near))
		}
		time.Sleep(100 * time.Millisecond)
		if served := countServed(); served > 512 {
			t.Errorf("net/http still has %d connections", served)
		}
	})
}
