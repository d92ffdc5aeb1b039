package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// The reasons that come from no condition.
const (
	reasonNoLeader        = "NoLeader"
	reasonNotStarted      = "NotStarted"
	reasonNotReconciled   = "NotReconciled"
	reasonCertificateEnds = "CertificateExpiring"
	reasonNamesNotServed  = "NamesNotServed"
	reasonNobodyAdmitted  = "NobodyAdmitted"
	reasonRouteUnused     = "RouteUnused"
	reasonUserUnknown     = "UserUnknown"
	reasonUserAmbiguous   = "UserAmbiguous"
)

const certificateNotice = 7 * 24 * time.Hour

// Diagnose makes the report for a snapshot. With a name, it keeps to that Tailnet.
func Diagnose(s *Snapshot, only string, now time.Time) Report {
	r := Report{
		Controller: s.diagnoseController(now),
		Tailnets:   []tree{},
		Namespace:  s.Namespace,
		Hidden:     s.Hidden,
	}
	r.Upgrade = s.upgradeWarnings(only, now)
	trees := map[string]*tree{}
	for _, t := range pointers(s.Tailnets.Items) {
		trees[t.Name] = &tree{object: s.diagnoseTailnet(t), Objects: []object{}}
	}
	found := s.accessFindings()
	for _, m := range s.members(now) {
		m.faults = found.faults[m.Ref]
		m.Warnings = append(m.Warnings, found.warnings[m.Ref]...)
		if trees[m.tailnet] == nil {
			ref := plan.Ref{Kind: v1alpha1.KindTailnet, Name: m.tailnet}
			trees[m.tailnet] = &tree{object: object{Ref: ref}, Unseen: true}
		}
		t := trees[m.tailnet]
		t.Objects = append(t.Objects, m.diagnose(t.Problem))
	}
	for _, access := range s.Access {
		if t := trees[access.Object.Name]; t != nil && !t.Unseen {
			t.Objects = append(t.Objects, people(access)...)
			r.Unchecked = append(r.Unchecked, unchecked(access)...)
		}
	}
	if r.Controller.Problem != nil {
		r.Broken++
	}
	r.Sources = s.sources(only)
	shown := slices.Clone(r.Sources)
	for _, name := range slices.Sorted(maps.Keys(trees)) {
		if t := trees[name]; only == "" || name == only {
			r.Tailnets = append(r.Tailnets, *t)
			shown = append(shown, t.object)
			shown = append(shown, t.Objects...)
		}
	}
	for _, o := range shown {
		if o.Problem != nil {
			r.Broken++
		}
	}
	return r
}

// unchecked says which checks of a Tailnet could not be made.
func unchecked(t *inquiry.Tailnet) []string {
	switch name := t.Object.Name; {
	case t.NoCopy != nil:
		return []string{fmt.Sprintf("The users and rules of %s were not checked, since %v.", name, t.NoCopy)}
	case t.Policy() == nil:
		return []string{"The groups and rules of " + name + " were not checked, since its policy can't be read."}
	}
	return nil
}

func findingOf(kind, reason, message string) finding {
	remedy := remedyFor(kind, reason)
	f := finding{Link: remedy.Link, Reason: reason, Message: message, Fix: remedy.Fix}
	if kind == plan.KindIngress || kind == plan.KindService || kind == plan.KindGateway {
		f.Fix = cmp.Or(remedy.SourceFix, f.Fix)
	}
	return f
}

func notReconciled() *finding {
	return &finding{
		Link: LinkController, Reason: reasonNotReconciled,
		Message: "the controller has not reported on the present spec",
		Fix:     "Wait a moment. If it lasts, check that the controller runs, and read its log.",
	}
}

// tailnetChain has the conditions that a Tailnet's objects depend on, the most basic first.
var tailnetChain = []string{
	v1alpha1.ConditionServerValid,
	v1alpha1.ConditionAPIReachable, v1alpha1.ConditionAPIKeyValid, v1alpha1.ConditionPolicyRendered,
	v1alpha1.ConditionPolicyApplied, v1alpha1.ConditionConfigMapsWritten, v1alpha1.ConditionNodesRemoved,
	v1alpha1.ConditionCAReady,
}

