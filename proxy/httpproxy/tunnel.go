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
	hijacked, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		x.record.Status = statusClientGone
		x.abort(err)
		return
	}
	stream := hijacked.(interface{ leave() net.Conn }).leave()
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
		peer:      tunnelConn{Conn: stream, socket: x.conn.Conn, early: slices.Clone(early)},
		backend:   tunnelConn{Conn: upgraded.Conn, socket: upgraded.Socket, early: upgraded.Early},
		idleLimit: idleLimit,
	}
}

// carry starts the tunnel of x, which counts as work already.
func (s *Server) carry(x *exchange) {
	unwatch := func() bool { return true }
	if lease := x.backend.lease; lease != nil {
		unwatch = context.AfterFunc(lease, x.revoke)
	}
	t := x.joined
	idle := newIdleTimer(t.idleLimit, x.conn.cancel, errReadTimeout)
	idle.restart()
	t.peer.idle = idle
	t.backend.idle = idle
	tcpproxy.StartSplice(x.conn.ctx, &t.peer, &t.backend, func(in, out int64, err error) {
		defer s.work.Leave()
		idle.stop()
		unwatch()
		x.record.BytesIn, x.record.BytesOut, x.record.Err = in, out, err
		s.finish(x)
	})
}

func writeSwitch(w *bufio.Writer, header http.Header) error {
	fmt.Fprint(w, "HTTP/1.1 101 Switching Protocols\r\n")
	if err := header.Write(w); err != nil {
		return err
	}
	fmt.Fprint(w, "\r\n")
	return w.Flush()
}
