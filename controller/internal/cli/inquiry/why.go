package inquiry

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// Why says whether somebody can use a host. It is the form of `why -o json`.
type Why struct {
	User    string `json:"user"`
	Host    string `json:"host"`
	Tailnet string `json:"tailnet,omitempty"`
	// URL is what the answer is about.
	URL string `json:"url"`
	// Allowed means that no link is missing. Otherwise Missing names the first that is.
	Allowed bool   `json:"allowed"`
	Missing string `json:"missing,omitempty"`
	Links   []Link `json:"links"`
	// Reasons are those for which the agent admits the user.
	Reasons []Reason `json:"reasons,omitempty"`
	// Notes say what else an admin should know, and Unobserved what may make the answer wrong.
	Notes      []string `json:"notes,omitempty"`
	Unobserved []string `json:"unobserved,omitempty"`
}

// ServiceFunc returns a Service, or nil if it can't be read.
type ServiceFunc func(types.NamespacedName) *Service

// WhyUnpublished is the answer for a host that none of the tailnets has.
func WhyUnpublished(tailnets []*Tailnet, source, host string) Why {
	link := missing(LinkDNS, "%v", NotPublished(tailnets, host))
	return Why{User: source, Host: host, URL: host, Missing: LinkDNS, Links: []Link{link}}
}

// Why answers for a user or some tags. The tailnet must have its copy, and the target's node its envelope.
func (t *Tailnet) Why(source string, target Target, services ServiceFunc) Why {
	w := Why{User: source, Host: target.Host, Tailnet: t.Object.Name, URL: target.Host, Unobserved: t.Unobserved}
	s, err := t.subjectNamed(source)
	node, name := t.Find(target.Host)
	switch {
	case errors.Is(err, plan.ErrNoSuchUser):
		w.Links = []Link{missing(LinkUser, "Headscale has no user %s", source).
			mend("Correct the name, or have them log in to the tailnet. See `headscale users list`.")}
	case err != nil:
		w.Links = []Link{missing(LinkUser, "%s stands for nobody: %v", source, err).
			mend("Use an email address or a provider id that only one of them has, or rename the other.")}
	default:
		t.explain(&w, s, node.places(target, name), target, services)
		w.Notes = append(w.Notes, t.idleGrants(s, node, target.Host)...)
	}
	i := firstMissing(w.Links)
	w.Allowed = i == len(w.Links)
	if !w.Allowed {
		w.Missing = w.Links[i].Name
	}
	return w
}

func (t *Tailnet) userLink(s subject) Link {
	switch expired := t.expired[s.callers[0].identity.User]; {
	case s.callers[0].device != "":
	case policy.IsUser(s.name) && len(expired) > 0:
		return missing(LinkUser, "the login of every device of %s has expired: %s", s.name, condition.Some(expired)).
			mend("Have them log in again, with `tailscale login`.")
	default:
		return ok(LinkUser, "%s has no device on the tailnet just now; the answer is for a new one", s.name)
	}
	var devices []string
	for _, c := range s.callers {
		devices = append(devices, c.device)
	}
	return ok(LinkUser, "%s has %s", s.name, condition.Some(devices))
}

// explain follows the device that gets furthest.
func (t *Tailnet) explain(w *Why, s subject, places []place, target Target, services ServiceFunc) {
	node, _ := t.Find(target.Host)
	lookup := t.Lookup(target.Host)
	if len(places) == 0 {
		w.Links = []Link{t.userLink(s), t.resolves(s.callers[0], s.name, lookup), node.link(plan.Problem{})}
		if node.envelope != nil || firstMissing(w.Links) == len(w.Links) {
			w.Links = append(w.Links, missing(LinkBackend, "%s has no route for that", node.source().Title()).
				mend("`kubectl tailmoor who-can "+target.Host+"` lists its ports and paths."))
		}
		return
	}
	p := mainPlace(places, target)
	w.URL = p.url(target)
	user := t.userLink(s)
	agent := node.link(p.certificateProblem())
	backend := p.backendLink(services)
	var chosen caller
	var refused []string
	for _, c := range s.callers {
		links := []Link{
			user, t.resolves(c, s.name, lookup), t.policyLink(c, s.name, p), agent,
			t.listLink(c, s.name, p, target), backend,
		}
		if w.Links == nil || firstMissing(links) > firstMissing(w.Links) {
			w.Links = links
			chosen = c
		}
		if firstMissing(links) < len(links) {
			refused = append(refused, c.device)
		}
	}
	w.Reasons = t.reasons(chosen, p)
	if len(refused) > 0 && len(refused) < len(s.callers) {
		w.Notes = append(w.Notes, "These of their devices can't: "+condition.Some(refused)+".")
	}
	w.Notes = append(w.Notes, t.elsewhere(chosen, p, places)...)
}

