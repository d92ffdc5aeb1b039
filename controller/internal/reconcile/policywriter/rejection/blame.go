package rejection

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// maxRefusals is how many of a namespace's ingresses are searched for before one write. Each search
// takes several calls, and everyone else's changes wait for it.
const maxRefusals = 3

// A search finds out what Headscale refuses the renders of one plan for.
type search struct {
	*Set
	api Checker
	// live is nil if it could not be parsed.
	live *policy.Document
	// rendered is the render that was refused last.
	rendered *plan.Policy
	// refusals counts the ingresses that were rejected, by namespace.
	refusals map[string]int
}

// blame adds to the rejections what the render is better without, or else returns the objection to
// its base.
func (s *search) blame(ctx context.Context, objection string) (baseFault string, err error) {
	document := s.rendered.Document
	if user, found := ambiguousUser(document, objection); found {
		s.omit(user, "it fits several of Headscale's users")
		return "", nil
	}
	if len(document.Assertions()) > 0 {
		toRules, err := objectionTo(ctx, s.api, document.Asserting())
		if err != nil {
			return "", err
		} else if toRules == "" {
			return s.blameTests(ctx, objection)
		}
		objection = toRules
	}
	if found, err := s.rejectCulprit(ctx, objection); found || err != nil {
		return "", err
	}
	return objection, nil
}

// blameTests is blame for a render whose rules are accepted. An assertion keeps out the object or the new
// base that breaks it. If neither does, it is omitted, or it would keep access from ending.
func (s *search) blameTests(ctx context.Context, objection string) (baseFault string, err error) {
	failures, err := failing(ctx, s.api, s.rendered.Document, s.searchGroups()...)
	if err != nil || len(failures) == 0 {
		return objection, err
	}
	known := len(s.omitted)
	rejected := len(s.objects)
	var broken []failure
	for _, f := range failures {
		stale, err := objectionTo(ctx, s.api, s.rendered.Document.DenyingAll().Asserting(f.AsDenial()))
		if err != nil {
			return "", err
		} else if stale == "" {
			broken = append(broken, f)
			continue
		}
		s.omit(policy.Omission{Assertion: f.Assertion}, "it can't be evaluated: "+stale)
		s.rejectByName(f.Assertion)
	}
	if len(s.objects) > rejected {
		return "", nil // The other failures may have been those objects' doing.
	}
	for _, f := range broken {
		if !f.Denies() {
			continue
		}
		if found, err := s.rejectCulprit(ctx, f.objection, f.Assertion); found || err != nil {
			return "", err
		}
	}
	for _, f := range broken {
		if inherited, err := s.failsOnLiveBase(ctx, f.Assertion); err != nil || !inherited {
			return f.objection, err
		}
		s.omit(policy.Omission{Assertion: f.Assertion}, "it no longer holds: "+f.objection)
	}
	if len(s.omitted) == known {
		return objection, nil
	}
	return "", nil
}

// rejectByName rejects the objects that spell out what an assertion denies. Headscale would tell
// only once the nodes were there, and had been let in.
func (s *search) rejectByName(a policy.Assertion) {
	if !s.rendered.Document.Breaks(a) {
		return
	}
	names := s.rendered.Base.DenyingAll()
	messages := map[plan.Ref]string{}
	for _, entries := range s.rendered.Entries {
		if alone, err := policy.Render(names, entries.Additions); err == nil && alone.Breaks(a) {
			messages[entries.Ref] = "they break a test of the base policy, " + a.String()
		}
	}
	s.rejectAll(messages)
}

// searchGroups returns the render's assertions: each of the suspects alone, and the others together.
func (s *search) searchGroups() [][]policy.Assertion {
	groups := [][]policy.Assertion{nil}
	for _, a := range s.rendered.Document.Assertions() {
		if _, suspect := s.suspects[policy.Omission{Assertion: a}]; suspect {
			groups = append(groups, []policy.Assertion{a})
		} else {
			groups[0] = append(groups[0], a)
		}
	}
	return groups
}

