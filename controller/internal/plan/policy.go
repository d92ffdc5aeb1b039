package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// KeyPolicy is where a ConfigMap has a policy.
const KeyPolicy = "policy"

// chooseBase settles which base is rendered on, and whether the render is written.
func (p *planner) chooseBase() {
	spec := p.tailnet.Spec.Policy
	if spec.BaseConfigMap == "" {
		return
	}
	out := &Policy{}
	p.result.Policy = out
	out.Base, out.BaseProblem = p.readBase()
	if out.BaseProblem.Exists() {
		out.Base = p.observed.AcceptedBase
	}
	if spec.Mode != v1alpha1.PolicyModeApply {
		out.WriteProblem = problemf(v1alpha1.ReasonDryRun,
			"the render is not written to Headscale; review it, then set spec.policy.mode to Apply")
	} else if writer := p.policyWriter(); writer != p.tailnet.Name {
		out.WriteProblem = problemf(v1alpha1.ReasonNotPolicyWriter,
			"the older Tailnet %s writes this server's policy; set spec.policy.mode to DryRun on one of the two",
			writer)
	}
	p.enforced = !out.WriteProblem.Exists() && (p.observed.Headscale == nil || !p.observed.Headscale.ReadOnly)
}

// base returns the base policy that is rendered on, or nil.
func (p *planner) base() *policy.Document {
	if p.result.Policy == nil {
		return nil
	}
	return p.result.Policy.Base
}

func (p *planner) readBase() (*policy.Document, Problem) {
	name := p.tailnet.Spec.Policy.BaseConfigMap
	where := fmt.Sprintf("ConfigMap %s/%s, key %s", p.settings.Namespace, name, KeyPolicy)
	text, found := p.objects.ConfigMaps[name][KeyPolicy]
	if !found {
		return nil, problemf(v1alpha1.ReasonBaseMissing, "%s, does not exist; put the base policy there", where)
	}
	switch base, err := policy.Parse([]byte(text)); {
	case err != nil:
		return nil, problemf(v1alpha1.ReasonBaseInvalid, "%s: %v", where, err)
	case base.Open():
		return nil, problemf(v1alpha1.ReasonPolicyEmpty,
			`%s, has neither acls nor grants. That allows everything, and one added grant would `+
				`lock all others out; write down the rules that you want, or "grants": [] for none`, where)
	case p.observed.BaseRejection != "":
		return nil, problemf(v1alpha1.ReasonBaseInvalid,
			"%s: Headscale refuses it: %s", where, p.observed.BaseRejection)
	default:
		return base, Problem{}
	}
}

// policyWriter names the oldest Tailnet that is in Apply on our server.
func (p *planner) policyWriter() string {
	for _, other := range oldestFirst(p.objects.Tailnets) {
		applies := other.Spec.Policy.BaseConfigMap != "" && other.Spec.Policy.Mode == v1alpha1.PolicyModeApply
		if applies && other.DeletionTimestamp == nil && sameServer(other, p.tailnet) {
			return other.Name
		}
	}
	return p.tailnet.Name
}

func sameServer(a, b *v1alpha1.Tailnet) bool {
	endpoints := func(t *v1alpha1.Tailnet) []string {
		return []string{endpoint(t.Spec.Server), endpoint(cmp.Or(t.Spec.APIURL, t.Spec.Server))}
	}
	return hasAny(endpoints(a), endpoints(b))
}

// endpoint gives two spellings of one server's URL the same text.
func endpoint(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return server
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if port := u.Port(); port != "" && port != "80" && port != "443" {
		host += ":" + port
	}
	return host + strings.TrimRight(u.Path, "/")
}

// A render collects the objects' entries on top of a base.
type render struct {
	*planner
	out *Policy
	// declared has the tags that the render adds.
	declared          map[string]bool
	owners, approvers []string
}

func (p *planner) renderPolicy() {
	if p.result.Policy == nil || p.result.Policy.Base == nil {
		return
	}
	r := &render{planner: p, out: p.result.Policy, declared: map[string]bool{}}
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
		return
	}
	document = document.Omitting(r.observed.Omissions)
	r.out.Document = document
	r.out.Generated = v1alpha1.GeneratedPolicy{
		Tags:   int32(len(all.TagOwners)),
		Grants: int32(len(all.Grants)),
		Routes: int32(len(all.Routes)),
	}
	spec := p.tailnet.Spec.Policy
	p.result.RenderedConfigMap = p.tailnetConfigMap(cmp.Or(spec.RenderedConfigMap, spec.BaseConfigMap+"-rendered"),
		RoleRendered, KeyPolicy, document.Text())
}

// included reports whether an object has a share in the policy, and marks one
// that Headscale rejected.
func (r *render) included(part *Part) bool {
	objection, rejected := r.observed.Rejections[part.Ref]
	if rejected && !part.Withdrawn {
		part.PolicyProblem = problemf(v1alpha1.ReasonPolicyRejected,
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
	if len(unknown) > 0 && !part.PolicyProblem.Exists() {
		reason := v1alpha1.ReasonSourceGroupUnknown
		if strings.HasPrefix(unknown[0], "tag:") {
			reason = v1alpha1.ReasonSourceTagUnknown
		}
		part.PolicyProblem = problemf(reason,
			"%s has %q, which the policy does not declare, so it is left out; "+
				"correct it, or declare it in the base policy", field, unknown)
	}
	return known
}
