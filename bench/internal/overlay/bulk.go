//go:build linux

package overlay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	streamPort = 5001
	roundBytes = 128 * mib
	stock      = "tsnet"
	stockOut   = "tsnet-egress"
)

var directions = map[bool]string{false: "download", true: "upload"}

// relay is a contender that carries streams to the origin.
type relay struct {
	node
	name string
	dial dialer
	// baseline names what it is compared with, unless it is one.
	baseline string
}

func (r relay) contender(streams int, o order) harness.Contender {
	return harness.Contender{
		Name:      r.name,
		Processes: []*harness.Process{r.Process},
		Work: func(ctx context.Context) (float64, error) {
			return transfer(ctx, r.dial, streams, o)
		},
	}
}

func bulk(ctx context.Context, s *stage) error {
	origin, stop, err := s.startOrigins(ctx)
	if err != nil {
		return err
	}
	defer stop()
	relays, err := s.startRelays(ctx, origin)
	if err != nil {
		return err
	}
	var worst harness.Samples
	for _, streams := range []int{1, 16} {
		for _, upload := range []bool{false, true} {
			results, err := s.race(
				ctx,
				fmt.Sprintf("L4, %s, %d at once", directions[upload], streams),
				relays,
				streams,
				order{Upload: upload, Bytes: roundBytes},
			)
			if err != nil {
				return err
			}
			worst = slowest(worst, relays, results)
		}
	}
	s.Record("tailnet_bulk", worst)
	return s.peaks(ctx, relays)
}

func (s *stage) race(ctx context.Context, title string, relays []relay, streams int, o order) (harness.Results, error) {
	var contenders []harness.Contender
	for _, r := range relays {
		contenders = append(contenders, r.contender(streams, o))
	}
	return s.Compare(ctx, title, "MiB", contenders...)
}

// slowest returns the lowest of worst and of each relay's rate over its baseline's.
func slowest(worst harness.Samples, relays []relay, results harness.Results) harness.Samples {
	for _, r := range relays {
		if r.baseline == "" {
			continue
		}
		if ratio := results[r.name].Rate.Over(
			results[r.baseline].Rate,
		); worst == nil ||
			ratio.Median() < worst.Median() {
			worst = ratio
		}
	}
	return worst
}

