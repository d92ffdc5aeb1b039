package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// A render collects the objects' entries on top of a base. It changes nothing of its planner, so it
// can be repeated on a finished plan.
type render struct {
	*planner
	out *Policy
	// declared has the tags that the render adds.
	declared          map[string]bool
	owners, approvers []string
	// problems say why some or all of an object's entries are left out.
	problems map[*Part]Problem
	// routeApprovers are those that the render names for the routes of each site and router.
	routeApprovers map[*Part][]string
}

// Under renders the same objects under other feedback. They stay as they were admitted, so the result
// is that of a whole plan only if it has the same Base.
func (r *Policy) Under(feedback Feedback) *Policy {
	if feedback.Equal(r.planner.observed.Feedback) {
		return r
	}
	trial := *r.planner
	trial.observed.Feedback = feedback
	return trial.render(trial.emptyRender()).out
}

func (p *planner) renderPolicy() {
	if p.result.Policy == nil {
		return
	}
	r := p.render(p.result.Policy)
	for part, problem := range r.problems {
		part.PolicyProblem = problem
	}
	p.routeApprovers = r.routeApprovers
	if document := r.out.Document; document != nil {
		spec := p.tailnet.Spec.Policy
		name := cmp.Or(spec.RenderedConfigMap, spec.BaseConfigMap+"-rendered")
		p.result.RenderedConfigMap = p.tailnetConfigMap(name, RoleRendered, KeyPolicy, document.Text())
	}
}

// render fills in a Policy that has its base.
func (p *planner) render(out *Policy) *render {
	r := &render{
		planner:        p,
		out:            out,
		declared:       map[string]bool{},
		problems:       map[*Part]Problem{},
		routeApprovers: map[*Part][]string{},
	}
	if out.Base == nil {
		return r
	}
	r.declareTags()
	all := policy.Additions{TagOwners: map[string][]string{}, Routes: map[netip.Prefix][]string{}}
	for tag := range r.declared {
		all.TagOwners[tag] = r.ownersOf(tag)
	}
	for _, entries := range r.entries() {
		all.Grants = append(all.Grants, entries.Grants...)
		for prefix, approvers := range entries.Routes {
			all.Routes[prefix] = append(all.Routes[prefix], approvers...)
		}
		r.out.Entries = append(r.out.Entries, entries)
	}
	document, err := policy.Render(r.out.Base, all)
	if err != nil {
		r.out.BaseProblem = problemf(v1alpha1.ReasonBaseInvalid, "the base policy can't be rendered on: %v", err)
		return r
	}
	r.out.Document = document.Omitting(r.observed.Omissions)
	r.out.Generated = v1alpha1.GeneratedPolicy{
		Tags:   int32(len(all.TagOwners)),
		Grants: int32(len(all.Grants)),
		Routes: int32(len(all.Routes)),
	}
	return r
}

// included reports whether an object has a share in the policy, and marks one
// that Headscale rejected.
func (r *render) included(part *Part) bool {
	objection, rejected := r.observed.Rejections[part.Ref]
	if rejected && !part.Withdrawn {
		r.problems[part] = problemf(v1alpha1.ReasonPolicyRejected,
			"Headscale refuses this object's policy entries, so they are left out: %s", objection)
	}
	return !rejected && !part.Withdrawn && !part.Stopped
}

func (r *render) declareTags() {
	for _, a := range r.result.agents() {
		if r.included(&a.Part) {
			r.declared[a.Tag] = true
		}
	}
	for _, rt := range r.routers {
		if rt.Active && r.included(&rt.Part) {
			for _, tag := range rt.Tags {
				r.declared[tag] = true
			}
		}
	}
	// The base may go on mentioning a tag whose object has gone. Headscale
	// would refuse the whole policy, and the object's access would stay.
	ours := append(r.ingressTagGlobs("*"), expand(r.tailnet.Spec.TagTemplate, "*", "*"))
	for _, tag := range r.out.Base.UndeclaredTags() {
		if matchAny(ours, tag) || r.live != nil && r.live.DeclaresTag(tag) {
			r.declared[tag] = true
		}
	}
	spec := r.tailnet.Spec.Policy
	var unknownOwners, unknownApprovers []string
	r.owners, unknownOwners = r.partition(spec.TagOwners)
	r.approvers, unknownApprovers = r.partition(spec.RouteApprovers)
	r.approvers = slices.DeleteFunc(r.approvers, r.tenantHolds)
	r.owners = slices.DeleteFunc(r.owners, r.tenantHolds)
	if unknown := sorted(append(unknownOwners, unknownApprovers...)); len(unknown) > 0 {
		r.out.Warning = fmt.Sprintf("spec.policy.tagOwners or routeApprovers has %q, "+
			"which the base policy does not declare, so it is left out", unknown)
	}
}

func (r *render) ownersOf(tag string) []string {
	return slices.DeleteFunc(slices.Clone(r.owners), func(owner string) bool { return owner == tag })
}

// partition tells the aliases that the render declares from those that it does not.
func (r *render) partition(aliases []string) (known, unknown []string) {
	for _, alias := range sorted(aliases) {
		if r.declared[alias] || r.out.Base.Declares(alias) {
			known = append(known, alias)
		} else {
			unknown = append(unknown, alias)
		}
	}
	return known, unknown
}

// known returns the aliases that the render declares, and reports the others
// on the object. One of them would make Headscale refuse the whole policy.
func (r *render) known(part *Part, field string, aliases []string) []string {
	known, unknown := r.partition(aliases)
	if len(unknown) > 0 && !cmp.Or(r.problems[part], part.PolicyProblem).Exists() {
		r.problems[part] = undeclaredSources(field, unknown)
	}
	return known
}

func undeclaredSources(field string, unknown []string) Problem {
	reason := v1alpha1.ReasonSourceGroupUnknown
	if strings.HasPrefix(unknown[0], "tag:") {
		reason = v1alpha1.ReasonSourceTagUnknown
	}
	return problemf(reason, "%s has %q, which the policy does not declare, so it is left out; "+
		"correct it, or declare it in the base policy", field, unknown)
}
