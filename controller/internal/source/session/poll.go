package session

import (
	"context"
	"errors"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

const (
	// minPollGap bounds how often readings that were asked for are made.
	minPollGap = 500 * time.Millisecond
	// RetryGap bounds the wait after a failure, however slow the polling.
	RetryGap = 5 * time.Second
	// preflightInterval is how long the outcome of the preflight is relied on.
	preflightInterval = 5 * time.Minute
	// messageInterval is how long the text of an outage stays. Later ones often
	// differ in no more than a port number, and each goes into many statuses.
	messageInterval = time.Minute
)

// UntilPoll says how long it is until the next reading is due. failing means that a write has failed.
func (s *Session) UntilPoll(failing bool) time.Duration {
	gap := s.PollInterval
	switch {
	case s.Headscale.RefreshWanted(s.tailnet.Name, s.pollStarted):
		gap = min(gap, minPollGap)
	case s.snapshot.Problem.Exists() || failing:
		gap = min(gap, RetryGap)
	}
	return time.Until(s.pollEnded.Add(gap))
}

// PolledSince reports whether a poll has begun since that time.
func (s *Session) PolledSince(t time.Time) bool { return !t.After(s.pollStarted) }

// Refresh asks for a reading ahead of the next poll.
func (s *Session) Refresh() { s.Headscale.Refresh(s.tailnet.Name) }

// Poll takes a reading and publishes it, or else why there is none. It returns
// an error if it is to be called again.
func (s *Session) Poll(ctx context.Context) error {
	s.pollStarted = time.Now()
	if s.unusable {
		s.pollEnded = time.Now()
		return nil
	}
	hadKey := s.key != nil
	err := s.read(ctx)
	if hadKey && errors.Is(err, headscale.ErrUnauthorized) {
		// The key was revoked. This starts over from the bootstrap key.
		s.key = nil
		err = s.read(ctx)
	}
	if err != nil {
		_, fromHeadscale := errors.AsType[*headscale.Error](err)
		// A deletion must not take a brief failure of Kubernetes to mean that there is no key.
		if kube.Raced(err) || ctx.Err() != nil || s.deleting() && !fromHeadscale && !errors.Is(err, errNoKey) {
			return err
		}
		s.fail(s.explain(err))
	}
	s.pollEnded = time.Now()
	return nil
}

// explain turns a failure of Headscale, or to get a key for it, into a Problem.
func (s *Session) explain(err error) plan.Problem {
	if _, fromHeadscale := errors.AsType[*headscale.Error](err); fromHeadscale {
		return condition.Becausef(v1alpha1.ReasonAPIUnreachable, "Headscale at %s: %v", s.endpoint.apiURL, err)
	}
	return condition.Because(v1alpha1.ReasonNoAPIKey, err.Error())
}

// fail publishes that Headscale can't be used. The last reading stays.
func (s *Session) fail(why plan.Problem) {
	if s.snapshot.Problem.Reason != why.Reason || why.Reason != v1alpha1.ReasonAPIUnreachable ||
		time.Since(s.problemAt) > messageInterval {
		s.snapshot.Problem = why
		s.problemAt = time.Now()
	}
	if s.snapshot.Reading != nil {
		stale := *s.snapshot.Reading
		stale.Stale = true
		s.snapshot.Reading = &stale
	}
	// What comes back may be another version.
	s.probedAt = time.Time{}
	s.publish()
}

func (s *Session) read(ctx context.Context) error {
	if err := s.ensureKey(ctx); err != nil {
		return err
	}
	started := time.Now()
	nodes, err := s.Client().Nodes(ctx)
	if err != nil {
		return err
	}
	users, err := s.Client().Users(ctx)
	if err != nil {
		return err
	}
	if err := s.readPolicy(ctx); err != nil {
		return err
	}
	s.preflight(ctx)
	// policy/check and grants both came with 0.29.
	old := !s.canCheck && !s.probeFailure.Exists()
	s.snapshot.Reading = &plan.Headscale{
		Nodes: nodes, Users: users, Policy: s.document, ReadOnly: s.live.FileMode || old, LacksGrants: old,
	}
	s.snapshot.Problem = plan.Problem{}
	s.snapshot.Client = s.Client()
	s.snapshot.ReadAt = started
	s.publish()
	return nil
}

// readPolicy leaves the document nil if there is no telling what the policy says.
func (s *Session) readPolicy(ctx context.Context) error {
	live, err := s.Client().Policy(ctx)
	switch {
	case errors.Is(err, headscale.ErrFileMode):
		s.live = headscale.Policy{FileMode: true}
		s.document = nil
		return nil
	case err != nil:
		return err
	case s.document == nil || live.Text != s.live.Text:
		// One that we can't parse is unknown, which keeps keys from being minted.
		s.document, _ = policy.ParseLive(live.Text)
	}
	s.live = live
	s.logUnanswered(ctx)
	return nil
}

// LivePolicy returns the policy's text as it was last read or written, and what could be parsed of it.
func (s *Session) LivePolicy() (string, *policy.Document) { return s.live.Text, s.document }

// RereadPolicy is for just before a write, when the last reading may be seconds old.
func (s *Session) RereadPolicy(ctx context.Context) error {
	if err := s.readPolicy(ctx); err != nil {
		return err
	}
	if s.live.FileMode {
		return headscale.ErrFileMode
	}
	s.publishPolicy()
	return nil
}

// WritePolicy stores a text that says what the document says. It publishes that without waiting for a
// poll, since agents are waiting for their tags.
func (s *Session) WritePolicy(ctx context.Context, text string, document *policy.Document) error {
	s.unanswered = &policyWrite{before: s.document, after: document}
	if err := s.Client().SetPolicy(ctx, text); err != nil {
		return err
	}
	s.unanswered.log(ctx)
	s.unanswered = nil
	s.live.Text = text
	s.document = document
	s.publishPolicy()
	// The write has run the auto-approvers.
	s.Refresh()
	return nil
}

func (s *Session) publishPolicy() {
	reading := *s.snapshot.Reading
	reading.Policy = s.document
	s.snapshot.Reading = &reading
	s.publish()
}

// preflight finds out whether the server has policy/check.
func (s *Session) preflight(ctx context.Context) {
	if time.Since(s.probedAt) < preflightInterval {
		return
	}
	s.probeFailure = plan.Problem{}
	switch err := s.Client().CheckPolicy(ctx, "{}"); {
	case err == nil || errors.Is(err, headscale.ErrPolicyRejected):
		s.canCheck = true
		s.probedAt = time.Now()
	case errors.Is(err, headscale.ErrUnsupported):
		s.canCheck = false
		s.probedAt = time.Now()
	default:
		s.canCheck = false
		s.probeFailure = condition.Because(v1alpha1.ReasonProbeFailed, err.Error())
	}
}
