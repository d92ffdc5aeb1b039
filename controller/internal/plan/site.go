package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

type site struct {
	*Site
	object *v1alpha1.TailnetSite
}

func (p *planner) arbitrateSites() {
	var contenders []*contender
	for _, s := range p.sites {
		s.Prefixes = parsePrefixes(s.object.Spec.Prefixes...)
		if overlap := p.overlapsReserved(s.Prefixes); overlap.Exists() && !s.Withdrawn {
			s.withdraw(overlap)
		}
		if s.Withdrawn {
			continue
		}
		c := &contender{part: &s.Part, created: s.object.CreationTimestamp.Time, owner: s.object.Spec.Owner}
		held := intersection(s.Prefixes, parsePrefixes(p.held(s.object.Status.Tailnet, s.object.Status.Prefixes...)...))
		c.wants(claimPrefix, texts.Of(slices.Concat(s.Prefixes, without(held, s.Prefixes))), texts.Of(held))
		contenders = append(contenders, c)
	}
	arbitrate(contenders)
	for _, s := range p.sites {
		if s.Withdrawn {
			s.Prefixes = nil
		}
	}
}

func (p *planner) setSiteConditions() {
	advertisers := slices.DeleteFunc(slices.Clone(p.nodes), func(node headscale.Node) bool {
		return len(node.AvailableRoutes) == 0
	})
	for _, s := range p.sites {
		if s.Problem.Reason == v1alpha1.ReasonDeleting {
			s.set(v1alpha1.ConditionReady, metav1.ConditionFalse, s.Problem)
			continue
		}
		var conflict Problem
		if s.Withdrawn {
			s.set(v1alpha1.ConditionRouteConflict, metav1.ConditionTrue, s.Problem)
			conflict = Problem{Reason: v1alpha1.ReasonRouteConflict, Message: s.Problem.Message}
		} else {
			s.set(v1alpha1.ConditionRouteConflict, metav1.ConditionFalse,
				problemf(v1alpha1.ReasonNoOverlap, "no reserved network or other site overlaps"))
		}
		s.Observed = p.observed.Headscale != nil && !p.observed.Headscale.Stale
		var unserved Problem
		if s.Observed {
			unserved = p.setRouteConditions(s, advertisers)
			p.oweApprovals(advertisers, p.routeApprovers[&s.Part], s.Prefixes)
		} else {
			for _, unknown := range []string{
				v1alpha1.ConditionAdvertised, v1alpha1.ConditionApproved, v1alpha1.ConditionUnmanagedOverlap,
			} {
				s.set(unknown, metav1.ConditionUnknown, notObserved)
			}
		}
		switch blocker := cmp.Or(conflict, unserved); {
		case blocker.Exists():
			s.set(v1alpha1.ConditionReady, metav1.ConditionFalse, blocker)
		case !s.Observed:
			s.set(v1alpha1.ConditionReady, metav1.ConditionUnknown, notObserved)
		default:
			s.set(v1alpha1.ConditionReady, metav1.ConditionTrue,
				problemf(v1alpha1.ReasonReady, "every prefix is advertised and approved"))
		}
		if s.PolicyProblem.Exists() {
			s.set(v1alpha1.ConditionPolicyGranted, metav1.ConditionFalse, s.PolicyProblem)
		}
	}
}

// setRouteConditions sets the conditions of a site from the nodes that advertise routes, and returns what keeps it
// from being served.
func (p *planner) setRouteConditions(s *site, advertisers []headscale.Node) Problem {
	tags := s.object.Spec.AdvertisedBy.Tags
	if len(tags) == 0 {
		tags = p.tailnet.Spec.Policy.RouteApprovers
	}
	prefixes := parsePrefixes(s.object.Spec.Prefixes...)
	var strangers []string
	for _, node := range advertisers {
		ours := hasAny(node.Tags, tags)
		for _, route := range node.AvailableRoutes {
			switch {
			case ours && slices.Contains(prefixes, route):
				s.Advertised = append(s.Advertised, route)
				if slices.Contains(node.ApprovedRoutes, route) {
					s.Approved = append(s.Approved, route)
				}
			case !ours && route.Bits() > 0 && slices.ContainsFunc(prefixes, route.Overlaps):
				strangers = append(strangers,
					fmt.Sprintf("node %s (id %s) advertises %s", node.GivenName, node.ID, route))
			}
		}
	}
	s.Advertised = sortedPrefixes(s.Advertised)
	s.Approved = sortedPrefixes(s.Approved)

	var unadvertised, unapproved Problem
	if missing := without(prefixes, s.Advertised); len(missing) > 0 {
		unadvertised = problemf(v1alpha1.ReasonNotAdvertised,
			"no node with one of %q advertises exactly %s; check the router's routes and tags",
			tags, strings.Join(texts.Of(missing), ", "))
	}
	if missing := without(s.Advertised, s.Approved); len(missing) > 0 {
		unapproved = problemf(v1alpha1.ReasonNotApproved,
			"%s is advertised, but not approved; %s", strings.Join(texts.Of(missing), ", "), p.whyUnapproved(s))
	}
	s.setFrom(v1alpha1.ConditionAdvertised, unadvertised, "every prefix is advertised")
	s.setFrom(v1alpha1.ConditionApproved, cmp.Or(unapproved, unadvertised), "every prefix is approved")
	strangers = sorted(strangers)
	if len(strangers) > 0 {
		s.set(v1alpha1.ConditionUnmanagedOverlap, metav1.ConditionTrue,
			problemf(v1alpha1.ReasonUnmanaged,
				"without one of %q: %s", tags, strings.Join(strangers[:min(len(strangers), 10)], "; ")))
	} else {
		s.set(v1alpha1.ConditionUnmanagedOverlap, metav1.ConditionFalse,
			problemf(v1alpha1.ReasonNoOverlap, "no other node advertises an overlapping route"))
	}
	return cmp.Or(unadvertised, unapproved)
}

func (p *planner) whyUnapproved(s *site) string {
	if problem := cmp.Or(s.Problem, s.PolicyProblem); problem.Exists() {
		return problem.Message
	}
	if p.enforced {
		return "see the Tailnet's condition PolicyApplied"
	}
	return "approve it in Headscale, since only a Tailnet in Apply does"
}

// oweApprovals notes the prefixes that nodes with one of the tags advertise unapproved.
func (p *planner) oweApprovals(nodes []headscale.Node, tags []string, prefixes []netip.Prefix) {
	for _, node := range nodes {
		if !p.enforced || !hasAny(node.Tags, tags) {
			continue
		}
		var owed []netip.Prefix
		for _, route := range node.AvailableRoutes {
			if slices.Contains(prefixes, route) && !slices.Contains(node.ApprovedRoutes, route) {
				owed = append(owed, route)
			}
		}
		if len(owed) == 0 {
			continue
		}
		i, found := slices.BinarySearchFunc(p.result.Approvals, node.ID, func(a Approval, id string) int {
			return cmp.Compare(a.NodeID, id)
		})
		if !found {
			p.result.Approvals = slices.Insert(p.result.Approvals, i, Approval{NodeID: node.ID})
		}
		p.result.Approvals[i].Routes = sortedPrefixes(append(p.result.Approvals[i].Routes, owed...))
	}
}
