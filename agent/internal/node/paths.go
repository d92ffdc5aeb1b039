package node

import (
	"tailscale.com/ipn/ipnstate"

	"github.com/tailmoor/tailmoor/envelope"
)

// Paths counts the peers that the node has sent to in the last 45 seconds. One
// whose direct path is not confirmed counts as relayed: its packets go there too.
func (n *Node) Paths() (paths envelope.PeerPaths) {
	builder := ipnstate.StatusBuilder{WantPeers: true}
	n.sys.MagicSock.Get().UpdateStatus(&builder)
	for _, peer := range builder.Status().Peer {
		switch {
		case !peer.Active:
		case peer.CurAddr != "":
			paths.Direct++
		default:
			paths.Relayed++
		}
	}
	return paths
}
