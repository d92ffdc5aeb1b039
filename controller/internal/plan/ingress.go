package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

type ingress struct {
	*Ingress
	object *v1alpha1.TailnetIngress
	table
	// lost says why it does not have each host of its Routing that it is without.
	lost map[string]Problem
	// nodeNames has the MagicDNS name of each replica.
	nodeNames map[string]nodeName
	// sources are the members of allowFrom that the Tailnet permits.
	sources []string
	// restricted has the exposes with an allowFrom of their own.
	restricted []restrictedHost
	// byHostGrants has whom the grants for its hosts admit, by the ID of each route.
	byHostGrants map[string][]Admission
	// templateHostname is the one that it has unless its spec names another.
	templateHostname string
	// unresolved names the sources of its allowFrom lists that stand for nobody.
	unresolved Problem
	// awaitsReading means that some of its callers are not known without a reading of Headscale.
	awaitsReading bool
}

// live reports whether edits are swapped in while the agents serve.
func (in *ingress) live() bool {
	return in.object.Spec.UpdateStrategy == v1alpha1.UpdateLive || in.Source.Kind != "" || HasRouting(in.object)
}

func (in *ingress) refusesAll() bool { return in.Stopped || in.object.Suspended() }

// A restrictedHost is an expose, with those of its sources that the Tailnet permits.
type restrictedHost struct {
	expose, field string
	sources       []string
}

func isHTTP(expose v1alpha1.Expose) bool { return expose.Mode == v1alpha1.ExposeModeHTTP }

// admitIngresses names each ingress, and withdraws those that may not contend.
func (p *planner) admitIngresses() {
	p.offLimits = p.tagsOffLimits()
	p.siblingTags = p.tagsOfSiblings()
	for _, in := range p.ingresses {
		in.setMarkers(p.tailnet)
		if IsGateway(in.object) {
			in.table, in.Gateway = gatewayTable(cmp.Or(p.objects.Routings[in.Ref], &Routing{}))
		} else {
			in.table = p.tableOf(in)
		}
		if !in.Withdrawn {
			p.admitIngress(in)
		}
	}
}

func (p *planner) admitIngress(in *ingress) {
	status := in.object.Status
	ownNodes := recordedNodes(status.NodeID, status.Replicas)
	p.identifyIngress(in)
	if wanted := in.object.Spec.TailnetRef.Name; wanted != p.tailnet.Name {
		in.Problem = noTailnet(wanted)
	}
	denial := cmp.Or(in.Problem, p.denyTag(in), p.takenTag(&in.Agent, ownNodes), p.denyBackends(in),
		p.denyKubernetesAPI(in))
	if denial.Exists() {
		p.stopOrWithdraw(in, denial)
		return
	}
	in.Problem = in.name(p.tailnet.Spec.DNS)
	if in.Problem.Exists() {
		in.Names = slices.DeleteFunc(sorted(p.held(status.Tailnet, status.Hosts...)), in.hasLost)
	}
	invalid := in.checkHostname(p.held(status.Tailnet, status.Hostname))
	in.Problem = cmp.Or(invalid, p.yieldHostnames(&in.Agent, ownNodes), in.Problem)
	p.permitSources(in)
	if p.hasNode(in) {
		return
	}
	if refusal := p.refusesNewTag(in); refusal.Exists() {
		p.stopOrWithdraw(in, refusal)
		return
	}
	// One Ingress's mistake does not keep out the others that use the node.
	if in.Problem.Exists() || !HasRouting(in.object) || len(in.sources) == 0 {
		in.keepOutNewcomer(p.held(status.Tailnet, status.Tag))
	}
	if in.Withdrawn {
		// It may have a node with another tag, which must not go for one that it does not get.
		p.stopOrWithdraw(in, in.Problem)
	}
}

// hasNode reports whether the ingress has a key or a node for its tag.
func (p *planner) hasNode(in *ingress) bool { return slices.Contains(p.tagHolders[in.Tag], in.Ref) }

// denyBackends keeps tenants from publishing the controller's namespace, which has the egresses'
// Services and the metrics.
func (p *planner) denyBackends(in *ingress) Problem {
	system := p.settings.Namespace
	for i, expose := range in.object.Spec.Exposes {
		inSystem := func(route v1alpha1.Route) bool { return route.Backend.Namespace == system }
		if in.Ref.Namespace != system &&
			(expose.Backend.Namespace == system || slices.ContainsFunc(expose.Routes, inSystem)) {
			return problemf(v1alpha1.ReasonInvalidSpec,
				"spec.exposes[%d] has a backend in the controller's namespace, %s; "+
					"only an ingress in that namespace may publish its Services", i, system)
		}
	}
	return Problem{}
}

// permitSources holds each allowFrom against the Tailnet's allowlist.
func (p *planner) permitSources(in *ingress) {
	permit := func(field string, sources []string) []string {
		permitted, denial := p.permitted(field, sources)
		in.PolicyProblem = cmp.Or(in.PolicyProblem, denial)
		return permitted
	}
	in.sources = permit("spec.allowFrom", in.object.Spec.AllowFrom)
	for i, expose := range in.object.Spec.Exposes {
		if len(expose.AllowFrom) > 0 {
			field := fmt.Sprintf("spec.exposes[%d].allowFrom", i)
			host := restrictedHost{expose: expose.Name, field: field, sources: permit(field, expose.AllowFrom)}
			in.restricted = append(in.restricted, host)
		}
	}
	for i := range in.routes {
		route := &in.routes[i]
		var denial, hostDenial Problem
		route.AllowFrom, denial = p.permitted("spec.allowFrom", route.AllowFrom)
		route.HostAllowFrom, hostDenial = p.permitted("spec.allowFrom.<host>", route.HostAllowFrom)
		in.sources = append(in.sources, route.AllowFrom...)
		if in.Gateway != nil {
			// The Gateway is told of its own list.
			denial = Problem{}
			hostDenial.Message = strings.Replace(hostDenial.Message, ".<host>", "", 1)
		}
		if denial := cmp.Or(denial, hostDenial); denial.Exists() && HasRouting(in.object) {
			denial.Message = InSourceTerms(denial.Message)
			in.tell(route.Source, denial)
		}
	}
	in.sources = sorted(in.sources)
}

func (p *planner) permitted(field string, sources []string) (permitted []string, denial Problem) {
	allowlist := p.tailnet.Spec.Policy.IngressSourceAllowlist
	unlimited := p.result.Policy == nil && len(allowlist) == 0
	var denied []string
	for _, source := range sorted(sources) {
		if unlimited || source != "*" && matchAny(allowlist, source) {
			permitted = append(permitted, source)
		} else {
			denied = append(denied, source)
		}
	}
	if len(denied) > 0 {
		denial = problemf(v1alpha1.ReasonPolicyDenied,
			"%s has %q, outside the Tailnet's policy.ingressSourceAllowlist %q; "+
				"remove it, or ask for the list to be extended", field, denied, allowlist)
	}
	return permitted, denial
}
