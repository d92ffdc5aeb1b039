package node

import (
	"net"
	"testing"
)

func TestPacketsFitTheNarrowestLinkAndTheAssumedPath(t *testing.T) {
	for name, c := range map[string]struct {
		tunnel int
		link   net.Interface
		want   int
	}{
		"a wide link":                    {0, net.Interface{MTU: 1500, Flags: net.FlagUp}, 1200},
		"a narrow link":                  {defaultMTU, net.Interface{MTU: 1100, Flags: net.FlagUp}, 1008},
		"a narrow link that is down":     {0, net.Interface{MTU: 1100}, 1200},
		"a wide tunnel":                  {1408, net.Interface{MTU: 1500, Flags: net.FlagUp}, 1408},
		"a wide tunnel on a narrow link": {1408, net.Interface{MTU: 1280, Flags: net.FlagUp}, 1200},
	} {
		if got := largestTCPPacket(c.tunnel, []net.Interface{c.link}); got != c.want {
			t.Errorf("%s: %d, want %d", name, got, c.want)
		}
	}
}