// peaks adds streams whose readers stall, and reports the most memory so far.
func (s *stage) peaks(ctx context.Context, relays []relay) error {
	fmt.Println("\nPeak resident memory, after 16 streams each way whose readers stall")
	highest := map[bool]float64{}
	for _, r := range relays {
		for upload := range directions {
			if _, err := transfer(
				ctx,
				r.dial,
				16,
				order{Upload: upload, Bytes: 2 * roundBytes, Pause: time.Second},
			); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
		_, peak, err := r.RSS()
		if err != nil {
			return err
		}
		fmt.Printf("%-14s %4.0f MiB\n", r.name, peak)
		ours := r.baseline != ""
		highest[ours] = max(highest[ours], peak)
	}
	s.Record("bulk_rss_mib", harness.Samples{highest[true]})
	s.Record("stock_rss_mib", harness.Samples{highest[false]})
	return nil
}

// startOrigins serves streams on the host, at the address that it returns, and
// on the client's tailnet address.
func (s *stage) startOrigins(ctx context.Context) (address string, stop func(), err error) {
	if _, err := s.Output(
		ctx,
		harness.Command{Program: "ip", Args: []string{"address", "replace", routed + "/32", "dev", "lo"}},
	); err != nil {
		return "", nil, err
	}
	host, err := net.Listen("tcp", routed+":0")
	if err != nil {
		return "", nil, err
	}
	remote, err := s.client.Listen("tcp", ":"+strconv.Itoa(streamPort))
	if err != nil {
		return "", nil, errors.Join(err, host.Close())
	}
	go serveStreams(ctx, host)
	go serveStreams(ctx, remote)
	return host.Addr().String(), func() {
		host.Close()
		remote.Close()
	}, nil
}

// startRelays returns each role next to its baseline.
func (s *stage) startRelays(ctx context.Context, origin string) (relays []relay, err error) {
	for _, start := range []func() (relay, error){
		func() (relay, error) { return s.startIngress(ctx, "ingress", origin, 0) },
		func() (relay, error) { return s.startStock(ctx, origin) },
		func() (relay, error) { return s.startGateway(ctx, origin) },
		func() (relay, error) { return s.startStockEgress(ctx) },
		func() (relay, error) { return s.startEgress(ctx) },
	} {
		r, err := start()
		if err != nil {
			return nil, err
		}
		relays = append(relays, r)
	}
	return relays, nil
}

// proven returns r once a stream has passed through it.
func proven(ctx context.Context, r relay, starting error) (relay, error) {
	if starting != nil {
		return r, fmt.Errorf("start %s: %w", r.name, starting)
	}
	return r, r.Await(ctx, func(ctx context.Context) error {
		_, err := transfer(ctx, r.dial, 1, order{Bytes: 1})
		return err
	})
}

func (s *stage) viaTailnet(address string) dialer {
	return func(ctx context.Context) (net.Conn, error) { return s.client.Dial(ctx, "tcp", address) }
}

func viaHost(address string) dialer {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", address) }
}

func (s *stage) startIngress(ctx context.Context, name, origin string, windowKiB int) (relay, error) {
	n, err := s.startAgent(ctx, name, envelope.Envelope{
		Node: envelope.Node{TCPWindowKiB: windowKiB},
		Targets: []envelope.Target{
			{Name: "streams", Mode: envelope.ModeTCP, Port: streamPort, Backend: envelope.Backend{Address: origin}},
		},
	})
	return proven(ctx, relay{n, name, s.viaTailnet(n.port(streamPort)), stock}, err)
}

func (s *stage) startGateway(ctx context.Context, origin string) (relay, error) {
	n, err := s.startAgent(
		ctx,
		"gateway",
		envelope.Envelope{Gateway: &envelope.Gateway{Routes: []netip.Prefix{netip.MustParsePrefix(routed + "/32")}}},
	)
	return proven(ctx, relay{n, "gateway", s.viaTailnet(origin), stock}, err)
}

func (s *stage) startEgress(ctx context.Context) (relay, error) {
	listen, err := harness.FreeAddress()
	if err != nil {
		return relay{}, err
	}
	n, err := s.startAgent(ctx, "egress", envelope.Envelope{Egress: &envelope.Egress{
		Targets: []envelope.EgressTarget{
			{Name: "streams", Listen: listen, Address: s.client.IPv4.String(), Port: streamPort},
		},
	}})
	return proven(ctx, relay{n, "egress", viaHost(listen), stockOut}, err)
}

func (s *stage) startStock(ctx context.Context, origin string) (relay, error) {
	n, err := s.startTSNet(ctx, stock, "-listen", ":"+strconv.Itoa(streamPort), "-target", origin)
	return proven(ctx, relay{node: n, name: stock, dial: s.viaTailnet(n.port(streamPort))}, err)
}

func (s *stage) startStockEgress(ctx context.Context) (relay, error) {
	listen, err := harness.FreeAddress()
	if err != nil {
		return relay{}, err
	}
	n, err := s.startTSNet(
		ctx,
		stockOut,
		"-egress",
		"-listen",
		listen,
		"-target",
		netip.AddrPortFrom(s.client.IPv4, streamPort).String(),
	)
	return proven(ctx, relay{node: n, name: stockOut, dial: viaHost(listen)}, err)
}

func (s *stage) startTSNet(ctx context.Context, name string, args ...string) (node, error) {
	key, err := s.net.TaggedKey(ctx, tag)
	if err != nil {
		return node{}, err
	}
	p, err := s.Start(harness.Command{
		Program: "stocktsnet", Args: append(args, "-hostname", name), Measured: true,
		Env: append(s.net.AgentEnv(), "TS_AUTHKEY="+key, "TS_CONTROL_URL="+s.net.URL),
	})
	if err != nil {
		return node{}, err
	}
	return s.meet(ctx, name, p)
}
