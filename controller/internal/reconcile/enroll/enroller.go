package enroll

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// cooldown follows a failure, or a check that found nothing to do.
	cooldown = 5 * time.Second
	// maxReportBackoff is the longest for which an agent's reports are ignored.
	maxReportBackoff = 5 * time.Minute
)

// Enroller serves all ingresses and egresses. One object is served by one
// goroutine at a time.
type Enroller struct {
	cluster   *kube.Cluster
	headscale *headscalecache.Cache
	wake      func(plan.Ref)

	mu             sync.Mutex
	limiters       map[string]*limiter
	backoffs       map[plan.Ref]backoff
	reportBackoffs map[plan.Ref]reportBackoff
}

// A reportBackoff is the time for which an agent's reports are ignored, after one that Headscale did not confirm.
type reportBackoff struct {
	registration string
	wait         time.Duration
	until        time.Time
}

// A backoff is the time for which an object makes no call to Headscale.
type backoff struct {
	until time.Time
	why   plan.Problem
}

// New returns an Enroller, which calls wake for a replica that may now call Headscale.
func New(cluster *kube.Cluster, headscale *headscalecache.Cache, wake func(plan.Ref)) *Enroller {
	return &Enroller{
		cluster:        cluster,
		headscale:      headscale,
		wake:           wake,
		limiters:       map[string]*limiter{},
		backoffs:       map[plan.Ref]backoff{},
		reportBackoffs: map[plan.Ref]reportBackoff{},
	}
}

// Request asks for an agent to have a key or a node.
type Request struct {
	Tailnet *v1alpha1.Tailnet
	Tag     string
	// MayShareTag means that other keys with the tag may be another cluster's.
	MayShareTag bool
	// Names are the DNS names that the object holds.
	Names []string
	// Agent has a workload, whose key Secret exists.
	Agent  *plan.Replica
	Report poller.Report
}

// Outcome is where an object stands.
type Outcome struct {
	// Problem is why something that is due has not happened.
	Problem plan.Problem
	// Again, if set, is when to ask again at the latest.
	Again time.Duration
	// Queued means that it waits only for the concurrency limit before it gets a key.
	Queued bool
	// Registration is empty while there is neither a key nor a node.
	Registration string
	// KeyPrefix names the key that the agent should have.
	KeyPrefix string
	// Node is the agent's node, once it has joined and until it is seen to be lost.
	Node *noderecord.Node
	// Replaced means that the node's last registration has just been ended.
	Replaced bool
}

// Ensure does what is due for an agent, once Release has dealt with what it
// may not keep. In the steady state that takes no call to Headscale and no write.
func (e *Enroller) Ensure(ctx context.Context, request Request) (Outcome, error) {
	a := request.Agent
	tailnet := request.Tailnet
	record, err := e.load(ctx, e.cluster, a.Ref)
	if err != nil {
		return Outcome{}, err
	}
	if record == nil {
		record = &noderecord.Record{Owner: a.Ref, Tailnet: tailnet.Name, Server: tailnet.Spec.Server, Tag: request.Tag}
	} else if !record.IsFor(noderecord.Holding{Tailnet: tailnet.Name, Server: tailnet.Spec.Server, Tag: request.Tag}) {
		return Outcome{}, kube.ErrStale
	}
	record.Server = tailnet.Spec.Server
	record.Hostname = a.Hostname
	record.Names = request.Names
	s := &syncer{Enroller: e, Request: request, record: record,
		snapshot: e.headscale.Get(tailnet.Name).Of(tailnet.Spec.Server)}
	if err := s.run(ctx); err != nil {
		s.outcome.Problem = e.failed(a.Ref, err)
		if !s.outcome.Problem.Exists() {
			return Outcome{}, err
		}
		s.outcome.Again = cooldown
	}
	return s.result(), nil
}

// A syncer holds the state of one call of Ensure.
type syncer struct {
	*Enroller
	Request
	record   *noderecord.Record
	snapshot headscalecache.Snapshot
	outcome  Outcome
}

func (s *syncer) ephemeral() bool { return s.Agent.Workload.Envelope.Node.Ephemeral }

func (s *syncer) reported() envelope.NodeStatus {
	if s.Report.Status == nil {
		return envelope.NodeStatus{}
	}
	return s.Report.Status.Node
}

func (s *syncer) facts(ctx context.Context, reader client.Reader, nodes []headscale.Node) (noderecord.Facts, error) {
	secret := &corev1.Secret{}
	err := reader.Get(ctx, client.ObjectKey{Namespace: s.Agent.Ref.Namespace, Name: s.Agent.Workload.KeySecret}, secret)
	return noderecord.Facts{
		Nodes:  nodes,
		Secret: string(secret.Data[plan.AuthKeyEntry(s.record.Registration)]),
		Agent:  s.reported(),
		Now:    time.Now(),
	}, client.IgnoreNotFound(err)
}

