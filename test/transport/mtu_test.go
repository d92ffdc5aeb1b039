//go:build e2e && linux

package transport

import (
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/netns"
)

// narrowPath has MTUs: of the Pod's end of its link, of the hub's end, and of the laptop's wire.
type narrowPath struct {
	name      string
	pod, hub  string
	blackHole int
}

var narrowPaths = []narrowPath{
	{"a wide path", "1500", "1500", 0},
	{"a Pod link of 1280", "1280", "1280", 0},
	{"a Pod link of 1100", "1100", "1100", 0},
	{"a Pod end of 1280", "1280", "1500", 0},
	{"a black hole at 1280", "1500", "1500", 1280},
}

func (w *world) startIngressBehind(path narrowPath, laptop *peer) *agent {
	pod := w.newHost()
	pod.IP(w.t, "link", "set", pod.link.Name, "mtu", path.pod)
	w.hub.IP(w.t, "link", "set", pod.link.Name, "mtu", path.hub)
	ingress := w.startIngress(pod)
	// The laptop learns of the agent first, since the black hole would swallow the control server's updates too.
	laptop.reach(ingress.addresses[0])
	laptop.wire.Set(netns.Faults{MTU: path.blackHole})
	return ingress
}

func TestTransfersFitANarrowPathWithNoSetting(t *testing.T) {
	w := newWorld(t)
	laptop := w.startPeer(w.newRemoteHost())
	for _, path := range narrowPaths {
		ingress := w.startIngressBehind(path, laptop)
		t.Run(path.name, func(t *testing.T) {
			for _, address := range ingress.addresses {
				_, err := laptop.transfer(address, transfer{Up: 2 * mib, Down: 2 * mib})
				check(t, err)
			}
			for _, h := range []*host{ingress.host, laptop.host} {
				if fragments := h.counter("IpFragCreates"); fragments > 0 {
					t.Errorf("%s made %d fragments", h.address, fragments)
				}
			}
		})
	}
}

// BenchmarkNarrowPath reports the time of an upload and a download over that on a wide path.
func BenchmarkNarrowPath(b *testing.B) {
	w := newWorld(b)
	laptop := w.startPeer(w.newRemoteHost())
	var wide time.Duration
	for _, path := range narrowPaths {
		ingress := w.startIngressBehind(path, laptop)
		b.Run(path.name, func(b *testing.B) {
			for b.Loop() {
				must(laptop.transfer(ingress.addresses[0], transfer{Up: 16 * mib, Down: 16 * mib}))
			}
			if wide == 0 {
				wide = b.Elapsed()
			}
			b.ReportMetric(b.Elapsed().Seconds()/wide.Seconds(), "time/wide")
		})
	}
}
