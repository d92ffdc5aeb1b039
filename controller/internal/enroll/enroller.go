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
	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/poller"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// cooldown follows a failure, or a suspicion that came to nothing.
	cooldown = 5 * time.Second
	// maxDoubt is the longest for which an agent is not believed.
	maxDoubt = 5 * time.Minute
)

// Enroller serves all ingresses and egresses. One object is served by one
// goroutine at a time.
type Enroller struct {
	cluster *kube.Cluster
	views   *headscalecache.Views
	wake    func(plan.Ref)

	mu      sync.Mutex
	turns   map[string]*turns
	resting map[plan.Ref]rest
	doubts  map[plan.Ref]doubt
}

// A doubt is an agent's word that Headscale did not bear out.
type doubt struct {
	registration string
	wait         time.Duration
	until        time.Time
}

type rest struct {
	until time.Time
	why   plan.Problem
}

// New returns an Enroller, which calls wake for a replica whose turn has come.
func New(cluster *kube.Cluster, views *headscalecache.Views, wake func(plan.Ref)) *Enroller {
	return &Enroller{cluster: cluster, views: views, wake: wake, turns: map[string]*turns{}, resting: map[plan.Ref]rest{}, doubts: map[plan.Ref]doubt{}}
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
	// Queued means that it waits only for its turn to get a key.
	Queued bool
	// Registration is empty while there is neither a key nor a node.
	Registration string
	// KeyPrefix names the key that the agent should have.
	KeyPrefix string
	// Node is the agent's node, once it has joined and until it is seen to be lost.
	Node *Node
	// Replaced means that the node's last life has just been ended.
	Replaced bool
}

// Ensure does what is due for an agent, once Release has dealt with what it
// may not keep. In the steady state that takes no call to Headscale and no write.
func (e *Enroller) Ensure(ctx context.Context, request Request) (Outcome, error) {
	a, tailnet := request.Agent, request.Tailnet
	record, err := e.load(ctx, e.cluster, a.Ref)
	if err != nil {
		return Outcome{}, err
	}
	if record == nil {
		record = &Record{Owner: a.Ref, Tailnet: tailnet.Name, Server: tailnet.Spec.Server, Tag: request.Tag}
	} else if !record.isFor(Holding{tailnet.Name, tailnet.Spec.Server, request.Tag}) {
		return Outcome{}, kube.ErrStale
	}
	record.Server = tailnet.Spec.Server
	record.Hostname = a.Hostname
	record.Names = request.Names
	s := &session{Enroller: e, Request: request, record: record, view: e.views.Get(tailnet.Name).Of(tailnet.Spec.Server)}
	if err := s.run(ctx); err != nil {
		if s.outcome.Problem = e.failed(a.Ref, err); !s.outcome.Problem.Exists() {
			return Outcome{}, err
		}
		s.outcome.Again = cooldown
	}
	return s.result(), nil
}

// A session is one call of Ensure.
type session struct {
	*Enroller
	Request
	record  *Record
	view    headscalecache.View
	outcome Outcome
}

func (s *session) ephemeral() bool { return s.Agent.Workload.Envelope.Node.Ephemeral }

func (s *session) says() envelope.NodeStatus {
	if s.Report.Status == nil {
		return envelope.NodeStatus{}
	}
	return s.Report.Status.Node
}

func (s *session) facts(ctx context.Context, reader client.Reader, nodes []headscale.Node) (facts, error) {
	secret := &corev1.Secret{}
	err := reader.Get(ctx, client.ObjectKey{Namespace: s.Agent.Ref.Namespace, Name: s.Agent.Workload.KeySecret}, secret)
	return facts{nodes: nodes, secret: string(secret.Data[plan.AuthKeyEntry(s.record.Registration)]), agent: s.says(), now: time.Now()}, client.IgnoreNotFound(err)
}

