//go:build linux

package whole

import (
	"context"
	"time"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	lightRequests = 500
	// lightPause lets every program go to sleep between two requests.
	lightPause = time.Millisecond
)

// Latency has the times of single requests, where nothing can be batched.
var Latency = harness.Suite{
	Name: "Latency", Rounds: 7, Run: latency,
	Figures: []harness.Figure{
		{Name: "light", About: "1 KiB responses, one at a time"},
		{Name: "latency_p50", About: "Their median time, over that of the fastest peer"},
		{Name: "latency_p99", About: "Their 99th percentile, in the same way"},
		{Name: "latency_p50_us", About: "Their median time, in µs"},
		{Name: "latency_p99_us", About: "Their 99th percentile, in µs"},
	},
}

func latency(b *harness.Bench) {
	s := newStage(newWorld(b, tailnet.Options{}).populate())
	// rounds has each contender's times, from the warm-up on.
	rounds := map[string][]harness.Samples{}
	var contenders []harness.Contender
	for _, side := range s.sides(viaIngress, webPort, bothProxies) {
		client := s.httpClient(side.dial, 1)
		defer client.CloseIdleConnections()
		work := func(ctx context.Context) (float64, error) {
			var times harness.Samples
			err := repeat(lightRequests, func() error {
				time.Sleep(lightPause)
				start := time.Now()
				_, err := fetch(ctx, client, smallGets.url(side.target), bodies[smallGets.body])
				times = append(times, float64(time.Since(start))/float64(time.Microsecond))
				return err
			})
			rounds[side.name] = append(rounds[side.name], times)
			return lightRequests, err
		}
		contenders = append(contenders, harness.Contender{Name: side.name, Processes: side.processes, Work: work})
	}
	results := s.Compare("`light`", "request", contenders...)
	s.Record("light", results[harness.Ours].CPU.Over(results.Cheapest(bothProxies...)))

	record := func(figure string, q float64) {
		quantiles := harness.Results{}
		for name, all := range rounds {
			var samples harness.Samples
			for _, times := range all[1:] {
				samples = append(samples, times.Quantile(q))
			}
			quantiles[name] = harness.Result{CPU: samples}
		}
		s.Record(figure, quantiles[harness.Ours].CPU.Over(quantiles.Cheapest(bothProxies...)))
		s.Record(figure+"_us", quantiles[harness.Ours].CPU)
	}
	record("latency_p50", 0.5)
	record("latency_p99", 0.99)
}
