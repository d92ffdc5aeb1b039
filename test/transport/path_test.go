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
	control := w.startControl(laptop)
	laptop.wire.Set(netns.Faults{Loss: 0.01, Delay: 5 * time.Millisecond, Reorder: 0.01, MTU: 1400})
	both := transfer{Up: mib / 2, Down: mib / 2}
	t.Logf("the agent takes %v, and the control %v",
		must(laptop.transfer(ingress, both)), must(laptop.transfer(control, both)))
}
