package tailnet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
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
	// base is its objection to the base, made when the whole render was whole.
	base, whole string
	// lenient means that the accepted base passes only without its accept tests.
	lenient bool
	// objects were rejected on top of the base onBase.
	objects map[plan.Ref]rejection
	onBase  string
	since   time.Time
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

// plan drops the rejections of what has changed, and plans under the others.
func (j *judgement) plan(input planner.Input) *plan.Result {
	input.Observed.BaseRejection, input.Observed.Rejections = "", nil
	result := plan.Plan(input.Objects, input.Observed, time.Now())
	whole := ""
	if result.Policy != nil && result.Policy.Document != nil {
		whole = result.Policy.Document.Hash() + result.Policy.Base.Hash()
	}
	if time.Since(j.since) > retrial {
		j.base, j.objects = "", nil
	}
	if whole != j.whole {
		j.base, j.whole = "", whole
	}
	if j.lenient = j.lenient && j.base != ""; j.base != "" {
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
	input.Observed.BaseRejection, input.Observed.Rejections = j.base, rejected
	if j.lenient {
		input.Observed.AcceptedBase = withoutAcceptTests(input.Observed.AcceptedBase)
	}
	return plan.Plan(input.Objects, input.Observed, time.Now())
}

// checker is policy/check.
type checker interface {
	CheckPolicy(ctx context.Context, text string) error
}

// vet returns a plan whose render Headscale accepts. It gets there by leaving
// out the objects, or else the base, that it objects to. With an error, the
// plan is as far as it got.
func (j *judgement) vet(ctx context.Context, api checker, input planner.Input, result *plan.Result) (*plan.Result, error) {
	for {
		objection := api.CheckPolicy(ctx, result.Policy.Document.Text())
		if !errors.Is(objection, headscale.ErrPolicyRejected) {
			return result, objection
		}
		culprit, err := j.findCulprit(ctx, api, input, result.Policy.Entries, objection)
		switch {
		case err != nil:
			return result, err
		case culprit != nil:
			if j.objects == nil {
				j.objects = map[plan.Ref]rejection{}
			}
			for _, entries := range j.without(input, nil, nil).Policy.Entries {
				if entries.Ref == culprit.entries.Ref {
					culprit.entries = entries
				}
			}
			j.objects[culprit.entries.Ref], j.onBase = *culprit, result.Policy.Base.Hash()
		case result.Policy.BaseProblem.Exists() && j.lenient:
			j.lenient = false
			return j.without(input, j.messages(), nil), objection
		case result.Policy.BaseProblem.Exists():
			// This base has passed before. A test of it may need the grant of an
			// object that has gone, and must not keep that grant, and all others
			// that are due to go, in the policy.
			j.base, j.lenient = cmp.Or(j.base, objection.Error()), true
		default:
			j.base, j.objects = objection.Error(), nil
		}
		j.since = time.Now()
		if result = j.without(input, j.messages(), nil); result.Policy.Document == nil {
			return result, objection
		}
	}
}

// withoutAcceptTests returns a base, which may be nil, with only those of its
// tests that say what must be denied.
func withoutAcceptTests(base *policy.Document) *policy.Document {
	var blocks map[string]json.RawMessage
	var tests []struct {
		Src   string   `json:"src"`
		Proto string   `json:"proto,omitempty"`
		Deny  []string `json:"deny"`
	}
	if base == nil || json.Unmarshal([]byte(base.Text()), &blocks) != nil || json.Unmarshal(blocks["tests"], &tests) != nil {
		return base
	}
	denials := tests[:0]
	for _, test := range tests {
		if len(test.Deny) > 0 {
			denials = append(denials, test)
		}
	}
	// What has just been decoded encodes.
	blocks["tests"], _ = json.Marshal(denials)
	text, _ := json.Marshal(blocks)
	lenient, _ := policy.Parse(text)
	return cmp.Or(lenient, base)
}

// isLive reports whether the live policy, which may be nil, has all the entries.
func isLive(live *policy.Document, entries plan.PolicyEntries) bool {
	if live == nil {
		return false
	}
	with, err := policy.Render(live, entries.Additions)
	return err == nil && with.Hash() == live.Hash()
}

// findCulprit returns an object that a rejected render is better without, or
// nil if the fault is the base's. Objects whose entries are live are suspected
// last: the base may have tests that need them.
func (j *judgement) findCulprit(ctx context.Context, api checker, input planner.Input, all []plan.PolicyEntries, objection error) (*rejection, error) {
	// passes checks the render without some objects.
	passes := func(leftOut []plan.PolicyEntries) (bool, error) {
		document := j.without(input, j.messages(), leftOut).Policy.Document
		if document == nil {
			return false, nil
		}
		err := api.CheckPolicy(ctx, document.Text())
		if errors.Is(err, headscale.ErrPolicyRejected) {
			objection = err
			return false, nil
		}
		return err == nil, err
	}
	whole := objection
	changed := slices.DeleteFunc(slices.Clone(all), func(entries plan.PolicyEntries) bool { return isLive(input.Observed.Headscale.Policy, entries) })
	for _, suspects := range slices.CompactFunc([][]plan.PolicyEntries{changed, all}, func(a, b []plan.PolicyEntries) bool { return len(a) == len(b) }) {
		if len(suspects) == 0 {
			continue
		}
		if ok, err := passes(suspects); err != nil {
			return nil, err
		} else if !ok {
			continue
		}
		// The render passes with the first good suspects, and fails with the first bad.
		good, bad := 0, len(suspects)
		for objection = whole; bad-good > 1; {
			middle := (good + bad) / 2
			switch ok, err := passes(suspects[middle:]); {
			case err != nil:
				return nil, err
			case ok:
				good = middle
			default:
				bad = middle
			}
		}
		return &rejection{message: objection.Error(), entries: suspects[good]}, nil
	}
	return nil, nil
}
