package sourcestatus

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// Node is a generated ingress that a source uses.
type Node struct {
	// Object has no UID if it does not exist.
	Object *v1alpha1.TailnetIngress
	// Plan is nil until this generation of it has been planned.
	Plan *plan.Ingress
	// WriteFailure is why it could not be created or changed, if so.
	WriteFailure string
}

// Status is what a source's events and status say.
type Status struct {
	// Warnings has at most one entry for each reason. Rejected means that some of it is not published.
	Warnings []plan.Problem
	Rejected bool
	// Ready is that of the node that is worst off, and nil if there is no news.
	Ready        *metav1.Condition
	WritesPolicy bool
	Addresses    []string
}

// Of returns the status of a source.
func Of(t translator.Translation, nodes []Node) Status {
	var status Status
	problems := slices.Clone(t.Problems)
	for _, node := range nodes {
		if node.WriteFailure != "" {
			problems = append(problems, condition.Because(v1alpha1.ReasonWriteFailed, node.WriteFailure))
		}
		if node.Plan != nil {
			problems = append(problems, node.Plan.ProblemsOf(t.Source)...)
			status.WritesPolicy = node.Plan.PolicyEnforced
		}
		ready := readiness(t, node.Object, problems)
		if ready != nil && node.Plan != nil && (status.Ready == nil || status.Ready.Status == metav1.ConditionTrue) {
			status.Ready = ready
		}
		status.Addresses = append(status.Addresses, published(t, node.Object)...)
	}
	status.Rejected = len(problems) > 0
	status.Warnings = byReason(slices.Concat(problems, t.Warnings))
	return status
}

// OfGateway returns what has become of a Gateway's node, of which it has at most one.
func OfGateway(t translator.Translation, nodes []Node) gatewayapi.Node {
	status := Of(t, nodes)
	result := gatewayapi.Node{Addresses: status.Addresses}
	isReady := func(replica v1alpha1.ReplicaStatus) bool { return replica.Ready }
	for _, node := range nodes {
		result.Plan = node.Plan
		ready := readiness(t, node.Object, nil)
		if ready != nil && ready.Status != metav1.ConditionTrue &&
			!slices.ContainsFunc(node.Object.Status.Replicas, isReady) {
			result.NotServing = condition.Because(ready.Reason, ready.Message)
		}
	}
	if len(result.Addresses) == 0 {
		starting := condition.Because(v1alpha1.ReasonStarting, "its node does not serve yet")
		result.NotServing = cmp.Or(result.NotServing, cmp.Or(status.Warnings...), starting)
	}
	return result
}

// readiness returns a node's Ready condition as far as it concerns a source, or nil if it has none for its
// present spec. A fault of a host or a list that the source does not have is not its concern.
func readiness(t translator.Translation, node *v1alpha1.TailnetIngress, own []plan.Problem) *metav1.Condition {
	stored := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionReady)
	if stored == nil || node.Status.ObservedGeneration != node.Generation {
		return nil
	}
	ready := *stored
	// Any tenant's edit has a Gateway's node load a new envelope, which is no news to the others.
	if plan.IsGateway(node) && node.Status.ServedGeneration > 0 && ready.Reason == v1alpha1.ReasonStarting {
		return nil
	}
	var ofAnyHost, ofOwnHost bool
	for _, expose := range node.Status.Exposes {
		if expose.Reason == ready.Reason {
			ofAnyHost = true
			ofOwnHost = ofOwnHost || !plan.HasRouting(node) || slices.Contains(t.Hosts, expose.DNSName)
		}
	}
	ofAnothersList := plan.HasRouting(node) && plan.IsOfASource(ready.Reason) &&
		!slices.ContainsFunc(own, func(p plan.Problem) bool { return p.Reason == ready.Reason })
	switch {
	case ofAnyHost && !ofOwnHost, ofAnothersList:
		ready.Status = metav1.ConditionTrue
		ready.Reason = v1alpha1.ReasonReady
		ready.Message = "its hosts are served"
	case node.Namespace != t.Source.Namespace && ready.Status != metav1.ConditionTrue:
		// The message may tell of another tenant's objects.
		ready.Message = fmt.Sprintf("see the TailnetIngress %s/%s, which serves its host", node.Namespace, node.Name)
	}
	return &ready
}

// published returns a node's addresses once it has served. They stay while it does not, or external-dns
// would drop its records at each restart.
func published(t translator.Translation, node *v1alpha1.TailnetIngress) []string {
	all := translator.AddressesOf(node, false)
	listed := slices.ContainsFunc(all, func(address string) bool { return slices.Contains(t.Listed, address) })
	if !listed && node.Status.ServedGeneration == 0 &&
		!meta.IsStatusConditionTrue(node.Status.Conditions, v1alpha1.ConditionReady) {
		return nil
	}
	if ready := translator.AddressesOf(node, true); len(ready) > 0 {
		return ready
	}
	return all
}

// byReason joins the messages of each reason, so that each makes one event.
func byReason(problems []plan.Problem) []plan.Problem {
	var joined []plan.Problem
	for _, problem := range problems {
		if i := slices.IndexFunc(joined, func(p plan.Problem) bool { return p.Reason == problem.Reason }); i >= 0 {
			joined[i].Message += "; and " + problem.Message
		} else {
			joined = append(joined, problem)
		}
	}
	return joined
}
