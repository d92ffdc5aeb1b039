package rejection

import (
	"context"
	"errors"
	"regexp"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// Checker is policy/check.
type Checker interface {
	CheckPolicy(ctx context.Context, text string) error
}

// objectionTo returns what Headscale has against a policy, or "". An error means that it did not say.
func objectionTo(ctx context.Context, api Checker, document *policy.Document) (string, error) {
	err := api.CheckPolicy(ctx, document.Text())
	if errors.Is(err, headscale.ErrPolicyRejected) {
		return err.Error(), nil
	}
	return "", err
}

var ambiguity = regexp.MustCompile(`multiple users found: token "([^"]+)"`)

// ambiguousUser returns the name in the policy that the objection says fits several users, if any.
func ambiguousUser(document *policy.Document, objection string) (policy.Omission, bool) {
	found := ambiguity.FindStringSubmatch(objection)
	if found == nil {
		return policy.Omission{}, false
	}
	user := policy.Omission{User: found[1]}
	return user, document.Omitting([]policy.Omission{user}).Hash() != document.Hash()
}

// A failure is an assertion that Headscale refuses a policy for, and its words.
type failure struct {
	policy.Assertion
	objection string
}

// failing returns those of the assertions that fail in a policy which is accepted without any. It halves
// each group that fails, so it does not depend on how Headscale words its objections.
func failing(
	ctx context.Context, api Checker, rules *policy.Document, groups ...[]policy.Assertion,
) ([]failure, error) {
	var all []failure
	for len(groups) > 0 {
		group := groups[0]
		groups = groups[1:]
		if len(group) == 0 {
			continue
		}
		switch objection, err := objectionTo(ctx, api, rules.Asserting(group...)); {
		case err != nil:
			return nil, err
		case objection == "":
		case len(group) == 1:
			all = append(all, failure{group[0], objection})
		default:
			groups = append(groups, group[:len(group)/2], group[len(group)/2:])
		}
	}
	return all, nil
}

// RequiredOmissions returns all that a policy has to go without for Headscale to take it. It fails
// with ErrPolicyRejected if the fault is in the rules.
func RequiredOmissions(ctx context.Context, api Checker, document *policy.Document) ([]policy.Omission, error) {
	var omissions []policy.Omission
	for {
		rules := document.Omitting(omissions).Asserting()
		err := api.CheckPolicy(ctx, rules.Text())
		if err == nil {
			failures, err := failing(ctx, api, rules, document.Assertions())
			for _, f := range failures {
				omissions = append(omissions, policy.Omission{Assertion: f.Assertion})
			}
			return omissions, err
		}
		user, found := ambiguousUser(rules, err.Error())
		if !found {
			return nil, err
		}
		omissions = append(omissions, user)
	}
}
