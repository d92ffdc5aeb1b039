//go:build e2e && linux

package transport

import (
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/netns"
)

func TestTransfersArriveWholeOverABadPath(t *testing.T) {
	w := newWorld(t)
	ingress := w.startIngress(w.newHost()).addresses[0]
	laptop := w.startPeer(w.newRemoteHost(), ingress)
	for _, faults := range []netns.Faults{
		{Loss: 0.05},
		{Loss: 0.01, Delay: 5 * time.Millisecond, Reorder: 0.02, MTU: 1300},
	} {
		laptop.wire.Set(faults)
		_, err := laptop.transfer(ingress, transfer{Up: mib / 2, Down: mib / 2})
		check(t, err)
	}
}

// BenchmarkBadPath reports the agent's time over the control's.
func BenchmarkBadPath(b *testing.B) {
	w := newWorld(b)
	ingress := w.startIngress(w.newHost()).addresses[0]
	laptop := w.startPeer(w.newRemoteHost(), ingress)
	control := w.startControl(laptop)
	const far = 20 * time.Millisecond
	for _, path := range []struct {
		name   string
		faults netns.Faults
		size   int64
	}{
		{"clean", netns.Faults{}, 32 * mib},
		{"loss", netns.Faults{Loss: 0.01}, 16 * mib},
		{"far+loss", netns.Faults{Loss: 0.01, Delay: far}, mib},
		{"far+reordering", netns.Faults{Delay: far, Reorder: 0.01}, mib},
	} {
		for _, tr := range []transfer{{Down: path.size}, {Up: path.size}} {
			name := path.name + "/download"
			if tr.Up > 0 {
				name = path.name + "/upload"
			}
			b.Run(name, func(b *testing.B) {
				laptop.wire.Set(path.faults)
				var ours, theirs time.Duration
				for b.Loop() {
					ours += must(laptop.transfer(ingress, tr))
					theirs += must(laptop.transfer(control, tr))
				}
				b.ReportMetric(float64(b.N)*float64(path.size)/mib/ours.Seconds(), "MiB/s")
				b.ReportMetric(ours.Seconds()/theirs.Seconds(), "time/control")
			})
		}
	}
}
