package h1

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

const (
	// keptHeadSize is the largest copy of a head that an idle connection keeps.
	keptHeadSize = 16 << 10
	// shortBody fits in the buffer for writes, behind a head of the usual size.
	shortBody = 3 << 10
)

var errHeadTooLarge = errors.New("the response headers exceed 1 MiB")

// conn is one connection to a backend. It belongs to the pool or to one
// exchange at a time.
type conn struct {
	sock *socket
	// stream is sock, or TLS on top of it.
	stream net.Conn
	br     *bufio.Reader
	bw     *bufio.Writer

	// head holds what was read while inHead is set.
	head   []byte
	inHead bool
	// timedOut is set when a deadline ends a read in a head.
	timedOut bool
	// unread has been taken back from br, and comes before what stream has.
	unread []byte
	// irregular is set once a head had to be normalized.
	irregular bool

	// trustedUntil is when it stops taking requests, or zero.
	trustedUntil time.Time
	// answeredAt is when the last response began. The backend's
	// idle timer started no earlier, however long we took to read the body.
	answeredAt time.Time
}

func newConn(sock *socket, stream net.Conn) *conn {
	c := &conn{sock: sock, stream: stream, bw: bufio.NewWriter(stream)}
	c.br = bufio.NewReader(c)
	return c
}

// Read feeds br.
func (c *conn) Read(p []byte) (int, error) {
	if !c.inHead {
		return c.readStream(p)
	}
	if len(c.head) > upstream.MaxHeadSize {
		return 0, errHeadTooLarge
	}
	n, err := c.readStream(p)
	c.head = append(c.head, p[:n]...)
	c.timedOut = netconn.IsDeadline(err)
	return n, err
}

func (c *conn) readStream(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.stream.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// buffered returns what br has read ahead. It is good until the next read.
func (c *conn) buffered() []byte {
	ahead, _ := c.br.Peek(c.br.Buffered()) // That much is there.
	return ahead
}

// replaceBuffered has br go on with text in place of what it has read ahead.
func (c *conn) replaceBuffered(text []byte) {
	c.unread = slices.Concat(text, c.unread)
	c.br.Reset(c)
}

// close hangs up an idle connection in good order.
func (c *conn) close() { c.stream.Close() }

// abort hangs up at once. Any goroutine may call it.
func (c *conn) abort() { c.sock.Close() }

// setReadDeadline can fail only on a closed socket, which the next read reports.
func (c *conn) setReadDeadline(t time.Time) { _ = c.sock.SetReadDeadline(t) }

// usable reports whether an idle connection is still trusted, open and silent.
// Bytes that nobody asked for would be taken for the next caller's response.
func (c *conn) usable(now time.Time) bool {
	if !c.trustedUntil.IsZero() && now.After(c.trustedUntil) {
		return false
	}
	c.sock.polling = true
	_, err := c.br.Peek(1)
	c.sock.polling = false
	return netconn.IsDeadline(err)
}

// isChunked reports whether the body of req needs the chunked coding.
func isChunked(req *http.Request) bool {
	return req.Body != nil && (req.ContentLength < 0 || len(req.Trailer) > 0)
}

// hasShortBody reports whether the body of req has most likely come with its head, and can leave with that.
func hasShortBody(req *http.Request) bool {
	return req.Body != nil && !isChunked(req) && req.ContentLength > 0 && req.ContentLength <= shortBody &&
		req.Header["Expect"] == nil
}

// framing names the headers that follow from the request's fields alone.
var framing = map[string]bool{"Host": true, "Content-Length": true, "Transfer-Encoding": true, "Trailer": true}

// writeHead leaves the head of a request with a short body in the buffer, for the upload to send.
func (c *conn) writeHead(req *http.Request) error {
	c.write(req.Method, " ", req.RequestURI, " HTTP/1.1\r\nHost: ", req.Host, "\r\n")
	switch {
	case isChunked(req):
		c.write("Transfer-Encoding: chunked\r\n")
		if len(req.Trailer) > 0 {
			c.write("Trailer: ", FieldNames(req.Trailer), "\r\n")
		}
	case req.Body != nil:
		c.write("Content-Length: ", strconv.FormatInt(req.ContentLength, 10), "\r\n")
	case req.Header["Content-Length"] != nil:
		c.write("Content-Length: 0\r\n")
	}
	if err := req.Header.WriteSubset(c.bw, framing); err != nil {
		return err
	}
	c.write("\r\n")
	if hasShortBody(req) {
		return nil
	}
	return c.bw.Flush()
}

// write buffers parts. An error sticks, and the next Flush returns it.
func (c *conn) write(parts ...string) {
	for _, part := range parts {
		_, _ = c.bw.WriteString(part)
	}
}

// readHead reads one response, interim or final, up to its body.
func (c *conn) readHead(req *http.Request) (*http.Response, error) {
	resp, head, err := c.parseHead(req)
	if err != nil && !c.timedOut && c.normalize(head) {
		resp, head, err = c.parseHead(req)
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode < http.StatusContinue || resp.ProtoMajor != 1 {
		return nil, fmt.Errorf("malformed status line: %s %03d", resp.Proto, resp.StatusCode)
	}
	if resp.Close || resp.Header["Pragma"] != nil {
		restoreHeader(resp.Header, head)
	}
	if announcesForbiddenBody(resp) {
		resp.Close = true
	}
	if cap(c.head) > keptHeadSize {
		c.head = nil
	}
	return resp, nil
}

// parseHead also returns all that has been read since the start of the head, even if it fails.
func (c *conn) parseHead(req *http.Request) (*http.Response, []byte, error) {
	// A head that is all there stays in place, since br has no cause to read.
	head := c.buffered()
	c.inHead = !bytes.Contains(head, []byte("\r\n\r\n"))
	if c.inHead {
		c.head = append(c.head[:0], head...)
	}
	resp, err := http.ReadResponse(c.br, req)
	if c.inHead {
		head = c.head
		c.inHead = false
	}
	return resp, head, err
}

// normalize reads a refused head again, and puts its regular form in its place if it has one.
func (c *conn) normalize(refused []byte) bool {
	c.replaceBuffered(refused)
	c.head = c.head[:0]
	c.inHead = true
	head, err := normalizeHead(c.br)
	c.inHead = false
	if err != nil {
		return false
	}
	c.replaceBuffered(append(head, c.buffered()...))
	c.irregular = true
	return true
}

// announcesForbiddenBody reports whether resp is a 204 whose backend may send a body all
// the same. If that came late, it would be taken for the next caller's response.
func announcesForbiddenBody(resp *http.Response) bool {
	if resp.StatusCode != http.StatusNoContent {
		return false
	}
	return len(resp.TransferEncoding) > 0 || strings.TrimLeft(resp.Header.Get("Content-Length"), "0") != ""
}

// restoreHeader undoes two edits of [http.ReadResponse]: it makes up a
// Cache-Control from Pragma, and drops a Connection that has "close" along with
// the other names in it.
func restoreHeader(h http.Header, head []byte) {
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	sent, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader()
	if err != nil {
		return
	}
	if sent["Cache-Control"] == nil {
		delete(h, "Cache-Control")
	}
	if names := sent["Connection"]; names != nil {
		h["Connection"] = names
	}
}

// FieldNames lists the names in h, as the Trailer header does.
func FieldNames(h http.Header) string {
	return strings.Join(slices.Sorted(maps.Keys(h)), ", ")
}
