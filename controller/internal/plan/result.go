package plan

import (
	"fmt"
	"net/netip"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// Result is the plan for one Tailnet. Its lists have the oldest object first.
// It shares memory with the input, so neither may be changed.
type Result struct {
	// Tailnet is nil if it does not exist or is being deleted.
	Tailnet   *v1alpha1.Tailnet
	Ingresses []*Ingress
	Egresses  []*Egress
	Sites     []*Site
	Routers   []*Router
	Grants    []*Grant
	// NextChange is the next expiry of a grant, when the same input will come
	// to another plan. It is zero if there is none.
	NextChange time.Time
	// Policy is nil when the Tailnet has no base policy configured.
	Policy *Policy
	// FormerPolicy is what Policy would be if the Tailnet were not being deleted.
	FormerPolicy *Policy
	// Approvals are the routes that nodes advertise and are still owed.
	Approvals []Approval
	Rollout   Rollout
	// Hosts has the ingresses' names, and LocalHosts the egresses' aliases.
	Hosts, LocalHosts Hosts
	// These are nil where there is none to write.
	HostsConfigMap, RenderedConfigMap, TagsConfigMap *corev1.ConfigMap
}

// Object is a Kubernetes object, with its kind filled in.
type Object interface {
	metav1.Object
	runtime.Object
}

// Problem is a reason and a message for a condition. The zero value is none.
type Problem struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Exists reports whether there is a problem.
func (p Problem) Exists() bool { return p.Reason != "" }

func problemf(reason, format string, args ...any) Problem {
	return Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Status says whether all of an object was accepted.
type Status struct {
	Ref
	Accepted bool `json:"accepted"`
	Problem
}

// Part is what the plans of all kinds have in common.
type Part struct {
	Ref Ref
	// Source is what an ingress was generated for. It has no Kind otherwise.
	Source Ref
	// UID and Generation say which spec was planned.
	UID        types.UID
	Generation int64
	// Withdrawn objects claim nothing, and get no workload, record, policy
	// entry, key or node.
	Withdrawn bool
	// Stopped objects keep their claims and their node, but admit nobody, and get
	// no record or policy entry.
	Stopped bool
	// Problem is why the object is withdrawn, or has no workload for now. In
	// the second case what runs is left as it is.
	Problem Problem
	// PolicyProblem is why some or all of its policy entries are left out.
	PolicyProblem Problem
	// Conditions are those that follow from the plan alone.
	Conditions []metav1.Condition
}

// Status sums the part up.
func (p *Part) Status() Status {
	switch {
	case p.Problem.Exists():
		return Status{Ref: p.Ref, Problem: p.Problem}
	case p.PolicyProblem.Exists():
		return Status{Ref: p.Ref, Problem: p.PolicyProblem}
	}
	return Status{Ref: p.Ref, Accepted: true, Problem: Problem{Reason: "Accepted"}}
}

func (p *Part) withdraw(why Problem) {
	p.Withdrawn = true
	p.Problem = why
}

func (p *Part) stop(why Problem) {
	p.Stopped = true
	p.Problem = why
}

// Agent is what the plans of an ingress and an egress have in common.
type Agent struct {
	Part
	Tag string
	// Replicas has at least one entry, unless the object is withdrawn.
	Replicas []*Replica
	// Budget is nil unless there are several replicas with workloads.
	Budget *policyv1.PodDisruptionBudget
	// Hostname is the object's own, which further replicas add a suffix to.
	Hostname string
	// Names are the DNS names that it holds, sorted.
	Names []string
	// PolicyEnforced means that we write the policy, so that a missing grant
	// keeps the object from being ready.
	PolicyEnforced bool
	// Access is set with or without a workload.
	Access Access
	// Markers are an ingress's, and set even without a Tailnet or a workload. For
	// one with HTTP, an empty TLSSource means that it can't be resolved just now.
	Markers envelope.Markers

	// Upgrading means that some replica runs, or may go back to, an agent that does not check its callers.
	Upgrading bool

	// unguardedMarkers are those of the same spec for an agent that does not check its callers.
	unguardedMarkers envelope.Markers
	// needsGuard means that no such agent can do what the spec asks, such as to refuse everyone.
	needsGuard bool
}

// Workload returns the workload of the first replica. It is nil when Problem exists.
func (a *Agent) Workload() *Workload {
	if len(a.Replicas) == 0 {
		return nil
	}
	return a.Replicas[0].Workload
}

// Workload is what runs one agent.
type Workload struct {
	Envelope envelope.Envelope
	// Support is applied first, in this order.
	Support []Object
	// KeySecret, one of Support, is given the pre-auth key under [AuthKeyEntry].
	KeySecret string
	// ConfigMap has the envelope under KeyEnvelope.
	ConfigMap  *corev1.ConfigMap
	Deployment *appsv1.Deployment
}

// EnvelopeDigest is what an agent reports once it has loaded the envelope.
func (w *Workload) EnvelopeDigest() string {
	return envelope.Digest([]byte(w.ConfigMap.Data[KeyEnvelope]))
}

// Egress is the plan for a TailnetEgress.
type Egress struct {
	Agent
	// Targets has the spec's order.
	Targets []EgressTarget
	// Provisional means that the envelope depends on nodes, which were not
	// observed. It must not replace one that is in use.
	Provisional bool
}

// Status sums the egress up. A target without its Service is not accepted.
func (e *Egress) Status() Status {
	status := e.Part.Status()
	for _, target := range e.Targets {
		if status.Accepted && target.Conflict != "" {
			return Status{
				Ref:     e.Ref,
				Problem: Problem{Reason: v1alpha1.ReasonServiceConflict, Message: target.Conflict},
			}
		}
	}
	return status
}

// EgressTarget is the plan for one target of an egress.
type EgressTarget struct {
	Name       string
	ListenPort int32
	// Service is nil if the name is taken, and Conflict then says by whom.
	Service  *corev1.Service
	Conflict string
	// Route is the advertised prefix that covers the target, if it is known.
	Route netip.Prefix
	// Problem is what Headscale's nodes and policy have against the target.
	Problem Problem
}

// Site is the plan for a TailnetSite.
type Site struct {
	Part
	// Prefixes are those that it holds.
	Prefixes []netip.Prefix
	// Observed is false if Advertised and Approved are not known.
	Observed             bool
	Advertised, Approved []netip.Prefix
}

// Router is the plan for a TailnetGateway.
type Router struct {
	Part
	// Active routers are in the policy: they are not suspended, or were
	// created before they were.
	Active bool
	// Hostname and Tags are the status's once that has them, since a
	// router's identity does not follow its spec.
	Hostname string
	Tags     []string
	Routes   []netip.Prefix
	// DNSAddresses are where peers reach its DNS server, as far as is known.
	DNSAddresses []netip.Addr
	// KeyProblem is why it may not be given a key just now.
	KeyProblem Problem
	// Provisional means that Routes depend on nodes, which were not observed.
	// They must not replace those in use.
	Provisional bool
	// Workload is nil unless the router is active and has no Problem.
	Workload *RouterWorkload
}

// Policy is the render of a Tailnet's policy.
type Policy struct {
	// Document is nil when there is no base to render on.
	Document *policy.Document
	// Base is what Document was rendered on.
	Base *policy.Document
	// BaseProblem is what is wrong with the present base. Document then comes
	// from the last accepted one, if any.
	BaseProblem Problem
	// Warning names entries of the Tailnet's own spec that were left out.
	Warning string
	// WriteProblem is why the render is not for writing, as far as the objects
	// say: DryRun, or an older Tailnet writes to the same server.
	WriteProblem Problem
	Generated    v1alpha1.GeneratedPolicy
	// Entries has what each object adds: routers, sites, egresses, ingresses
	// and then grants, the oldest of each first.
	Entries []PolicyEntries

	planner *planner
}

// PolicyEntries are one object's additions to the policy.
type PolicyEntries struct {
	Ref Ref
	policy.Additions
}

// Approval lists routes to approve on a node, besides those that it has.
type Approval struct {
	NodeID string
	Routes []netip.Prefix
}

// Statuses has one entry for each object that refers to the Tailnet, after one
// for the Tailnet itself and its policy.
func (r *Result) Statuses() []Status {
	var all []Status
	if r.Tailnet != nil {
		own := Part{Ref: Ref{Kind: v1alpha1.KindTailnet, Name: r.Tailnet.Name}}
		if r.Policy != nil {
			own.Problem = r.Policy.BaseProblem
			if r.Policy.WriteProblem.Reason == v1alpha1.ReasonNotPolicyWriter {
				own.PolicyProblem = r.Policy.WriteProblem
			}
		}
		all = append(all, own.Status())
	}
	for _, part := range r.Ingresses {
		all = append(all, part.Status())
	}
	for _, part := range r.Egresses {
		all = append(all, part.Status())
	}
	for _, part := range r.Sites {
		all = append(all, part.Status())
	}
	for _, part := range r.Routers {
		all = append(all, part.Status())
	}
	for _, part := range r.Grants {
		all = append(all, part.Status())
	}
	return all
}

// Envelopes returns the envelope of each agent, under the Ref of its replica.
func (r *Result) Envelopes() map[Ref]envelope.Envelope {
	all := map[Ref]envelope.Envelope{}
	for _, agent := range r.agents() {
		for _, replica := range agent.Replicas {
			if replica.Workload != nil {
				all[replica.Ref] = replica.Workload.Envelope
			}
		}
	}
	for _, rt := range r.Routers {
		for number, w := range rt.Workload.runnable() {
			all[rt.Ref.Nth(number)] = w.Envelope
		}
	}
	return all
}

// Objects returns the Kubernetes objects that the plan comes to.
func (r *Result) Objects() []Object {
	var all []Object
	for _, configMap := range []*corev1.ConfigMap{r.RenderedConfigMap, r.HostsConfigMap} {
		if configMap != nil {
			all = append(all, configMap)
		}
	}
	for _, agent := range r.agents() {
		for _, replica := range agent.Replicas {
			if w := replica.Workload; w != nil {
				all = append(append(all, w.Support...), w.ConfigMap, w.Deployment)
			}
		}
		if agent.Budget != nil {
			all = append(all, agent.Budget)
		}
	}
	for _, ingress := range r.Ingresses {
		all = append(all, ingress.objects()...)
	}
	for _, egress := range r.Egresses {
		all = append(all, egress.consumerAccess()...)
		for _, target := range egress.Targets {
			if target.Service != nil && egress.Workload() != nil {
				all = append(all, target.Service)
			}
		}
	}
	for _, rt := range r.Routers {
		for _, w := range rt.Workload.runnable() {
			all = append(all, w.Objects()...)
			if w.NetworkPolicy != nil {
				all = append(all, w.NetworkPolicy)
			}
		}
	}
	return all
}

func (r *Result) agents() []*Agent {
	var all []*Agent
	for _, ingress := range r.Ingresses {
		all = append(all, &ingress.Agent)
	}
	for _, egress := range r.Egresses {
		all = append(all, &egress.Agent)
	}
	return all
}
