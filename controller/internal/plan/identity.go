package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

// The API's default templates, and those that nodes from before them were named by. A Tailnet that
// is replaced or made again from an unchanged manifest goes from one pair to the other, and that
// must not cost any node.
const (
	defaultTagTemplate, formerTagTemplate           = "tag:ingress-{namespace}.{name}", "tag:ingress-{name}"
	defaultHostnameTemplate, formerHostnameTemplate = "ingress-{namespace}-{name}", "ingress-{name}"
)

// maxFittedHostname leaves room for the number of a replica.
const maxFittedHostname = validation.DNS1123LabelMaxLength - 3

// generated reports whether the ingress was made for an Ingress or a Service.
func (in *ingress) generated() bool { return in.object.Labels[LabelManagedBy] == ManagedBy }

// tailnetOf names the Tailnet that plans an ingress. One that names a Tailnet which does not exist
// stays in that of its node, whose rules go on deciding whether it may keep the node.
func (p *planner) tailnetOf(object *v1alpha1.TailnetIngress) string {
	exists := func(name string) bool {
		return slices.ContainsFunc(p.objects.Tailnets, func(t *v1alpha1.Tailnet) bool { return t.Name == name })
	}
	if !exists(object.Spec.TailnetRef.Name) && exists(object.Status.Tailnet) {
		return object.Status.Tailnet
	}
	return object.Spec.TailnetRef.Name
}

func noTailnet(name string) Problem {
	return problemf(v1alpha1.ReasonNoTailnet,
		"there is no Tailnet %q; create it, or correct spec.tailnetRef.name", name)
}

// identifyIngress gives an ingress the tag and hostname that it asks for.
func (p *planner) identifyIngress(in *ingress) {
	spec := p.tailnet.Spec
	held := p.observed.Enrollments[in.Ref]
	tagTemplate := spec.IngressTagTemplate
	if tagTemplate == defaultTagTemplate && held.Tag == expand(formerTagTemplate, "", in.Ref.Name) {
		tagTemplate = formerTagTemplate
	}
	in.templateHostname = TemplateHostname(p.tailnet, in.Ref, held.Hostname, in.generated())
	in.identify(in.object.Spec.Tag, tagTemplate, cmp.Or(in.object.Spec.Hostname, in.templateHostname), "")
}

// TemplateHostname returns the hostname of an ingress that sets none. held is the one that it has, if any.
func TemplateHostname(tailnet *v1alpha1.Tailnet, ingress Ref, held string, generated bool) string {
	template := tailnet.Spec.IngressHostnameTemplate
	if template == defaultHostnameTemplate && held == expand(formerHostnameTemplate, "", ingress.Name) {
		template = formerHostnameTemplate
	}
	hostname := expand(template, ingress.Namespace, ingress.Name)
	if generated || len(hostname) > validation.DNS1123LabelMaxLength {
		return Fit(hostname, maxFittedHostname)
	}
	return hostname
}

// keepsFormerTag reports whether the ingress's node has a tag that the former default allowed, and
// that the present one gives to no namespace.
func (p *planner) keepsFormerTag(in *ingress) bool {
	spec := p.tailnet.Spec
	return spec.IngressTagTemplate == defaultTagTemplate && len(spec.IngressTagAllowlist) == 0 &&
		p.observed.Enrollments[in.Ref].Tag == in.Tag &&
		matchGlob(expand(formerTagTemplate, "", "*"), in.Tag) &&
		!matchGlob(expand(defaultTagTemplate, "*", "*"), in.Tag)
}

// stopOrWithdraw rejects an ingress's spec. If the ingress has a node, and may keep that node's tag,
// it goes back to its claims and is stopped. Otherwise it is withdrawn.
func (p *planner) stopOrWithdraw(in *ingress, why Problem) {
	held, enrolled := p.observed.Enrollments[in.Ref]
	if enrolled {
		in.Tag = held.Tag
	}
	if !enrolled || p.denyTag(in).Exists() {
		in.withdraw(why)
		return
	}
	status := in.object.Status
	in.setHostname(held.Hostname)
	for last := len(in.Replicas) - 1; p.observed.Enrollments[in.Replicas[last].Ref].Tag == "" && last > 0; last-- {
		in.Replicas = in.Replicas[:last]
	}
	in.Names = sorted(p.held(status.Tailnet, status.Hosts...))
	in.Withdrawn = false
	in.stop(why)
}

// foreignNodes are the nodes of the tailnet by each tag that no node record has, and by name.
type foreignNodes struct{ byTag, byName map[string][]headscale.Node }

func (p *planner) indexForeignNodes() foreignNodes {
	index := foreignNodes{byTag: map[string][]headscale.Node{}, byName: map[string][]headscale.Node{}}
	for _, node := range p.nodes {
		for _, tag := range node.Tags {
			if len(p.tagHolders[tag]) == 0 {
				index.byTag[tag] = append(index.byTag[tag], node)
			}
		}
		// A tenant can give their own node any name, which must keep nobody out.
		if len(node.Tags) == 1 && p.tenantHolds(node.Tags[0]) {
			continue
		}
		// A node that was given a suffix takes its own name once that is free.
		for _, name := range slices.Compact([]string{node.GivenName, strings.ToLower(node.Name)}) {
			index.byName[name] = append(index.byName[name], node)
		}
	}
	return index
}

// recordedNodes returns the ids of the nodes that a status has.
func recordedNodes(first string, replicas []v1alpha1.ReplicaStatus) []string {
	ids := []string{first}
	for _, r := range replicas {
		ids = append(ids, r.NodeID)
	}
	return ids
}

func firstOther(nodes []headscale.Node, own []string) (headscale.Node, bool) {
	i := slices.IndexFunc(nodes, func(node headscale.Node) bool { return !slices.Contains(own, node.ID) })
	if i < 0 {
		return headscale.Node{}, false
	}
	return nodes[i], true
}

// takenTag keeps an agent from a tag that a foreign node has: its grants would apply to that node,
// and that node's to it. own has the ids of the nodes that the object's status names.
func (p *planner) takenTag(a *Agent, own []string) Problem {
	node, taken := firstOther(p.foreign.byTag[a.Tag], own)
	if !taken {
		return Problem{}
	}
	return problemf(v1alpha1.ReasonTagDenied,
		"%s is used by the node %s (id %s) in Headscale; set another spec.tag, or have that node removed",
		a.Tag, node.GivenName, node.ID)
}

// yieldHostnames keeps an agent from a new hostname that a foreign node has. A replica that has a
// node keeps the hostname that it had, and a further one that has none is left out.
func (p *planner) yieldHostnames(a *Agent, own []string) Problem {
	for i, r := range a.Replicas {
		held := p.observed.Enrollments[r.Ref].Hostname
		node, taken := firstOther(p.foreign.byName[r.Hostname], own)
		if !taken || held == r.Hostname {
			continue
		}
		conflict := problemf(v1alpha1.ReasonHostnameConflict,
			"the hostname %s belongs to the node with the id %s in Headscale; "+
				"set another spec.hostname, or have that node removed",
			r.Hostname, node.ID)
		if held != "" {
			a.setHostname(strings.TrimSuffix(held, replicaSuffix(int32(i+1))))
		} else if i > 0 {
			a.Replicas = a.Replicas[:i]
		}
		return conflict
	}
	return Problem{}
}
