package router

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// afterStatus is the wait for a step that may only follow a status write.
const afterStatus = 100 * time.Millisecond

// A replica is a pass's work on one node of the router.
type replica struct {
	*pass
	number int32
	names  plan.RouterNames
	memo   *memo
	// record is what the status is to say of it. With gone, that is nothing.
	record v1alpha1.GatewayReplicaStatus
	gone   bool

	resources
	// workload is set if its creation is complete, and it can be compared with the plan.
	workload *plan.RouterWorkload
	pod      *corev1.Pod
	report   poller.Report

	// keyProblem is why the Pod has no key to join with.
	keyProblem plan.Problem
	conditions condition.List
}

// replicaNumbers returns those of the replicas that are wanted or on record.
func replicaNumbers(router *v1alpha1.TailnetGateway) []int32 {
	numbers := []int32{1}
	for number := range router.Spec.Replicas {
		numbers = append(numbers, number+1)
	}
	for _, record := range router.Status.Replicas {
		numbers = append(numbers, max(record.Number, 1))
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func (p *pass) newReplica(number int32) *replica {
	p.memory.replicas[number] = cmp.Or(p.memory.replicas[number], &memo{})
	return &replica{
		pass:   p,
		number: number,
		names:  plan.NamesOfReplica(p.router, number),
		memo:   p.memory.replicas[number],
		record: p.status.Replica(number),
	}
}

// onRecord is what the stored status says of the replica.
func (r *replica) onRecord() v1alpha1.GatewayReplicaStatus { return r.stored.Status.Replica(r.number) }

func (r *replica) hostname() string {
	if r == r.first() {
		return cmp.Or(r.status.Hostname, r.router.Spec.Hostname)
	}
	return r.record.Hostname
}

func (r *replica) self() plan.Ref { return r.ref.Nth(int(r.number)) }

// planned is nil if the plan has nothing for the replica.
func (r *replica) planned() *plan.RouterWorkload { return r.entry.Router.Workload.Replica(r.number) }

func (r *replica) surplus() bool { return r.number > max(r.router.Spec.Replicas, 1) }

// observe looks at the Pod, the agent and the node. changed is how the identity has.
func (r *replica) observe(ctx context.Context, changed plan.Problem) error {
	if r.receipt != nil && !changed.Exists() && !r.record.Leaving {
		r.workload = r.planned()
	}
	if err := r.findPod(ctx); err != nil {
		return err
	}
	r.observeAgent()
	r.observeNode()
	return nil
}

// converge makes the writes that are due and allowed, and returns what stops the others.
func (r *replica) converge(ctx context.Context, frozen plan.Problem) (plan.Problem, error) {
	switch {
	case frozen.Exists():
		return frozen, nil
	case r.surplus() || r.record.Leaving:
		return r.leave(ctx)
	case r.receiptProblem.Exists():
		return r.receiptProblem, nil
	case r != r.first() && r.onRecord().Hostname == "":
		return r.announce(), nil
	case r.receipt == nil:
		return r.create(ctx)
	}
	return r.damage, r.update(ctx)
}

// announce claims a further replica's hostname in the status. Nothing is made
// before that is stored, so every later pass knows what to look for.
func (r *replica) announce() plan.Problem {
	if r.first().receipt == nil {
		return condition.Because(v1alpha1.ReasonProvisioning, "it is created once the first replica is")
	}
	planned := r.planned()
	if !planned.Problem.Exists() {
		r.record.Hostname = planned.Envelope.Node.Hostname
		r.requeueWithin(afterStatus)
	}
	return cmp.Or(planned.Problem, condition.Because(v1alpha1.ReasonProvisioning, "it is about to be created"))
}

// leave removes a surplus replica, whatever the deletion policy. Its Pod goes
// first, since it needs its node to withdraw its routes.
func (r *replica) leave(ctx context.Context) (plan.Problem, error) {
	leaving := func(step string) plan.Problem {
		return condition.Becausef(v1alpha1.ReasonDeleting, "it is being removed: %s", step)
	}
	// What is half removed must not be taken for half created, if it is wanted again.
	r.record.Leaving = true
	if !r.onRecord().Leaving && r.begun() {
		r.requeueWithin(afterStatus)
		return leaving("its Pod is about to stop"), nil
	}
	set := r.statefulSet()
	if set != nil {
		if err := r.Cluster.Remove(ctx, set); err != nil {
			return leaving(err.Error()), err
		}
	}
	if set != nil || r.podRuns() {
		r.requeueWithin(time.Second)
		return leaving("its Pod is stopping"), nil
	}
	if r.snapshot.Problem.Exists() && r.begun() {
		return leaving("its node waits for Headscale: " + r.snapshot.Problem.Message), nil
	}
	left, waiting, err := r.remove(ctx)
	if err != nil {
		return leaving(err.Error()), err
	} else if waiting.Exists() {
		return leaving("its node waits for Headscale: " + waiting.Message), nil
	}
	if len(left) > 0 {
		r.Cluster.Event(ctx, r.router, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonLeftBehind,
			"removing replica %d has left: %s", r.number, strings.Join(left, ", ")))
	}
	r.gone = true
	r.Poller.Forget(r.self())
	delete(r.memory.replicas, r.number)
	r.requeueWithin(afterStatus)
	return leaving("it has gone"), nil
}