// Serves reports whether a published host has a route on the target's port.
func (t *Tailnet) Serves(target Target) bool {
	node, name := t.Find(target.Host)
	return len(node.places(target, name)) > 0
}

// URL returns the link for a published target.
func (t *Tailnet) URL(target Target) string {
	node, name := t.Find(target.Host)
	if places := node.places(target, name); len(places) > 0 {
		return mainPlace(places, target).url(target)
	}
	return target.Host
}

// mainPlace returns the one that a browser would come to, or else the first that leads somewhere.
func mainPlace(places []place, target Target) place {
	first := places[0]
	if first.protocol.IsHTTP() && target.Request == nil {
		on := envelope.Listener{Protocol: first.protocol, Port: first.port}
		root := first.node.index().Match(on, first.host, &url.URL{Path: "/"})
		for _, p := range places {
			if p.route == root && p.port == first.port && !p.leadsNowhere() {
				return p
			}
		}
	}
	return places[max(0, slices.IndexFunc(places, func(p place) bool { return !p.leadsNowhere() }))]
}

// elsewhere tells of the host's other ports and paths, where the answer is another.
func (t *Tailnet) elsewhere(c caller, main place, places []place) []string {
	getsIn := func(p place) bool { return t.connects(c, p) && t.admits(c, p, p.route) }
	atMain := getsIn(main)
	others := texts.Of(slices.DeleteFunc(slices.Clone(places), func(p place) bool {
		return p.leadsNowhere() || getsIn(p) == atMain
	}))
	switch {
	case len(others) == 0:
		return nil
	case atMain:
		return []string{"They don't get in on " + condition.Some(others) + "."}
	}
	return []string{"They do get in on " + condition.Some(others) + "."}
}

func (t *Tailnet) policyLink(c caller, name string, p place) Link {
	tag := p.node.Ingress.Status.Tag
	port := plan.ListenerPort(p.protocol, p.port)
	switch {
	case t.Policy() == nil:
		return unknown(LinkPolicy, "Headscale's policy can't be read")
	case t.Policy().Open():
		return ok(LinkPolicy, "the policy allows everything")
	case t.connects(c, p):
		return ok(LinkPolicy, "a rule lets %s reach %s on %s", name, tag, port)
	}
	link := missing(LinkPolicy, "no rule lets %s reach %s on %s", name, tag, port)
	applied := meta.FindStatusCondition(t.Object.Status.Conditions, v1alpha1.ConditionPolicyApplied)
	switch {
	case t.Object.Spec.Policy.Mode != v1alpha1.PolicyModeApply:
		rule := policy.Grant{Src: c.sources[:1], Dst: []string{tag}, IP: []string{port.String()}}
		block, entries := (&plan.Headscale{LacksGrants: t.headscale.LacksGrants}).Remedy(rule)
		return link.mend(fmt.Sprintf("Add this to %s in Headscale's policy: %s", block, entries[0]))
	case applied != nil && applied.Status != metav1.ConditionTrue:
		return link.mend("The controller does not write the policy just now: " + applied.Message + ".")
	}
	return link.mend("The controller adds the rule for whoever is in the list.")
}

func (n *Node) link(ofHost plan.Problem) Link {
	if problem := cmp.Or(n.agentProblem(), ofHost); problem.Exists() {
		return missing(LinkAgent, "%s (%s)", problem.Message, problem.Reason).
			mend("Run `kubectl tailmoor -n " + n.Ingress.Namespace + "` for the remedy.")
	}
	return ok(LinkAgent, "%s is served", n.source().Title())
}

