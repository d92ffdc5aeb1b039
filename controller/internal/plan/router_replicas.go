package plan

import (
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// records returns what the status has of each replica, surplus ones included.
func (rt *router) records() []v1alpha1.GatewayReplicaStatus {
	status := &rt.object.Status
	records := []v1alpha1.GatewayReplicaStatus{status.Replica(1)}
	for _, record := range status.Replicas {
		if record.Number > 1 {
			records = append(records, record)
		}
	}
	// After a restore, replicas run that the status does not have yet.
	blank := len(status.Conditions) == 0 && len(status.Replicas) == 0
	for number := int32(2); blank && number <= rt.object.Spec.Replicas; number++ {
		records = append(records, status.Replica(number))
	}
	return records
}

func (rt *router) hostnameOf(number int32) string {
	suffix := replicaSuffix(number)
	return strings.TrimRight(rt.Hostname[:min(len(rt.Hostname), 63-len(suffix))], "-") + suffix
}

// furtherHostnames are those that the replicas after the first hold.
func (rt *router) furtherHostnames() []string {
	var held []string
	for _, record := range rt.records()[1:] {
		if record.Hostname != "" {
			held = append(held, record.Hostname)
		}
	}
	return held
}

// nameRouterReplicas keeps new replicas from hostnames that others have. Were
// those wishes arbitrated, scaling up could withdraw a router that serves.
func (p *planner) nameRouterReplicas(decided []*contender) {
	for _, rt := range p.routers {
		rt.unnamed = map[int32]Problem{}
		for number := int32(2); number <= rt.object.Spec.Replicas; number++ {
			wanted := claim{claimHostname, rt.hostnameOf(number)}
			rt.unnamed[number] = predecessor(rt.Ref, p.hostnameHolders[wanted.value])
			for _, c := range decided {
				for _, s := range c.stakes {
					if s.claim == wanted && c.state == won && c.part != &rt.Part {
						rt.unnamed[number] = problemf(v1alpha1.ReasonHostnameConflict,
							"the hostname %s belongs to %s; change it there", wanted.value, c.part.Ref)
					}
				}
			}
		}
	}
}
