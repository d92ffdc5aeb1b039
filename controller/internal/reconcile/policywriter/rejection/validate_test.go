package rejection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

const plainBase = `{"tagOwners": {"tag:fabric": []}, "grants": []}`

// fakeChecker rejects a policy that has a forbidden text, or lacks a needed one.
type fakeChecker struct {
	forbidden, needed []string
	// failAt is the number of a call that gets no answer.
	failAt, calls int
}

func (c *fakeChecker) CheckPolicy(_ context.Context, text string) error {
	c.calls++
	if c.calls == c.failAt {
		return headscale.ErrUnavailable
	}
	for _, word := range c.forbidden {
		if strings.Contains(text, word) {
			return fmt.Errorf("%w: has %s", headscale.ErrPolicyRejected, word)
		}
	}
	for _, word := range c.needed {
		if !strings.Contains(text, word) {
			return fmt.Errorf("%w: lacks %s", headscale.ErrPolicyRejected, word)
		}
	}
	return nil
}

func route(i int) string { return fmt.Sprintf("10.%d.0.0/24", i) }

// sites returns an input with the sites s00, s01 and so on, which have route(0), route(1) and so on.
func sites(base string, count int) planInput {
	object := &v1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: "corp"}}
	object.Spec.Policy = v1alpha1.Policy{
		BaseConfigMap:  "base",
		Mode:           v1alpha1.PolicyModeApply,
		RouteApprovers: []string{"tag:fabric"},
	}
	input := planInput{
		Objects: plan.Objects{
			TailnetName: "corp", Tailnets: []*v1alpha1.Tailnet{object},
			ConfigMaps: map[string]map[string]string{"base": {plan.KeyPolicy: base}},
		},
		Observed: plan.Observed{Headscale: &plan.Headscale{}},
	}
	for i := range count {
		input.Objects.Sites = append(input.Objects.Sites, &v1alpha1.TailnetSite{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("s%02d", i)},
			Spec: v1alpha1.TailnetSiteSpec{
				TailnetRef: v1alpha1.NameRef{Name: "corp"},
				Prefixes:   []string{route(i)},
			},
		})
	}
	return input
}

type planInput struct {
	Objects  plan.Objects
	Observed plan.Observed
}

// review plans under the set's feedback, as the controller does, and then reviews that.
func (r *Set) review(input planInput) *plan.Policy {
	input.Observed.Feedback = r.Feedback()
	return r.Review(plan.Plan(input.Objects, input.Observed, time.Now()).Policy, input.Observed.Headscale)
}

func render(input planInput) *policy.Document { return new(Set).review(input).Document }

func (r *Set) try(t *testing.T, c Checker, input planInput) (*plan.Policy, error) {
	return r.Validate(t.Context(), c, r.review(input), input.Observed.Headscale)
}

func (r *Set) objections() []string {
	var all []string
	for ref, message := range r.messages() {
		all = append(all, ref.Name+strings.TrimPrefix(message, headscale.ErrPolicyRejected.Error()))
	}
	return slices.Sorted(slices.Values(all))
}

func TestEveryRejectedObjectIsFoundAndNoOther(t *testing.T) {
	const count = 5
	for set := range 1 << count {
		c := &fakeChecker{}
		r := &Set{}
		var want []string
		for i := range count {
			if set&(1<<i) != 0 {
				c.forbidden = append(c.forbidden, route(i))
				want = append(want, fmt.Sprintf("s%02d: has %s", i, route(i)))
			}
		}
		result, err := r.try(t, c, sites(plainBase, count))
		diff := cmp.Diff(want, r.objections())
		if diff != "" || err != nil || len(result.Entries) != count-len(want) {
			t.Errorf("with %v forbidden: error %v, %d objects left, objections (-want +got):\n%s",
				c.forbidden, err, len(result.Entries), diff)
		}
	}
}

