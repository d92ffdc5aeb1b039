//go:build linux

package whole

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	crowdNodes, crowdCallers = 2000, 500
	// crowdPasses is how many requests each caller makes in a round.
	crowdPasses = 10
)

// Crowd has an agent with many callers on a large tailnet. Their packets cannot share a batch.
var Crowd = harness.Suite{
	Name: "Crowd", Rounds: 5, Run: crowd,
	Figures: []harness.Figure{
		{Name: "crowd", About: "1 KiB responses to 500 callers, on a tailnet of 2,000 nodes"},
		{Name: "crowd_mib", About: "The peak of resident memory in that, in MiB"},
	},
}

func crowd(b *harness.Bench) {
	// A real Headscale would take many minutes to register them.
	w := newWorld(b, tailnet.Options{Dialect: tailnet.V029, OfflineAfter: time.Millisecond})
	callers := w.registerCrowd()
	s := newStage(w.populate())
	sides := s.sides(viaIngress, webPort, onlyHAProxy)
	ingresses := s.agents[viaIngress]()
	servers := []*host{w.peer}
	for _, ingress := range ingresses {
		servers = append(servers, ingress.host)
	}
	for _, h := range servers {
		w.reach(w.client, h) // The client forgets a path that it does not use, and with it the endpoint.
		server := w.client.Peer(w.TB, h.name)
		for _, c := range callers {
			harness.Check(c.addPeer(server))
		}
	}
	var contenders []harness.Contender
	for _, side := range sides {
		contenders = append(contenders, w.crowdContender(side, callers))
	}
	results := w.Compare("`crowd`", "request", contenders...)
	w.Record("crowd", results[harness.Ours].CPU.Over(results.Cheapest(onlyHAProxy...)))
	w.Record("crowd_mib", harness.Samples{ingresses[0].PeakMiB()})
}

// registerCrowd leaves its nodes offline, which spares the control server and changes nothing for their peers.
func (w *world) registerCrowd() (callers []*caller) {
	for i := range crowdNodes {
		options := tailnet.DeviceOptions{
			AuthKey: harness.Must(w.net.UserKey(w.ctx, user)), Hostname: fmt.Sprint("device-", i),
		}
		var socket *net.UDPConn
		if i%(crowdNodes/crowdCallers) == 0 {
			socket = harness.Must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(hubAddress)}))
			options.Endpoints = []netip.AddrPort{netip.MustParseAddrPort(socket.LocalAddr().String())}
		}
		device := harness.Must(w.net.Register(w.ctx, options))
		harness.Check(device.Close())
		if socket != nil {
			c := harness.Must(newCaller(device, socket))
			w.TB.Cleanup(c.close)
			callers = append(callers, c)
		}
	}
	return callers
}

// crowdContender has every caller connect, and then take turns with 32 requests in flight.
func (w *world) crowdContender(to side, callers []*caller) harness.Contender {
	var clients []*http.Client
	for _, c := range callers {
		client := w.httpClient(func(ctx context.Context, _, _ string) (net.Conn, error) {
			return c.stack.dial(ctx, to.to)
		}, 1)
		w.TB.Cleanup(client.CloseIdleConnections)
		clients = append(clients, client)
	}
	ask := func(ctx context.Context, requests, inFlight int) (float64, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(inFlight)
		for i := range requests {
			group.Go(func() error {
				_, err := fetch(ctx, clients[i%len(clients)], smallGets.url(to.target), bodies[smallGets.body])
				return err
			})
		}
		return float64(requests), group.Wait()
	}
	harness.Must(ask(w.ctx, len(clients), len(clients)))
	return harness.Contender{Name: to.name, Processes: to.processes, Work: func(ctx context.Context) (float64, error) {
		return ask(ctx, crowdPasses*len(clients), smallGets.connections)
	}}
}
