package httpproxy_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	statusOK  = "HTTP/1.1 200 OK\r\n"
	sizedOK   = "Content-Length: 2\r\n\r\nok"
	chunkedOK = "\r\n2\r\nok\r\n0\r\n\r\n"
)

// irregularResponses are those that curl takes and net/http does not. Each has the body "ok".
var irregularResponses = map[string]string{
	"a substatus":           "HTTP/1.1 200.1 Fine\r\n" + sizedOK,
	"no space":              "HTTP/1.1 200OK\r\n" + sizedOK,
	"a tab":                 "HTTP/1.1 200\tOK\r\n" + sizedOK,
	"lower case":            "http/1.1 200 OK\r\n" + sizedOK,
	"LF alone":              "HTTP/1.1 200.1 Fine\nContent-Length: 2\n\nok",
	"identity":              statusOK + "Transfer-Encoding: Identity\r\n" + sizedOK,
	"no coding":             statusOK + "Transfer-Encoding:\r\n" + sizedOK,
	"identity and chunked":  statusOK + "Transfer-Encoding: identity, chunked\r\nContent-Length: 1\r\n" + chunkedOK,
	"chunked twice":         statusOK + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n" + chunkedOK,
	"a list of one length":  statusOK + "Content-Length: 2, 2\r\n\r\nok",
	"a forbidden trailer":   statusOK + "Transfer-Encoding: chunked\r\nTrailer: Content-Length\r\n" + chunkedOK,
	"odd names":             statusOK + "X(a): 1\r\nXé: 1\r\n: 1\r\n" + sizedOK,
	"a long head":           statusOK + "X(a): 1\r\nX: " + strings.Repeat("x", 20_000) + "\r\n" + sizedOK,
	"an irregular interim":  "HTTP/1.1 103.1 Hints\r\n\r\n" + statusOK + sizedOK,
	"two irregular in turn": "HTTP/1.1 103.1 Hints\r\n\r\nHTTP/1.1 200OK\r\n" + sizedOK,
}

func TestAnIrregularResponseIsServedAndItsConnectionNotReused(t *testing.T) {
	for name, response := range irregularResponses {
		t.Run(name, func(t *testing.T) {
			var connections atomic.Int32
			r := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
				connections.Add(1)
				for requests := bufio.NewReader(c); ; {
					if _, ok := readHead(requests); !ok {
						return
					}
					send(c, response)
				}
			})))
			expectGet(t, r.client(1), hostA, 200, "ok")
			expectGet(t, r.client(2), hostA, 200, "ok")
			equal(t, "backend connections", connections.Load(), 2)
		})
	}
}

func TestAnIrregularResponseReachesTheClientInRegularForm(t *testing.T) {
	body := strings.Repeat("long ", 10_000)
	r := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
		readHead(bufio.NewReader(c))
		send(c, "HTTP/1.1 403.1 Forbidden\r\nTransfer-Encoding: identity\r\nX(a): 1\r\nSet-Cookie: b\r\n"+
			"Set-Cookie: a\x01\xe9\r\nFolded: a\r\n b\r\nPragma: no-cache\r\n\r\n"+body)
	})))
	w := r.wire(t)
	w.head("GET / HTTP/1.1")
	resp := w.response()
	equal(t, "status", resp.Status, "403 Forbidden")
	resp.Header.Del("Cache-Control") // The test's own parser makes it up.
	equal(t, "headers", fmt.Sprint(resp.Header), "map[Folded:[a b] Pragma:[no-cache] Set-Cookie:[b a \xe9]]")
	equal(t, "the body is whole", readAll(t, resp.Body) == body, true)
}

func TestAnAmbiguousResponseIsA502(t *testing.T) {
	for name, response := range map[string]string{
		"four digits":          "HTTP/1.1 2000 OK\r\n" + sizedOK,
		"a blank line first":   "\r\n" + statusOK + sizedOK,
		"another version":      "HTTP/2 200\r\n" + sizedOK,
		"a list of lengths":    statusOK + "Content-Length: 2, 1\r\n\r\nok",
		"two lengths":          statusOK + "Transfer-Encoding: identity\r\nContent-Length: 1\r\n" + sizedOK,
		"a signed length":      statusOK + "Content-Length: +2\r\n\r\nok",
		"an empty length":      statusOK + "Content-Length:\r\n\r\nok",
		"gzip":                 statusOK + "Transfer-Encoding: gzip, chunked\r\n" + chunkedOK,
		"a hidden coding":      statusOK + "Transfer-Encoding\v: chunked\r\n" + sizedOK,
		"a lone CR":            statusOK + "X: a\rSet-Cookie: b\r\n" + sizedOK,
		"NUL":                  statusOK + "X: a\x00\r\n" + sizedOK,
		"no colon":             statusOK + "text\r\n" + sizedOK,
		"an endless odd head":  statusOK + strings.Repeat("X(a): "+strings.Repeat("x", 1000)+"\r\n", 2000),
		"a space before a key": statusOK + " Content-Length: 1\r\n\r\nok",
	} {
		t.Run(name, func(t *testing.T) {
			address, _ := cannedBackend(t, response)
			expectGet(t, newRig(t, target(hostA, address)).client(1), hostA, 502, badGateway)
		})
	}
}

func TestAnIrregularHeadThatIsCutShortIsA502(t *testing.T) {
	r := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
		readHead(bufio.NewReader(c))
		send(c, "HTTP/1.1 200OK\r\nX: 1\r\n")
	})))
	expectGet(t, r.client(1), hostA, 502, badGateway)
}

func TestALoginKeepsItsConnectionAfterAnIrregularResponse(t *testing.T) {
	w := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
		r := bufio.NewReader(c)
		readHead(r)
		send(c, "HTTP/1.1 401.1 Unauthorized\r\nWWW-Authenticate: NTLM abcd\r\nContent-Length: 0\r\n\r\n")
		readHead(r)
		send(c, emptyOK)
	}))).wire(t)
	for _, want := range []int{401, 200} {
		w.head("GET / HTTP/1.1", "Authorization: NTLM abcd")
		equal(t, "status", w.response().StatusCode, want)
	}
}

func TestNothingIsLostBehindAnIrregularUpgrade(t *testing.T) {
	early := strings.Repeat("early ", 2000)
	address, _ := cannedBackend(t, strings.Replace(switching("websocket"), "101", "101.0", 1)+early)
	w := newRig(t, target(hostA, address)).wire(t)
	w.head("GET / HTTP/1.1", "Connection: Upgrade", "Upgrade: websocket")
	equal(t, "status", w.response().StatusCode, 101)
	expect(t, w.r, early)
}
