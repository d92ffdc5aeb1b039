package access

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
	"unique"

	"github.com/tailmoor/tailmoor/envelope"
)

var (
	// ErrRefused is in the record of a request, connection or flow whose caller has no access.
	ErrRefused = errors.New("access is refused")
	// ErrEnded is in the record of one that was cut because its caller lost access.
	ErrEnded = errors.New("the caller's access has ended")

	errNotAllowed    = fmt.Errorf("%w: the caller is in none of the target's sets of callers", ErrRefused)
	errUnknownCaller = fmt.Errorf("%w: the tailnet does not say who the caller is", ErrRefused)
	errNotGranted    = fmt.Errorf("%w: the policy does not grant the caller this target", ErrRefused)
)

// IdentifyFunc says which node has a tailnet address, or returns nil if none is
// known to. Calls are concurrent, and should neither wait nor allocate. A nil
// IdentifyFunc knows no node.
type IdentifyFunc func(netip.Addr) *Caller

// Rule says who may use a route. It names its sets of callers and does not hold
// them, so that what is still open on a removed route follows the newest sets.
type Rule struct {
	// target is the name that a capability must have.
	target     string
	restricted bool
	// access is nil if the tailnet's policy alone decides who connects.
	access *envelope.Access
	// port is the one that the caller connected to.
	port uint16
	// host is the name that the caller asked for, if the protocol has one.
	host string
	// route is its ID. It and origin are for the [Trail].
	route  string
	origin unique.Handle[origin]
}

// On returns the rule for a caller on that port, who asks for that host. Without these, the sets that name ports or
// hosts have nobody.
func (r Rule) On(port uint16, host string) Rule {
	r.port = port
	r.host = host
	return r
}

// Place returns what [Rule.On] was given.
func (r Rule) Place() (host string, port uint16) { return r.host, r.port }

// RuleOf returns the rule of a route.
func RuleOf(r *envelope.Route) Rule {
	return Rule{
		target: r.TargetName(), restricted: r.Restricted, access: r.Access,
		route: r.ID, origin: unique.Make(origin{target: r.TargetName(), source: r.Source}),
	}
}

// callerSet is an [envelope.Callers] whose Users and Tags are sorted.
type callerSet envelope.Callers

// Sets has an envelope's sets by name. It never changes once built.
type Sets map[string]*callerSet

// NewSets indexes the sets of callers of a valid envelope.
func NewSets(callers []envelope.Callers) Sets {
	sets := make(Sets, len(callers))
	for _, set := range callers {
		set.Users = slices.Sorted(slices.Values(set.Users))
		set.Tags = slices.Sorted(slices.Values(set.Tags))
		sets[set.Name] = new(callerSet(set))
	}
	return sets
}

// decide is the one decision of access, for every protocol. caller is nil unless
// address is a known node's own. Knowing the caller never takes access away.
func (s Sets) decide(r Rule, address netip.Addr, caller *Caller, now time.Time) error {
	switch {
	case r.access != nil && !s.contain(r.access.Allow, &r, address, caller, now):
		return errNotAllowed
	case !r.restricted:
		return nil
	case r.access != nil && s.contain(r.access.RestrictedTo, &r, address, caller, now):
		return nil
	case caller == nil:
		return errUnknownCaller
	case !slices.Contains(caller.exposes, r.target):
		return errNotGranted
	}
	return nil
}

// Check is decide, and looks the caller up only if its address does not suffice.
func (s Sets) Check(r Rule, address netip.Addr, identify IdentifyFunc, now time.Time) error {
	if s.decide(r, address, nil, now) == nil {
		return nil
	}
	return s.decide(r, address, identify.lookUp(address), now)
}

// Identify is Check for a target that tells its backend who the caller is, and so
// refuses an unknown one.
func (s Sets) Identify(r Rule, address netip.Addr, identify IdentifyFunc, now time.Time) (*Caller, error) {
	caller := identify.lookUp(address)
	if caller == nil {
		return nil, errUnknownCaller
	}
	return caller, s.decide(r, address, caller, now)
}

// Limited reports whether the route names the sets of callers that it allows.
func (r Rule) Limited() bool { return r.access != nil }

func (identify IdentifyFunc) lookUp(address netip.Addr) *Caller {
	if identify == nil || !address.IsValid() {
		return nil
	}
	return identify(address)
}

// contain reports whether one of the named sets has the caller. A set that does
// not exist has nobody.
func (s Sets) contain(names []string, r *Rule, address netip.Addr, caller *Caller, now time.Time) bool {
	for _, name := range names {
		set := s[name]
		if set == nil || (*envelope.Callers)(set).Expired(now) || !set.countsFor(r) {
			continue
		}
		if set.hasAddress(address) || set.hasNode(caller) || s.contain(set.Includes, r, address, caller, now) {
			return true
		}
	}
	return false
}

func (s *callerSet) countsFor(r *Rule) bool {
	set := (*envelope.Callers)(s)
	return set.HasPort(r.port) && set.HasHost(r.host)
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
