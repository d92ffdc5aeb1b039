//go:build unix

package micro

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// rounds is how often the two proxies take turns, so that a change in the
	// machine's load falls on both.
	rounds = 10
)

var scenarios = []scenario{
	{name: "HTTP1/1KiB", major: 1, down: kib},
	{name: "HTTP2/1KiB", major: 2, down: kib},
	{name: "HTTP1/1MiB", major: 1, down: mib},
	{name: "HTTP2/1MiB", major: 2, down: mib},
	{name: "HTTP1/POST-1KiB", major: 1, up: kib, down: kib},
	{name: "HTTP2/POST-1KiB", major: 2, up: kib, down: kib},
	{name: "HTTP1/POST-1MiB", major: 1, up: mib, down: kib},
	{name: "BackendTLS/1KiB", major: 1, backendTLS: true, down: kib},
	{name: "BackendTLS/1MiB", major: 1, backendTLS: true, down: mib},
	{name: "L4/1KiB", major: 1, l4: true, down: kib},
	{name: "L4/1MiB", major: 1, l4: true, down: mib},
}

// cost is what one proxy spent on each request.
type cost struct{ wall, cpu, allocs, bytes float64 }

// compare sends n requests through each of the two proxies, in turns.
func compare(tb testing.TB, s scenario, n int) (ours, baseline cost) {
	backend := startBackend(tb, s, s.backendTLS)
	subjects := [2]*subject{startSubject(tb, s, backend, false), startSubject(tb, s, backend, true)}
	var before [2]usage
	for i, sub := range subjects {
		sub.load(tb, 2*s.inFlight())
		before[i] = sub.usage(tb)
	}
	var wall [2]time.Duration
	for round := range rounds {
		for turn := range subjects {
			i := (round + turn) % 2
			start := time.Now()
			subjects[i].load(tb, (n+round)/rounds)
			wall[i] += time.Since(start)
		}
	}
	spent := func(i int) cost {
		after := subjects[i].usage(tb)
		n := float64(n)
		return cost{
			wall: float64(wall[i]) / n,
			cpu:  float64(after.CPU-before[i].CPU) / n,
			allocs: float64(
				after.Allocs-before[i].Allocs,
			) / n,
			bytes: float64(after.AllocBytes-before[i].AllocBytes) / n,
		}
	}
	return spent(0), spent(1)
}

// BenchmarkProxy reports the cost of a request to the proxy's process alone. The
// figure to watch is cpu-ratio: our CPU time over the baseline's.
func BenchmarkProxy(b *testing.B) {
	for _, s := range scenarios {
		b.Run(s.name, func(b *testing.B) {
			ours, baseline := compare(b, s, b.N)
			b.ReportAllocs()
			for unit, value := range map[string]float64{
				"cpu-ratio": ours.cpu / baseline.cpu,
				"ns/op":     ours.wall, "base-ns/op": baseline.wall,
				"cpu-ns/op": ours.cpu, "base-cpu-ns/op": baseline.cpu,
				"allocs/op": ours.allocs, "base-allocs/op": baseline.allocs,
				"B/op": ours.bytes, "base-B/op": baseline.bytes,
			} {
				b.ReportMetric(value, unit)
			}
		})
	}
}

// repeated returns payload n times over.
func repeated(n int) io.Reader {
	parts := make([]io.Reader, n)
	for i := range parts {
		parts[i] = bytes.NewReader(payload)
	}
	return io.MultiReader(parts...)
}

// memoryGrowth returns the proxy's memory after an upload and a download of the
// given size, over its memory after ones of 1 MiB.
func memoryGrowth(tb testing.TB, major, mebibytes int) float64 {
	backend := startBackend(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The client checks the length that comes back.
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.Copy(w, repeated(int(n/mib)))
	}), false)
	sub := startSubject(tb, scenario{major: major}, backend, false)
	mappedAfter := func(mebibytes int) float64 {
		resp, err := sub.client.Post(sub.url, "", repeated(mebibytes))
		must(tb, err)
		defer resp.Body.Close()
		if n, err := io.Copy(io.Discard, resp.Body); err != nil || n != int64(mebibytes)*mib {
			tb.Fatalf("%d bytes of %d MiB came back: %v", n, mebibytes, err)
		}
		return float64(sub.usage(tb).Mapped)
	}
	small := mappedAfter(1)
	return mappedAfter(mebibytes) / small
}

// BenchmarkMemory shows that memory does not follow the size of a body.
func BenchmarkMemory(b *testing.B) {
	for major := 1; major <= 2; major++ {
		b.Run(fmt.Sprintf("HTTP%d/1GiB", major), func(b *testing.B) {
			var worst float64
			for b.Loop() {
				worst = max(worst, memoryGrowth(b, major, 1024))
			}
			b.ReportMetric(worst, "memory-ratio")
		})
	}
}

// The benchmarks check every response, so a short run of each is a test.
func TestEveryScenarioGetsRightResponses(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			if ours, baseline := compare(t, s, 2); ours.cpu <= 0 || baseline.cpu <= 0 {
				t.Errorf("no CPU time was measured: %+v, %+v", ours, baseline)
			}
		})
	}
	if growth := memoryGrowth(t, 2, 2); growth <= 0 {
		t.Errorf("no memory was measured: %v", growth)
	}
}
