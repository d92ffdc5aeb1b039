package routerstatus

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// HeadscaleLags reports whether the last reading lacks a created replica's node or its planned routes.
func HeadscaleLags(r *routerstate.Replica) bool {
	if r.Router.Snapshot.Reading == nil {
		return false
	}
	scratch := replica{Replica: r}
	return r.Record.NodeID == "" || scratch.setRoutesInSync(serving(r)).Exists()
}

func (r *replica) setRoutesInSync(agent *envelope.Status, notServing plan.Problem) plan.Problem {
	if r.Router.Snapshot.Reading == nil || r.Router.Entry.Router.Provisional {
		r.setUnknown(v1alpha1.ConditionRoutesInSync, cmp.Or(r.Router.Snapshot.Problem, r.Router.Entry.Headscale))
		return plan.Problem{}
	}
	problem := notServing
	message := "every planned route is advertised and approved"
	if agent != nil {
		var advertised, approved []netip.Prefix
		if node := r.Node(); node != nil {
			advertised = node.AvailableRoutes
			approved = node.ApprovedRoutes
		}
		problem = routeProblem(r.Router.Entry.Router.Routes, advertised, approved)
		if agent.Gateway.EchoError != "" {
			message += "; ping is not routed: " + agent.Gateway.EchoError
		}
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionRoutesInSync, problem, v1alpha1.ReasonInSync, message)
	return problem
}

func routeProblem(planned, advertised, approved []netip.Prefix) plan.Problem {
	list := func(routes []netip.Prefix) string { return strings.Join(texts.Of(routes), ", ") }
	if missing := routernode.Lacking(planned, advertised); len(missing) > 0 {
		return condition.Becausef(v1alpha1.ReasonNotAdvertised,
			"Headscale does not show the node advertising %s", list(missing))
	}
	if surplus := routernode.Lacking(advertised, planned); len(surplus) > 0 {
		return condition.Becausef(v1alpha1.ReasonProvisioning,
			"Headscale still shows the node advertising %s", list(surplus))
	}
	if missing := routernode.Lacking(planned, approved); len(missing) > 0 {
		return condition.Becausef(v1alpha1.ReasonNotApproved,
			"Headscale has not approved %s; without the policy mode Apply, approve them there or add autoApprovers",
			list(missing))
	}
	return plan.Problem{}
}
