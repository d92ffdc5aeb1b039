package inquiry

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
)

// A Reason is one thing that has the agent admit a caller.
type Reason struct {
	// Source is the entry of a list that has the caller, and By the object or the rule whose list that is.
	Source string `json:"source"`
	By     string `json:"by"`
	// Also is what gets the caller past a host's or a route's own list, if that takes something else.
	Also string `json:"also,omitempty"`
	// Until is zero unless it ends by itself.
	Until time.Time `json:"until,omitzero"`
}

// everyone is what an agent admits that does not check its callers.
var everyone = envelope.Callers{Name: "*", AnyUser: true, AnyTag: true}

// reaches reports whether the policy lets the caller's packets through, or is not known.
func (t *Tailnet) reaches(c caller, to policy.Destination, port policy.Port) bool {
	return t.Policy() == nil || t.Policy().AllowsAny(c.sources, to, port)
}

func (t *Tailnet) connects(c caller, p place) bool {
	return t.reaches(c, p.node.Destination(), plan.ListenerPort(p.protocol, p.port))
}

// capable reports whether the policy gives the caller the capability that passes a route's own list.
func (t *Tailnet) capable(c caller, p place) bool {
	return p.route.Restricted && t.Policy() != nil && slices.ContainsFunc(c.sources, func(source string) bool {
		return t.Policy().AllowsExpose(source, p.node.Destination(), p.route.TargetName())
	})
}

// admits makes the check that the agent makes, with a route in place of the place's own.
func (t *Tailnet) admits(c caller, p place, route *envelope.Route) bool {
	identify := func(netip.Addr) *access.Caller {
		switch {
		case c.identity == nil:
			return nil
		case route.Restricted && t.capable(c, p):
			return access.NewCaller(*c.identity, []string{route.TargetName()})
		}
		return access.NewCaller(*c.identity, nil)
	}
	rule := access.RuleOf(route).On(p.port, p.host)
	if !route.IdentityHeaders && !p.impersonates(route) {
		return p.node.sets.Check(rule, c.address, identify, t.Now) == nil
	}
	known, err := p.node.sets.Identify(rule, c.address, identify, t.Now)
	if err == nil && p.impersonates(route) {
		_, err = p.node.subjects.Of(known)
	}
	return err == nil
}

// impersonates reports whether a route leads to the Kubernetes API, which needs a name for each caller.
func (p place) impersonates(route *envelope.Route) bool {
	return len(route.Backends) > 0 && plan.ServesKubernetesAPI(p.node.Ingress)
}

// lists returns the sets that the route allows, and those that it is restricted to.
func (p place) lists() (allowed, restrictedTo []envelope.Callers) {
	if p.route.Access == nil {
		return []envelope.Callers{everyone}, nil
	}
	return p.node.leaves(p.route.Access.Allow), p.node.leaves(p.route.Access.RestrictedTo)
}

// having returns those of the sets that have the caller.
func (t *Tailnet) having(c caller, p place, sets []envelope.Callers) []envelope.Callers {
	return slices.DeleteFunc(sets, func(set envelope.Callers) bool {
		only := &envelope.Route{Access: &envelope.Access{Allow: []string{set.Name}}}
		return p.route.Access != nil && !t.admits(c, p, only)
	})
}

// reasons returns all that has the agent admit the caller, which is nothing if it does not.
func (t *Tailnet) reasons(c caller, p place) (all []Reason) {
	if !t.admits(c, p, p.route) {
		return nil
	}
	allowed, restrictedTo := p.lists()
	restrictedTo = t.having(c, p, restrictedTo)
	var also string
	if i := slices.IndexFunc(restrictedTo, isOwnList); i >= 0 {
		also = restrictedTo[i].Name + " in the list of " + p.source()
	} else if t.capable(c, p) {
		also = "the capability " + envelope.Capability + " in the policy"
	}
	for _, set := range t.having(c, p, allowed) {
		reason := p.reasonOf(set)
		if p.route.Restricted && !isHostGrant(set, restrictedTo) {
			reason.Also = also
			if also == "" {
				continue
			}
		}
		all = append(all, reason)
	}
	return all
}

func isOwnList(set envelope.Callers) bool { return plan.AdmissionOf(set).By == "" }

// isHostGrant reports whether a set passes the route's own list by itself.
func isHostGrant(set envelope.Callers, restrictedTo []envelope.Callers) bool {
	return !isOwnList(set) &&
		slices.ContainsFunc(restrictedTo, func(other envelope.Callers) bool { return other.Name == set.Name })
}

func (p place) reasonOf(set envelope.Callers) Reason {
	a := plan.AdmissionOf(set)
	return Reason{Source: a.Source, By: cmp.Or(a.By, p.listOwner()), Until: a.Until}
}

// listOwner is the object whose allowFrom the route has.
func (p place) listOwner() string {
	switch {
	case p.route.Access == nil:
		return "the policy alone, since the agent does not check its callers yet"
	case plan.IsGateway(p.node.Ingress):
		return p.node.source().String()
	}
	return p.source()
}

// String is like "group:staff, by Ingress/shop/web".
func (r Reason) String() string {
	text := r.Source + ", by " + r.By
	if r.Also != "" {
		text += " and " + r.Also
	}
	if !r.Until.IsZero() {
		text += ", until " + Timestamp(r.Until)
	}
	return text
}
