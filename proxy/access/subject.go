package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
)

// An ExplainedError is a refusal whose text the caller may be shown.
type ExplainedError string

func (e ExplainedError) Error() string { return string(e) }

// Is reports whether target is [ErrRefused].
func (ExplainedError) Is(target error) bool { return target == ErrRefused }

const (
	errNoLogin ExplainedError = "your user has no login for the Kubernetes API: " +
		"it is new, another user has the same one, or it cannot be a Kubernetes user's name"
	errNoGroup ExplainedError = "none of this node's tags is listed for the Kubernetes API"
)

// Subject is who a caller is to a Kubernetes API server. All its names start with [envelope.KubernetesPrefix].
type Subject struct {
	User   string
	Groups []string
}

// Subjects has the logins and groups of an envelope. It never changes once built.
type Subjects struct {
	logins map[uint64]string
	groups []*callerSet
}

// Subjects indexes the sets that have a login or a group.
func (s Sets) Subjects() Subjects {
	subjects := Subjects{logins: map[uint64]string{}}
	for _, set := range s {
		if set.Login != "" {
			subjects.logins[set.Users[0]] = set.Login
		}
		if set.Group != "" {
			subjects.groups = append(subjects.groups, set)
		}
	}
	slices.SortFunc(subjects.groups, func(a, b *callerSet) int { return strings.Compare(a.Group, b.Group) })
	return subjects
}

// Of says who a caller is, or why it is refused. caller is nil for an address behind a router.
func (s Subjects) Of(caller *Caller) (*Subject, error) {
	if caller == nil {
		return nil, errUnknownCaller
	}
	var groups []string
	for _, set := range s.groups {
		if set.hasNode(caller) {
			groups = append(groups, envelope.KubernetesPrefix+set.Group)
		}
	}
	name := s.logins[caller.user]
	if len(caller.tags) > 0 {
		name = strings.Join(slices.Sorted(slices.Values(caller.tags)), ",")
		if len(groups) == 0 {
			return nil, errNoGroup
		}
	}
	if !envelope.IsKubernetesName(name) {
		return nil, errNoLogin
	}
	return &Subject{User: envelope.KubernetesPrefix + name, Groups: groups}, nil
}

// Confirm says why the caller no longer has all that it had as was, or returns nil.
func (s Subjects) Confirm(was *Subject, caller *Caller) error {
	is, err := s.Of(caller)
	if err != nil {
		return err
	}
	if is.User != was.User {
		return fmt.Errorf("%w: the caller is no longer %s", ErrRefused, was.User)
	}
	for _, group := range was.Groups {
		if !slices.Contains(is.Groups, group) {
			return fmt.Errorf("%w: the caller has left %s", ErrRefused, group)
		}
	}
	return nil
}
