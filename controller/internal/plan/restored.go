package plan

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

// A restore from backup makes every object anew, in any order, and usually
// without its status. Age then says nothing of who held what. But only a winner
// has a key or a node, so that stands in for the claims in the status, and the
// age of the key for that of the object.

// StateSecretName is that of the Secret in which a replica of an ingress keeps its node's identity.
func (r Ref) StateSecretName() string { return r.WorkloadName() + "-state" }

// restored returns the enrollment of an object that has yet to take it up, or
// that has no claims on record and has not been edited since it was made.
func (p *planner) restored(part *Part, heldIn string) (Enrollment, bool) {
	enrollment, enrolled := p.observed.Enrollments[part.Ref]
	return enrollment, enrolled && (enrollment.Restored || heldIn == "" && part.Generation <= 1)
}

// recoverClaims gives each restored ingress and egress the age and the claims that it had.
func (p *planner) recoverClaims() {
	for _, in := range p.ingresses {
		in.object = backdated(in.object, p.observed.Enrollments[in.Ref])
		if was, ok := p.restored(&in.Part, in.object.Status.Tailnet); ok {
			named := &ingress{Ingress: &Ingress{}, object: in.object}
			named.name(p.tailnet.Spec.DNS)
			in.object = new(*in.object)
			in.object.Status = v1alpha1.TailnetIngressStatus{
				Tailnet: p.tailnet.Name, Tag: was.Tag, Hostname: was.Hostname, Hosts: was.heldOf(named.Names),
				Replicas: p.enrolledReplicas(&in.Agent),
			}
		}
	}
	for _, eg := range p.egresses {
		eg.object = backdated(eg.object, p.observed.Enrollments[eg.Ref])
		if was, ok := p.restored(&eg.Part, eg.object.Status.Tailnet); ok {
			named := &egress{Egress: &Egress{}, object: eg.object}
			named.name()
			eg.object = new(*eg.object)
			eg.object.Status = v1alpha1.TailnetEgressStatus{
				Tailnet: p.tailnet.Name, Tag: was.Tag, Hostname: was.Hostname, Aliases: was.heldOf(named.Names),
				Replicas: p.enrolledReplicas(&eg.Agent),
			}
		}
	}
}

// heldOf returns the names that were held. If the record has none, those are the ones asked for.
func (e Enrollment) heldOf(asked []string) []string {
	if len(e.Names) > 0 {
		return e.Names
	}
	return asked
}

// backdated returns the object, or a copy that is as old as its key.
func backdated[T any, P interface {
	*T
	metav1.Object
}](object P, was Enrollment) P {
	if was.Since.IsZero() || !was.Since.Before(object.GetCreationTimestamp().Time) {
		return object
	}
	older := P(new(*object))
	older.SetCreationTimestamp(metav1.NewTime(was.Since))
	return older
}

// keepRestoredClaims withdraws each newcomer that wants what a record from a
// backup has. The object of that record may be still to come.
func (p *planner) keepRestoredClaims() {
	restored := maps.Clone(p.observed.Enrollments)
	maps.DeleteFunc(restored, func(_ Ref, e Enrollment) bool { return !e.Restored })
	holders := map[claim]Ref{}
	byName := func(a, b Ref) int { return strings.Compare(a.String(), b.String()) }
	for _, ref := range slices.SortedFunc(maps.Keys(restored), byName) {
		was := restored[ref]
		for _, c := range claimsOf(was.Tag, []string{was.Hostname}, was.Names) {
			holders[c] = ref.Object()
		}
	}
	for _, a := range p.result.agents() {
		if _, enrolled := p.observed.Enrollments[a.Ref]; enrolled || len(holders) == 0 {
			continue
		}
		for _, c := range claimsOf(a.Tag, a.hostnames(), a.Names) {
			if holder, held := holders[c]; held && holder != a.Ref && !a.Withdrawn {
				a.withdraw(problemf(conflictReasons[c.what],
					"the %s %s belongs to %s, which is being restored; "+
						"choose another, or see the Tailnet's condition Restored",
					c.what, c.value, holder))
			}
		}
	}
}

func claimsOf(tag string, hostnames, names []string) []claim {
	all := []claim{{claimTag, tag}}
	for _, hostname := range hostnames {
		all = append(all, claim{claimHostname, hostname})
	}
	for _, name := range names {
		all = append(all, claim{claimDNSName, name})
	}
	return all
}

func (p *planner) enrolledReplicas(a *Agent) (all []v1alpha1.ReplicaStatus) {
	for _, r := range a.Replicas {
		all = append(all, v1alpha1.ReplicaStatus{Hostname: p.observed.Enrollments[r.Ref].Hostname})
	}
	return all
}

// outlives reports whether a node is that of an earlier router of this name,
// which goes on serving: its receipt is there, and the status names no node.
func (p *planner) outlives(rt *router, record v1alpha1.GatewayReplicaStatus, node headscale.Node) bool {
	_, receipt := p.objects.ConfigMaps[NamesOfReplica(rt.object, record.Number).Receipt]
	return receipt && record.NodeID == "" && node.Name == rt.hostnameOf(record.Number)
}
