package tailnet

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/metrics"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
)

const (
	// preflightInterval is how long the outcome of the preflight is relied on.
	preflightInterval = 5 * time.Minute
	// messageInterval is how long the text of an outage stays. Later ones often
	// differ in no more than a port number, and each goes into many statuses.
	messageInterval = time.Minute
)

// A session is what is remembered of one Headscale between passes. All of it can
// be found out again.
type session struct {
	endpoint endpoint
	// transport has no key, and is nil if the endpoint is unusable.
	transport *headscale.Client
	// lastUsable is set in place of transport, if there was such a session.
	lastUsable *session
	view       headscalecache.View
	problemAt  time.Time

	pollStarted, pollEnded time.Time
	// key is nil until it was loaded and proved.
	key *workingKey
	// renewalFailure is why a key that still works was not renewed at renewalTried.
	renewalFailure error
	renewalTried   time.Time
	// live is the policy as Headscale last gave it.
	live headscale.Policy
	// canCheck is whether the server has policy/check, as of probedAt.
	canCheck bool
	probedAt time.Time
	// probeFailure is set if the last preflight came to no answer.
	probeFailure plan.Problem

	// throttledUntil is the earliest time for the next pass.
	throttledUntil time.Time
	rejections     rejections
	// writeFailure is that of the last attempt to write writeHash, at writeTried.
	writeFailure plan.Problem
	writeHash    string
	writeTried   time.Time
	// appliedHash and appliedAt cover for a status write that was lost.
	appliedHash string
	appliedAt   time.Time
	writerState
	// approvedAt is the time of the reading whose approvals were last made.
	approvedAt time.Time
}

// endpoint is all that a session's client is made from.
type endpoint struct {
	uid                types.UID
	server, apiURL, ca string
	// bootstrap is in here so that correcting it is acted on at once.
	bootstrap v1alpha1.APISecretRef
}

func (s *session) close() {
	if s.transport != nil {
		s.transport.Close()
	} else if s.lastUsable != nil {
		s.lastUsable.close()
	}
}

// connect gives the pass its session, a new one if the endpoint has changed.
func (p *pass) connect(ctx context.Context) error {
	spec := p.object.Spec
	want := endpoint{
		uid:       p.object.UID,
		server:    spec.Server,
		apiURL:    cmp.Or(spec.APIURL, spec.Server),
		bootstrap: spec.APISecretRef,
	}
	var err error
	want.ca, err = p.serverCA(ctx)
	if err != nil {
		return err
	}
	p.mu.Lock()
	last := p.sessions[p.object.Name]
	p.mu.Unlock()
	p.session = last
	if last == nil || last.endpoint != want {
		p.leaveServer(ctx, last)
		p.startSession(want, last)
	}
	if usable := p.lastUsable; usable != nil && p.deleting() {
		// The CA and the Secret with its copy have both gone, as when their namespace is deleted.
		p.session = usable
		if p.Views.Get(p.object.Name).Problem != usable.view.Problem {
			p.Views.Publish(p.object.Name, usable.view)
		}
	}
	return nil
}

// serverCA returns the bundle to verify Headscale by, or "" for the system's roots.
func (p *pass) serverCA(ctx context.Context) (string, error) {
	ref := p.object.Spec.CAConfigMapRef
	if ref == nil {
		return "", nil
	}
	bundle := &corev1.ConfigMap{}
	err := client.IgnoreNotFound(p.Cluster.Get(ctx, p.own(ref.Name), bundle))
	ca := bundle.Data[ref.Key]
	if err == nil && ca == "" && p.deleting() {
		// The CA is often deleted along with the Tailnet, whose nodes are still to be removed.
		ca, err = p.storedCA(ctx)
	}
	// Text that is no certificate, so that a missing bundle never means the system's roots.
	return cmp.Or(ca, "missing"), err
}

func (p *pass) startSession(want endpoint, last *session) {
	spec := p.object.Spec
	p.session = &session{endpoint: want, view: p.Views.Get(p.object.Name).Of(spec.Server)}
	p.view.Server = spec.Server
	var err error
	p.transport, err = headscale.New(headscale.Config{
		URL:     want.apiURL,
		CAPEM:   []byte(want.ca),
		Observe: metrics.ObserveHeadscale,
	})
	if err != nil {
		problem := kube.Because(v1alpha1.ReasonInvalidSpec, err.Error())
		if ref := spec.CAConfigMapRef; ref != nil {
			problem = kube.Becausef(v1alpha1.ReasonServerCAMissing,
				"spec.caConfigMapRef: the ConfigMap %s, key %s, is missing or unusable: %v",
				p.own(ref.Name), ref.Key, err)
		}
		p.fail(problem)
		if last != nil && last.endpoint.uid == want.uid && last.endpoint.server == want.server {
			p.lastUsable = last.lastUsable
			if last.transport != nil {
				p.lastUsable = last
			}
		}
	}
	p.setSession(p.object.Name, p.session)
}

