package session

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/metrics"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/tailnetstatus"
)

// A Session belongs to one Tailnet object, and is used by one goroutine at a time. All that it
// remembers can be found out again.
type Session struct {
	Cluster      *kube.Cluster
	Headscale    *headscalecache.Cache
	PollInterval time.Duration

	tailnet *v1alpha1.Tailnet
	// asked is the endpoint that the Tailnet last asked for.
	asked endpoint
	// unusable means that there is no way to asked. The connection is then the last one to its server, if any.
	unusable bool
	connection
}

// A connection is what is known of one endpoint.
type connection struct {
	endpoint endpoint
	// transport has no key.
	transport *headscale.Client
	snapshot  headscalecache.Snapshot
	problemAt time.Time

	pollStarted, pollEnded time.Time
	// key is nil until it was loaded and proved.
	key *workingKey
	// renewalFailure is why a key that still works was not renewed at renewalTried.
	renewalFailure error
	renewalTried   time.Time
	// live is the policy as Headscale last gave it, and document what could be parsed of it.
	live     headscale.Policy
	document *policy.Document
	// unanswered is the last write, unless Headscale has said that it is stored.
	unanswered *policyWrite
	// canCheck is whether the server has policy/check, as of probedAt.
	canCheck bool
	probedAt time.Time
	// probeFailure is set if the last preflight came to no answer.
	probeFailure plan.Problem
}

// endpoint is all that a connection's client is made from.
type endpoint struct {
	server, apiURL, ca string
	// bootstrap is in here so that correcting it is acted on at once.
	bootstrap v1alpha1.APISecretRef
}

// Connect follows the Tailnet's spec, and reports whether that has taken a new connection.
func (s *Session) Connect(ctx context.Context, tailnet *v1alpha1.Tailnet) (isNew bool, err error) {
	s.tailnet = tailnet
	spec := tailnet.Spec
	want := endpoint{server: spec.Server, apiURL: cmp.Or(spec.APIURL, spec.Server), bootstrap: spec.APISecretRef}
	want.ca, err = s.serverCA(ctx)
	if err != nil {
		return false, err
	}
	isNew = want != s.asked
	if isNew {
		s.open(want)
	}
	if s.unusable && s.transport != nil && s.deleting() {
		// The CA and the Secret with its copy have both gone, as when their namespace is deleted.
		s.unusable = false
		s.pollEnded = time.Time{}
	}
	return isNew, nil
}

// serverCA returns the bundle to verify Headscale by, or "" for the system's roots.
func (s *Session) serverCA(ctx context.Context) (string, error) {
	ref := s.tailnet.Spec.CAConfigMapRef
	if ref == nil {
		return "", nil
	}
	bundle := &corev1.ConfigMap{}
	err := client.IgnoreNotFound(s.Cluster.Get(ctx, s.Cluster.Own(ref.Name), bundle))
	ca := bundle.Data[ref.Key]
	if err == nil && ca == "" && s.deleting() {
		// The CA is often deleted along with the Tailnet, whose nodes are still to be removed.
		ca, err = s.storedCA(ctx)
	}
	// Text that is no certificate, so that a missing bundle never means the system's roots.
	return cmp.Or(ca, "missing"), err
}

func (s *Session) open(want endpoint) {
	transport, err := headscale.New(headscale.Config{
		URL:     want.apiURL,
		CAPEM:   []byte(want.ca),
		Observe: metrics.ObserveHeadscale,
	})
	s.asked = want
	s.unusable = err != nil
	if err == nil || s.endpoint.server != want.server {
		s.Close()
		snapshot := s.Headscale.Get(s.tailnet.Name).Of(want.server)
		snapshot.Server = want.server
		s.connection = connection{endpoint: want, transport: transport, snapshot: snapshot}
	}
	switch ref := s.tailnet.Spec.CAConfigMapRef; {
	case err == nil:
	case ref == nil:
		s.fail(condition.Because(v1alpha1.ReasonInvalidSpec, err.Error()))
	default:
		s.fail(condition.Becausef(v1alpha1.ReasonServerCAMissing,
			"spec.caConfigMapRef: the ConfigMap %s, key %s, is missing or unusable: %v",
			s.Cluster.Own(ref.Name), ref.Key, err))
	}
}

// Close ends the idle connections to Headscale.
func (s *Session) Close() {
	if s.transport != nil {
		s.transport.Close()
	}
}

func (s *Session) deleting() bool { return s.tailnet.DeletionTimestamp != nil }

// Server is the spec.server that the session is with.
func (s *Session) Server() string { return s.endpoint.server }

// Address identifies the server together with the URL of its API.
func (s *Session) Address() string { return s.endpoint.server + " " + s.endpoint.apiURL }

// Client may be called only while the snapshot has no Problem.
func (s *Session) Client() *headscale.Client { return s.transport.WithKey(s.key.secret) }

// Snapshot returns what the session last read. It has no Version.
func (s *Session) Snapshot() headscalecache.Snapshot { return s.snapshot }

// Health says how well the server can be used.
func (s *Session) Health() tailnetstatus.Health {
	health := tailnetstatus.Health{
		APIURL:         s.endpoint.apiURL,
		Problem:        s.snapshot.Problem,
		RenewalFailure: s.renewalFailure,
		FileMode:       s.live.FileMode,
		CanCheck:       s.canCheck,
		ProbeFailure:   s.probeFailure,
	}
	if s.key != nil {
		health.KeyExpires = s.key.expires
	}
	return health
}

// SetFeedback publishes what the policy's writer has learnt.
func (s *Session) SetFeedback(feedback plan.Feedback) {
	s.snapshot.Feedback = feedback
	s.publish()
}

func (s *Session) publish() { s.Headscale.Publish(s.tailnet.Name, s.snapshot) }
