package tailnet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// retryInterval is how long a rejection stands while nothing of ours changes. It may
// have come from Headscale's own users or nodes.
const retryInterval = 5 * time.Minute

// rejections are what Headscale was found to have against the render.
type rejections struct {
	// base is its objection to the base, and omitted has what else it refuses in the base that is
	// used, with why. Both hold while the whole render and the nodes are as in inputs.
	base    string
	omitted map[policy.Omission]string
	inputs  string
	// suspects were omitted for earlier inputs. Trying them apart shortens the next search.
	suspects map[policy.Omission]string
	// objects were rejected on top of the base onBase.
	objects map[plan.Ref]rejection
	onBase  string
	since   time.Time
	// heldHash is that of the last render that was accepted while its write was held.
	heldHash string
	// liveBase is the base of the last render that was live, and nil before the first.
	liveBase *policy.Document
}

type rejection struct {
	message string
	// entries are what the object adds when no other is left out.
	entries plan.PolicyEntries
}

func (r *rejections) messages() map[plan.Ref]string {
	messages := map[plan.Ref]string{}
	for ref, object := range r.objects {
		messages[ref] = object.message
	}
	return messages
}

func (r *rejections) omissions() []policy.Omission {
	return slices.SortedFunc(maps.Keys(r.omitted), func(a, b policy.Omission) int {
		return strings.Compare(a.String(), b.String())
	})
}

func (r *rejections) omit(what policy.Omission, why string) {
	if r.omitted == nil {
		r.omitted = map[policy.Omission]string{}
	}
	r.omitted[what] = why
}

// plan drops the rejections of what has changed, and plans under the others.
func (r *rejections) plan(input planner.Input) *plan.Result {
	result := new(rejections).without(input, nil, nil)
	inputs := ""
	if result.Policy != nil && result.Policy.Document != nil {
		inputs = result.Policy.Document.Hash() + result.Policy.Base.Hash() + usersAndNodes(input.View.Reading)
	}
	expired := time.Since(r.since) > retryInterval
	if expired {
		r.objects = nil
	}
	if expired || inputs != r.inputs {
		r.refuseBase("")
		r.inputs = inputs
	}
	if r.base != "" || len(r.omitted) > 0 {
		result = r.without(input, nil, nil)
	}
	if result.Policy == nil || result.Policy.Document == nil || result.Policy.Base.Hash() != r.onBase {
		r.objects = nil
		return result
	}
	maps.DeleteFunc(r.objects, func(_ plan.Ref, object rejection) bool {
		return !has(result.Policy.Entries, object.entries)
	})
	if len(r.objects) == 0 {
		return result
	}
	return r.without(input, r.messages(), nil)
}

// usersAndNodes changes when a name in a test may have gained its user or its first node, or lost them.
func usersAndNodes(reading *plan.Headscale) string {
	if reading == nil {
		return ""
	}
	var names []string
	for _, node := range reading.Nodes {
		names = append(names, node.Tags...)
		if len(node.Tags) == 0 {
			names = append(names, node.ID)
		}
	}
	return fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(names))), reading.Users)
}

// refuseBase sets the objection to the base, which may be none. What was omitted is tried again.
func (r *rejections) refuseBase(objection string) {
	r.base = objection
	if len(r.omitted) > 0 {
		r.suspects = r.omitted
	}
	r.omitted = nil
}

func has(all []plan.PolicyEntries, entries plan.PolicyEntries) bool {
	return slices.ContainsFunc(all, func(other plan.PolicyEntries) bool {
		return other.Ref == entries.Ref && reflect.DeepEqual(other, entries)
	})
}

// without plans with the rejected objects left out, and the others as well.
func (r *rejections) without(
	input planner.Input, rejected map[plan.Ref]string, others []plan.PolicyEntries,
) *plan.Result {
	for _, entries := range others {
		rejected[entries.Ref] = "left out on trial"
	}
	input.Observed.BaseRejection = r.base
	input.Observed.Rejections = rejected
	input.Observed.Omissions = r.omissions()
	return plan.Plan(input.Objects, input.Observed, time.Now())
}

// validate returns a plan whose render Headscale accepts. It gets there by leaving
// out the tests, the objects, or else the base, that it objects to. With an
// error, the plan is as far as it got.
func (r *rejections) validate(
	ctx context.Context, api checker, input planner.Input, result *plan.Result,
) (*plan.Result, error) {
	s := &search{rejections: r, api: api, input: input, refusals: map[string]int{}}
	for {
		objection := api.CheckPolicy(ctx, result.Policy.Document.Text())
		if !errors.Is(objection, headscale.ErrPolicyRejected) {
			return result, objection
		}
		s.rendered = result.Policy
		baseFault, err := s.blame(ctx, objection.Error())
		switch {
		case err != nil:
			return result, err
		case baseFault == "":
		case result.Policy.BaseProblem.Exists():
			return result, objection
		default:
			r.refuseBase(baseFault)
			r.objects = nil
		}
		r.since = time.Now()
		result = r.without(input, r.messages(), nil)
		if result.Policy.Document == nil {
			return result, objection
		}
	}
}
