//go:build linux

package overlay

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
)

const roundTrip = 40 * time.Millisecond

// longLink runs one stream through ingresses with several windows. Each transfer
// is sized to last about as long, slow start included.
func longLink(ctx context.Context, s *stage) error {
	defer s.delay(ctx)()
	origin, stop, err := s.startOrigins(ctx)
	if err != nil {
		return err
	}
	defer stop()
	baseline, err := s.startStock(ctx, origin)
	if err != nil {
		return err
	}
	relays := []relay{baseline}
	sizes := []int64{roundBytes}
	for _, w := range []struct {
		name       string
		kib, bytes int64
	}{
		{"default", 0, roundBytes}, {"window-256", 256, 8 * mib}, {"window-1024", 1024, 32 * mib},
		{"window-8192", 8192, roundBytes},
	} {
		r, err := s.startIngress(ctx, w.name, origin, int(w.kib))
		if err != nil {
			return err
		}
		relays = append(relays, r)
		sizes = append(sizes, w.bytes)
	}
	var worst harness.Samples
	for _, upload := range []bool{false, true} {
		var contenders []harness.Contender
		for i, r := range relays {
			contenders = append(contenders, r.contender(1, order{Upload: upload, Bytes: sizes[i]}))
		}
		results, err := s.Compare(
			ctx,
			fmt.Sprintf("L4, %s, a round trip of %v", directions[upload], roundTrip),
			"MiB",
			contenders...)
		if err != nil {
			return err
		}
		worst = slowest(worst, relays[:2], results)
	}
	s.Record("tailnet_bulk_40ms", worst)
	return nil
}

// delay holds each packet that reaches the client for a round trip, until stop
// is called. It needs no netem, which many kernels lack. No peer may be there yet.
func (s *stage) delay(ctx context.Context) (stop func()) {
	type held struct {
		due  time.Time
		data []byte
	}
	line := make(chan held, 1<<16)
	tun := s.client.TSNet().Sys().Tun.Get()
	deliver := tun.PostFilterPacketInboundFromWireGuard
	tun.PostFilterPacketInboundFromWireGuard = func(
		p *packet.Parsed, _ *tstun.Wrapper, g *gro.GRO,
	) (filter.Response, *gro.GRO) {
		select {
		case line <- held{time.Now().Add(roundTrip), bytes.Clone(p.Buffer())}:
		default: // A full link drops.
		}
		return filter.DropSilently, g
	}
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		var parsed packet.Parsed
		var batch *gro.GRO
		flush := func() {
			if batch != nil {
				batch.Flush()
				batch = nil
			}
		}
		for {
			if len(line) == 0 {
				flush()
			}
			select {
			case <-ctx.Done():
				return
			case h := <-line:
				if wait := time.Until(h.due); wait > 0 {
					flush()
					time.Sleep(wait)
				}
				parsed.Decode(h.data)
				_, batch = deliver(&parsed, tun, batch)
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}
