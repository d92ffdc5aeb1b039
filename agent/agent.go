package agent

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/overload"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/sockets"
	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

// DefaultDrainTimeout fits in the default grace period of a Pod.
const DefaultDrainTimeout = 25 * time.Second

// Options configure [Run]. Only ConfigFile is required.
type Options struct {
	// ConfigFile holds the envelope.
	ConfigFile string
	// StatusListener serves /healthz, /readyz, /status and /metrics. Run closes it.
	StatusListener net.Listener
	// DrainTimeout is how long work in flight may go on after Run's context
	// ends. Zero means DefaultDrainTimeout.
	DrainTimeout time.Duration
	// Dial, if set, stands for the host's network: it reaches an ingress's
	// backends, and a gateway's routed hosts and DNS upstreams, over "tcp" and
	// "udp". For an echo request a gateway dials "ping" and a bare IP address, and
	// takes success to mean that the host answered. An egress never uses it.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// AccessLog, if set, gets a record of each request and connection while the
	// envelope has accessLog, or always with ForceAccessLog.
	AccessLog      *slog.Logger
	ForceAccessLog bool
	// GovernMemory has Run keep the Go memory limit of the whole process close
	// above what is in use, and below the cgroup's limit. GOMEMLIMIT overrides it.
	// It also has Run refuse, and then cut, connections as the memory limit nears.
	GovernMemory bool
	// Version is reported in the status and the metrics.
	Version string
	Pod     Pod
}

// Pod is what an agent knows of the Pod that it runs in.
type Pod struct {
	// UID is the name under which a state Secret is leased.
	UID string
	// Markers, if set, are the only ones that an envelope may have.
	Markers *envelope.Markers
	// APIServer is the URL of the Kubernetes API.
	APIServer string
	// ServiceAccountDir holds the files token, ca.crt and namespace.
	ServiceAccountDir string
}

// RejectedError is the refusal of the envelope that an agent starts with.
type RejectedError struct{ Cause error }

func (e *RejectedError) Error() string { return envelope.RejectedPrefix + e.Cause.Error() }

func (e *RejectedError) Unwrap() error { return e.Cause }

type agent struct {
	opts      Options
	logger    *slog.Logger
	startedAt time.Time
	// identity is the envelope's node section, which no reload changes.
	identity envelope.Node
	quota    *quota.Quota
	sockets  sockets.Set
	// filesTouched tells the node that its key or CA may have changed.
	filesTouched chan struct{}
	reloads      *metrics.Reloads
	// logsAccess is whether the access log is on under the envelope in use.
	logsAccess atomic.Bool
	// dismissed ends when a leaving agent is told to stop at once.
	dismissed context.Context
	hasten    context.CancelFunc

	// applying orders the calls to the role. Writers of config and serving hold
	// both locks, so readers need either.
	applying sync.Mutex
	// proven is the last config that a role took. It is guarded by applying.
	proven *config
	// disruption is why the envelope on disk is not tried again, while it has
	// disruptedDigest. Both are guarded by applying.
	disruption      error
	disruptedDigest string
	// files has what the role was last given. It is guarded by applying.
	files watch.Cache

	mu       sync.Mutex
	config   *config
	serving  *serving
	rejected envelope.FileStatus // Error and RejectedDigest
	state    envelope.NodeState
	message  string
	// controlError is why the last attempt to reach the control server failed.
	controlError string
}

// serving is a joined node with its role.
type serving struct {
	node    *node.Node
	role    role.Role
	metrics *prometheus.Registry
	// draining is guarded by agent.applying.
	draining bool
}

// Run runs an agent until ctx ends, drains it, and returns nil. It returns a
// *RejectedError for a bad envelope, and another error if the state is unusable
// or taken over. It waits out all else: outages, a held lease, a missing key.
func Run(ctx context.Context, opts Options) error {
	if opts.StatusListener != nil {
		defer opts.StatusListener.Close()
	}
	if _, err := memory.StatedLimit(); err != nil {
		return err
	}
	opts.DrainTimeout = cmp.Or(opts.DrainTimeout, DefaultDrainTimeout)
	cfg, err := loadConfig(opts.ConfigFile, opts.Pod.Markers)
	if err != nil {
		return &RejectedError{Cause: err}
	}
	a := &agent{
		opts:         opts,
		logger:       cmp.Or(opts.Logger, slog.Default()),
		startedAt:    time.Now(),
		identity:     cfg.envelope.Node,
		filesTouched: make(chan struct{}, 1),
		reloads:      metrics.NewReloads(),
		config:       cfg,
		state:        envelope.NodeConnecting,
		quota:        quota.New(overload.Slots),
	}
	a.dismissed, a.hasten = context.WithCancel(context.Background())
	defer a.hasten()
	a.logger.Info("starting", "version", opts.Version, "role", roleOf(cfg.envelope), "envelope", cfg.digest)
	if opts.StatusListener != nil {
		defer a.serveStatus(opts.StatusListener)()
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	// All of these go on while the agent leaves and drains.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	limit := func() int64 { return 0 }
	if opts.GovernMemory {
		limit = memory.Limit
		wg.Go(func() { memory.Govern(running, a.limitBesideSockets) })
	}
	wg.Go(func() { a.sockets.Run(running) })
	wg.Go(func() { a.followFiles(running) })
	wg.Go(func() { overload.NewGuard(a.quota, limit, &a.sockets, a.logger).Run(running) })
	return a.live(ctx)
}

// limitBesideSockets is what the kernel's sockets leave of the memory limit, or 0
// if there is none.
func (a *agent) limitBesideSockets() int64 {
	limit := memory.Limit()
	if limit == 0 {
		return 0
	}
	return max(limit-a.sockets.Held(), 1)
}

// setState records how far the node is, and logs a change.
func (a *agent) setState(state envelope.NodeState, message string) {
	a.mu.Lock()
	changed := a.state != state || a.message != message
	a.state = state
	a.message = message
	a.mu.Unlock()
	switch {
	case !changed:
	case message == "":
		a.logger.Info("node state", "state", state)
	default:
		a.logger.Warn("node state", "state", state, "cause", message)
	}
}
