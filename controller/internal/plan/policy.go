package plan

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// KeyPolicy is where a ConfigMap has a policy.
const KeyPolicy = "policy"

// chooseBase settles which base is rendered on, and whether the render is written.
func (p *planner) chooseBase() {
	if p.tailnet.Spec.Policy.BaseConfigMap == "" {
		return
	}
	p.result.Policy = p.emptyRender()
	readOnly := p.observed.Headscale != nil && p.observed.Headscale.ReadOnly
	p.enforced = !p.result.Policy.WriteProblem.Exists() && !readOnly
}

// emptyRender returns a Policy that has its base, and no Document yet.
func (p *planner) emptyRender() *Policy {
	out := &Policy{planner: p}
	out.Base, out.BaseProblem = p.readBase()
	if out.BaseProblem.Exists() {
		out.Base = cmp.Or(p.observed.WrittenBase, p.observed.AcceptedBase)
	}
	if p.tailnet.Spec.Policy.Mode != v1alpha1.PolicyModeApply {
		out.WriteProblem = problemf(v1alpha1.ReasonDryRun,
			"the render is not written to Headscale; review it, then set spec.policy.mode to Apply")
	} else if writer := p.policyWriter(); writer != p.tailnet.Name {
		out.WriteProblem = problemf(v1alpha1.ReasonNotPolicyWriter,
			"the older Tailnet %s writes this server's policy; set spec.policy.mode to DryRun on one of the two",
			writer)
	}
	return out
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
				`lock all others out; write down the rules that you want, or "acls": [] for none`, where)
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
