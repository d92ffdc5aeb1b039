package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

// tagsOffLimits returns the tags that give power, each with who has it.
func (p *planner) tagsOffLimits() map[string]string {
	tags := map[string]string{}
	mark := func(by string, list ...string) {
		for _, tag := range list {
			tags[tag] = cmp.Or(tags[tag], by)
		}
	}
	mark("the Tailnet's policy.tagOwners", p.tailnet.Spec.Policy.TagOwners...)
	mark("the Tailnet's policy.routeApprovers", p.tailnet.Spec.Policy.RouteApprovers...)
	groups, _ := p.kubernetesGroups()
	mark("the chart's kubernetesAPI.groups", groups...)
	for _, rt := range p.routers {
		mark(rt.Ref.String(), slices.Concat(rt.Tags, rt.object.Spec.Tags)...)
	}
	for _, eg := range p.egresses {
		mark(eg.Ref.String(), eg.Tag)
	}
	for _, s := range p.sites {
		mark("the routers of "+s.Ref.String(), s.object.Spec.AdvertisedBy.Tags...)
	}
	for _, node := range p.nodes {
		// An ingress's own node does not become a router by saying so.
		if len(node.ApprovedRoutes) > 0 || len(node.AvailableRoutes) > 0 && !p.isIngress(node) {
			mark("a subnet router", node.Tags...)
		}
	}
	return tags
}

// isIngress reports whether a node is that of an ingress, or may be one that has just joined.
func (p *planner) isIngress(node headscale.Node) bool {
	return len(node.Tags) == 1 && slices.ContainsFunc(p.tagHolders[node.Tags[0]], func(ref Ref) bool {
		for i := range v1alpha1.MaxReplicas {
			own, enrolled := p.observed.Enrollments[ref.Nth(i+1)]
			if enrolled && own.Tag == node.Tags[0] &&
				(len(own.Addresses) == 0 || slices.Contains(node.Addresses, own.Addresses[0])) {
				return ref.Kind == v1alpha1.KindTailnetIngress
			}
		}
		return false
	})
}

// tenantHolds reports whether some ingress may have a key or node with the tag.
func (p *planner) tenantHolds(tag string) bool {
	return slices.ContainsFunc(p.tagHolders[tag], func(ref Ref) bool { return ref.Kind == v1alpha1.KindTailnetIngress })
}

func (p *planner) denyTag(in *ingress) Problem {
	denied := func(why string) Problem {
		return problemf(v1alpha1.ReasonTagDenied, "%s %s; set another spec.tag", in.Tag, why)
	}
	if globs := p.ingressTagGlobs(in.Ref.Namespace); !matchAny(globs, in.Tag) && !p.keepsFormerTag(in) {
		return denied(fmt.Sprintf("is outside the Tailnet's ingressTagAllowlist (%s)", strings.Join(globs, ", ")))
	}
	if by := p.offLimits[in.Tag]; by != "" {
		return denied("is used by " + by)
	}
	// Only a newcomer gives way, or two holders would evict each other.
	status := in.object.Status
	by := another(in.Ref, p.siblingTags[in.Tag])
	if by != "" && !slices.Contains(p.held(status.Tailnet, status.Tag), in.Tag) {
		return denied("is used by " + by + ", in another Tailnet on the same server")
	}
	if last := p.tagNamespaces[in.Tag]; last != "" && last != in.Ref.Namespace && len(p.tagHolders[in.Tag]) == 0 {
		return denied("is kept for the namespace " + last + ", which had it, while the policy or an object mentions it")
	}
	inBase := p.base() != nil && p.base().Privileged(in.Tag)
	// What we are about to overwrite gives no lasting power.
	willOverwrite := p.enforced && p.base() != nil
	if inBase || !willOverwrite && p.live != nil && p.live.Privileged(in.Tag) {
		return denied("is an owner or approver in the policy")
	}
	return Problem{}
}

// tagsOfSiblings returns who holds each tag in the other Tailnets on our
// server. To Headscale a tag is one and the same in all of them.
func (p *planner) tagsOfSiblings() map[string][]Ref {
	siblings := map[string]bool{}
	tags := map[string][]Ref{}
	for _, other := range p.objects.Tailnets {
		siblings[other.Name] = other.Name != p.tailnet.Name && sameServer(other, p.tailnet)
	}
	note := func(kind string, object metav1.Object, tailnet string, held ...string) {
		for _, tag := range held {
			if siblings[tailnet] {
				tags[tag] = append(tags[tag], Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()})
			}
		}
	}
	for _, o := range p.objects.Ingresses {
		note(v1alpha1.KindTailnetIngress, o, o.Status.Tailnet, o.Status.Tag)
	}
	for _, o := range p.objects.Egresses {
		note(v1alpha1.KindTailnetEgress, o, o.Status.Tailnet, o.Status.Tag)
	}
	for _, o := range p.objects.Routers {
		note(v1alpha1.KindTailnetGateway, o, o.Status.Tailnet, o.Status.Tags...)
	}
	return tags
}
