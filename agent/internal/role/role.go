package role

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/sockets"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/quota"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

// Env is what a role is built from. A role lives as long as its Node: when
// the agent has to join again, it drains the role and builds another.
type Env struct {
	// Node has joined the tailnet. The core closes it, after Drain.
	Node   *node.Node
	Logger *slog.Logger
	// Metrics is empty but for Traffic, and is served while the role lives.
	Metrics prometheus.Registerer
	// Traffic counts requests and connections, and writes the access log.
	Traffic *metrics.Traffic
	// Quota bounds the connections, flows and streams of all targets together.
	Quota *quota.Quota
	// DrainTimeout is how long the connections of a removed target may go on.
	// The context of Drain lasts no longer.
	DrainTimeout time.Duration
	// Dial stands for the host's network. It is nil for the real one.
	Dial proxy.DialFunc
	// Sockets must get every connection on the host's network.
	Sockets *sockets.Set
	// StatusAddress is where the status is served, if it is on a TCP port.
	StatusAddress netip.AddrPort
	// Account leads to the Kubernetes API, if the agent runs in a Pod.
	Account kube.Account
}

// Files holds every file that an envelope names for its role, by the path in
// that envelope. One that could not be read has Err set.
type Files map[string]proxy.File

// DisruptedError is a refusal by Apply that cost an open listener a moment of
// its service. The same envelope is not tried again.
type DisruptedError struct{ Cause error }

func (e *DisruptedError) Error() string { return e.Cause.Error() }

func (e *DisruptedError) Unwrap() error { return e.Cause }

// UDPOptions are those that every UDP forwarder of a role has.
func (e Env) UDPOptions() udpproxy.Options {
	return udpproxy.Options{
		Observe: e.Traffic.ObserveFlow, ObserveDrops: e.Traffic.ObserveDrops, Logger: e.Logger, Quota: e.Quota,
	}
}

// Role serves one kind of envelope. Calls of Apply and Drain never overlap.
// Report and Ready may be called at any time, and must not block.
type Role interface {
	// Apply puts an envelope and its files in force. It is called once at the
	// start, on every change, and on every poll, so it must be cheap and
	// disturb nothing when nothing changed. Paths in e are absolute, and
	// neither argument is modified later.
	//
	// An error refuses the envelope and must leave everything as it was; from
	// the first call it ends the agent. A missing or bad file is no such
	// error: it shows in Report and Ready.
	Apply(e *envelope.Envelope, files Files) error
	// Report fills in the role's part of the status.
	Report(status *envelope.Status)
	// Ready is nil if the role can serve, and else the first cause.
	Ready() error
	// Drain takes no new work, lets what is in flight finish until ctx ends,
	// cuts the rest, and returns when all its goroutines have. It is the last
	// call, and is made even if Apply never succeeded. ctx may have ended already.
	Drain(ctx context.Context)
}

// Restricter is a Role that can take access away while it drains.
type Restricter interface {
	// Restrict is Apply for who is admitted, and opens nothing. It may overlap with Drain.
	Restrict(e *envelope.Envelope, files Files)
}
