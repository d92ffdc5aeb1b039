package plan

import (
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// records returns what the status has of each replica, surplus ones included.
func (gw *gateway) records() []v1alpha1.GatewayReplicaStatus {
	status := &gw.object.Status
	records := []v1alpha1.GatewayReplicaStatus{status.Replica(1)}
	for _, record := range status.Replicas {
		if record.Number > 1 {
			records = append(records, record)
		}
	}
	// After a restore, replicas run that the status does not have yet.
	for number := int32(2); len(status.Conditions) == 0 && len(status.Replicas) == 0 && number <= gw.object.Spec.Replicas; number++ {
		records = append(records, status.Replica(number))
	}
	return records
}

func (gw *gateway) hostnameOf(number int32) string {
	suffix := replicaSuffix(number)
	return strings.TrimRight(gw.Hostname[:min(len(gw.Hostname), 63-len(suffix))], "-") + suffix
}

// furtherHostnames are those that the replicas after the first hold.
func (gw *gateway) furtherHostnames() []string {
	var held []string
	for _, record := range gw.records()[1:] {
		if record.Hostname != "" {
			held = append(held, record.Hostname)
		}
	}
	return held
}

// nameGatewayReplicas keeps new replicas from hostnames that others have. Were
// those wishes arbitrated, scaling up could withdraw a gateway that serves.
func (p *planner) nameGatewayReplicas(decided []*contender) {
	for _, gw := range p.gateways {
		gw.unnamed = map[int32]Problem{}
		for number := int32(2); number <= gw.object.Spec.Replicas; number++ {
			wanted := claim{claimHostname, gw.hostnameOf(number)}
			gw.unnamed[number] = predecessor(gw.Ref, p.hostnameHolders[wanted.value])
			for _, c := range decided {
				for _, s := range c.stakes {
					if s.claim == wanted && c.state == won && c.part != &gw.Part {
						gw.unnamed[number] = problemf(v1alpha1.ReasonHostnameConflict, "the hostname %s belongs to %s; change it there", wanted.value, c.part.Ref)
					}
				}
			}
		}
	}
}
