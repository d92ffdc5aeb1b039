package rejection

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// retryInterval is how long a rejection stands while nothing of ours changes. It may
// have come from Headscale's own users or nodes.
const retryInterval = 5 * time.Minute

// A Set is what Headscale was found to have against the render. The zero value has nothing.
type Set struct {
	// LiveBase is the base of the last render that was live, and nil before the first. WrittenBase is
	// as in [plan.Feedback]. The caller keeps both up to date.
	LiveBase, WrittenBase *policy.Document

	// base is its objection to the base, and omitted has what else it refuses in the base that is
	// used, with why. Both hold while the whole render and the nodes are as in inputs.
	base    string
	omitted map[policy.Omission]string
	inputs  string
	// retried are the inputs for which a refused base was last tried again. Objects may be admitted
	// otherwise on the base that takes its place, and the two plans must not keep replacing each other.
	retried string
	// suspects were omitted for earlier inputs. Trying them apart shortens the next search.
	suspects map[policy.Omission]string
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

func (r *Set) messages() map[plan.Ref]string {
	messages := map[plan.Ref]string{}
	for ref, object := range r.objects {
		messages[ref] = object.message
	}
	return messages
}

func (r *Set) omissions() []policy.Omission {
	return slices.SortedFunc(maps.Keys(r.omitted), func(a, b policy.Omission) int {
		return strings.Compare(a.String(), b.String())
	})
}

func (r *Set) omit(what policy.Omission, why string) {
	if r.omitted == nil {
		r.omitted = map[policy.Omission]string{}
	}
	r.omitted[what] = why
}

// Feedback is what a plan needs to come to the same render.
func (r *Set) Feedback() plan.Feedback {
	return plan.Feedback{
		WrittenBase:   r.WrittenBase,
		BaseRejection: r.base,
		Rejections:    r.messages(),
		Omissions:     r.omissions(),
	}
}

// Review drops the rejections of what has changed, and returns the planned render under the others.
func (r *Set) Review(planned *plan.Policy, reading *plan.Headscale) *plan.Policy {
	expired := time.Since(r.since) > retryInterval
	if expired {
		r.objects = nil
	}
	if r.base != "" || len(r.omitted) > 0 {
		inputs := r.inputsOf(planned, reading)
		if expired || inputs != r.inputs && (r.base == "" || inputs != r.retried) {
			r.refuseBase("")
			r.retried = inputs
		}
	}
	if len(r.objects) > 0 {
		whole := r.without(planned, nil, nil)
		maps.DeleteFunc(r.objects, func(_ plan.Ref, object rejection) bool {
			return whole.Document == nil || whole.Base.Hash() != r.onBase || !has(whole.Entries, object.entries)
		})
	}
	return r.without(planned, r.messages(), nil)
}

// Accepted notes that a render is live.
func (r *Set) Accepted() {
	if r.base == "" {
		r.retried = ""
	}
}

// inputsOf sums up all that an objection to the base may depend on.
func (r *Set) inputsOf(planned *plan.Policy, reading *plan.Headscale) string {
	whole := planned.Under(plan.Feedback{WrittenBase: r.WrittenBase})
	if whole.Document == nil {
		return ""
	}
	return whole.Document.Hash() + whole.Base.Hash() + usersAndNodes(reading)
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
func (r *Set) refuseBase(objection string) {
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

// without renders with the rejected objects left out, and the others as well.
func (r *Set) without(planned *plan.Policy, rejected map[plan.Ref]string, others []plan.PolicyEntries) *plan.Policy {
	for _, entries := range others {
		rejected[entries.Ref] = "left out on trial"
	}
	feedback := r.Feedback()
	feedback.Rejections = rejected
	return planned.Under(feedback)
}

// Validate returns a render that Headscale accepts. It gets there by leaving
// out the tests, the objects, or else the base, that it objects to. With an
// error, the render is as far as it got.
func (r *Set) Validate(
	ctx context.Context, api Checker, rendered *plan.Policy, reading *plan.Headscale,
) (*plan.Policy, error) {
	s := &search{Set: r, api: api, live: reading.Policy, refusals: map[string]int{}}
	for {
		objection := api.CheckPolicy(ctx, rendered.Document.Text())
		if !errors.Is(objection, headscale.ErrPolicyRejected) {
			return rendered, objection
		}
		s.rendered = rendered
		r.inputs = r.inputsOf(rendered, reading)
		baseFault, err := s.blame(ctx, objection.Error())
		switch {
		case err != nil:
			return rendered, err
		case baseFault == "":
		case rendered.BaseProblem.Exists():
			return rendered, objection
		default:
			r.refuseBase(baseFault)
			r.objects = nil
		}
		r.since = time.Now()
		rendered = r.without(rendered, r.messages(), nil)
		if rendered.Document == nil {
			return rendered, objection
		}
	}
}

// Shortfall says what of the base is not in the render, because Headscale refuses it.
func (r *Set) Shortfall() plan.Problem {
	var sentences, omitted []string
	if r.base != "" {
		sentences = append(sentences, "Headscale refuses the base policy, so the last accepted one stays: "+r.base)
	}
	for _, omission := range r.omissions() {
		omitted = append(omitted, fmt.Sprintf("%s, since %s", omission, r.omitted[omission]))
	}
	if len(omitted) > 0 {
		sentences = append(sentences, "The render is live without these parts of the base policy, which Headscale "+
			"would refuse it for; correct or remove them: "+condition.Join(omitted))
	}
	if len(sentences) == 0 {
		return plan.Problem{}
	}
	return condition.Because(v1alpha1.ReasonPolicyRejected, strings.Join(sentences, ". "))
}
