//go:build linux

package overlay

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	mib   = 1 << 20
	chunk = 128 << 10
	// period is a prime, so that no lost or repeated buffer goes unseen.
	period = 1_000_003
	// patience bounds a connection.
	patience = 2 * time.Minute
)

// pattern is what every stream repeats, with its start added so that a chunk never wraps.
var pattern = func() []byte {
	p := make([]byte, period)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // It never fails.
	return append(p, p[:chunk]...)
}()

// order opens a stream, and tells the origin what to do.
type order struct {
	Upload bool
	Bytes  int64
	// Pause is how long the receiver waits halfway, while every buffer fills.
	Pause time.Duration
}

type dialer func(context.Context) (net.Conn, error)

// bound closes conn when ctx ends, after a while, or when its result is called.
func bound(ctx context.Context, conn net.Conn) context.CancelFunc {
	ctx, cancel := context.WithTimeout(ctx, patience)
	context.AfterFunc(ctx, func() { conn.Close() })
	return cancel
}

// serveStreams is the origin, until l is closed.
func serveStreams(ctx context.Context, l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer bound(ctx, conn)()
			var o order
			if binary.Read(conn, binary.BigEndian, &o) == nil {
				_ = o.play(conn, !o.Upload) // The client misses the data or the receipt.
			}
		}()
	}
}

// transfer shares an order among streams, and returns the MiB that arrived intact.
func transfer(ctx context.Context, dial dialer, streams int, o order) (float64, error) {
	o.Bytes /= int64(streams)
	group, ctx := errgroup.WithContext(ctx)
	for range streams {
		group.Go(func() error {
			conn, err := dial(ctx)
			if err != nil {
				return err
			}
			defer bound(ctx, conn)()
			if err := binary.Write(conn, binary.BigEndian, o); err != nil {
				return err
			}
			return o.play(conn, o.Upload)
		})
	}
	return float64(o.Bytes) * float64(streams) / mib, group.Wait()
}

// play is one end of a stream. The receiver compares every byte, and answers an
// upload with a receipt.
func (o order) play(conn net.Conn, sender bool) error {
	buf := make([]byte, chunk)
	pause := o.Pause
	for done := int64(0); done < o.Bytes; {
		want := pattern[done%period:][:min(chunk, o.Bytes-done)]
		var n int
		var err error
		if sender {
			n, err = conn.Write(want)
		} else if n, err = conn.Read(buf[:len(want)]); !bytes.Equal(buf[:n], want[:n]) {
			err = errors.New("wrong data")
		}
		done += int64(n)
		if err != nil {
			return fmt.Errorf("after %d of %d bytes: %w", done, o.Bytes, err)
		}
		if !sender && pause > 0 && done > o.Bytes/2 {
			time.Sleep(pause)
			pause = 0
		}
	}
	var err error
	if o.Upload && sender {
		_, err = io.ReadFull(conn, buf[:1])
	} else if o.Upload {
		_, err = conn.Write(buf[:1])
	}
	return err
}
