package node

import (
	"context"
	"errors"
	"strings"
	"time"

	"tailscale.com/ipn"
)

// RefusedError means that the control server answered, and does not let the
// node in with its identity or key. An outage is never one.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

// WaitJoined returns nil once the node has joined, a *RefusedError, or ctx's
// error. It tells progress of what holds the node up meanwhile.
func (n *Node) WaitJoined(ctx context.Context, progress func(message string)) error {
	var refusal error
	joined := false
	n.backend.WatchNotifications(ctx, ipn.NotifyInitialState, nil, func(event *ipn.Notify) bool {
		is := func(state ipn.State) bool { return event.State != nil && *event.State == state }
		switch {
		case is(ipn.Running):
			joined = true
		case is(ipn.NeedsMachineAuth):
			progress("the node waits for an administrator's approval")
		case is(ipn.NeedsLogin) && n.expired():
			refusal = &RefusedError{Reason: "the node has expired"}
		case event.BrowseToURL != nil:
			refusal = &RefusedError{Reason: "the control server asks for a new login"}
		case event.ErrMessage == nil:
		case n.cfg.AuthKey == "" || strings.Contains(*event.ErrMessage, "rate limited"):
			// An error says nothing against an identity. tsnet tries again.
			progress("the control server answers: " + n.redact(*event.ErrMessage))
		default:
			refusal = &RefusedError{Reason: n.redact(*event.ErrMessage)}
		}
		return !joined && refusal == nil
	})
	switch {
	case joined || refusal != nil:
		return refusal
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return errors.New("the node stopped reporting its state")
}

func (n *Node) expired() bool {
	netmap := n.backend.NetMapNoPeers()
	return netmap != nil && !netmap.SelfKeyExpiry().IsZero() && netmap.SelfKeyExpiry().Before(time.Now())
}

// LoggedOut reports whether a node that had joined needs a new login.
func (n *Node) LoggedOut() bool { return n.backend.State() == ipn.NeedsLogin }
