package diagnosis

import (
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A Report is the outcome, and the form of `-o json`.
type Report struct {
	// Broken counts the objects that have a Problem, and the controller if it has one.
	Broken     int        `json:"broken"`
	Controller controller `json:"controller"`
	// Upgrade has a warning for each pinned image and each loss of access, until all agents check their callers.
	Upgrade  []object `json:"upgrade,omitempty"`
	Tailnets []tree   `json:"tailnets"`
	// Sources are the plain Ingresses and Services that have a problem or a warning.
	Sources []object `json:"sources,omitempty"`
	// Namespace is the only one whose objects are shown, and Hidden the kinds that could not be listed.
	Namespace string   `json:"namespace,omitempty"`
	Hidden    []string `json:"hidden,omitempty"`
	// Unchecked has a sentence for each check that could not be made.
	Unchecked []string `json:"unchecked,omitempty"`
}

// controller has no Namespace if nothing tells it. Running is set for one that holds no Lease, and has a ready Pod.
type controller struct {
	Namespace string    `json:"namespace,omitempty"`
	Leader    string    `json:"leader,omitempty"`
	Running   bool      `json:"running,omitempty"`
	Problem   *finding  `json:"problem,omitempty"`
	Warnings  []finding `json:"warnings,omitempty"`
}

// A tree is a Tailnet and the objects that refer to it.
type tree struct {
	object
	// Unseen is set if the Tailnet does not exist, or can't be read.
	Unseen  bool     `json:"unseen,omitempty"`
	Objects []object `json:"objects"`
}

type object struct {
	plan.Ref
	// For has the Ingresses or the Service that a generated ingress serves.
	For []plan.Ref `json:"for,omitempty"`
	// Details are its names and addresses, and how many of several replicas are ready.
	Details []string `json:"details,omitempty"`
	// Problem is the first broken link. Warnings break nothing that the object answers for.
	Problem  *finding  `json:"problem,omitempty"`
	Warnings []finding `json:"warnings,omitempty"`
}

type finding struct {
	Link    Link   `json:"link"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// writtenKind is that of the object that the user wrote.
func (o object) writtenKind() string {
	if len(o.For) > 0 {
		return o.For[0].Kind
	}
	return o.Kind
}

// doubts are the reasons of the warnings that may mean that somebody can't get in.
var doubts = []string{
	reasonNamesNotServed, reasonUserAmbiguous, reasonUserUnknown, v1alpha1.ReasonNotConfigured, v1alpha1.ReasonNoGrant,
	v1alpha1.ReasonDNSNotGranted, v1alpha1.ReasonSourceGroupUnknown, v1alpha1.ReasonSourceTagUnknown,
	v1alpha1.ReasonPolicyRejected, v1alpha1.ReasonControlUnreachable,
}

// isCertain reports whether all could be checked, and no warning may stand for a fault.
func (r Report) isCertain() bool {
	certain := (r.Controller.Leader != "" || r.Controller.Running) && len(r.Hidden)+len(r.Unchecked) == 0
	for _, t := range r.Tailnets {
		for _, o := range append([]object{t.object}, t.Objects...) {
			for _, warning := range o.Warnings {
				certain = certain && !slices.Contains(doubts, warning.Reason)
			}
		}
	}
	return certain
}