func (s *Snapshot) diagnoseTailnet(t *v1alpha1.Tailnet) object {
	mode := "off"
	if t.Spec.Policy.BaseConfigMap != "" {
		mode = string(t.Spec.Policy.Mode)
	}
	o := object{
		Ref:     plan.Ref{Kind: v1alpha1.KindTailnet, Name: t.Name},
		Details: []string{t.Spec.Server, "policy " + mode},
	}
	if t.Status.ObservedGeneration != t.Generation {
		o.Problem = notReconciled()
		return o
	}
	for _, conditionType := range tailnetChain {
		c := meta.FindStatusCondition(t.Status.Conditions, conditionType)
		if c != nil && c.Status == metav1.ConditionFalse && c.Reason != v1alpha1.ReasonDryRun {
			o.Problem = new(findingOf(o.Kind, c.Reason, c.Message))
			return o
		}
	}
	o.Warnings = warnings(o.Kind, t.Status.Conditions,
		v1alpha1.ReasonRenewalFailed, v1alpha1.ReasonDryRun, v1alpha1.ReasonRollingOut)
	o.Warnings = append(o.Warnings, warnings(o.Kind, t.Status.Conditions, v1alpha1.ReasonAwaitingRestore)...)
	if names := s.namesUnserved(t); len(names) > 0 {
		which := names[0]
		if len(names) > 1 {
			which += fmt.Sprintf(" and %d more", len(names)-1)
		}
		o.Warnings = append(o.Warnings, finding{
			Link: LinkDNS, Reason: reasonNamesNotServed,
			Message: "no router of this Tailnet has a zone for " + which,
			Fix:     inquiry.FixNoZone,
		})
	}
	return o
}

// namesUnserved returns the names of a Tailnet's ingresses that nothing answers, as far as can be seen.
func (s *Snapshot) namesUnserved(t *v1alpha1.Tailnet) []string {
	if t.Spec.DNS.HostsConfigMap != "" || slices.Contains(s.Hidden, v1alpha1.KindTailnetGateway) {
		return nil
	}
	var names, served []string
	for _, router := range pointers(s.Routers.Items) {
		if router.Spec.TailnetRef.Name == t.Name {
			served = slices.Concat(served, plan.ZonesOf(router), plan.DomainNames(t.Spec.DNS))
		}
	}
	for _, in := range s.Ingresses.Items {
		if in.Spec.TailnetRef.Name == t.Name {
			names = append(names, in.Status.Hosts...)
		}
	}
	return plan.OutsideZones(plan.OutsideMagicDNS(t.Spec.DNS, names), served)
}

// warnings has a finding for each condition with one of the reasons.
func warnings(kind string, conditions []metav1.Condition, reasons ...string) []finding {
	var found []finding
	for _, c := range conditions {
		if slices.Contains(reasons, c.Reason) {
			found = append(found, findingOf(kind, c.Reason, c.Message))
		}
	}
	return found
}

// A member is an object of any kind that refers to a Tailnet.
type member struct {
	object
	tailnet    string
	generation int64
	conditions []metav1.Condition
	replicas   replicas
	// fix, if set, knows more than the remedy for an unreachable backend.
	fix string
	// faults break it even if it is ready.
	faults []finding
}

// sideEffects are the reasons that may keep people out, or let them in, while an object is ready.
var sideEffects = []string{
	v1alpha1.ReasonControlUnreachable,
	v1alpha1.ReasonNoGrant, v1alpha1.ReasonUpgradePending,
	v1alpha1.ReasonNotConfigured, v1alpha1.ReasonPodTemplateStale, v1alpha1.ReasonUnmanaged,
	v1alpha1.ReasonSourceGroupUnknown, v1alpha1.ReasonSourceTagUnknown,
	v1alpha1.ReasonPolicyRejected, v1alpha1.ReasonExpired, v1alpha1.ReasonDNSNotGranted,
}

func (m member) diagnose(ofTailnet *finding) object {
	ready := meta.FindStatusCondition(m.conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil || ready.ObservedGeneration != m.generation:
		m.Problem = notReconciled()
	case ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonExpired:
		faults := append(warnings(m.writtenKind(), m.conditions, v1alpha1.ReasonSourceUnresolved), m.faults...)
		others := warnings(m.writtenKind(), m.conditions, sideEffects...)
		if len(faults) > 0 {
			m.Problem = &faults[0]
			others = slices.DeleteFunc(others, func(f finding) bool { return f.Reason == m.Problem.Reason })
			others = append(faults[1:], others...)
		}
		m.Warnings = append(m.Warnings, others...)
	default:
		m.Problem = new(m.explain(ready, ofTailnet))
	}
	return m.object
}

