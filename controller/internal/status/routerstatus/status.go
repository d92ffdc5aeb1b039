package routerstatus

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerupdate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// An Outcome is what came of the writes for one replica.
type Outcome struct {
	// Blocker is what has stopped some of them.
	Blocker plan.Problem
	// KeyProblem is why the Pod has no key to join with.
	KeyProblem plan.Problem
	// Gone means that a surplus replica has been removed.
	Gone bool
}

// A Result is the status that a router should have.
type Result struct {
	// Status has the earlier conditions and generation still.
	Status     v1alpha1.TailnetGatewayStatus
	Conditions condition.List
	// Unready means that some replica is neither ready nor suspended.
	Unready bool
	// Premature means that less is known than the stored status says, as just after the controller's
	// start, and that nothing depends on a write.
	Premature bool
}

// Of sums up a router's replicas, which have one outcome each.
func Of(router *routerstate.Router, outcomes []Outcome, now time.Time) Result {
	var result Result
	observed := router.Status()
	var records []v1alpha1.GatewayReplicaStatus
	var wanted []condition.List
	var ready int
	for i, state := range router.Replicas {
		r := replica{Replica: state, record: state.Record, status: &observed}
		r.setConditions(outcomes[i], now)
		if !outcomes[i].Gone {
			records = append(records, r.record)
		}
		if !r.Surplus() {
			wanted = append(wanted, r.conditions)
		}
		if r.record.Ready {
			ready++
		} else if r.record.Reason != v1alpha1.ReasonSuspended {
			result.Unready = true
		}
	}
	routerstate.PutRecords(&observed, records)
	result.Status = observed
	result.Status.Applied = applied(router, observed.Applied)
	result.Status.ReadyReplicas = ""
	if len(wanted) > 1 {
		result.Status.ReadyReplicas = fmt.Sprintf("%d/%d", ready, len(wanted))
	}
	result.Conditions = worstOf(wanted)
	result.Premature = premature(router, outcomes)
	return result
}

// NotReady returns the conditions of a router that is being removed, or has been.
func NotReady(why plan.Problem) condition.List {
	var conditions condition.List
	conditions.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, why)
	return conditions
}

func premature(router *routerstate.Router, outcomes []Outcome) bool {
	unsure := router.Entry.Pending() || slices.ContainsFunc(router.Replicas, unpolled)
	gone := slices.ContainsFunc(outcomes, func(outcome Outcome) bool { return outcome.Gone })
	return unsure && router.Stored.Status.ObservedGeneration == router.Object.Generation &&
		!gone && !slices.ContainsFunc(router.Replicas, needsWrite)
}

func unpolled(r *routerstate.Replica) bool {
	return !r.PodProblem().Exists() && r.Report == (routerstate.Report{})
}

// needsWrite reports whether a later reconciliation depends on what the status is to say of the replica.
func needsWrite(r *routerstate.Replica) bool {
	was := r.StoredRecord()
	return was.NodeID != r.Record.NodeID || was.Leaving != r.Record.Leaving ||
		!r.IsFirst() && was.Hostname != r.Record.Hostname
}

// worstOf gives each condition as the replica that is worst off has it. They are in the order of their numbers.
func worstOf(replicas []condition.List) condition.List {
	rank := map[metav1.ConditionStatus]int{metav1.ConditionUnknown: 1, metav1.ConditionFalse: 2}
	var all condition.List
	for i, conditions := range replicas {
		for _, c := range conditions {
			// A problem of the first replica may be one of the whole router.
			if i > 0 {
				c.Message = fmt.Sprintf("replica %d: %s", i+1, c.Message)
			}
			if worst := meta.FindStatusCondition(all, c.Type); worst == nil {
				all = append(all, c)
			} else if rank[c.Status] > rank[worst.Status] {
				*worst = c
			}
		}
	}
	return all
}

// applied sums up the stored envelopes. Where none can be read, the status keeps what it has.
func applied(router *routerstate.Router, earlier *v1alpha1.GatewayApplied) *v1alpha1.GatewayApplied {
	if !router.Begun() {
		return nil
	}
	routes := map[netip.Prefix]bool{}
	addresses := map[netip.Addr]bool{}
	for _, r := range router.Replicas {
		for key, text := range cmp.Or(r.Config(), &corev1.ConfigMap{}).Data {
			// An envelope that is kept for an earlier template gets no updates.
			if r.Pod != nil && key != routerupdate.EnvelopeKey(r.Pod.Annotations) {
				continue
			}
			e, err := envelope.Decode([]byte(text))
			if err != nil || e.Gateway == nil || e.Gateway.DNS == nil {
				continue
			}
			for _, route := range e.Gateway.Routes {
				routes[route] = true
			}
			for _, addr := range e.Gateway.DNS.Addresses {
				addresses[addr] = true
			}
		}
	}
	if len(routes) == 0 {
		return earlier
	}
	return &v1alpha1.GatewayApplied{
		Routes:       texts.Of(slices.SortedFunc(maps.Keys(routes), netip.Prefix.Compare)),
		DNSAddresses: texts.Of(slices.SortedFunc(maps.Keys(addresses), netip.Addr.Compare)),
	}
}