func TestTheSearchTakesFewChecks(t *testing.T) {
	c := &fakeChecker{forbidden: []string{route(41)}}
	if _, err := new(Set).try(t, c, sites(plainBase, 64)); err != nil || c.calls > 9 {
		t.Errorf("one of 64 objects took %d checks, error %v; want at most 9", c.calls, err)
	}
}

func TestLiveObjectsThatTheBaseNeedsAreNotSuspected(t *testing.T) {
	input := sites(plainBase, 4)
	r := &Set{}
	input.Observed.Headscale.Policy = render(sites(plainBase, 2))
	_, err := r.try(t, &fakeChecker{needed: []string{route(1)}, forbidden: []string{route(3)}}, input)
	if diff := cmp.Diff([]string{"s03: has " + route(3)}, r.objections()); diff != "" || err != nil || r.base != "" {
		t.Errorf("error %v, objection to the base %q, to objects (-want +got):\n%s", err, r.base, diff)
	}
}

func TestAFaultOfTheBaseIsBlamedOnNoObject(t *testing.T) {
	const faulty = `{"tagOwners": {"tag:fabric": [], "tag:faulty": []}, "grants": []}`
	for name, c := range map[string]struct {
		accepted string
		want     error
	}{
		"with an accepted base":        {plainBase, nil},
		"with none":                    {"", headscale.ErrPolicyRejected},
		"with one that is refused too": {faulty, headscale.ErrPolicyRejected},
	} {
		input := sites(faulty, 3)
		r := &Set{}
		input.Observed.AcceptedBase, _ = policy.Parse([]byte(c.accepted))
		result, err := r.try(t, &fakeChecker{forbidden: []string{"tag:faulty"}}, input)
		if !errors.Is(err, c.want) || !strings.Contains(r.base, "tag:faulty") || len(r.objects) > 0 {
			t.Errorf("%s: error %v, objection to the base %q, to objects %v", name, err, r.base, r.objections())
		}
		if err == nil && result.Document.Hash() != render(sites(plainBase, 3)).Hash() {
			t.Errorf("%s: the render is not that of the accepted base:\n%s", name, result.Document.Text())
		}
	}
}

func TestACheckWithoutAnAnswerPassesNothingAndBlamesNobody(t *testing.T) {
	for failAt := 1; failAt <= 4; failAt++ {
		r := &Set{}
		_, err := r.try(t, &fakeChecker{forbidden: []string{route(2)}, failAt: failAt}, sites(plainBase, 4))
		if !errors.Is(err, headscale.ErrUnavailable) || r.base != "" || len(r.objects) > 0 {
			t.Errorf("call %d: error %v, objection to the base %q, to objects %v", failAt, err, r.base, r.objections())
		}
	}
}

func TestARejectionStandsUntilItsCauseMayHaveChanged(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Set, *planInput)
		stands bool
	}{
		"nothing": {func(*Set, *planInput) {}, true},
		"another object": {
			func(_ *Set, in *planInput) { in.Objects.Sites[0].Spec.Prefixes[0] = route(9) },
			true,
		},
		"the object": {
			func(_ *Set, in *planInput) { in.Objects.Sites[1].Spec.Prefixes[0] = route(9) },
			false,
		},
		"the time": {
			func(r *Set, _ *planInput) { r.since = r.since.Add(-retryInterval - time.Second) },
			false,
		},
		"the base": {func(_ *Set, in *planInput) {
			in.Objects.ConfigMaps["base"][plan.KeyPolicy] = `{"tagOwners": {"tag:fabric": ["a@"]}, "grants": []}`
		}, false},
	} {
		input := sites(plainBase, 3)
		r := &Set{}
		if _, err := r.try(t, &fakeChecker{forbidden: []string{route(1)}}, input); err != nil {
			t.Fatal(err)
		}
		c.change(r, &input)
		if stands := len(r.review(input).Entries) == 2; stands != c.stands {
			t.Errorf("after a change of %s the rejection stands: %t, want %t", name, stands, c.stands)
		}
	}
}
