package standin

import (
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"

	"github.com/tailmoor/tailmoor/test/tailnet/internal/acl"
)

// The releases that can be imitated, by their minor version.
const (
	V028 = 28
	V029 = 29
	V030 = 30
)

// Config is what Headscale would read from its configuration file.
type Config struct {
	Version int
	URL     string
	// FileMode keeps the policy in a file. PolicyFile is the content, and empty
	// if no path is configured.
	FileMode    bool
	PolicyFile  string
	BaseDomain  string
	SplitDNS    map[string][]string
	CertDomains []string
	DERPMap     *tailcfg.DERPMap
	// OfflineAfter is how long a node still counts as online once its stream has ended.
	OfflineAfter time.Duration
	// EphemeralAfter is how long an ephemeral node is kept once it is offline.
	EphemeralAfter time.Duration
}

// Server is the stand-in. Its listener's owner ends requests by closing their connections.
type Server struct {
	config   Config
	noiseKey key.MachinePrivate
	mux      *http.ServeMux

	mu sync.Mutex
	// What Headscale keeps in its database. Each list is in order of id.
	users       []*user
	apiKeys     []*apiKey
	preAuthKeys []*preAuthKey
	nodes       []*node
	lastID      struct{ apiKey, preAuthKey, node uint64 }
	policyText  *string
	policyTime  time.Time
	// What it keeps in memory.
	policy    acl.Policy
	rules     func() acl.Rules // compiled when first needed, under mu
	primaries map[netip.Prefix]*node
	changed   chan struct{} // closed and replaced by every change
}

// New returns a server with an empty database.
func New(config Config) (*Server, error) {
	s := &Server{config: config, noiseKey: key.NewMachine(), mux: http.NewServeMux(), changed: make(chan struct{})}
	if config.PolicyFile != "" {
		s.policyText = &config.PolicyFile
	}
	s.routeREST()
	s.mux.HandleFunc("GET /key", s.serveKey)
	s.mux.HandleFunc("/ts2021", s.serveNoise)
	return s, s.Reset()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Reset forgets what a restart would, and stops all timers. Call it when no
// request is in flight.
func (s *Server) Reset() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.nodes {
		n.online = false
		n.cancelTimer()
	}
	s.primaries = nil
	if s.policyText != nil {
		policy, err := acl.Parse(*s.policyText, s.legacy())
		if err != nil {
			return fmt.Errorf("loading the policy: %w", err)
		}
		s.policy = policy
	}
	s.publishLocked()
	return nil
}

func (s *Server) legacy() bool { return s.config.Version == V028 }

func (s *Server) publishLocked() {
	s.electLocked()
	s.rules = sync.OnceValue(func() acl.Rules { return s.policy.Compile(s.subjectsLocked()) })
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) subjectsLocked() []acl.Node {
	subjects := make([]acl.Node, len(s.nodes))
	for i, n := range s.nodes {
		subjects[i] = n.subject()
	}
	return subjects
}

// find returns the newest item that matches, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	for i := len(items) - 1; i >= 0; i-- {
		if match(items[i]) {
			return items[i]
		}
	}
	return nil
}
