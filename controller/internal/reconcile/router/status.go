package router

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// writeStatus sums up the replicas, whose conditions have been set.
func (p *pass) writeStatus(ctx context.Context) error {
	p.putRecords()
	p.status.Applied = p.applied()
	p.status.ReadyReplicas = ""
	var wanted []condition.List
	var ready int
	for _, r := range p.replicas {
		if !r.surplus() {
			wanted = append(wanted, r.conditions)
		}
		if r.record.Ready {
			ready++
		} else if r.record.Reason != v1alpha1.ReasonSuspended {
			p.requeueWithin(resyncUnready)
		}
	}
	p.requeueWithin(resyncReady)
	if len(wanted) > 1 {
		p.status.ReadyReplicas = fmt.Sprintf("%d/%d", ready, len(wanted))
	}
	// Just after the controller's start, less is known than the status says.
	unsure := p.entry.Pending() || slices.ContainsFunc(p.replicas, (*replica).unpolled)
	if unsure && p.stored.Status.ObservedGeneration == p.router.Generation &&
		!slices.ContainsFunc(p.replicas, (*replica).needsStatusWrite) {
		return nil
	}
	return p.flush(ctx, worstOf(wanted))
}

func (r *replica) unpolled() bool { return !r.podProblem().Exists() && r.report == (poller.Report{}) }

// needsStatusWrite reports whether a later pass depends on what the status is to say of the replica.
func (r *replica) needsStatusWrite() bool {
	was := r.onRecord()
	return r.gone || was.NodeID != r.record.NodeID || was.Leaving != r.record.Leaving ||
		r != r.first() && was.Hostname != r.record.Hostname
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

// putRecord puts a replica's record into a status. One of the list is replaced, and not added.
func putRecord(s *v1alpha1.TailnetGatewayStatus, record v1alpha1.GatewayReplicaStatus) {
	if record.Number == 1 {
		s.NodeID = record.NodeID
		s.MachineKey = record.MachineKey
		s.MintedKey = record.MintedKey
		s.IPv4 = record.IPv4
	}
	for i := range s.Replicas {
		if s.Replicas[i].Number == record.Number {
			s.Replicas[i] = record
		}
	}
}

func (p *pass) putRecords() {
	p.first().record.Hostname = p.status.Hostname
	p.status.Replicas = nil
	putRecord(p.status, p.first().record)
	for _, r := range p.replicas {
		if !r.gone {
			p.status.Replicas = append(p.status.Replicas, r.record)
		}
	}
	if len(p.status.Replicas) == 1 {
		p.status.Replicas = nil
	}
}

// applied sums up the stored envelopes. Where none can be read, the status keeps what it has.
func (p *pass) applied() *v1alpha1.GatewayApplied {
	if !p.begun() {
		return nil
	}
	routes := map[netip.Prefix]bool{}
	addresses := map[netip.Addr]bool{}
	for _, r := range p.replicas {
		for key, text := range cmp.Or(r.config(), &corev1.ConfigMap{}).Data {
			// An envelope that is kept for an earlier template gets no updates.
			if r.pod != nil && key != envelopeKeyOf(r.pod.Annotations) {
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
		return p.status.Applied
	}
	return &v1alpha1.GatewayApplied{
		Routes:       texts.Of(slices.SortedFunc(maps.Keys(routes), netip.Prefix.Compare)),
		DNSAddresses: texts.Of(slices.SortedFunc(maps.Keys(addresses), netip.Addr.Compare)),
	}
}

func (p *pass) flush(ctx context.Context, conditions condition.List) error {
	was := p.stored.Status
	after := p.stored.DeepCopy()
	after.Status = *p.status
	after.Status.ObservedGeneration = p.router.Generation
	after.Status.Conditions = conditions.Replacing(was.Conditions, p.router.Generation)
	if err := p.Cluster.WriteStatus(ctx, p.stored, after); err != nil {
		return err
	}
	p.Cluster.Announce(ctx, after, was.Conditions, after.Status.Conditions, v1alpha1.ConditionReady)
	if p.router.Spec.DNS.Image != "" && was.ObservedGeneration != p.router.Generation &&
		p.router.DeletionTimestamp == nil {
		p.Cluster.Event(ctx, after, corev1.EventTypeNormal, condition.Because(v1alpha1.ReasonDNSImageIgnored,
			"spec.dns.image is not used: the agent is the DNS server, and there is no second container"))
	}
	return nil
}