func (t *Tailnet) listLink(c caller, name string, p place, target Target) Link {
	if reasons := t.reasons(c, p); len(reasons) > 0 {
		return ok(LinkList, "%s", strings.Join(texts.Of(reasons), "; "))
	}
	allowed, restrictedTo := p.lists()
	owner := p.listOwner()
	if len(t.having(c, p, slices.Clone(allowed))) > 0 {
		if p.impersonates(p.route) && !p.route.Restricted {
			return missing(LinkList, "%s is in the list, but has no name for the Kubernetes API", name).
				mend("A user needs a login of their own, " +
					"and a node a tag that the chart's `kubernetesAPI.groups` lists.")
		}
		allowed = restrictedTo
		owner = "the host or route in " + p.source()
	}
	var sources []string
	for _, set := range allowed {
		if isOwnList(set) {
			sources = append(sources, set.Name)
		}
	}
	fix := "Add them to that list."
	if policy.IsUser(name) {
		fix = fmt.Sprintf("Add them to that list, or run `kubectl tailmoor grant %s %s --for 2h`.", name, target.Host)
	}
	return missing(LinkList, "%s is not in the list of %s, which has %s",
		name, owner, cmp.Or(condition.Some(sources), "nobody")).mend(fix)
}

func (p place) backendLink(services ServiceFunc) Link {
	switch {
	case p.route.Filters.Redirect != nil:
		return ok(LinkBackend, "the agent answers with a redirect")
	case p.leadsNowhere():
		return missing(LinkBackend, "the agent answers that with %d, for %s", p.route.Status, p.source())
	}
	var names, faults []string
	seen := true
	for _, b := range p.backends() {
		backend := backendOf(b)
		names = append(names, backend.String())
		service := services(backend.NamespacedName)
		seen = seen && service != nil
		if fault := service.Fault(backend); fault != "" {
			faults = append(faults, fault)
		}
	}
	probed := p.expose().Reachable
	switch problem := p.backendProblem(); {
	case problem.Exists():
		return missing(LinkBackend, "%s", problem.Message).mend(cmp.Or(faults...))
	case len(faults) == len(names):
		return missing(LinkBackend, "%s can't answer", strings.Join(names, ", ")).mend(faults[0])
	case len(faults) > 0:
		return unknown(LinkBackend, "a share of the requests fails").mend(faults[0])
	case probed != nil && !*probed:
		return unknown(LinkBackend, "the agent can't reach one of the host's backends, which may be another path's")
	case probed != nil:
		return ok(LinkBackend, "the agent reaches %s", strings.Join(names, ", "))
	case seen:
		return ok(LinkBackend, "the Service of %s is in order", strings.Join(names, ", "))
	}
	return unknown(LinkBackend, "you may not read the Service of %s", strings.Join(names, ", "))
}

// includes reports whether a source of a grant stands for a user, alone or with others.
func (t *Tailnet) includes(source string, s subject) bool {
	set, _ := t.resolver.Resolve(source)
	return slices.Contains(set.Users, s.callers[0].identity.User)
}

// idleGrants tells of the grants that seem to be for the question, and are not in force.
func (t *Tailnet) idleGrants(s subject, node *Node, host string) (notes []string) {
	for _, g := range t.Grants {
		target := g.Spec.Target
		names := target.Tag == node.Ingress.Status.Tag ||
			slices.ContainsFunc(target.Hosts, func(granted string) bool { return envelope.Covers(granted, host) })
		if !names || !slices.ContainsFunc(g.Spec.Sources, func(source string) bool { return t.includes(source, s) }) {
			continue
		}
		switch ready := meta.FindStatusCondition(g.Status.Conditions, v1alpha1.ConditionReady); {
		case g.Spec.ExpiresAt != nil && !t.Now.Before(g.Spec.ExpiresAt.Time):
			notes = append(notes,
				fmt.Sprintf("The TailnetGrant %s expired at %s.", g.Name, Timestamp(g.Spec.ExpiresAt.Time)))
		case ready == nil || ready.ObservedGeneration != g.Generation:
			notes = append(notes, fmt.Sprintf("The controller has not acted on the TailnetGrant %s yet.", g.Name))
		case ready.Status != metav1.ConditionTrue:
			notes = append(notes,
				fmt.Sprintf("The TailnetGrant %s is not ready (%s): %s.", g.Name, ready.Reason, ready.Message))
		}
	}
	return notes
}
