//go:build linux

package whole

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	// The cost of one is taken from so many.
	heldConnections = 4000
	// mostConnections is how many should fit in the default memory limit.
	mostConnections = 10000
	// settleTime is how long an idle agent takes to give back the memory that it does not need.
	settleTime = 21 * time.Second
)

// Memory has what an agent holds, under the chart's limit of 256Mi.
var Memory = harness.Suite{
	Name: "Memory", Run: memory,
	Figures: []harness.Figure{
		{Name: "idle_mib", AtMost: 35, About: "Resident memory of an idle ingress, in MiB"},
		{Name: "bulk_mib", AtMost: 128, About: "Its peak in 16 downloads at once, and as many uploads"},
		{Name: "https_kib", AtMost: 20, About: "An idle HTTPS connection in HTTP/1.1, in KiB"},
		{Name: "websocket_kib", AtMost: 30, About: "An idle WebSocket, in KiB"},
		{Name: "https_held", AtLeast: mostConnections, About: "How many HTTPS connections it takes, of 10,000"},
		{Name: "https_held_mib", AtMost: 256, About: "Its peak with them, and while it stops, in MiB"},
		{Name: "websocket_held", AtLeast: mostConnections, About: "How many WebSockets it takes, of 10,000"},
		{Name: "websocket_held_mib", AtMost: 256, About: "Its peak when all of them are used at once, in MiB"},
	},
}

// holding is an agent that is given connections to hold.
type holding struct {
	*world
	agent *agent
	// greet uses a new connection for the first time, and use does so again.
	greet, use func(net.Conn) error
	port       uint16
	// atOnce is how many are used at the same time.
	atOnce int
	conns  []net.Conn
	// before is its memory with the first few connections.
	before float64
}

func memory(b *harness.Bench) {
	w := newWorld(b, tailnet.Options{}).populate()
	https := &holding{world: w, port: webPort, greet: getSmall, use: getSmall, atOnce: smallGets.connections}
	sockets := &holding{world: w, port: appPort, greet: upgrade, use: echoOnce, atOnce: mostConnections}
	https.start("https")
	sockets.start("websocket")
	w.sleep(5 * time.Second)
	https.before = https.agent.ResidentMiB()
	sockets.before = sockets.agent.ResidentMiB()
	b.Record("idle_mib", harness.Samples{https.before})

	if b.Wants("https_kib", "websocket_kib") {
		harness.Check(https.hold(heldConnections))
		harness.Check(sockets.hold(heldConnections))
		w.sleep(settleTime)
		b.Record("https_kib", https.kibEach())
		b.Record("websocket_kib", sockets.kibEach())
	}
	https.useAll()
	sockets.useAll()
	// The harness has both ends of a WebSocket, and would run out of descriptors with all of both kinds.
	if b.Wants("websocket_held", "websocket_held_mib") {
		sockets.fill("websocket_held")
		sockets.useAll()
	}
	sockets.stop("websocket_held_mib")
	if b.Wants("https_held", "https_held_mib") {
		https.fill("https_held")
		https.useAll()
	}
	https.stop("https_held_mib")
	if b.Wants("bulk_mib") {
		b.Record("bulk_mib", harness.Samples{w.bulkPeak()})
	}
}

func (h *holding) start(name string) {
	h.TB.Cleanup(h.closeAll)
	h.agent = h.startAgent(builtAgent, name, h.ingressEnvelope())
	harness.Check(h.hold(1))
}

// hold opens connections until there are that many.
func (h *holding) hold(count int) error {
	to := target{h.client.Namespace, netip.AddrPortFrom(h.reach(h.client, h.agent.host), h.port)}
	config := &tls.Config{RootCAs: h.ca.Pool(), ServerName: webName}
	var mu sync.Mutex
	return together(h.ctx, 8, count-len(h.conns), func(ctx context.Context, steps int) error {
		return repeat(steps, func() error {
			raw, err := to.dial(ctx, "tcp", "")
			if err != nil {
				return err
			}
			conn := tls.Client(raw, config)
			_ = conn.SetDeadline(time.Now().Add(5 * time.Minute)) // A closed socket shows in the next call.
			if err := h.greet(conn); err != nil {
				conn.Close()
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			h.conns = append(h.conns, conn)
			return nil
		})
	})
}

func (h *holding) kibEach() harness.Samples {
	now := h.agent.ResidentMiB()
	return harness.Samples{(now - h.before) * 1024 / float64(len(h.conns))}
}

// useAll fails unless every connection still works.
func (h *holding) useAll() {
	var all errgroup.Group
	all.SetLimit(h.atOnce)
	for _, conn := range h.conns {
		all.Go(func() error { return h.use(conn) })
	}
	harness.Check(all.Wait())
}

// fill adds connections until the agent refuses one, and records how many it has.
func (h *holding) fill(figure string) {
	if err := h.hold(mostConnections); err != nil {
		h.TB.Logf("With %d connections: %v", len(h.conns), err)
	}
	h.Record(figure, harness.Samples{float64(len(h.conns))})
}

// stop stops the agent, and records its peak.
func (h *holding) stop(figure string) {
	h.agent.Stop()
	h.Record(figure, harness.Samples{h.agent.PeakMiB()})
	h.closeAll()
}

func (h *holding) closeAll() {
	for _, conn := range h.conns {
		conn.Close()
	}
	h.conns = nil
}

func ask(conn net.Conn, path, fields string, status int) (*http.Response, error) {
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", path, webName, fields); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err == nil && resp.StatusCode != status {
		return nil, fmt.Errorf("%s answers %s", path, resp.Status)
	}
	return resp, err
}

func getSmall(conn net.Conn) error {
	resp, err := ask(conn, smallGets.path, "", http.StatusOK)
	if err != nil {
		return err
	}
	return expect(resp.Body, bodies[smallGets.body])
}

func upgrade(conn net.Conn) error {
	const fields = upgradeFields + "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	if _, err := ask(conn, "/upgrade", fields, http.StatusSwitchingProtocols); err != nil {
		return err
	}
	return echoOnce(conn)
}

func echoOnce(conn net.Conn) error { return pingPong(conn, conn, 1) }

func (w *world) bulkPeak() float64 {
	a := w.startAgent(builtAgent, "bulk", w.ingressEnvelope())
	address := w.reach(w.client, a.host)
	for port, transfer := range map[uint16]load{downloadPort: download, uploadPort: upload} {
		to := target{w.client.Namespace, netip.AddrPortFrom(address, port)}
		harness.Check(together(w.ctx, 16, 16, func(ctx context.Context, steps int) error {
			return transfer(ctx, w, to, steps)
		}))
	}
	return a.PeakMiB()
}
