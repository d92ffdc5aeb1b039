package node

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"sync"
	"time"

	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
)

const (
	callersKey ipn.StateKey = "tailmoor-callers"
	// maxSavedCallers bounds the saved state, and the handshakes at a start.
	maxSavedCallers = 256
)

// callWaits are the waits after each attempt. Together they outlast the 6.5 s
// for which a peer may go on answering to the node's old address.
var callWaits = []time.Duration{
	time.Second / 2,
	time.Second / 2,
	time.Second,
	time.Second,
	2 * time.Second,
	2 * time.Second,
}

// SaveCallers leaves the peers that the node is talking to in its state, for
// the next start's [Node.CallBack].
func (n *Node) SaveCallers() {
	if n.cfg.Store == nil {
		return
	}
	var active []*ipnstate.PeerStatus
	for _, peer := range n.backend.Status().Peer {
		if peer.Active && !peer.LastHandshake.IsZero() && len(peer.TailscaleIPs) > 0 {
			active = append(active, peer)
		}
	}
	slices.SortFunc(active, func(a, b *ipnstate.PeerStatus) int { return b.LastWrite.Compare(a.LastWrite) })
	var callers []netip.Addr
	for _, peer := range active[:min(len(active), maxSavedCallers)] {
		callers = append(callers, peer.TailscaleIPs[0])
	}
	var saved []byte
	if len(callers) > 0 {
		saved, _ = json.Marshal(callers) // Addresses always encode.
	}
	_ = n.cfg.Store.WriteState(callersKey, saved) // Without it they only take longer to come back.
}

// CallBack opens a session with each saved caller, and returns within seconds.
// Left to itself, a peer sends its handshake to where the node was before it
// restarted, and the next one only 5 s later.
func (n *Node) CallBack(ctx context.Context) {
	if n.cfg.Store == nil {
		return
	}
	var callers []netip.Addr
	if saved, err := n.cfg.Store.ReadState(callersKey); err != nil || json.Unmarshal(saved, &callers) != nil {
		return
	}
	var calls sync.WaitGroup
	for _, caller := range callers[:min(len(callers), maxSavedCallers)] {
		calls.Go(func() { n.call(ctx, caller) })
	}
	calls.Wait()
}

func (n *Node) call(ctx context.Context, caller netip.Addr) {
	engine := n.sys.Engine.Get()
	for _, wait := range callWaits {
		// The netmap has only the peers that the policy still connects with this node.
		if peer, _, known := n.backend.WhoIs("", netip.AddrPortFrom(caller, 0)); known {
			session, started := engine.PeerByKey(peer.Key())
			if started && !session.LastHandshake().IsZero() {
				return
			}
			if started {
				engine.ResetDevicePeer(peer.Key()) // Our own next handshake would wait for 5 s too.
			}
			engine.Ping(caller, tailcfg.PingTSMP, 0, func(*ipnstate.PingResult) {})
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}