// explain gives the finding for a Ready condition that is False.
func (m member) explain(ready *metav1.Condition, ofTailnet *finding) finding {
	f := findingOf(m.writtenKind(), ready.Reason, ready.Message+m.replicas.unready())
	switch {
	case ofTailnet != nil && ofTailnet.Link != LinkDNS && remedyFor(m.Kind, f.Reason).Inherited:
		f.Link = ofTailnet.Link
		f.Fix = "Mend the Tailnet " + m.tailnet + " first. " + ofTailnet.Fix
	case f.Reason == v1alpha1.ReasonUnreachable && m.replicas.someReady():
		f.Fix = "Another replica reaches it. " +
			"Check the network of the machine that this replica's Pod runs on, or delete that Pod."
	case f.Reason == v1alpha1.ReasonUnreachable:
		f.Fix = cmp.Or(m.fix, f.Fix)
	}
	return f
}

// members returns the objects in the order in which they are shown.
func (s *Snapshot) members(now time.Time) []member {
	var all []member
	add := func(
		kind string, o metav1.ObjectMeta, tailnet string, conditions []metav1.Condition, details ...[]string,
	) *member {
		shown := object{Ref: plan.Ref{Kind: kind, Namespace: o.Namespace, Name: o.Name}}
		shown.Details = slices.DeleteFunc(slices.Concat(details...), func(detail string) bool { return detail == "" })
		all = append(all, member{object: shown, tailnet: tailnet, generation: o.Generation, conditions: conditions})
		return &all[len(all)-1]
	}
	for _, router := range s.Routers.Items {
		m := add(v1alpha1.KindTailnetGateway, router.ObjectMeta, router.Spec.TailnetRef.Name, router.Status.Conditions,
			[]string{router.Status.IPv4}, router.Status.RoutesApproved, readyCount(router.Status.ReadyReplicas))
		m.replicas = replicasOfRouter(router.Status)
	}
	for _, site := range s.Sites.Items {
		add(v1alpha1.KindTailnetSite, site.ObjectMeta, site.Spec.TailnetRef.Name, site.Status.Conditions,
			site.Status.RoutesApproved)
	}
	for _, in := range s.Ingresses.Items {
		m := add(v1alpha1.KindTailnetIngress, in.ObjectMeta, in.Spec.TailnetRef.Name, in.Status.Conditions,
			someNames(&in), first(in.Status.TailnetIPs), readyCount(in.Status.ReadyReplicas))
		m.For = s.nodeFor(&in).Sources
		if plan.IsGateway(&in) {
			m.For = first(m.For)
		}
		m.replicas = in.Status.Replicas
		m.fix = s.backendFix(&in)
		m.Warnings = certificateWarnings(in.Status, now)
	}
	for _, eg := range s.Egresses.Items {
		m := add(v1alpha1.KindTailnetEgress, eg.ObjectMeta, eg.Spec.TailnetRef.Name, eg.Status.Conditions,
			eg.Status.Aliases, first(eg.Status.TailnetIPs), readyCount(eg.Status.ReadyReplicas))
		m.replicas = eg.Status.Replicas
	}
	for _, grant := range s.Grants.Items {
		add(v1alpha1.KindTailnetGrant, grant.ObjectMeta, grant.Spec.TailnetRef.Name, grant.Status.Conditions)
	}
	return all
}

func first[T any](values []T) []T { return values[:min(len(values), 1)] }

// someNames counts those of a Gateway, which may have thousands.
func someNames(in *v1alpha1.TailnetIngress) []string {
	if names := in.Status.Hosts; plan.IsGateway(in) && len(names) > 1 {
		return []string{fmt.Sprintf("%s and %d more", names[0], len(names)-1)}
	}
	return in.Status.Hosts
}

func certificateWarnings(status v1alpha1.TailnetIngressStatus, now time.Time) []finding {
	if ends := status.TLSNotAfter; ends != nil && ends.After(now) && ends.Sub(now) < certificateNotice {
		return []finding{{
			Link: LinkCertificate, Reason: reasonCertificateEnds,
			Message: "the certificate runs out at " + ends.UTC().Format(time.RFC3339),
			Fix:     "Renew the one in the Secret " + status.TLSSecretName + ", unless its issuer is about to.",
		}}
	}
	return nil
}
