//go:build e2e

package cluster_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	// dialLimit is short, so that a fresh attempt and not TCP's backoff finds a node that is back.
	dialLimit  = 500 * time.Millisecond
	requestGap = 100 * time.Millisecond
)

// dialAsAnyClient sends its first packet at once. [tailnet.Peer.Dial] first waits for the other
// node to be ready, which would make the figures better than what users see.
func dialAsAnyClient(ctx context.Context, peer *tailnet.Peer, target netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	return peer.TSNet().Sys().Dialer.Get().NetstackDialTCP(ctx, target)
}

// impatientClient connects anew for each request, to port 443 of the address.
func impatientClient(peer *tailnet.Peer, address string, roots *x509.CertPool) *http.Client {
	return &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialAsAnyClient(ctx, peer, netip.AddrPortFrom(netip.MustParseAddr(address), 443))
		},
	}}
}

// roundTrip sends a word on a connection that leads to an echo server, and expects it back.
func roundTrip(ctx context.Context, conn net.Conn) error {
	const word = "hello"
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := io.WriteString(conn, word); err != nil {
		return err
	}
	reply := make([]byte, len(word))
	if _, err := io.ReadFull(conn, reply); err != nil {
		return err
	}
	if string(reply) != word {
		return fmt.Errorf("the reply is %q", reply)
	}
	return nil
}

// awaitEcho returns a connection on which an echo server has answered. The test's end closes it.
func awaitEcho(t *testing.T, peer *tailnet.Peer, network, address string) (conn net.Conn) {
	t.Helper()
	cluster.Eventually(t, "an echo from "+address+" over "+network, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		conn, err = peer.Dial(ctx, network, address)
		if err != nil {
			return err
		}
		if err := roundTrip(ctx, conn); err != nil {
			return errors.Join(err, conn.Close())
		}
		return nil
	})
	t.Cleanup(func() { conn.Close() })
	return conn
}

// traffic is a client that makes one request after another until the test ends.
type traffic struct {
	mu      sync.Mutex
	answers []time.Time
}

// startTraffic returns after the first answer.
func startTraffic(t *testing.T, client *http.Client, url string) *traffic {
	t.Helper()
	return startAsking(t, func(ctx context.Context) error {
		_, err := fetch(ctx, client, url)
		return err
	})
}

// startAsking is startTraffic for any kind of request.
func startAsking(t *testing.T, ask func(context.Context) error) *traffic {
	t.Helper()
	tr, began := &traffic{}, time.Now()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(requestGap) {
			if ask(t.Context()) == nil {
				tr.mu.Lock()
				tr.answers = append(tr.answers, time.Now())
				tr.mu.Unlock()
			}
		}
	})
	tr.awaitAnswerAfter(t, began)
	return tr
}

func (tr *traffic) times() []time.Time {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(tr.answers)
}

func (tr *traffic) awaitAnswerAfter(t *testing.T, since time.Time) {
	t.Helper()
	cluster.Eventually(t, "the traffic to flow", func(context.Context) error {
		if !slices.ContainsFunc(tr.times(), since.Before) {
			return errors.New("no request is answered")
		}
		return nil
	})
}

// longestGap returns the two neighbouring answers that lie furthest apart, the second after since.
func (tr *traffic) longestGap(since time.Time) (from, to time.Time) {
	times := tr.times()
	for i := 1; i < len(times); i++ {
		if times[i].After(since) && times[i].Sub(times[i-1]) > to.Sub(from) {
			from = times[i-1]
			to = times[i]
		}
	}
	return from, to
}

func wantNoAnswer(t *testing.T, who string, client *http.Client, url string) {
	t.Helper()
	throughout(t, 2*time.Second, who, func(ctx context.Context) error {
		if _, err := fetch(ctx, client, url); err == nil {
			return errors.New("a request was answered")
		}
		return nil
	})
}
