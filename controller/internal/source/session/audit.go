package session

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// A policyWrite replaces one policy with another.
type policyWrite struct {
	// before is nil if it could not be understood.
	before, after *policy.Document
}

// log says what the write has added and taken away, one line for each change.
func (w *policyWrite) log(ctx context.Context) {
	logger := log.FromContext(ctx).WithValues("hash", w.after.Hash())
	before := w.before
	if before == nil {
		logger.Info("the replaced policy could not be understood, so all of the new one counts as added")
		before, _ = policy.Parse([]byte(`{"grants": []}`)) // It is valid, and allows nothing.
	}
	changes := policy.Diff(before, w.after)
	added := 0
	for _, change := range changes {
		if change.Added {
			added++
		}
	}
	logger.Info("wrote the policy", "added", added, "removed", len(changes)-added)
	for _, change := range changes {
		line := logger.WithValues("block", change.Block)
		if change.Src != nil {
			line = line.WithValues("src", change.Src, "dst", change.Dst, "on", change.On)
		}
		if change.Terms != "" {
			line = line.WithValues("terms", change.Terms)
		}
		if change.Key != "" {
			line = line.WithValues("key", change.Key)
		}
		if change.Values != nil {
			line = line.WithValues("values", change.Values)
		}
		if change.Added {
			line.Info("added to the policy")
		} else {
			line.Info("removed from the policy")
		}
	}
}

// logUnanswered logs a write that seemed to fail, once a reading shows that Headscale has stored it.
func (s *Session) logUnanswered(ctx context.Context) {
	if w := s.unanswered; w != nil && w.after.Equal(s.document) && !w.after.Equal(w.before) {
		s.unanswered = nil
		w.log(ctx)
	}
}
