//go:build linux

package whole

import (
	"context"
	"crypto/tls"
	"fmt"
	"strconv"
	"strings"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
)

// gets are requests for one of the bodies.
type gets struct {
	path, body string
	// connections times streams is how many are in flight.
	connections, streams int
	// closing has each on a connection of its own.
	closing bool
}

var (
	smallGets   = gets{path: "/small", body: "small", connections: 32, streams: 1}
	largeGets   = gets{path: "/large", body: "large", connections: 8, streams: 1}
	relayedGets = gets{path: "/large", body: "large", connections: 1, streams: 1}
	h2Gets      = gets{path: "/small", body: "small", connections: 4, streams: 8}
	firstGets   = gets{path: "/small", body: "small", connections: 8, streams: 1, closing: true}
	regexGets   = gets{
		path: fmt.Sprintf("/api/v2/team-%d/orders/2f1c-77", manyRegexes), body: "small", connections: 32, streams: 1,
	}
)

func (g gets) url(t target) string {
	return fmt.Sprintf("https://%s:%d%s", webName, t.to.Port(), g.path)
}

// wrk compares each body byte for byte: see conf/wrk.lua.
func (g gets) wrk(ctx context.Context, w *world, t target, count int) error {
	args := []string{
		"--threads", "1", "--connections", strconv.Itoa(g.connections), "--duration", "2m", "--timeout", "2m",
		"--script", w.render("wrk.lua", "load"), "--header", "Host: " + webName,
	}
	if g.closing {
		args = append(args, "--header", "Connection: close")
	}
	out, err := w.Output(ctx, harness.Command{
		Program: "wrk", Args: append(args, g.url(t), "--", g.body, strconv.Itoa(count)),
		Env: []string{"ADDRESS=" + t.to.Addr().String()}, Host: t.from,
	})
	if err != nil {
		return err
	}
	return g.checkWrk(out, count)
}

// checkWrk also finds requests that got no response, which wrk replaces in silence.
func (g gets) checkWrk(out string, count int) error {
	var received, sent int
	_, last, _ := strings.Cut(out, "checked ")
	_, err := fmt.Sscanf(last, "%d of %d", &received, &sent)
	// Before it starts, wrk makes one request that it never sends.
	if err != nil || received != count || sent > received+g.connections {
		return fmt.Errorf("not every request was answered:\n%s", out)
	}
	return nil
}

// h2load shows no bodies. It holds each to its Content-Length, and adds them up.
func (g gets) h2load(ctx context.Context, w *world, t target, count int) error {
	if err := g.sample(ctx, w, t); err != nil {
		return err
	}
	out, err := w.Output(ctx, harness.Command{Program: "h2load", Host: t.from, Args: []string{
		"--requests", strconv.Itoa(count), "--clients", strconv.Itoa(g.connections),
		"--max-concurrent-streams", strconv.Itoa(g.streams), "--connection-inactivity-timeout", "1m",
		"--connect-to", t.to.String(), g.url(t),
	}})
	if err != nil {
		return err
	}
	return g.checkH2load(out, count)
}

func (g gets) checkH2load(out string, count int) error {
	for _, want := range []string{
		"Application protocol: h2",
		fmt.Sprintf(" %d succeeded, 0 failed", count),
		fmt.Sprintf("status codes: %d 2xx", count),
		fmt.Sprintf("(%d) data", count*len(bodies[g.body])),
	} {
		if !strings.Contains(out, want) {
			return fmt.Errorf("h2load did not report %q:\n%s", want, out)
		}
	}
	return nil
}

// sample checks what h2load does not: the certificate, the cipher, and bodies that are in flight together.
func (g gets) sample(ctx context.Context, w *world, t target) error {
	client := w.httpClient(t.dial, 2)
	defer client.CloseIdleConnections()
	get := func(ctx context.Context, _ int) error {
		resp, err := fetch(ctx, client, g.url(t), bodies[g.body])
		if err == nil && resp.TLS.CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
			return fmt.Errorf("its cipher is %s, unlike the others'", tls.CipherSuiteName(resp.TLS.CipherSuite))
		}
		return err
	}
	if err := get(ctx, 1); err != nil {
		return err
	}
	return together(ctx, g.streams, g.streams, get)
}
