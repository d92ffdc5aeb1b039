package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// Replica is the plan for one node of an ingress or egress.
type Replica struct {
	Ref      Ref
	Hostname string
	// KeyProblem is why it may not be given a key just now.
	KeyProblem Problem
	// Workload is nil when the object has a Problem.
	Workload *Workload
	// Queued means that it keeps its Pod template for now: the new one would
	// stop it while another replica does not serve.
	Queued bool
	// Guard is the NetworkPolicy of an egress that has no Workload. What runs is
	// left as it is, but whoever was taken off the consumers is kept out.
	Guard *networkingv1.NetworkPolicy
}

func newAgent(part Part, replicas int32) Agent {
	a := Agent{Part: part}
	for i := range max(int(replicas), 1) {
		a.Replicas = append(a.Replicas, &Replica{Ref: part.Ref.Nth(i + 1)})
	}
	return a
}

// replicaSuffix ends a further replica's hostname, and the names of a router's
// objects. It has two hyphens, since shop-2 is a likely name for another object,
// and no dot, which neither a hostname nor a StatefulSet's name may have.
func replicaSuffix(number int32) string {
	if number == 1 {
		return ""
	}
	return fmt.Sprintf("--%d", number)
}

func (a *Agent) setHostname(first string) {
	a.Hostname = first
	for i, r := range a.Replicas {
		r.Hostname = first + replicaSuffix(int32(i+1))
	}
}

func (a *Agent) hostnames() []string {
	var all []string
	for _, r := range a.Replicas {
		all = append(all, r.Hostname)
	}
	return all
}

// recordedHostnames returns those that a status has.
func recordedHostnames(first string, replicas []v1alpha1.ReplicaStatus) []string {
	all := []string{first}
	for _, r := range replicas {
		all = append(all, r.Hostname)
	}
	return all
}

// recordedHolders returns who has each hostname in its status.
func (p *planner) recordedHolders() map[string][]Ref {
	holders := map[string][]Ref{}
	note := func(part *Part, heldIn string, hostnames []string) {
		for _, hostname := range p.held(heldIn, hostnames...) {
			if !part.Withdrawn {
				holders[hostname] = append(holders[hostname], part.Ref)
			}
		}
	}
	for _, in := range p.ingresses {
		s := in.object.Status
		note(&in.Part, s.Tailnet, recordedHostnames(s.Hostname, s.Replicas))
	}
	for _, eg := range p.egresses {
		s := eg.object.Status
		note(&eg.Part, s.Tailnet, recordedHostnames(s.Hostname, s.Replicas))
	}
	for _, rt := range p.routers {
		note(&rt.Part, rt.object.Status.Tailnet, append(rt.furtherHostnames(), rt.object.Status.Hostname))
	}
	return holders
}

// dropTakenReplicas ends the replicas before a new one whose hostname another object
// holds. Were that wish arbitrated, scaling up would withdraw an agent that serves.
func (a *Agent) dropTakenReplicas(held []string, holders map[string][]Ref) {
	for i, r := range a.Replicas {
		if by := holders[r.Hostname]; i > 0 && len(by) > 0 && !slices.Contains(held, r.Hostname) {
			a.Replicas = a.Replicas[:i]
			a.Problem = cmp.Or(a.Problem, problemf(v1alpha1.ReasonHostnameConflict,
				"the hostname %s belongs to %s; set another spec.hostname or fewer replicas, or remove it there",
				r.Hostname, by[0]))
			return
		}
	}
}

// replicatedGrace is the grace period of an ingress's Pod that has siblings, in
// seconds. It has room for the longer of its delays and a whole drain.
const replicatedGrace = 65

// leaving says how long one of several replicas serves on once it is told to
// stop. An ingress outlasts the 30 s for which DNS answers are kept, and an
// egress the update of its Services on every machine.
func leaving(kind string, grace int64) envelope.Leave {
	const second = envelope.Duration(time.Second)
	switch {
	case kind == v1alpha1.KindTailnetEgress:
		return envelope.Leave{Delay: 10 * second, Drain: 15 * second}
	case grace < replicatedGrace:
		return envelope.Leave{Delay: 20 * second, Drain: 5 * second}
	}
	return envelope.Leave{Delay: 35 * second, Drain: 25 * second}
}

// gracePeriod is zero for the default. It changes only together with the rest
// of the template, so that scaling restarts no Pod.
func (p *planner) gracePeriod(a *Agent, replica Ref, template string) int64 {
	switch now := p.observed.Deployments[replica]; {
	case now.Template == template && now.GracePeriod != replicatedGrace:
		return 0
	case now.Template == template || len(a.Replicas) > 1 && a.Ref.Kind == v1alpha1.KindTailnetIngress:
		return replicatedGrace
	}
	return 0
}

// queueRestarts lets one serving replica at a time have a new template, and
// that only while all others serve. One whose node is to go has nothing to lose.
func (p *planner) queueRestarts(a *Agent) {
	taken := false
	for _, r := range a.Replicas {
		now := p.observed.Deployments[r.Ref]
		wanted := DeploymentOf(r.Workload.Deployment)
		if now.Serving && now.Template != wanted.Template && now.KeyEntry == wanted.KeyEntry {
			r.Queued = taken || !p.othersSettled(a, r)
			taken = true
		}
	}
}

func (p *planner) othersSettled(a *Agent, but *Replica) bool {
	return !slices.ContainsFunc(a.Replicas, func(r *Replica) bool {
		return r != but && !p.observed.Deployments[r.Ref].Settled
	})
}
