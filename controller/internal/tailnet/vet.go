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

	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/controller/policy"
)

// retrial is how long a rejection stands while nothing of ours changes. It may
// have come from Headscale's own users or nodes.
const retrial = 5 * time.Minute

// A judgement is what Headscale was found to have against the render.
type judgement struct {
	// base is its objection to the base, and omitted has what else it refuses in the base that is
	// used, with why. Both hold while the whole render and the nodes are as in grounds.
	base    string
	omitted map[policy.Omission]string
	grounds string
	// suspects were omitted on earlier grounds. Trying them apart shortens the next search.
	suspects map[policy.Omission]string
	// objects were rejected on top of the base onBase.
	objects map[plan.Ref]rejection
	onBase  string
	since   time.Time
	// heldHash is that of the last render that passed while its write was held.
	heldHash string
	// liveBase is the base of the last render that was live, and nil before the first.
	liveBase *policy.Document
}

type rejection struct {
	message string
	// entries are what the object adds when no other is left out.
	entries plan.PolicyEntries
}

func (j *judgement) messages() map[plan.Ref]string {
	messages := map[plan.Ref]string{}
	for ref, r := range j.objects {
		messages[ref] = r.message
	}
	return messages
}

func (j *judgement) omissions() []policy.Omission {
	return slices.SortedFunc(maps.Keys(j.omitted), func(a, b policy.Omission) int {
		return strings.Compare(a.String(), b.String())
	})
}

func (j *judgement) omit(what policy.Omission, why string) {
	if j.omitted == nil {
		j.omitted = map[policy.Omission]string{}
	}
	j.omitted[what] = why
}

// plan drops the rejections of what has changed, and plans under the others.
func (j *judgement) plan(input planner.Input) *plan.Result {
	result := new(judgement).without(input, nil, nil)
	grounds := ""
	if result.Policy != nil && result.Policy.Document != nil {
		grounds = result.Policy.Document.Hash() + result.Policy.Base.Hash() + population(input.View.Reading)
	}
	expired := time.Since(j.since) > retrial
	if expired {
		j.objects = nil
	}
	if expired || grounds != j.grounds {
		j.refuseBase("")
		j.grounds = grounds
	}
	if j.base != "" || len(j.omitted) > 0 {
		result = j.without(input, nil, nil)
	}
	if result.Policy == nil || result.Policy.Document == nil || result.Policy.Base.Hash() != j.onBase {
		j.objects = nil
		return result
	}
	maps.DeleteFunc(j.objects, func(_ plan.Ref, r rejection) bool { return !has(result.Policy.Entries, r.entries) })
	if len(j.objects) == 0 {
		return result
	}
	return j.without(input, j.messages(), nil)
}

// population changes when a name in a test may have gained its user or its first node, or lost them.
func population(reading *plan.Headscale) string {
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
func (j *judgement) refuseBase(objection string) {
	j.base = objection
	if len(j.omitted) > 0 {
		j.suspects = j.omitted
	}
	j.omitted = nil
}

func has(all []plan.PolicyEntries, entries plan.PolicyEntries) bool {
	return slices.ContainsFunc(all, func(other plan.PolicyEntries) bool {
		return other.Ref == entries.Ref && reflect.DeepEqual(other, entries)
	})
}

// without plans with the rejected objects left out, and the others as well.
func (j *judgement) without(input planner.Input, rejected map[plan.Ref]string, others []plan.PolicyEntries) *plan.Result {
	for _, entries := range others {
		rejected[entries.Ref] = "left out on trial"
	}
	input.Observed.BaseRejection = j.base
	input.Observed.Rejections = rejected
	input.Observed.Omissions = j.omissions()
	return plan.Plan(input.Objects, input.Observed, time.Now())
}

// vet returns a plan whose render Headscale accepts. It gets there by leaving
// out the tests, the objects, or else the base, that it objects to. With an
// error, the plan is as far as it got.
func (j *judgement) vet(ctx context.Context, api checker, input planner.Input, result *plan.Result) (*plan.Result, error) {
	t := &trial{judgement: j, api: api, input: input, refusals: map[string]int{}}
	for {
		objection := api.CheckPolicy(ctx, result.Policy.Document.Text())
		if !errors.Is(objection, headscale.ErrPolicyRejected) {
			return result, objection
		}
		t.rendered = result.Policy
		baseFault, err := t.blame(ctx, objection.Error())
		switch {
		case err != nil:
			return result, err
		case baseFault == "":
		case result.Policy.BaseProblem.Exists():
			return result, objection
		default:
			j.refuseBase(baseFault)
			j.objects = nil
		}
		j.since = time.Now()
		if result = j.without(input, j.messages(), nil); result.Policy.Document == nil {
			return result, objection
		}
	}
}