// failsOnLiveBase reports whether a failing assertion has held before, and would fail as well had
// the base not been edited since. Objects have gone then, or nodes have changed.
func (s *search) failsOnLiveBase(ctx context.Context, a policy.Assertion) (bool, error) {
	switch {
	case s.LiveBase == nil || !slices.Contains(s.LiveBase.Assertions(), a):
		return false, nil
	case s.LiveBase.Hash() == s.rendered.Base.Hash():
		return true, nil
	}
	unedited := &Set{WrittenBase: s.LiveBase, base: "left out on trial", omitted: s.omitted}
	var objects []plan.PolicyEntries
	if a.Denies() {
		objects = s.rendered.Entries
	}
	document := unedited.without(s.rendered, s.messages(), objects).Document
	if document == nil {
		return false, nil
	}
	objection, err := objectionTo(ctx, s.api, document.Asserting(a))
	return objection != "", err
}

// isLive reports whether the live policy, which may be nil, has all the entries.
func isLive(live *policy.Document, entries plan.PolicyEntries) bool {
	if live == nil {
		return false
	}
	with, err := policy.Render(live, entries.Additions)
	return err == nil && with.Hash() == live.Hash()
}

// rejectCulprit rejects an object that the render, held to just these assertions, is better without.
// It finds none if the fault is the base's. Objects whose entries are live are suspected last.
func (s *search) rejectCulprit(ctx context.Context, objection string, assertions ...policy.Assertion) (bool, error) {
	all := s.rendered.Entries
	changed := slices.DeleteFunc(slices.Clone(all), func(entries plan.PolicyEntries) bool {
		return isLive(s.live, entries)
	})
	objectionWithout := func(leftOut []plan.PolicyEntries) (string, error) {
		document := s.without(s.rendered, s.messages(), leftOut).Document
		if document == nil {
			return objection, nil
		}
		return objectionTo(ctx, s.api, document.Asserting(assertions...))
	}
	sameLength := func(a, b []plan.PolicyEntries) bool { return len(a) == len(b) }
	for _, suspects := range slices.CompactFunc([][]plan.PolicyEntries{changed, all}, sameLength) {
		if len(suspects) == 0 {
			continue
		}
		if remaining, err := objectionWithout(suspects); err != nil {
			return false, err
		} else if remaining != "" {
			continue
		}
		// The render is accepted with the first good suspects, and refused with the first bad.
		good, bad := 0, len(suspects)
		for bad-good > 1 {
			middle := (good + bad) / 2
			switch remaining, err := objectionWithout(suspects[middle:]); {
			case err != nil:
				return false, err
			case remaining == "":
				good = middle
			default:
				bad = middle
				objection = remaining
			}
		}
		s.reject(suspects[good].Ref, objection, changed)
		return true, nil
	}
	return false, nil
}

// reject leaves out the culprit. If it is one too many of its namespace, that namespace's other
// changed ingresses wait with it.
func (s *search) reject(culprit plan.Ref, objection string, changed []plan.PolicyEntries) {
	messages := map[plan.Ref]string{}
	if culprit.Kind == v1alpha1.KindTailnetIngress {
		s.refusals[culprit.Namespace]++
	}
	for _, entries := range changed {
		ref := entries.Ref
		if ref.Kind == culprit.Kind && ref.Namespace == culprit.Namespace && s.refusals[ref.Namespace] >= maxRefusals {
			messages[ref] = fmt.Sprintf("it refuses %d other ingresses of this namespace, such as %s, so this one "+
				"was not tried; correct those first", maxRefusals, culprit.Name)
		}
	}
	messages[culprit] = objection
	s.rejectAll(messages)
}

func (s *search) rejectAll(messages map[plan.Ref]string) {
	if s.objects == nil {
		s.objects = map[plan.Ref]rejection{}
	}
	for _, entries := range s.without(s.rendered, nil, nil).Entries {
		if message, rejected := messages[entries.Ref]; rejected {
			s.objects[entries.Ref] = rejection{message: message, entries: entries}
		}
	}
	s.onBase = s.rendered.Base.Hash()
}
