package httpproxy

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/proxy/internal/h1"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

var errWrongUpgrade = errors.New("the backend switched to another protocol than WebSocket")

// webSocketOffer returns the client's spelling of "websocket" if the request
// asks for that upgrade. No other is passed on: h2c, TLS or SPDY would carry
// requests that the proxy never sees.
func webSocketOffer(in *http.Request) string {
	if in.ProtoMajor != 1 || in.ProtoMinor == 0 || in.Method != http.MethodGet || in.ContentLength != 0 ||
		!httpguts.HeaderValuesContainsToken(in.Header["Connection"], "upgrade") {
		return ""
	}
	for protocol := range tokens(in.Header["Upgrade"]) {
		if isWebSocket(protocol) {
			return protocol
		}
	}
	return ""
}

func isWebSocket(protocol string) bool {
	// The length keeps out the Unicode letters that fold to k and s.
	return len(protocol) == len("websocket") && strings.EqualFold(protocol, "websocket")
}

// tunnel passes on a 101 and joins the two connections. No timeout applies to them.
func (x *exchange) tunnel(resp *http.Response) {
	upgraded, ok := resp.Body.(*h1.Upgraded)
	chosen := slices.Collect(tokens(resp.Header["Upgrade"]))
	if !ok || len(chosen) != 1 || !isWebSocket(chosen[0]) {
		x.refuse(http.StatusBadGateway, errWrongUpgrade)
		return
	}
	// Hijack also clears the connection's deadlines.
	stream, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		x.record.Status = statusClientGone
		x.abort(err)
		return
	}
	defer stream.Close()
	// After a half-close, Splice reads the socket itself. A failure shows in a read.
	_ = x.conn.in.Disarm()
	x.record.Status = http.StatusSwitchingProtocols

	header := http.Header{"Connection": valueUpgrade, "Upgrade": chosen}
	copyResponseHeader(header, resp.Header)
	if err := writeSwitch(buffered.Writer, header); err != nil {
		x.record.Err = x.writeFailure(err)
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	peer := &tunnelConn{Conn: stream, socket: x.conn.Conn, early: early}
	backend := &tunnelConn{Conn: upgraded.Conn, socket: upgraded.Socket, early: upgraded.Early}
	x.record.BytesIn, x.record.BytesOut, x.record.Err = tcpproxy.Splice(x.conn.ctx, peer, backend)
}

func writeSwitch(w *bufio.Writer, header http.Header) error {
	fmt.Fprint(w, "HTTP/1.1 101 Switching Protocols\r\n")
	if err := header.Write(w); err != nil {
		return err
	}
	fmt.Fprint(w, "\r\n")
	return w.Flush()
}

// tunnelConn is one end of a tunnel: a stream, perhaps TLS, over a socket.
type tunnelConn struct {
	net.Conn
	socket net.Conn
	// early was read along with the headers.
	early []byte
}

func (c *tunnelConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

// CloseWrite ends TLS, if there is any, and then TCP.
func (c *tunnelConn) CloseWrite() error {
	// The FIN says the same, so it does not matter if the alert can't be sent.
	_ = netconn.CloseWrite(c.Conn)
	return netconn.CloseWrite(c.socket)
}

// Socket implements [tcpproxy.Layered].
func (c *tunnelConn) Socket() net.Conn { return c.socket }

// Reset implements [proxy.Resetter].
func (c *tunnelConn) Reset() error {
	netconn.Reset(c.socket)
	return nil
}
