//go:build linux

package whole

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/test/netns"
)

// messageSize is that of a message in a stream, and of a datagram.
const messageSize = 256

// target is where a load goes, and from where.
type target struct {
	from *netns.Namespace
	to   netip.AddrPort
}

// load is one round. It checks every answer.
type load func(ctx context.Context, w *world, t target, count int) error

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (t target) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return t.from.Dial(ctx, network, t.to.String())
}

// httpClient speaks one major version of HTTP. Its idle connections have to be closed.
func (w *world) httpClient(dial dialFunc, major int) *http.Client {
	transport := &http.Transport{
		Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{RootCAs: w.ca.Pool()}, DialContext: dial,
		MaxIdleConnsPerHost: 100, DisableCompression: true,
	}
	transport.Protocols.SetHTTP1(major == 1)
	transport.Protocols.SetHTTP2(major == 2)
	return &http.Client{Transport: transport}
}

// fetch gets a URL, and fails unless the answer is 200 with that body, or with nil any.
func fetch(ctx context.Context, client *http.Client, url string, want []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return exchange(client, req, want)
}

func exchange(client *http.Client, req *http.Request, want []byte) (*http.Response, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", req.URL, resp.Status)
	}
	if want == nil {
		return resp, nil
	}
	return resp, expect(resp.Body, want)
}

// together runs count steps in all, on so many goroutines.
func together(ctx context.Context, workers, count int, work func(ctx context.Context, steps int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range workers {
		group.Go(func() error { return work(ctx, (count+i)/workers) })
	}
	return group.Wait()
}

func repeat(times int, step func() error) error {
	for range times {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// download gets the largest body over one plain connection at a time.
func download(ctx context.Context, w *world, t target, count int) error {
	client := w.httpClient(t.dial, 1)
	return repeat(count, func() error {
		defer client.CloseIdleConnections()
		_, err := fetch(ctx, client, "http://"+webName+"/bulk", bodies["bulk"])
		return err
	})
}

// mixedGets keeps 32 connections busy with bodies of random sizes.
func mixedGets(ctx context.Context, w *world, t target, count int) error {
	client := w.httpClient(t.dial, 1)
	defer client.CloseIdleConnections()
	return together(ctx, 32, count, func(ctx context.Context, steps int) error {
		return repeat(steps, func() error {
			name := mixedBody(rand.IntN(mixedBodies))
			_, err := fetch(ctx, client, "https://"+webName+"/"+name, bodies[name])
			return err
		})
	})
}

// post sends a body, which the origin compares.
func post(scheme string, major int, name string, inFlight int) load {
	return func(ctx context.Context, w *world, t target, count int) error {
		client := w.httpClient(t.dial, major)
		defer client.CloseIdleConnections()
		url := scheme + "://" + webName + "/upload/" + name
		return together(ctx, inFlight, count, func(ctx context.Context, steps int) error {
			return repeat(steps, func() error {
				req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(bodies[name]))
				if err == nil {
					_, err = exchange(client, req, []byte(received))
				}
				return err
			})
		})
	}
}

// pingPong sends messages that differ, each when the last has come back.
func pingPong(to io.Writer, from io.Reader, count int) error {
	echo := make([]byte, messageSize)
	for i := range count {
		message := bodies["large"][i:][:messageSize]
		if _, err := to.Write(message); err != nil {
			return err
		}
		if _, err := io.ReadFull(from, echo); err != nil {
			return err
		}
		if !bytes.Equal(echo, message) {
			return fmt.Errorf("message %d came back changed", i)
		}
	}
	return nil
}

// webSockets keeps 32 of them busy.
func webSockets(ctx context.Context, w *world, t target, count int) error {
	return together(ctx, 32, count, func(ctx context.Context, steps int) error {
		raw, err := t.dial(ctx, "tcp", "")
		if err != nil {
			return err
		}
		conn := tls.Client(raw, &tls.Config{RootCAs: w.ca.Pool(), ServerName: webName})
		defer conn.Close()
		if err := upgrade(conn); err != nil {
			return err
		}
		return pingPong(conn, conn, steps)
	})
}

// datagrams keeps 32 flows busy.
func datagrams(ctx context.Context, _ *world, t target, count int) error {
	return together(ctx, 32, count, func(ctx context.Context, steps int) error {
		conn, err := t.dial(ctx, "udp", "")
		if err != nil {
			return err
		}
		defer conn.Close()
		flow := &resending{Conn: conn}
		return pingPong(flow, flow, steps)
	})
}

// resending sends a datagram again, a few times, while it has no answer. Each time counts against the contender.
type resending struct {
	net.Conn
	last []byte
}

func (r *resending) Write(p []byte) (int, error) {
	r.last = p
	return r.Conn.Write(p)
}

func (r *resending) Read(p []byte) (n int, err error) {
	for range 5 {
		_ = r.SetReadDeadline(time.Now().Add(2 * time.Second)) // A closed socket shows in the read.
		n, err = r.Conn.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		_, _ = r.Write(r.last) // A failure shows as silence.
	}
	return n, err
}

// streams keeps 32 streams of one connection busy in both directions, as gRPC does.
func streams(ctx context.Context, w *world, t target, count int) error {
	client := w.httpClient(t.dial, 2)
	client.Transport.(*http.Transport).MaxConnsPerHost = 1
	defer client.CloseIdleConnections()
	return together(ctx, 32, count, func(ctx context.Context, steps int) error {
		body, send := io.Pipe()
		defer send.Close()
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+webName+"/echo", body)
		if err != nil {
			return err
		}
		req.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if err := pingPong(send, resp.Body, steps); err != nil {
			return err
		}
		send.Close()
		if err := expect(resp.Body, nil); err != nil || resp.Trailer.Get("Grpc-Status") == "0" {
			return err
		}
		return fmt.Errorf("the stream ended with %v", resp.Trailer)
	})
}
