//go:build linux

package whole

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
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
		{Name: "h2_kib", About: "An idle HTTPS connection in HTTP/2, in KiB"},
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
	// name begins those of its figures.
	name  string
	agent *agent
	alpn  string
	// greet uses a new connection for the first time, and use does so again.
	greet, use func(net.Conn) error
	port       uint16
	// sample is how many the cost of one is taken from.
	sample int
	// atOnce is how many are used at the same time, or -1 for all.
	atOnce int
	conns  []net.Conn
	// before is its memory with the first few connections.
	before float64
}

func memory(b *harness.Bench) {
	w := newWorld(b, tailnet.Options{}).populate()
	https := &holding{
		world: w, name: "https", port: webPort, greet: getSmall, use: getSmall, sample: 4000, atOnce: 32,
	}
	h2 := &holding{
		world: w, name: "h2", port: webPort, alpn: "h2", greet: beginHTTP2, use: resumeHTTP2, sample: 2500, atOnce: 32,
	}
	sockets := &holding{
		world: w, name: "websocket", port: appPort, greet: upgrade, use: echoOnce, sample: 4000, atOnce: -1,
	}
	// The harness has both ends of a WebSocket. In this order, it stays within 20,000 descriptors.
	all := []*holding{h2, sockets, https}
	for _, h := range all {
		h.start()
	}
	w.sleep(5 * time.Second)
	for _, h := range all {
		h.before = h.agent.ResidentMiB()
	}
	b.Record("idle_mib", harness.Samples{https.before})

	if b.Wants("https_kib", "h2_kib", "websocket_kib") {
		for _, h := range all {
			harness.Check(h.hold(h.sample))
		}
		w.sleep(settleTime)
		for _, h := range all {
			h.recordCost()
		}
	}
	for _, h := range all {
		if b.Wants(h.name+"_held", h.name+"_held_mib") {
			h.fill()
		}
		h.stop()
	}
	if b.Wants("bulk_mib") {
		b.Record("bulk_mib", harness.Samples{w.bulkPeak()})
	}
}

func (h *holding) start() {
	h.TB.Cleanup(h.closeAll)
	h.agent = h.startAgent(builtAgent, h.name, h.ingressEnvelope())
	harness.Check(h.hold(1))
}

// hold opens connections until there are that many.
func (h *holding) hold(count int) error {
	to := target{h.client.Namespace, netip.AddrPortFrom(h.reach(h.client, h.agent.host), h.port)}
	config := &tls.Config{RootCAs: h.ca.Pool(), ServerName: webName, NextProtos: []string{cmp.Or(h.alpn, "http/1.1")}}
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

// recordCost records the memory of one connection, and fails unless they all still work.
func (h *holding) recordCost() {
	kib := (h.agent.ResidentMiB() - h.before) * 1024
	h.Record(h.name+"_kib", harness.Samples{kib / float64(len(h.conns))})
	if refused := h.useAll(); refused > 0 {
		h.TB.Fatalf("%s: %d of %d requests were refused", h.name, refused, len(h.conns))
	}
}

// useAll counts the requests that are refused in good order, and fails if anything else goes wrong.
func (h *holding) useAll() int {
	var refused atomic.Int64
	var all errgroup.Group
	all.SetLimit(h.atOnce)
	for _, conn := range h.conns {
		all.Go(func() error {
			err := h.use(conn)
			if errors.Is(err, errUnavailable) {
				refused.Add(1)
				return nil
			}
			return err
		})
	}
	harness.Check(all.Wait())
	return int(refused.Load())
}

// fill adds connections until the agent refuses one, and records how many can then be used.
func (h *holding) fill() {
	if err := h.hold(mostConnections); err != nil {
		h.TB.Logf("With %d connections: %v", len(h.conns), err)
	}
	h.Record(h.name+"_held", harness.Samples{float64(len(h.conns) - h.useAll())})
}

// stop stops the agent, and records its peak.
func (h *holding) stop() {
	h.agent.Stop()
	h.Record(h.name+"_held_mib", harness.Samples{h.agent.PeakMiB()})
	h.closeAll()
}

func (h *holding) closeAll() {
	for _, conn := range h.conns {
		conn.Close()
	}
	h.conns = nil
}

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
