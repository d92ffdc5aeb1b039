package httpproxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/proxy/internal/h1"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

var errWrongUpgrade = errors.New("the backend switched to a protocol that it was not offered")

// carriesHTTP names h2c and the other upgrades after which a backend would take
// further requests, which the proxy could neither route nor check.
var carriesHTTP = []string{"h2c", "h2", "http", "tls"}

// upgradeOffer returns the protocols that a request asks for and may have, as it spells them.
func upgradeOffer(in *http.Request) []string {
	if in.ProtoMajor != 1 || in.ProtoMinor == 0 || in.ContentLength != 0 ||
		!httpguts.HeaderValuesContainsToken(in.Header["Connection"], "upgrade") {
		return nil
	}
	var offer []string
	for protocol := range tokens(in.Header["Upgrade"]) {
		name, version, hasVersion := strings.Cut(strings.ToLower(protocol), "/")
		// The client's own bytes are looked at, since some Unicode letters fold to ASCII.
		wellFormed := httpguts.ValidHeaderFieldName(strings.Replace(protocol, "/", "", 1)) &&
			name != "" && (!hasVersion || version != "")
		isDraft := strings.HasPrefix(name, "h2c-") || strings.HasPrefix(name, "h2-")
		if wellFormed && !isDraft && !slices.Contains(carriesHTTP, name) {
			offer = append(offer, protocol)
		}
	}
	return offer
}

// spellWebSocket undoes net/http's Sec-Websocket-, since some servers and clients compare case.
func spellWebSocket(header http.Header) {
	for name, values := range header {
		if rest, ok := strings.CutPrefix(name, "Sec-Websocket-"); ok {
			delete(header, name)
			header["Sec-WebSocket-"+rest] = values
		}
	}
}

// offered reports whether the backend was offered the protocol.
func (x *exchange) offered(protocol string) bool {
	return slices.ContainsFunc(x.upgrade, func(offer string) bool {
		// The length keeps out the Unicode letters that fold to k and s.
		return len(offer) == len(protocol) && strings.EqualFold(offer, protocol)
	})
}

// tunnel passes on a 101 and joins the two connections. Of the timeouts only
// idleLimit applies to them, unless it is zero.
func (x *exchange) tunnel(resp *http.Response, idleLimit time.Duration) {
	upgraded, ok := resp.Body.(*h1.Upgraded)
	chosen := slices.Collect(tokens(resp.Header["Upgrade"]))
	if !ok || len(chosen) != 1 || !x.offered(chosen[0]) {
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
	x.finishHeader(header)
	if err := writeSwitch(buffered.Writer, header); err != nil {
		x.record.Err = x.writeFailure(err)
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	ctx, cancel := context.WithCancelCause(x.conn.ctx)
	defer cancel(nil)
	idle := newIdleTimer(idleLimit, cancel, errReadTimeout)
	idle.restart()
	defer idle.stop()
	peer := &tunnelConn{Conn: stream, socket: x.conn.Conn, early: early, idle: idle}
	backend := &tunnelConn{Conn: upgraded.Conn, socket: upgraded.Socket, early: upgraded.Early, idle: idle}
	x.record.BytesIn, x.record.BytesOut, x.record.Err = tcpproxy.Splice(ctx, peer, backend)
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
	// idle is shared by both ends.
	idle *idleTimer
}

func (c *tunnelConn) Read(p []byte) (int, error) {
	defer c.idle.restart()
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
