package routerstate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// Announcement returns the hostname that a further replica is to claim in the status, if it can yet, and why
// it is not created now. Nothing is made before the hostname is stored, so that it can be found again.
func (r *Replica) Announcement() (hostname string, waiting plan.Problem) {
	if r.Router.First().Receipt == nil {
		return "", condition.Because(v1alpha1.ReasonProvisioning, "it is created once the first replica is")
	}
	planned := r.Planned()
	if planned.Problem.Exists() {
		return "", planned.Problem
	}
	return planned.Envelope.Node.Hostname, condition.Because(v1alpha1.ReasonProvisioning, "it is about to be created")
}

// CreationProblem says why the creation may neither begin nor go on, whatever else the cluster holds.
func (r *Replica) CreationProblem() plan.Problem {
	if stopped := r.stoppedPartway(); stopped.Exists() {
		return stopped
	}
	id := receipt.IdentityOf(r.Router.Object, "")
	if planned := r.Router.Entry.Router; planned.Hostname != id.Hostname || !slices.Equal(planned.Tags, id.Tags) {
		return condition.Because(v1alpha1.ReasonProvisioning,
			"the plan still has the hostname or tags of an earlier attempt")
	}
	return plan.Problem{}
}

// CreationFailed is the problem of a replica whose creation has just ended with an error.
func (r *Replica) CreationFailed(err error) plan.Problem {
	return cmp.Or(r.stoppedPartway(),
		condition.Becausef(v1alpha1.ReasonFreshBlocked, "creation failed and is tried again: %v", err))
}

// stoppedPartway is the problem of a creation that has begun, and needs the admin's consent to go on.
func (r *Replica) stoppedPartway() plan.Problem {
	if !r.Begun() || r.Router.MayResume() {
		return plan.Problem{}
	}
	existing := texts.Of(r.sortedChildren())
	if key := r.Record.MintedKey; key != nil && key.Fingerprint != "" {
		existing = append(existing, "a pre-auth key")
	} else if key != nil {
		existing = append(existing, "perhaps a pre-auth key")
	}
	if r.Record.NodeID != "" {
		existing = append(existing, "the node "+r.Record.NodeID)
	}
	return condition.Becausef(v1alpha1.ReasonFreshBlocked,
		"creation stopped before the receipt %s, and nothing is rolled back. These exist: %s. To finish it, %s; or %s",
		r.Names.Receipt, strings.Join(existing, ", "), r.Router.resumeHint(), receipt.ReplaceHint(r.Number))
}

// Missing returns the planned objects that have not been made, in the order of creation.
func (r *Replica) Missing() []plan.Object {
	var missing []plan.Object
	for _, planned := range r.Planned().Objects() {
		if r.Children[receipt.ChildOf(planned)] == nil {
			missing = append(missing, planned)
		}
	}
	return missing
}

// ForeignNodes returns those that have the replica's hostname. Once there is a
// Pod, such a node may be its own.
func (r *Replica) ForeignNodes(nodes []headscale.Node) []string {
	if r.StatefulSet() != nil {
		return nil
	}
	hostname := r.Planned().Envelope.Node.Hostname
	var foreign []string
	for _, node := range nodes {
		if routernode.HasName(node, hostname) && !r.Owns(node) {
			foreign = append(foreign, fmt.Sprintf("Headscale node %s (%s)", node.ID, hostname))
		}
	}
	return foreign
}

// PreflightProblem says what the foreign objects, the last reading and the plan have against a creation.
func (r *Replica) PreflightProblem(foreignObjects []string) plan.Problem {
	router := r.Router
	if foreign := slices.Concat(foreignObjects, r.ForeignNodes(router.Snapshot.Nodes())); len(foreign) > 0 {
		return receipt.Taken(foreign)
	}
	return cmp.Or(router.Snapshot.Problem, router.Entry.Headscale, router.Entry.Router.KeyProblem)
}

// NewReceipt returns the receipt of a replica that has all its planned objects, and its ConfigMap.
func (r *Replica) NewReceipt(id receipt.Identity, namespace string) (*receipt.Receipt, *corev1.ConfigMap, error) {
	made := &receipt.Receipt{
		Format:    receipt.Format,
		RouterUID: r.Router.Object.UID,
		Identity:  id,
		MintedKey: r.Record.MintedKey,
	}
	for _, planned := range r.Planned().Objects() {
		c := receipt.ChildOf(planned)
		made.Objects = append(made.Objects, receipt.Item{Child: c, UID: r.Children[c].GetUID()})
	}
	stored, err := made.ConfigMap(metav1.ObjectMeta{
		Namespace: namespace,
		Name:      r.Names.Receipt,
		Labels:    maps.Clone(r.Planned().StateSecret.Labels),
	})
	return made, stored, err
}