func (s *session) run(ctx context.Context) error {
	if s.view.Reading == nil {
		s.outcome.Problem = s.view.Problem
		return nil
	}
	seen, err := s.facts(ctx, s.cluster, s.view.Nodes())
	if err != nil {
		return err
	}
	if s.record.assess(s.ephemeral(), seen) == replace {
		// The cache may not have seen the key delivered, and asking Headscale costs more.
		if seen, err = s.facts(ctx, s.cluster.Live, seen.nodes); err != nil {
			return err
		}
	}
	switch verdict := s.record.assess(s.ephemeral(), seen); {
	case verdict == keep:
		s.record.adopt(seen.nodes, seen.now)
		return s.save(ctx, s.record)
	case s.view.Problem.Exists():
		s.outcome.Problem = s.view.Problem
		return nil
	case verdict != mint && s.view.ReadAt.Before(s.Report.Since):
		// The usual case: the node has joined since the last reading.
		s.views.Refresh(s.Tailnet.Name)
		s.outcome.Again = time.Second
		return nil
	case s.rests(s.Agent.Ref, &s.outcome):
		return nil
	case verdict == mint:
		return s.mint(ctx)
	case verdict == replaceIfKeySpent && s.inDoubt(s.Agent.Ref, s.record.Registration):
		return nil
	}
	if err := s.replace(ctx); err != nil || s.record.Registration != "" || s.outcome.Again > 0 {
		return err
	}
	return s.mint(ctx)
}

func (s *session) result() Outcome {
	out, r := s.outcome, s.record
	if out.Registration = r.Registration; len(r.Keys) > 0 {
		key := r.Keys[len(r.Keys)-1]
		out.KeyPrefix = key.Prefix
		if due := time.Until(key.Renew); s.ephemeral() && due > 0 {
			out.Again = cmp.Or(out.Again, due)
		}
	}
	working := r.working(s.view.Nodes(), time.Now())
	for i, node := range r.Nodes {
		lost := s.view.Reading != nil && !slices.ContainsFunc(working, func(n headscale.Node) bool { return n.ID == node.ID })
		// An egress's earlier Pods may have left nodes that are about to go.
		if !lost && (!s.ephemeral() || node.ID == s.says().ID) {
			out.Node = &r.Nodes[i]
		}
	}
	return out
}

// failed turns Headscale's error into a Problem, and rests the object. It
// returns none for any other error.
func (e *Enroller) failed(owner plan.Ref, err error) plan.Problem {
	if _, ok := errors.AsType[*headscale.Error](err); !ok {
		return plan.Problem{}
	}
	problem := headscalecache.Unreachable(err)
	e.rest(owner, problem)
	return problem
}

func (e *Enroller) rest(owner plan.Ref, why plan.Problem) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for other, r := range e.resting {
		if now.After(r.until) {
			delete(e.resting, other)
		}
	}
	e.resting[owner] = rest{until: now.Add(cooldown), why: why}
}

// rests reports whether the object must leave Headscale alone for now.
func (e *Enroller) rests(owner plan.Ref, out *Outcome) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.resting[owner]
	if left := time.Until(r.until); left > 0 {
		out.Problem, out.Again = r.why, left
		return true
	}
	return false
}

// doubted doubles the time for which an agent is not believed. Each look at
// Headscale takes a turn from others, and a tenant can ask for any number.
func (e *Enroller) doubted(owner plan.Ref, registration string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now, wait := time.Now(), cooldown
	maps.DeleteFunc(e.doubts, func(_ plan.Ref, d doubt) bool { return now.Sub(d.until) > maxDoubt })
	if last := e.doubts[owner]; last.registration == registration {
		wait = min(2*last.wait, maxDoubt)
	}
	e.doubts[owner] = doubt{registration: registration, wait: wait, until: now.Add(wait)}
}

func (e *Enroller) inDoubt(owner plan.Ref, registration string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.doubts[owner].registration == registration && time.Now().Before(e.doubts[owner].until)
}
