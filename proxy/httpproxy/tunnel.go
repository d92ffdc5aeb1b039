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

// tunnel is the two connections of an exchange that has switched protocols.
type tunnel struct {
	peer, backend tunnelConn
	// idleLimit is the only timeout that applies to them, unless it is zero.
	idleLimit time.Duration
}

// switchProtocols passes on a 101 and sets x.joined, or else closes resp.
func (x *exchange) switchProtocols(resp *http.Response, idleLimit time.Duration) {
	defer func() {
		if x.joined == nil {
			resp.Body.Close()
		}
	}()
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
	// After a half-close, Splice reads the socket itself. A failure shows in a read.
	_ = x.conn.in.PassOnDeadlines()
	x.record.Status = http.StatusSwitchingProtocols

	header := http.Header{"Connection": valueUpgrade, "Upgrade": chosen}
	copyResponseHeader(header, resp.Header)
	x.finishHeader(header)
	if err := writeSwitch(buffered.Writer, header); err != nil {
		x.record.Err = x.writeFailure(err)
		stream.Close()
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	x.w = nil
	x.joined = &tunnel{
		peer:      tunnelConn{Conn: stream, socket: x.conn.Conn, early: append([]byte(nil), early...)},
		backend:   tunnelConn{Conn: upgraded.Conn, socket: upgraded.Socket, early: upgraded.Early},
		idleLimit: idleLimit,
	}
}

// carry runs the tunnel of x to its end. It counts as work already.
func (s *Server) carry(x *exchange) {
	defer s.work.Leave()
	defer s.finish(x)
	if lease := x.backend.lease; lease != nil {
		defer context.AfterFunc(lease, x.revoke)()
	}
	t := x.joined
	idle := newIdleTimer(t.idleLimit, x.conn.cancel, errReadTimeout)
	idle.restart()
	defer idle.stop()
	t.peer.idle = idle
	t.backend.idle = idle
	x.record.BytesIn, x.record.BytesOut, x.record.Err = tcpproxy.Splice(x.conn.ctx, &t.peer, &t.backend)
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
	// rested is set from when Read has returned tcpproxy.ErrIdle until there is data.
	rested bool
}

func (c *tunnelConn) Read(p []byte) (int, error) {
	n, err := c.read(p)
	if n > 0 {
		c.rested = false
		c.idle.restart()
	}
	return n, err
}

func (c *tunnelConn) read(p []byte) (int, error) {
	if len(c.early) > 0 {
		n := copy(p, c.early)
		c.early = c.early[n:]
		return n, nil
	}
	if c.rested {
		return c.Conn.Read(p)
	}
	_ = c.SetReadDeadline(time.Now().Add(restAfter)) // A closed socket shows in the read.
	n, err := c.Conn.Read(p)
	if err == nil {
		return n, nil
	}
	// After an EOF, Splice reads the socket itself.
	_ = c.SetReadDeadline(time.Time{})
	if netconn.IsDeadline(err) {
		c.rested = true
		return n, tcpproxy.ErrIdle
	}
	return n, err
}

// WhenReadable is for after a Read that has found nothing, when TLS holds no whole record.
func (c *tunnelConn) WhenReadable(read func()) { netconn.WhenReadable(c.socket, read) }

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