func (s *syncer) run(ctx context.Context) error {
	if s.snapshot.Reading == nil {
		s.outcome.Problem = s.snapshot.Problem
		return nil
	}
	seen, err := s.facts(ctx, s.cluster, s.snapshot.Nodes())
	if err != nil {
		return err
	}
	if s.record.Assess(s.ephemeral(), seen) == noderecord.Replace {
		// The cache may not have seen the key delivered, and asking Headscale costs more.
		seen, err = s.facts(ctx, s.cluster.Live, seen.Nodes)
		if err != nil {
			return err
		}
	}
	switch next := s.record.Assess(s.ephemeral(), seen); {
	case next == noderecord.Keep:
		s.record.Adopt(seen.Nodes, seen.Now)
		return s.save(ctx, s.record)
	case s.snapshot.Problem.Exists():
		s.outcome.Problem = s.snapshot.Problem
		return nil
	case next != noderecord.Mint && s.snapshot.ReadAt.Before(s.Report.Since):
		// The usual case: the node has joined since the last reading.
		s.headscale.Refresh(s.Tailnet.Name)
		s.outcome.Again = time.Second
		return nil
	case s.backingOff(s.Agent.Ref, &s.outcome):
		return nil
	case next == noderecord.Mint:
		return s.mint(ctx)
	case next == noderecord.ReplaceIfKeySpent && s.ignoresReports(s.Agent.Ref, s.record.Registration):
		return nil
	}
	if err := s.replace(ctx); err != nil || s.record.Registration != "" || s.outcome.Again > 0 {
		return err
	}
	return s.mint(ctx)
}

func (s *syncer) result() Outcome {
	out := s.outcome
	r := s.record
	out.Registration = r.Registration
	if len(r.Keys) > 0 {
		key := r.Keys[len(r.Keys)-1]
		out.KeyPrefix = key.Prefix
		if due := time.Until(key.Renew); s.ephemeral() && due > 0 {
			out.Again = cmp.Or(out.Again, due)
		}
	}
	working := r.Working(s.snapshot.Nodes(), time.Now())
	for i, node := range r.Nodes {
		isNode := func(n headscale.Node) bool { return n.ID == node.ID }
		lost := s.snapshot.Reading != nil && !slices.ContainsFunc(working, isNode)
		// An egress's earlier Pods may have left nodes that are about to go.
		if !lost && (!s.ephemeral() || node.ID == s.reported().ID) {
			out.Node = &r.Nodes[i]
		}
	}
	return out
}

// failed turns Headscale's error into a Problem, and backs the object off. It
// returns none for any other error.
func (e *Enroller) failed(owner plan.Ref, err error) plan.Problem {
	if _, ok := errors.AsType[*headscale.Error](err); !ok {
		return plan.Problem{}
	}
	problem := headscalecache.Unreachable(err)
	e.backOff(owner, problem)
	return problem
}

func (e *Enroller) backOff(owner plan.Ref, why plan.Problem) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for other, b := range e.backoffs {
		if now.After(b.until) {
			delete(e.backoffs, other)
		}
	}
	e.backoffs[owner] = backoff{until: now.Add(cooldown), why: why}
}

// backingOff reports whether the object must leave Headscale alone for now.
func (e *Enroller) backingOff(owner plan.Ref, out *Outcome) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	b := e.backoffs[owner]
	if left := time.Until(b.until); left > 0 {
		out.Problem = b.why
		out.Again = left
		return true
	}
	return false
}

// ignoreReports doubles the time for which an agent's reports are ignored. Each look at
// Headscale counts against the concurrency limit, and a tenant can ask for any number.
func (e *Enroller) ignoreReports(owner plan.Ref, registration string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	wait := cooldown
	maps.DeleteFunc(e.reportBackoffs, func(_ plan.Ref, d reportBackoff) bool {
		return now.Sub(d.until) > maxReportBackoff
	})
	if last := e.reportBackoffs[owner]; last.registration == registration {
		wait = min(2*last.wait, maxReportBackoff)
	}
	e.reportBackoffs[owner] = reportBackoff{registration: registration, wait: wait, until: now.Add(wait)}
}

func (e *Enroller) ignoresReports(owner plan.Ref, registration string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.reportBackoffs[owner].registration == registration && time.Now().Before(e.reportBackoffs[owner].until)
}
