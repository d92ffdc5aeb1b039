package h1

import (
	"context"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// Check connects as a request would, and hangs up without sending one.
func Check(ctx context.Context, e upstream.Endpoint) error {
	c, err := connect(ctx, e)
	if err != nil {
		return err
	}
	c.close()
	return nil
}

func connect(ctx context.Context, e upstream.Endpoint) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, upstream.ConnectTimeout)
	defer cancel()
	raw, err := e.Open(ctx)
	if err != nil {
		return nil, err
	}
	sock := newSocket(raw)
	stream, trustedUntil, err := e.Secure(ctx, sock)
	if err != nil {
		return nil, err
	}
	c := newConn(sock, stream)
	c.trustedUntil = trustedUntil
	return c, nil
}
