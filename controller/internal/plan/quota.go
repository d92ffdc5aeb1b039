package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// documentQuota is the 1 MiB of a ConfigMap, and of a request to Headscale
	// 0.30, less something for the frame around the entries.
	documentQuota = 1<<20 - 4<<10
	// minQuota is left to ingresses whatever the admin's entries take. A
	// document that is then too large fails to be written, and costs no node.
	minQuota = 256 << 10
)

// Upper bounds on what the policy's text takes besides the names in it, once
// it is escaped in a request: for each name, each list under a key, and each grant.
const nameOverhead, listOverhead, grantOverhead = 15, 16, 100

// The longest texts that the spec does not spell out.
const longestPort, longestPrefix, longestTag = len("tcp:65535"), 43, 128

// enforceSizeQuotas keeps the policy and the hosts within their size. It comes
// before the arbitration, so that an ingress over its quota keeps nobody out.
func (p *planner) enforceSizeQuotas() {
	if p.result.Policy != nil {
		owners := namesSize(p.tailnet.Spec.Policy.TagOwners...)
		p.enforceQuota("the policy", documentQuota-p.adminPolicySize(), func(in *ingress) int {
			return p.policySize(in) + owners
		})
	}
	if p.tailnet.Spec.DNS.HostsConfigMap != "" || slices.ContainsFunc(p.routers, (*router).serving) {
		// The hosts ConfigMap has the aliases in both of its entries.
		p.enforceQuota("the hosts file", documentQuota-2*p.aliasesSize(), (*ingress).hostsSize)
	}
}

// A usage is what one ingress takes of a document's size quota.
type usage struct {
	in *ingress
	// newcomer is 0 for an ingress that holds its tag, and else 1.
	newcomer int
	// namespaceTotal is what its namespace takes, up to and including it.
	size, namespaceTotal int
}

// enforceQuota stops or withdraws ingresses until the others fit. It starts with the namespace that takes
// the most, so each is sure of an equal share, and may use what the others leave. Within a namespace,
// newcomers go first, and then the largest.
func (p *planner) enforceQuota(document string, quota int, sizeOf func(*ingress) int) {
	quota = max(quota, minQuota)
	var queue []usage
	total := 0
	for _, in := range p.ingresses {
		if in.Withdrawn || in.Stopped {
			continue
		}
		t := usage{in: in, size: sizeOf(in), newcomer: 1}
		if status := in.object.Status; slices.Contains(p.held(status.Tailnet, status.Tag), in.Tag) {
			t.newcomer = 0
		}
		queue = append(queue, t)
		total += t.size
	}
	if total <= quota {
		return
	}
	slices.SortStableFunc(queue, func(a, b usage) int { return cmp.Or(a.newcomer-b.newcomer, a.size-b.size) })
	taken := map[string]int{}
	for i, t := range queue {
		taken[t.in.Ref.Namespace] += t.size
		queue[i].namespaceTotal = taken[t.in.Ref.Namespace]
	}
	slices.SortStableFunc(queue, func(a, b usage) int {
		return cmp.Or(a.namespaceTotal-b.namespaceTotal, a.newcomer-b.newcomer)
	})
	for _, t := range queue {
		if t.size <= quota {
			quota -= t.size
			continue
		}
		p.stopOrWithdraw(t.in, problemf(v1alpha1.ReasonNoRoom,
			"%s is full at 1 MiB, and the namespace %s has used up its share; this ingress needs %d bytes. "+
				"Remove ingresses there, or give them fewer or shorter sources and names",
			document, t.in.Ref.Namespace, t.size))
	}
}

func namesSize(names ...string) int {
	size := 0
	for _, name := range names {
		size += len(name) + nameOverhead
	}
	return size
}

// policySize leaves out the owners of the tag.
func (p *planner) policySize(in *ingress) int {
	tag := namesSize(in.Tag)
	size := tag + listOverhead + grantOverhead + namesSize(in.sources...) + tag +
		len(in.ports())*(longestPort+nameOverhead)
	if !p.hasUnguarded(&in.Agent) {
		return size
	}
	for _, host := range in.restricted {
		size += grantOverhead + namesSize(host.sources...) + tag +
			namesSize(envelope.Capability, "exposes", host.expose)
	}
	return size
}

// adminPolicySize bounds all of the policy but the ingresses' entries.
func (p *planner) adminPolicySize() int {
	spec := p.tailnet.Spec.Policy
	size := 0
	if base := p.result.Policy.Base; base != nil {
		text := base.Text()
		size = len(text) + strings.Count(text, `"`) + strings.Count(text, `\`) + strings.Count(text, "\n")
	}
	declaration := longestTag + nameOverhead + listOverhead + namesSize(spec.TagOwners...)
	routes := func(count int, approvers []string) int {
		return count * (longestPrefix + nameOverhead + listOverhead + namesSize(approvers...))
	}
	var routerTags []string
	for _, rt := range p.routers {
		// Besides the networks, there are the DNS addresses, as routes and in their grant.
		const dnsAddresses = 20
		size += len(rt.Tags)*declaration + routes(len(rt.object.Spec.Routes.LAN)+dnsAddresses, rt.Tags)
		size += grantOverhead + namesSize(rt.object.Spec.DNS.AllowFrom...)
		routerTags = append(routerTags, rt.Tags...)
	}
	for _, s := range p.sites {
		size += routes(len(s.object.Spec.Prefixes), slices.Concat(spec.RouteApprovers, s.object.Spec.AdvertisedBy.Tags))
	}
	for _, eg := range p.egresses {
		target := grantOverhead + namesSize(eg.Tag) + longestTag + longestPort + 2*nameOverhead +
			routes(1, slices.Concat(spec.RouteApprovers, routerTags))
		size += declaration + len(eg.object.Spec.Targets)*target
	}
	for _, g := range p.grants {
		size += p.grantSize(g.object.Spec)
	}
	return size
}

// grantSize is that of a grant's entries. One that has expired takes nothing, however many are kept as a record.
func (p *planner) grantSize(spec v1alpha1.TailnetGrantSpec) int {
	if spec.ExpiresAt != nil && !p.now.Before(spec.ExpiresAt.Time) {
		return 0
	}
	// The ports of a host are not known yet.
	const usualPorts = 8
	entry := grantOverhead + namesSize(spec.Sources...)
	ports := cmp.Or(len(spec.Ports), usualPorts) * (longestPort + nameOverhead)
	size := entry + ports + namesSize(spec.Target.Tag) + namesSize(spec.Target.Prefixes...)
	if hosts := len(spec.Target.Hosts); hosts > 0 {
		size = hosts * (entry + ports + longestTag + nameOverhead)
	}
	for _, rt := range p.routers {
		// Each replica has two addresses, and the router may have two more. There are two ports.
		size += entry + (2*len(rt.records())+4)*(longestPrefix+nameOverhead)
	}
	return size
}

func (in *ingress) hostsSize() int {
	return max(1, int(in.object.Spec.Replicas)) * linesSize(in.Names, len("100.127.255.255"))
}

// aliasesSize bounds the egresses' lines. A Service may have an address of each family.
func (p *planner) aliasesSize() int {
	size := 0
	for _, eg := range p.egresses {
		size += 2 * linesSize(eg.Names, longestPrefix)
	}
	return size
}

func linesSize(names []string, address int) int {
	size := 0
	for _, name := range names {
		size += address + len(" \n") + len(name)
	}
	return size
}
