//go:build linux

package whole

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// trial is one load. Its figure is the agent's CPU time over that of the cheapest peer.
type trial struct {
	name, about string
	reach       float64
	way         way
	port        uint16
	peers       []string
	load        load
	// count is the length of a round, and each step of it is so many units.
	count int
	unit  unit
	// steady subtracts a short round, which takes out the handshakes.
	steady bool
}

type unit struct {
	name    string
	perStep float64
}

var (
	request = unit{"request", 1}
	message = unit{"round trip", 1}
	bulkMiB = unit{"MiB", float64(len(bodies["bulk"]) >> 20)}
)

// way is the agent that a load goes through, and how it gets there.
type way int

const (
	viaIngress way = iota
	viaRelay
	viaRoutes
	viaRouter
	viaEgress
)

func suiteOf(name string, rounds int, trials []trial) harness.Suite {
	suite := harness.Suite{Name: name, Rounds: rounds, Run: func(b *harness.Bench) {
		s := newStage(newWorld(b, tailnet.Options{}).populate())
		for _, t := range trials {
			if b.Wants(t.name) {
				s.run(t)
			}
		}
	}}
	for _, t := range trials {
		suite.Figures = append(suite.Figures, harness.Figure{Name: t.name, About: t.about, AtMost: t.reach})
	}
	return suite
}

// stage starts each of its parts when a trial first needs it.
type stage struct {
	*world
	// agents has the built one first, and then its variants.
	agents  map[way]func() []*agent
	relayed func() *client
}

func newStage(w *world) *stage {
	lazily := func(name string, e func() envelope.Envelope) func() []*agent {
		return sync.OnceValue(func() []*agent { return w.startVariants(name, e()) })
	}
	ingress := lazily("ingress", w.ingressEnvelope)
	return &stage{
		world: w,
		agents: map[way]func() []*agent{
			viaIngress: ingress,
			viaRelay:   ingress,
			viaRoutes:  lazily("routes", w.routesEnvelope),
			viaRouter:  lazily("router", routerEnvelope),
			viaEgress: lazily("egress", func() envelope.Envelope {
				w.startOrigins(w.client.Namespace, w.client.name)
				return w.egressEnvelope()
			}),
		},
		relayed: sync.OnceValue(func() *client { return w.startClient("relayed", true) }),
	}
}

// startVariants starts the built agent, and its variants unless they would compete for a route.
func (w *world) startVariants(name string, e envelope.Envelope) []*agent {
	agents := []*agent{w.startAgent(builtAgent, name, e)}
	if e.Gateway != nil {
		return agents
	}
	for i, program := range w.Variants() {
		agents = append(agents, w.startAgent(program, fmt.Sprint(name, "-", i+1), e))
	}
	return agents
}

// side is a contender, and where its load goes.
type side struct {
	name      string
	processes []*harness.Process
	target
}

// sides has the agent second, so that it takes its turns next to each peer.
func (s *stage) sides(via way, port uint16, peers []string) (sides []side) {
	for _, name := range peers {
		theirs := side{name, []*harness.Process{s.tailscaled}, s.target(via, s.peer, port)}
		if proxy := s.proxies[name]; proxy != nil {
			theirs.processes = append(theirs.processes, proxy)
		}
		if name == nginx {
			theirs.to = netip.AddrPortFrom(theirs.to.Addr(), port+nginxOffset)
		}
		sides = append(sides, theirs)
	}
	names := append([]string{harness.Ours}, s.Variants()...)
	var ours []side
	for i, a := range s.agents[via]() {
		ours = append(ours, side{names[i], []*harness.Process{a.Process}, s.target(via, a.host, port)})
	}
	if via == viaRouter {
		origins := map[uint16]uint16{downloadPort: filesPort, uploadPort: goOriginPort}
		ours[0].to = netip.AddrPortFrom(netip.MustParseAddr(routedAddress), origins[port])
		s.client.useCubic(s.world, ours[0].to.Addr())
	}
	return slices.Insert(sides, 1, ours...)
}

func (s *stage) target(via way, h *host, port uint16) target {
	from := s.client
	if via == viaRelay {
		from = s.relayed()
	}
	address := s.reach(from, h)
	if via == viaEgress {
		return target{s.hub, netip.AddrPortFrom(netip.MustParseAddr(h.address), port+egressOffset)}
	}
	return target{from.Namespace, netip.AddrPortFrom(address, port)}
}

func (s *stage) run(t trial) {
	var contenders []harness.Contender
	for _, side := range s.sides(t.way, t.port, t.peers) {
		round := func(count int) func(context.Context) (float64, error) {
			return func(ctx context.Context) (float64, error) {
				return float64(count) * t.unit.perStep, t.load(ctx, s.world, side.target, count)
			}
		}
		c := harness.Contender{Name: side.name, Processes: side.processes, Work: round(t.count)}
		if t.steady {
			c.Short = round(t.count / 20)
		}
		contenders = append(contenders, c)
	}
	results := s.Compare("`"+t.name+"`", t.unit.name, contenders...)
	s.Record(t.name, results[harness.Ours].CPU.Over(results.Cheapest(t.peers...)))
}
