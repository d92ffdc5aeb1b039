package proxy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

var (
	// ErrRefused is in the record of a request, connection or flow whose caller has no access.
	ErrRefused = errors.New("access is refused")
	// ErrAccessEnded is in the record of one that was cut because its caller lost access.
	ErrAccessEnded = errors.New("the caller's access has ended")

	errNotAllowed    = fmt.Errorf("%w: the caller is in none of the target's sets of callers", ErrRefused)
	errUnknownCaller = fmt.Errorf("%w: the tailnet does not say who the caller is", ErrRefused)
	errNotGranted    = fmt.Errorf("%w: the policy does not grant the caller this target", ErrRefused)
)

// IdentifyFunc says which node has a tailnet address, or returns nil if none is
// known to. Calls are concurrent, and should neither wait nor allocate. A nil
// IdentifyFunc knows no node.
type IdentifyFunc func(netip.Addr) *Caller

// rule says who may use a target. It names its sets of callers and does not hold
// them, so that what is still open on a removed target follows the newest sets.
type rule struct {
	// target is the name that a capability must have.
	target     string
	restricted bool
	// access is nil if the tailnet's policy alone decides who connects.
	access *envelope.Access
}

func ruleOf(t envelope.Target) rule {
	return rule{target: t.Name, restricted: t.Restricted, access: t.Access}
}

// callerSet is an [envelope.Callers] whose Users and Tags are sorted.
type callerSet envelope.Callers

// callerSets has an envelope's sets by name. It never changes once built.
type callerSets map[string]*callerSet

func newCallerSets(callers []envelope.Callers) callerSets {
	sets := make(callerSets, len(callers))
	for _, set := range callers {
		set.Users = slices.Sorted(slices.Values(set.Users))
		set.Tags = slices.Sorted(slices.Values(set.Tags))
		sets[set.Name] = new(callerSet(set))
	}
	return sets
}

// decide is the one decision of access, for every protocol. caller is nil unless
// address is a known node's own. Knowing the caller never takes access away.
func (s callerSets) decide(r rule, address netip.Addr, caller *Caller, now time.Time) error {
	switch {
	case r.access != nil && !s.contain(r.access.Allow, address, caller, now):
		return errNotAllowed
	case !r.restricted:
		return nil
	case r.access != nil && s.contain(r.access.RestrictedTo, address, caller, now):
		return nil
	case caller == nil:
		return errUnknownCaller
	case !slices.Contains(caller.exposes, r.target):
		return errNotGranted
	}
	return nil
}

// check is decide, and looks the caller up only if its address does not suffice.
func (s callerSets) check(r rule, address netip.Addr, identify IdentifyFunc, now time.Time) error {
	if s.decide(r, address, nil, now) == nil {
		return nil
	}
	return s.decide(r, address, identify.lookUp(address), now)
}

func (identify IdentifyFunc) lookUp(address netip.Addr) *Caller {
	if identify == nil || !address.IsValid() {
		return nil
	}
	return identify(address)
}

// contain reports whether one of the named sets has the caller. A set that does
// not exist has nobody.
func (s callerSets) contain(names []string, address netip.Addr, caller *Caller, now time.Time) bool {
	for _, name := range names {
		set := s[name]
		if set != nil && !(*envelope.Callers)(set).Expired(now) && (set.hasAddress(address) || set.hasNode(caller)) {
			return true
		}
	}
	return false
}

func (s *callerSet) hasAddress(address netip.Addr) bool {
	return slices.ContainsFunc(s.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

func (s *callerSet) hasNode(caller *Caller) bool {
	switch {
	case caller == nil:
		return false
	case len(caller.tags) == 0:
		return s.AnyUser || inSorted(s.Users, caller.user)
	default:
		return s.AnyTag || slices.ContainsFunc(caller.tags, func(tag string) bool { return inSorted(s.Tags, tag) })
	}
}

func inSorted[T uint64 | string](sorted []T, value T) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found
}