// poll takes a reading and publishes it, or else why there is none. It returns
// an error if the pass is to be run again.
func (p *pass) poll(ctx context.Context) error {
	p.pollStarted = time.Now()
	if p.transport == nil {
		p.pollEnded = time.Now()
		return nil
	}
	hadKey := p.key != nil
	err := p.read(ctx)
	if hadKey && errors.Is(err, headscale.ErrUnauthorized) {
		// The key was revoked. This starts over from the bootstrap key.
		p.key = nil
		err = p.read(ctx)
	}
	if err != nil {
		_, fromHeadscale := errors.AsType[*headscale.Error](err)
		// A deletion must not take a brief failure of Kubernetes to mean that there is no key.
		if kube.Raced(err) || ctx.Err() != nil || p.deleting() && !fromHeadscale && !errors.Is(err, errNoKey) {
			return err
		}
		p.fail(p.explain(err))
	}
	p.pollEnded = time.Now()
	return nil
}

// explain turns a failure of Headscale, or to get a key for it, into a Problem.
func (p *pass) explain(err error) plan.Problem {
	if _, fromHeadscale := errors.AsType[*headscale.Error](err); fromHeadscale {
		return kube.Becausef(v1alpha1.ReasonAPIUnreachable, "Headscale at %s: %v", p.endpoint.apiURL, err)
	}
	return kube.Because(v1alpha1.ReasonNoAPIKey, err.Error())
}

// fail publishes that Headscale can't be used. The last reading stays.
func (p *pass) fail(why plan.Problem) {
	if p.view.Problem.Reason != why.Reason || why.Reason != v1alpha1.ReasonAPIUnreachable ||
		time.Since(p.problemAt) > messageInterval {
		p.view.Problem = why
		p.problemAt = time.Now()
	}
	if p.view.Reading != nil {
		stale := *p.view.Reading
		stale.Stale = true
		p.view.Reading = &stale
	}
	// What comes back may be another version.
	p.probedAt = time.Time{}
	p.Views.Publish(p.object.Name, p.view)
}

func (p *pass) api() *headscale.Client { return p.transport.WithKey(p.key.secret) }

func (p *pass) read(ctx context.Context) error {
	if err := p.ensureKey(ctx); err != nil {
		return err
	}
	started := time.Now()
	nodes, err := p.api().Nodes(ctx)
	if err != nil {
		return err
	}
	users, err := p.api().Users(ctx)
	if err != nil {
		return err
	}
	document, err := p.readPolicy(ctx)
	if err != nil {
		return err
	}
	p.preflight(ctx)
	readOnly := p.live.FileMode || !p.canCheck && !p.probeFailure.Exists()
	p.view.Reading = &plan.Headscale{Nodes: nodes, Users: users, Policy: document, ReadOnly: readOnly}
	p.view.Problem = plan.Problem{}
	p.view.Client = p.api()
	p.view.ReadAt = started
	p.Views.Publish(p.object.Name, p.view)
	return nil
}

// readPolicy returns the live policy, or nil if there is no telling what it says.
func (p *pass) readPolicy(ctx context.Context) (*policy.Document, error) {
	live, err := p.api().Policy(ctx)
	if errors.Is(err, headscale.ErrFileMode) {
		p.live = headscale.Policy{FileMode: true}
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	p.live = live
	// One that we can't parse is unknown, which keeps keys from being minted.
	document, _ := policy.ParseLive(live.Text)
	return document, nil
}

// preflight finds out whether the server has policy/check.
func (p *pass) preflight(ctx context.Context) {
	if time.Since(p.probedAt) < preflightInterval {
		return
	}
	p.probeFailure = plan.Problem{}
	switch err := p.api().CheckPolicy(ctx, "{}"); {
	case err == nil || errors.Is(err, headscale.ErrPolicyRejected):
		p.canCheck = true
		p.probedAt = time.Now()
	case errors.Is(err, headscale.ErrUnsupported):
		p.canCheck = false
		p.probedAt = time.Now()
	default:
		p.canCheck = false
		p.probeFailure = kube.Because(v1alpha1.ReasonProbeFailed, err.Error())
	}
}
