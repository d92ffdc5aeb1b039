package h1

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
)

// Upgraded is a backend's connection after a 101. Closing it is up to the caller.
type Upgraded struct {
	// Conn is the stream, which is TLS if the backend has it.
	net.Conn
	// Socket is the connection as it was dialled.
	Socket net.Conn
	// Early is what came right behind the headers, and goes before Conn's data.
	Early []byte
}

func (x *exchange) upgrade(resp *http.Response) (*http.Response, error) {
	if x.req.Body != nil || x.req.Header["Upgrade"] == nil {
		return nil, x.fail(errors.New("the backend switched protocols unasked"))
	}
	if !x.unwatch() {
		return nil, context.Cause(x.req.Context())
	}
	early := slices.Concat(x.conn.buffered(), x.conn.unread)
	resp.Body = &Upgraded{Conn: x.conn.stream, Socket: x.conn.sock.Conn, Early: early}
	return resp, nil
}
