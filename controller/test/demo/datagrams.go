package demo

import (
	"context"
	"fmt"
	"io"
	"time"
)

// bounce sends a datagram to the echo service, and expects it back.
func bounce(ctx context.Context, dial dialFunc, address string) (string, error) {
	const message = "hello"
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	conn, err := dial(ctx, "udp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := io.WriteString(conn, message); err != nil {
		return "", err
	}
	answer := make([]byte, 200)
	n, err := conn.Read(answer)
	if err == nil && string(answer[:n]) != message {
		err = fmt.Errorf("sent %q, but %q came back", message, answer[:n])
	}
	return fmt.Sprintf("sent the datagram %q, and the echo service sent it back", message), err
}

// bounceOnceRouted sends again until an answer comes, as any client of UDP must.
func bounceOnceRouted(ctx context.Context, dial dialFunc, address string) (answer string, err error) {
	err = until(ctx, patience, func(ctx context.Context) error {
		answer, err = bounce(ctx, dial, address)
		return err
	})
	return answer, err
}
