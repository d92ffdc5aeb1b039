package node

import (
	"encoding/json"
	"net/netip"
	"sync"

	"tailscale.com/tailcfg"
	"tailscale.com/wgengine/filter"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
)

// maxCallers bounds the cache. A caller that is dropped is looked up again.
const maxCallers = 4096

// callers caches who is at an address, and what the policy opens to them.
type callers struct {
	// byAddr has a *cachedCaller for each netip.Addr. Requests read it without a lock.
	byAddr sync.Map
	// mu orders its writers, and guards count.
	mu    sync.Mutex
	count int
}

// cachedCaller holds while its other fields are what the node would find now.
type cachedCaller struct {
	caller *access.Caller
	// filter holds the capabilities, and is replaced when they change.
	filter *filter.Filter
	who    who
}

// who is comparable: tsnet replaces a peer's record, and never edits it.
type who struct {
	peer        tailcfg.NodeView
	login, name string
}

// whoIs knows no address behind a subnet router: the router does not vouch for it.
func (n *Node) whoIs(addr netip.Addr) (who, bool) {
	from := n.sourceOf(addr)
	if from.owner == 0 {
		return who{}, false
	}
	if from.peer.IsTagged() {
		return who{peer: from.peer}, true
	}
	// With a port, tsnet would also look among the host's own connections.
	peer, user, ok := n.backend.WhoIs("", netip.AddrPortFrom(addr, 0))
	return who{peer: peer, login: user.LoginName, name: user.DisplayName}, ok
}

// Identify returns the peer that has addr, or nil. It allocates only for the
// first call after a change. A new policy counts at once, and a change to the
// peer itself within a fraction of a second.
func (n *Node) Identify(addr netip.Addr) *access.Caller {
	// The filter is read first, so that an answer is never older than its label.
	current := n.filter()
	if cached := n.callers.get(addr); cached != nil && cached.filter == current {
		return cached.caller
	}
	w, ok := n.whoIs(addr)
	if !ok {
		return nil
	}
	identity := access.Identity{
		User: uint64(max(w.peer.User(), 0)), Login: w.login, Name: w.name,
		Node: bareName(w.peer.Name()), Tags: w.peer.Tags().AsSlice(),
	}
	caller := access.NewCaller(identity, exposesOf(n.backend.PeerCaps(addr)))
	n.callers.put(addr, cachedCaller{caller: caller, filter: current, who: w})
	return caller
}

// exposesOf joins the values of all grants. A malformed one opens nothing, and
// takes nothing from the others.
func exposesOf(capabilities tailcfg.PeerCapMap) (exposes []string) {
	for _, value := range capabilities[envelope.Capability] {
		var granted envelope.CapabilityValue
		if json.Unmarshal([]byte(value), &granted) == nil {
			exposes = append(exposes, granted.Exposes...)
		}
	}
	return exposes
}

func (c *callers) get(addr netip.Addr) *cachedCaller {
	value, _ := c.byAddr.Load(addr)
	entry, _ := value.(*cachedCaller)
	return entry
}

func (c *callers) put(addr netip.Addr, entry cachedCaller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, replaced := c.byAddr.Swap(addr, &entry); !replaced {
		c.count++
	}
	for victim := range c.byAddr.Range {
		if c.count <= maxCallers {
			break
		}
		if victim != addr {
			c.byAddr.Delete(victim)
			c.count--
		}
	}
}

func (c *callers) forget(addr netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, found := c.byAddr.LoadAndDelete(addr); found {
		c.count--
	}
}

// forgetChangedCallers drops the callers whose peer has changed or gone.
func (n *Node) forgetChangedCallers() {
	for key, entry := range n.callers.byAddr.Range {
		addr := key.(netip.Addr)
		if now, ok := n.whoIs(addr); !ok || now != entry.(*cachedCaller).who {
			n.callers.forget(addr)
		}
	}
}
