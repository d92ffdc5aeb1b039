//go:build e2e

package cluster_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
)

const (
	// payloadBits gives payloads of 1 byte to 256 KiB, each power of two as likely as the next.
	payloadBits = 18
	// exposedLimit ends a request to an agent that may be gone, so that the next one finds its successor.
	exposedLimit = 3 * time.Second
)

// errAltered is never excused: a request may fail where its agent is lost, but not return other bytes.
var errAltered = errors.New("the bytes differ")

type (
	// An exchange makes one request, and returns how many bytes came back as they were sent.
	exchange func(ctx context.Context, payload []byte) (int, error)
	dialFunc func(ctx context.Context) (net.Conn, error)
)

// A flow is one client, which makes one request after another through an agent.
type flow struct {
	name     string
	via      *agent
	exchange exchange

	mu sync.Mutex
	// exposed is set while a fault may take the agent or its backend away.
	exposed bool
	// answered is when the last request that succeeded began.
	answered time.Time
	lastErr  error
	tally    tally
}

// A tally counts requests. Those that failed while their flow was exposed are excused.
type tally struct {
	requests, failed, excused, bytes int
	// slowest leaves out the requests of exposed flows.
	slowest time.Duration
}

// A load is flows that run together.
type load []*flow

// start runs the flows until stop is called or the test ends.
func (l load) start(t *testing.T, seed uint64, gap time.Duration) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	for i, f := range l {
		// An agent can be Ready a moment before its peers have heard of it.
		f.exposed = true
		var key [32]byte
		binary.BigEndian.PutUint64(key[:], seed+uint64(i))
		running.Go(func() { f.run(ctx, t, rand.NewChaCha8(key), gap) })
	}
	l.expose(t, func(*agent) bool { return false })
	l.take()
	return stop
}

func (f *flow) run(ctx context.Context, t *testing.T, source *rand.ChaCha8, gap time.Duration) {
	for sizes := rand.New(source); ; time.Sleep(gap) {
		payload := make([]byte, 1+sizes.IntN(1<<sizes.IntN(payloadBits+1)))
		_, _ = source.Read(payload) // It never fails.
		f.mu.Lock()
		exposed, limit := f.exposed, cluster.Patience
		f.mu.Unlock()
		if exposed {
			limit = exposedLimit
		}
		began := time.Now()
		request, cancel := context.WithTimeout(ctx, limit)
		n, err := f.exchange(request, payload)
		cancel()
		if ctx.Err() != nil {
			return
		}
		if f.record(began, exposed, n, err) {
			t.Errorf("%s, at %s: %v", f.name, began.Format("15:04:05.000"), err)
		}
	}
}

// record counts a request, and reports whether it is one of the first few to fail without excuse.
func (f *flow) record(began time.Time, exposed bool, n int, err error) (report bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastErr = err
	f.tally.requests++
	f.tally.bytes += n
	if !exposed {
		f.tally.slowest = max(f.tally.slowest, time.Since(began))
	}
	switch {
	case err == nil:
		f.answered = began
	case exposed && !errors.Is(err, errAltered):
		f.tally.excused++
	default:
		f.tally.failed++
		return f.tally.failed <= 3
	}
	return false
}

// expose says whose flows may fail from now on. It waits for every flow to work before, and again
// after, so that no request is checked against the wrong rule.
func (l load) expose(t *testing.T, exposed func(*agent) bool) {
	t.Helper()
	l.awaitAnswers(t)
	for _, f := range l {
		f.mu.Lock()
		f.exposed = exposed(f.via)
		f.mu.Unlock()
	}
	l.awaitAnswers(t)
}

// awaitAnswers waits for each flow to have an answer to a request that begins after the call.
func (l load) awaitAnswers(t *testing.T) {
	t.Helper()
	since := time.Now()
	cluster.Eventually(t, "every flow to be answered", func(context.Context) (err error) {
		for _, f := range l {
			f.mu.Lock()
			if f.answered.Before(since) {
				err = errors.Join(err, fmt.Errorf("%s is not", f.name), f.lastErr)
			}
			f.mu.Unlock()
		}
		return err
	})
}

// take returns the sum of the tallies, and starts them over.
func (l load) take() (sum tally) {
	for _, f := range l {
		f.mu.Lock()
		sum.requests += f.tally.requests
		sum.failed += f.tally.failed
		sum.excused += f.tally.excused
		sum.bytes += f.tally.bytes
		sum.slowest = max(sum.slowest, f.tally.slowest)
		f.tally = tally{}
		f.mu.Unlock()
	}
	return sum
}

// compare classifies what came back of a payload. A part of it is a failure, and anything else an alteration.
func compare(payload, reply []byte, err error) (int, error) {
	switch {
	case !bytes.HasPrefix(payload, reply):
		return 0, fmt.Errorf("%w: sent %d with the SHA-256 %x, got %d with %x",
			errAltered, len(payload), sha256.Sum256(payload), len(reply), sha256.Sum256(reply))
	case err != nil:
		return 0, err
	case len(reply) < len(payload):
		return 0, fmt.Errorf("only %d of %d bytes came back", len(reply), len(payload))
	}
	return len(reply), nil
}

// overHTTPS posts to a backend's mirror: with HTTP/2 on one connection, or with HTTP/1.1 on a new one each time.
func overHTTPS(dial dialFunc, host string, roots *x509.CertPool, http2 bool) exchange {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2, DisableKeepAlives: !http2,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	return func(ctx context.Context, payload []byte) (int, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+echo.MirrorPath,
			bytes.NewReader(payload))
		if err != nil {
			return 0, err
		}
		request.GetBody = nil // The transport must not hide a failure by sending it again.
		response, err := transport.RoundTrip(request)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK || http2 != (response.ProtoMajor == 2) {
			return 0, fmt.Errorf("the answer is %s %s", response.Proto, response.Status)
		}
		reply, err := io.ReadAll(response.Body)
		return compare(payload, reply, err)
	}
}

// overNewTCP connects to an echo server for each payload, and closes its side after sending it.
func overNewTCP(dial dialFunc) exchange {
	return func(ctx context.Context, payload []byte) (int, error) {
		conn, err := dial(ctx)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		return echoOn(ctx, conn, payload, true)
	}
}

// overHeldTCP keeps one connection to an echo server, and makes another only after a failure.
func overHeldTCP(t *testing.T, dial dialFunc) exchange {
	var conn net.Conn
	t.Cleanup(func() {
		if conn != nil {
			conn.Close()
		}
	})
	return func(ctx context.Context, payload []byte) (int, error) {
		if conn == nil {
			fresh, err := dial(ctx)
			if err != nil {
				return 0, err
			}
			conn = fresh
		}
		n, err := echoOn(ctx, conn, payload, false)
		if err != nil {
			conn.Close()
			conn = nil
		}
		return n, err
	}
}

// echoOn reads while it writes, since an echo server stops reading when its answer is not taken.
func echoOn(ctx context.Context, conn net.Conn, payload []byte, last bool) (int, error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	sent := make(chan error, 1)
	go func() {
		_, err := conn.Write(payload)
		if err == nil && last {
			err = conn.(interface{ CloseWrite() error }).CloseWrite()
		}
		sent <- err
	}()
	var from io.Reader = conn
	if !last {
		from = io.LimitReader(conn, int64(len(payload)))
	}
	reply, err := io.ReadAll(from)
	return compare(payload, reply, errors.Join(err, <-sent))
}
