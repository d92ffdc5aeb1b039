package node

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/ipn/store/mem"
	"tailscale.com/tsd"
	"tailscale.com/tsnet"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack"

	"github.com/tailmoor/tailmoor/agent/internal/link"
	"github.com/tailmoor/tailmoor/agent/internal/memory"
	"github.com/tailmoor/tailmoor/envelope"
)

// Config says how a node joins.
type Config struct {
	Server   string
	Hostname string
	// AuthKey must be empty if Store holds an identity.
	AuthKey string
	// Store keeps the identity. Without one the node is ephemeral: it logs out
	// when it is closed.
	Store ipn.StateStore
	// Dir is a writable folder for tsnet's scratch files.
	Dir string
	// Roots, if set, are all that verifies the control server. For the relays they
	// are trusted beside the system's.
	Roots *x509.CertPool
	// OnControl, if set, is told why each attempt to reach the control server has
	// failed, and with nil that it has answered.
	OnControl func(failure error)
	// MTU is that of the tunnel, for the whole process. Zero leaves it alone.
	MTU int
	// Port is WireGuard's UDP port. Zero means any.
	Port uint16
	// Window is the most bytes that a TCP connection has under way in each
	// direction. Zero sizes it from the memory limit.
	Window int64
	Logger *slog.Logger
}

// Node is a started tsnet node.
type Node struct {
	cfg     Config
	server  *tsnet.Server
	control *controlLink

	// Set by install, before Start returns.
	sys      *tsd.System
	backend  *ipnlocal.LocalBackend
	netstack *netstack.Impl
	stack    *stack.Stack

	tcpHandler, udpHandler atomic.Pointer[FlowHandler]
	echoHandler            atomic.Pointer[func(Echo)]
	// heldFilter is nil until HoldFilter.
	heldFilter atomic.Pointer[filter.Filter]

	revoker  revoker
	callers  callers
	budget   *budget
	outbound *outbound
	link     *link.Link

	timeWaits timeWaits
	// adopted are the sockets for IPv4 and IPv6 that adoptSockets saw last.
	adopted [2]nettype.PacketConn

	stop    context.CancelFunc
	stopped sync.WaitGroup

	mu        sync.Mutex
	listeners map[listenKey]*listener
}

// Start starts a node, which then tries to join until it is closed.
func Start(cfg Config) (*Node, error) {
	if errPrivate != nil {
		return nil, fmt.Errorf("the agent was built with an unsupported version of tsnet: %w", errPrivate)
	}
	configureProcess(cfg)
	control, err := newControlLink(cfg)
	if err != nil {
		return nil, fmt.Errorf("the control server's URL: %w", err)
	}
	n := &Node{cfg: cfg, listeners: map[listenKey]*listener{}, budget: newBudget(sizesFor(memory.Limit(), cfg.Window))}
	n.warnOfCutWindow(memory.Limit())
	n.control = control
	store := cfg.Store
	if store == nil {
		store = new(mem.Store)
	}
	n.server = &tsnet.Server{
		ControlURL: strings.TrimRight(cfg.Server, "/"),
		Hostname:   cfg.Hostname,
		AuthKey:    cfg.AuthKey,
		Store:      ownedStore{StateStore: store, node: n},
		Ephemeral:  cfg.Store == nil,
		Dir:        cfg.Dir,
		Port:       cfg.Port,
		Logf:       n.logf,
		UserLogf:   n.logf,
	}
	if err := n.server.Start(); err != nil {
		control.close()
		return nil, fmt.Errorf("starting the node: %w", err)
	}
	var ctx context.Context
	ctx, n.stop = context.WithCancel(context.Background())
	n.adoptSockets()
	n.followPolicy(ctx)
	n.stopped.Go(func() { n.review(ctx) })
	return n, nil
}

func (n *Node) logf(format string, args ...any) {
	if n.cfg.Logger.Enabled(context.Background(), slog.LevelDebug) {
		n.cfg.Logger.Debug("tsnet", "line", n.redact(strings.TrimSpace(fmt.Sprintf(format, args...))))
	}
}

// redact hides the key, which a control server may repeat in an error.
func (n *Node) redact(text string) string {
	if n.cfg.AuthKey == "" {
		return text
	}
	return strings.ReplaceAll(text, n.cfg.AuthKey, "[key]")
}

// IsOwn reports whether addr is one of the node's tailnet addresses.
func (n *Node) IsOwn(addr netip.Addr) bool {
	netmap := n.backend.NetMapNoPeers()
	return netmap != nil && netmap.GetAddresses().ContainsFunc(func(p netip.Prefix) bool { return p.Addr() == addr })
}

// ControlConnected reports whether the control server's stream of updates is open.
func (n *Node) ControlConnected() bool { return n.sys.HealthTracker.Get().GetInPollNetMap() }

// Report fills in the node's identity and its link to the control server.
func (n *Node) Report(status *envelope.NodeStatus) {
	status.ControlConnected = n.ControlConnected()
	status.Port = n.sys.MagicSock.Get().LocalPort() // tsnet takes any if it cannot have Config.Port.
	netmap := n.backend.NetMapNoPeers()
	if netmap == nil || !netmap.SelfNode.Valid() {
		return
	}
	status.ID = string(netmap.SelfNode.StableID())
	status.Name = strings.TrimSuffix(netmap.SelfNode.Name(), ".")
	status.Addresses = addressesOf(netmap.GetAddresses().AsSlice())
}

// Close stops the node at once; see Flush and ResetAll. Only an ephemeral node logs out.
func (n *Node) Close() {
	n.stop()
	n.stopped.Wait()
	n.control.stopRetrying()
	defer n.control.close()
	// Closing resets what is left of each connection into a queue that it no longer
	// reads, and would hang once that is full. With the link down nothing is queued.
	_ = n.stack.DisableNIC(onlyNIC) // It fails only for an unknown one.
	defer n.discardOutbound()()
	_ = n.server.Close() // It fails only when called twice.
}
