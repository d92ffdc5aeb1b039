package plan

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// setAgentConditions sets the conditions of each ingress and egress from the live policy.
func (p *planner) setAgentConditions() {
	wildcards := p.wildcards()
	for _, a := range p.result.agents() {
		if a.Withdrawn {
			continue
		}
		a.PolicyEnforced = p.enforced
		unknown := p.undeclared(a.Tag)
		switch {
		case p.live == nil:
			a.set(v1alpha1.ConditionTagKnown, metav1.ConditionUnknown, unknown)
		case unknown.Exists():
			a.set(v1alpha1.ConditionTagKnown, metav1.ConditionFalse, unknown)
		default:
			a.set(v1alpha1.ConditionTagKnown, metav1.ConditionTrue,
				problemf(v1alpha1.ReasonTagKnown, "the live policy accepts %s", a.Tag))
		}
		for _, r := range a.Replicas {
			r.KeyProblem = cmp.Or(predecessor(a.Ref, p.tagHolders[a.Tag]),
				predecessor(r.Ref, p.hostnameHolders[r.Hostname]), unknown)
			if p.observed.Enrollments[r.Ref].Tag != a.Tag {
				r.KeyProblem = cmp.Or(r.KeyProblem, p.unwritten(a.Tag))
			}
		}
	}
	for _, in := range p.ingresses {
		if in.Withdrawn {
			continue
		}
		untrusted := p.untrusted(in, wildcards)
		for _, r := range in.Replicas {
			r.KeyProblem = cmp.Or(r.KeyProblem, untrusted)
		}
		p.setPolicyGranted(in)
		p.setAccessEnforced(in)
	}
	for _, eg := range p.egresses {
		if !eg.Withdrawn {
			p.diagnoseTargets(eg)
		}
	}
}

// undeclared says why the live policy is not ready for a node with these tags.
func (p *planner) undeclared(tags ...string) Problem {
	if p.live == nil {
		return notObserved
	}
	for _, tag := range tags {
		switch {
		case p.live.DeclaresTag(tag) && (!p.enforced || !p.live.Open()):
		case p.enforced:
			return problemf(v1alpha1.ReasonTagUnknown,
				"%s is not in the live policy yet; see the Tailnet's condition PolicyApplied", tag)
		case !p.live.Open():
			return problemf(v1alpha1.ReasonTagUnknown, "the live policy does not declare %s; add it to tagOwners", tag)
		}
	}
	return Problem{}
}

// unwritten keeps tags from their new holder while the live policy may still
// have what was granted to the last one. What it says of other tags does not
// count, or a tenant who keeps editing would hold up everyone's first key.
func (p *planner) unwritten(tags ...string) Problem {
	if !p.enforced {
		return Problem{}
	}
	rendered := p.result.Policy.Document
	if rendered == nil || p.live == nil {
		return policyPending
	}
	if rendered.Hash() == p.live.Hash() {
		return Problem{}
	}
	if p.liveRules == nil {
		p.liveRules = rulesByTag(p.live)
		p.renderedRules = rulesByTag(rendered)
	}
	for _, tag := range tags {
		if !slices.Equal(p.liveRules[tag], p.renderedRules[tag]) || p.live.Privileged(tag) != rendered.Privileged(tag) {
			return policyPending
		}
	}
	return Problem{}
}

var tagMention = regexp.MustCompile(`tag:[^":\s]+`)

// rulesByTag returns the text of the rules that mention each tag.
func rulesByTag(document *policy.Document) map[string][]string {
	var blocks struct{ ACLs, Grants, SSH, NodeAttrs []json.RawMessage }
	// A document's text is JSON, and has lists under these keys.
	_ = json.Unmarshal([]byte(document.Text()), &blocks)
	rules := map[string][]string{}
	for _, raw := range slices.Concat(blocks.ACLs, blocks.Grants, blocks.SSH, blocks.NodeAttrs) {
		rule := string(raw)
		for _, tag := range tagMention.FindAllString(rule, -1) {
			rules[tag] = append(rules[tag], rule)
		}
	}
	return rules
}

// predecessor names another of the holders, which must lose its keys and nodes first.
func predecessor(self Ref, holders []Ref) Problem {
	other := another(self, holders)
	if other == "" {
		return Problem{}
	}
	return problemf(v1alpha1.ReasonReleasePending,
		"%s had this tag or hostname, and its key and node are still to be removed from Headscale", other)
}

// another names one of the holders besides self, whatever their order, or none.
func another(self Ref, holders []Ref) (first string) {
	for _, holder := range holders {
		if holder != self && (first == "" || holder.String() < first) {
			first = holder.String()
		}
	}
	return first
}

func (p *planner) setPolicyGranted(in *ingress) {
	if in.Stopped {
		in.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionFalse, in.Problem)
		return
	}
	// Under a hand-kept policy, what the render leaves out may be granted all the same.
	refused := in.PolicyProblem.Exists() && (p.enforced || in.PolicyProblem.Reason == v1alpha1.ReasonPolicyDenied)
	if p.live == nil {
		if refused {
			in.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionFalse, in.PolicyProblem)
		} else {
			in.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionUnknown, notObserved)
		}
		return
	}
	node := policy.Destination{Tags: []string{in.Tag}, Addrs: p.addressesOf(&in.Agent)}
	missing := p.missingGrants(in, node)
	switch {
	case refused:
		in.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionFalse, in.PolicyProblem)
	case len(missing) > 0 && p.enforced:
		in.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionFalse, policyPending)
	case len(missing) > 0:
		in.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionFalse, p.askFor(missing))
	default:
		in.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionTrue,
			problemf(v1alpha1.ReasonGranted, "the live policy admits all of spec.allowFrom"))
	}
}

// missingGrants returns what the live policy lacks of the ingress's grants.
func (p *planner) missingGrants(in *ingress, node policy.Destination) []policy.Grant {
	var missing PolicyEntries
	ports := in.ports()
	missing.grant(in.grant(slices.DeleteFunc(slices.Clone(in.sources), func(source string) bool {
		return !slices.ContainsFunc(ports, func(port policy.Port) bool { return !p.live.Allows(source, node, port) })
	})))
	return missing.Grants
}

// askFor says what to add to a hand-kept policy.
func (p *planner) askFor(missing []policy.Grant) Problem {
	problem := p.observed.Headscale.noGrant(missing...)
	if p.live.Open() {
		problem.Message += "; it allows everything now, which the first grant ends, so write down the other rules too"
	}
	return problem
}
