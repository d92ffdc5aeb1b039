package plan

import (
	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
)

// A restore from backup makes every object anew, in any order, and usually
// without its status. Age then says nothing of who held what. But only a winner
// has a key or a node, so that stands in for the claims in the status.

// restored returns the enrollment of an object that has no claims on record,
// and has not been edited since it was made.
func (p *planner) restored(part *Part, heldIn string) (Enrollment, bool) {
	enrollment, enrolled := p.observed.Enrollments[part.Ref]
	return enrollment, enrolled && heldIn == "" && part.Generation <= 1
}

// recoverClaims gives each restored ingress and egress the status that it had.
func (p *planner) recoverClaims() {
	for _, in := range p.ingresses {
		if was, ok := p.restored(&in.Part, in.object.Status.Tailnet); ok {
			named := &ingress{Ingress: &Ingress{}, object: in.object}
			named.name(p.tailnet.Spec.DNS)
			in.object = new(*in.object)
			in.object.Status = v1alpha1.TailnetIngressStatus{Tailnet: p.tailnet.Name, Tag: was.Tag, Hostname: was.Hostname, Hosts: named.Names}
			in.object.Status.Replicas = p.enrolledReplicas(&in.Agent)
		}
	}
	for _, eg := range p.egresses {
		if was, ok := p.restored(&eg.Part, eg.object.Status.Tailnet); ok {
			named := &egress{Egress: &Egress{}, object: eg.object}
			named.name()
			eg.object = new(*eg.object)
			eg.object.Status = v1alpha1.TailnetEgressStatus{Tailnet: p.tailnet.Name, Tag: was.Tag, Hostname: was.Hostname, Aliases: named.Names}
			eg.object.Status.Replicas = p.enrolledReplicas(&eg.Agent)
		}
	}
}

func (p *planner) enrolledReplicas(a *Agent) (all []v1alpha1.ReplicaStatus) {
	for _, r := range a.Replicas {
		all = append(all, v1alpha1.ReplicaStatus{Hostname: p.observed.Enrollments[r.Ref].Hostname})
	}
	return all
}

// outlives reports whether a node is that of an earlier gateway of this name,
// which goes on serving: its receipt is there, and the status names no node.
func (p *planner) outlives(gw *gateway, record v1alpha1.GatewayReplicaStatus, node headscale.Node) bool {
	_, receipt := p.objects.ConfigMaps[NamesOfReplica(gw.object, record.Number).Receipt]
	return receipt && record.NodeID == "" && node.Name == gw.hostnameOf(record.Number)
}
