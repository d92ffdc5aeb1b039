package gatewayapi

import (
	"cmp"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// The types of the conditions that we write.
const (
	typeAccepted     = string(gwv1.GatewayConditionAccepted)
	typeProgrammed   = string(gwv1.GatewayConditionProgrammed)
	typeResolvedRefs = string(gwv1.GatewayConditionResolvedRefs)
	typeConflicted   = string(gwv1.ListenerConditionConflicted)
	typeInsecure     = string(gwv1.GatewayConditionInsecureFrontendValidationMode)
	typePartial      = string(gwv1.RouteConditionPartiallyInvalid)
)

var ourTypes = []string{typeAccepted, typeProgrammed, typeResolvedRefs, typeConflicted, typeInsecure, typePartial}

// servedByUs is the message by which we know a ListenerSet's status as ours. It has no field for the controller.
const servedByUs = "it is served by " + string(ControllerName)

// The most entries that the API allows.
const maxAddresses, maxAncestors = 16, 16

// Status is what the translation says of one object.
type Status struct {
	// UID and Generation say what was translated.
	UID        types.UID
	Generation int64

	// These are for a class, a Gateway or a ListenerSet.
	Conditions []metav1.Condition
	Gateway    types.NamespacedName
	// NotProgrammed is set if no node could serve it.
	NotProgrammed plan.Problem
	Listeners     []gwv1.ListenerStatus
	AttachedSets  int32

	// Parents are those of a route, or the ancestors of a policy.
	Parents []ParentStatus
}

// ParentStatus is what is said of one parent.
type ParentStatus struct {
	Ref gwv1.ParentReference
	// Gateway is set for a route, and Hosts counts those that it has there.
	Gateway    types.NamespacedName
	Hosts      int
	Conditions []metav1.Condition
}

// Node is what has become of a Gateway's node.
type Node struct {
	Addresses []string
	// NotServing says why it does not serve, if so.
	NotServing plan.Problem
	// Plan is nil until there is one.
	Plan *plan.Ingress
}

func (t *Translator) statusOf(object metav1.Object) *Status {
	ref := RefOf(object)
	if t.Statuses[ref] == nil {
		t.Statuses[ref] = &Status{UID: object.GetUID(), Generation: object.GetGeneration()}
	}
	return t.Statuses[ref]
}

// disown takes back what we have said of a ListenerSet whose Gateway does not exist.
func (t *Translator) disown(set *gwv1.ListenerSet) {
	if c := meta.FindStatusCondition(set.Status.Conditions, typeProgrammed); c != nil && c.Message == servedByUs {
		status := t.statusOf(set)
		status.NotProgrammed = problemf(gwv1.ListenerSetReasonParentNotAccepted, "its Gateway does not exist")
		status.Conditions = []metav1.Condition{unless(typeAccepted, status.NotProgrammed)}
	}
}

func newCondition(conditionType string, holds bool, why plan.Problem) metav1.Condition {
	c := metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: why.Reason, Message: why.Message}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// unless returns a condition that is true, with its type as its reason, unless there is a problem.
func unless(conditionType string, problem plan.Problem) metav1.Condition {
	return newCondition(conditionType, !problem.Exists(), cmp.Or(problem, plan.Problem{Reason: conditionType}))
}

func partiallyInvalid(why plan.Problem) metav1.Condition { return newCondition(typePartial, true, why) }

// Write puts the status into its object. It leaves alone what other controllers have written.
func (s *Status) Write(object metav1.Object, nodeOf func(gateway types.NamespacedName) Node) {
	switch o := object.(type) {
	case *gwv1.GatewayClass:
		s.merge(&o.Status.Conditions, s.Conditions)
		o.Status.SupportedFeatures = supportedFeatures()
	case *gwv1.Gateway:
		node := nodeOf(s.Gateway)
		o.Status.Listeners = s.program(&o.Status.Conditions, o.Status.Listeners, node)
		o.Status.AttachedListenerSets = new(s.AttachedSets)
		o.Status.Addresses = nil
		for _, address := range node.Addresses[:min(len(node.Addresses), maxAddresses)] {
			o.Status.Addresses = append(o.Status.Addresses,
				gwv1.GatewayStatusAddress{Type: new(gwv1.IPAddressType), Value: address})
		}
	case *gwv1.ListenerSet:
		var stored []gwv1.ListenerStatus
		for _, l := range o.Status.Listeners {
			stored = append(stored, gwv1.ListenerStatus(l))
		}
		o.Status.Listeners = nil
		for _, l := range s.program(&o.Status.Conditions, stored, nodeOf(s.Gateway)) {
			o.Status.Listeners = append(o.Status.Listeners, gwv1.ListenerEntryStatus(l))
		}
	case *gwv1.BackendTLSPolicy:
		parents := s.parents(o, nodeOf)
		o.Status.Ancestors = []gwv1.PolicyAncestorStatus{}
		for _, p := range parents[:min(len(parents), maxAncestors)] {
			o.Status.Ancestors = append(o.Status.Ancestors, gwv1.PolicyAncestorStatus{
				AncestorRef:    p.ParentRef,
				ControllerName: p.ControllerName,
				Conditions:     p.Conditions,
			})
		}
	default:
		routeStatusOf(object).Parents = s.parents(object, nodeOf)
	}
}

// merge keeps the times of conditions that stay as they were, and those of other types.
func (s *Status) merge(stored *[]metav1.Condition, wanted []metav1.Condition) {
	*stored = slices.DeleteFunc(*stored, func(c metav1.Condition) bool {
		return slices.Contains(ourTypes, c.Type) && meta.FindStatusCondition(wanted, c.Type) == nil
	})
	for _, c := range wanted {
		c.ObservedGeneration = s.Generation
		meta.SetStatusCondition(stored, c)
	}
}

// program writes the conditions of a Gateway or a ListenerSet, and returns the statuses of its listeners.
func (s *Status) program(
	conditions *[]metav1.Condition, stored []gwv1.ListenerStatus, node Node,
) (listeners []gwv1.ListenerStatus) {
	var pending plan.Problem
	if node.NotServing.Exists() {
		pending = problemf(gwv1.GatewayReasonPending, "%s: %s", node.NotServing.Reason, node.NotServing.Message)
	}
	programmed := unless(typeProgrammed, cmp.Or(s.NotProgrammed, pending))
	if programmed.Status == metav1.ConditionTrue {
		programmed.Message = servedByUs
	}
	s.merge(conditions, append(slices.Clone(s.Conditions), programmed))
	for _, l := range s.Listeners {
		wanted := slices.Clone(l.Conditions)
		if own := meta.FindStatusCondition(wanted, typeProgrammed); own.Status == metav1.ConditionTrue {
			*own = programmed
		}
		l.Conditions = nil
		if i := slices.IndexFunc(stored, func(was gwv1.ListenerStatus) bool { return was.Name == l.Name }); i >= 0 {
			l.Conditions = stored[i].Conditions
		}
		s.merge(&l.Conditions, wanted)
		listeners = append(listeners, l)
	}
	return listeners
}

// parents keeps the order of the stored entries, so that two controllers do not keep changing it.
func (s *Status) parents(object metav1.Object, nodeOf func(types.NamespacedName) Node) []gwv1.RouteParentStatus {
	indexOf := func(all []gwv1.RouteParentStatus, ref gwv1.ParentReference) int {
		return slices.IndexFunc(all, func(p gwv1.RouteParentStatus) bool {
			return isOurs(p) && reflect.DeepEqual(p.ParentRef, ref)
		})
	}
	all := append([]gwv1.RouteParentStatus{}, storedParents(object)...)
	all = slices.DeleteFunc(all, func(stored gwv1.RouteParentStatus) bool {
		wanted := func(p ParentStatus) bool { return reflect.DeepEqual(p.Ref, stored.ParentRef) }
		return isOurs(stored) && !slices.ContainsFunc(s.Parents, wanted)
	})
	for _, parent := range s.Parents {
		if indexOf(all, parent.Ref) < 0 {
			all = append(all, gwv1.RouteParentStatus{ParentRef: parent.Ref, ControllerName: ControllerName})
		}
		wanted := parent.Conditions
		if parent.Gateway.Name != "" {
			wanted = parent.withPlan(RefOf(object), nodeOf(parent.Gateway).Plan)
		}
		s.merge(&all[indexOf(all, parent.Ref)].Conditions, wanted)
	}
	return all
}

// withPlan adds what only the plan knows: that another node has a name, or that a source admits nobody.
func (p ParentStatus) withPlan(route plan.Ref, planned *plan.Ingress) []metav1.Condition {
	conditions := slices.Clone(p.Conditions)
	if planned == nil || !meta.IsStatusConditionTrue(conditions, typeAccepted) {
		return conditions
	}
	lost := 0
	for _, problem := range planned.ProblemsOf(route) {
		if problem.Reason == v1alpha1.ReasonDNSNameConflict {
			lost++
		}
		conditions = slices.DeleteFunc(conditions, func(c metav1.Condition) bool { return c.Type == typePartial })
		if lost > 0 && lost == p.Hosts {
			*meta.FindStatusCondition(conditions, typeAccepted) = unless(typeAccepted, problem)
			break
		}
		conditions = append(conditions, partiallyInvalid(problem))
	}
	return conditions
}

func isOurs(parent gwv1.RouteParentStatus) bool { return parent.ControllerName == ControllerName }

// routeStatusOf returns nil for an object that is no route.
func routeStatusOf(object metav1.Object) *gwv1.RouteStatus {
	switch o := object.(type) {
	case *gwv1.HTTPRoute:
		return &o.Status.RouteStatus
	case *gwv1.GRPCRoute:
		return &o.Status.RouteStatus
	case *gwv1.TLSRoute:
		return &o.Status.RouteStatus
	case *gwv1.TCPRoute:
		return &o.Status.RouteStatus
	case *gwv1.UDPRoute:
		return &o.Status.RouteStatus
	}
	return nil
}

// storedParents returns those of a route, or the ancestors of a policy.
func storedParents(object metav1.Object) (parents []gwv1.RouteParentStatus) {
	if status := routeStatusOf(object); status != nil {
		return status.Parents
	}
	if policy, is := object.(*gwv1.BackendTLSPolicy); is {
		for _, a := range policy.Status.Ancestors {
			parents = append(parents, gwv1.RouteParentStatus{
				ParentRef:      a.AncestorRef,
				ControllerName: a.ControllerName,
				Conditions:     a.Conditions,
			})
		}
	}
	return parents
}

// Problems returns what is wrong with an object, by the conditions that we have written on it.
func Problems(object metav1.Object) (problems []plan.Problem) {
	// Each listener has conditions of its own that say more.
	summaries := []string{string(gwv1.GatewayReasonListenersNotResolved), string(gwv1.GatewayReasonListenersNotValid)}
	add := func(where string, conditions []metav1.Condition) {
		for _, c := range conditions {
			bad := c.Status == metav1.ConditionFalse && (c.Type == typeAccepted || c.Type == typeResolvedRefs) ||
				c.Status == metav1.ConditionTrue && c.Type == typePartial
			problem := plan.Problem{Reason: c.Reason, Message: where + c.Message}
			if bad && !slices.Contains(summaries, c.Reason) && !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	switch o := object.(type) {
	case *gwv1.GatewayClass:
		add("", o.Status.Conditions)
	case *gwv1.Gateway:
		add("", o.Status.Conditions)
		for _, l := range o.Status.Listeners {
			add("the listener "+string(l.Name)+": ", l.Conditions)
		}
	case *gwv1.ListenerSet:
		add("", o.Status.Conditions)
		for _, l := range o.Status.Listeners {
			add("the listener "+string(l.Name)+": ", l.Conditions)
		}
	}
	for _, parent := range storedParents(object) {
		if isOurs(parent) {
			add("", parent.Conditions)
		}
	}
	return problems
}

// HasOurParent reports whether we have written a status on a route or a policy.
func HasOurParent(object metav1.Object) bool {
	return slices.ContainsFunc(storedParents(object), isOurs)
}
