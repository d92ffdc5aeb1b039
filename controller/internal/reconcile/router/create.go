package router

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// creationTimeout bounds a creation, which a shutdown does not cut short.
const creationTimeout = time.Minute

// create makes what is missing and then the receipt, or says why it does not.
func (r *replica) create(ctx context.Context) (plan.Problem, error) {
	if r.begun() && !r.mayResume() {
		return r.partial(), nil
	}
	id := identityOf(r.router, "")
	if planned := r.entry.Router; planned.Hostname != id.Hostname || !slices.Equal(planned.Tags, id.Tags) {
		return condition.Because(v1alpha1.ReasonProvisioning,
			"the plan still has the hostname or tags of an earlier attempt"), nil
	}
	var missing []plan.Object
	for _, planned := range r.planned().Objects() {
		if r.children[childOf(planned)] == nil {
			missing = append(missing, planned)
		}
	}
	if problem, err := r.preflight(ctx, missing); problem.Exists() || err != nil {
		return problem, err
	}
	if err := r.Cluster.SetFinalizer(ctx, r.stored, true); err != nil {
		return plan.Problem{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), creationTimeout)
	defer cancel()
	err := r.createAll(ctx)
	if err == nil {
		r.workload = r.planned()
		return plan.Problem{}, nil
	}
	failure := condition.Because(v1alpha1.ReasonCreationFailed, err.Error())
	r.Cluster.Event(ctx, r.router, corev1.EventTypeWarning, failure)
	if r.begun() && !r.mayResume() {
		return r.partial(), err
	}
	return condition.Becausef(v1alpha1.ReasonFreshBlocked, "creation failed and is tried again: %v", err), err
}

func (p *pass) mayResume() bool {
	return p.router.Annotations[v1alpha1.AnnotationResumeCreation] == string(p.router.UID)
}

func (p *pass) resumeHint() string {
	return fmt.Sprintf("annotate the gateway with %s=%s", v1alpha1.AnnotationResumeCreation, p.router.UID)
}

func (r *replica) partial() plan.Problem {
	existing := texts.Of(r.sortedChildren())
	if key := r.record.MintedKey; key != nil && key.Fingerprint != "" {
		existing = append(existing, "a pre-auth key")
	} else if key != nil {
		existing = append(existing, "perhaps a pre-auth key")
	}
	if r.record.NodeID != "" {
		existing = append(existing, "the node "+r.record.NodeID)
	}
	return condition.Becausef(v1alpha1.ReasonFreshBlocked,
		"creation stopped before the receipt %s, and nothing is rolled back. These exist: %s. To finish it, %s; or %s",
		r.names.Receipt, strings.Join(existing, ", "), r.resumeHint(), replaceHint(r.number))
}

// preflight looks for all that would stop a creation halfway. Headscale is
// asked last, so that a router that stays blocked costs it nothing.
func (r *replica) preflight(ctx context.Context, missing []plan.Object) (plan.Problem, error) {
	foreign, err := r.foreignObjects(ctx, missing)
	if err != nil {
		return plan.Problem{}, err
	}
	foreign = append(foreign, r.foreignNodes(r.snapshot.Nodes())...)
	if foreign != nil {
		return taken(foreign), nil
	}
	if problem := cmp.Or(r.snapshot.Problem, r.entry.Headscale, r.entry.Router.KeyProblem); problem.Exists() {
		return problem, nil
	}
	if r.router.Spec.AuthKeySecretRef != nil && r.record.NodeID == "" {
		if _, problem, err := r.adminKey(ctx); problem.Exists() || err != nil {
			return problem, err
		}
	}
	for _, planned := range missing {
		// A RoleBinding is refused until its Role exists.
		if c := childOf(planned); c.Kind != kindRoleBinding {
			if err := r.Cluster.Create(ctx, planned.DeepCopyObject().(client.Object), client.DryRunAll); err != nil {
				return plan.Problem{}, fmt.Errorf("the %s would be refused: %w", c, err)
			}
		}
	}
	nodes, err := r.snapshot.Client.Nodes(ctx)
	if err != nil {
		return headscalecache.Unreachable(err), nil
	}
	if foreign := r.foreignNodes(nodes); foreign != nil {
		r.Headscale.Refresh(r.entry.Tailnet.Name)
		return taken(foreign), nil
	}
	return plan.Problem{}, nil
}

func (r *replica) foreignObjects(ctx context.Context, missing []plan.Object) ([]string, error) {
	var foreign []string
	for _, planned := range missing {
		object, err := r.get(ctx, childOf(planned))
		if err != nil {
			return nil, err
		}
		if object != nil {
			foreign = append(foreign, childOf(planned).String())
		}
	}
	if policy := r.planned().NetworkPolicy; policy != nil {
		if _, err := kube.Current(ctx, r.Cluster, policy); errors.As(err, new(*kube.NotOwnedError)) {
			foreign = append(foreign, childOf(policy).String())
		} else if err != nil {
			return nil, err
		}
	}
	// A predecessor's Pod may still be draining, and would write its state into ours.
	pod, err := r.podNamed(ctx)
	if pod != nil && !madeFor(pod, r.router.UID) {
		foreign = append(foreign, "Pod "+pod.Name)
	}
	return foreign, err
}

// foreignNodes returns those that have the replica's hostname. Once there is a
// Pod, such a node may be its own.
func (r *replica) foreignNodes(nodes []headscale.Node) []string {
	if r.children[child{kindStatefulSet, r.names.Workload}] != nil {
		return nil
	}
	var foreign []string
	for _, node := range nodes {
		if hostname := r.planned().Envelope.Node.Hostname; hasName(node, hostname) && !r.owns(node) {
			foreign = append(foreign, fmt.Sprintf("Headscale node %s (%s)", node.ID, hostname))
		}
	}
	return foreign
}

func (r *replica) createAll(ctx context.Context) error {
	w := r.planned()
	made := &receipt{
		Format:    receiptFormat,
		RouterUID: r.router.UID,
		Identity:  identityOf(r.router, r.entry.Tailnet.Spec.Server),
	}
	for _, planned := range w.Objects() {
		c := childOf(planned)
		// No Pod starts unguarded.
		if c.Kind == kindStatefulSet {
			if err := r.applyNetworkPolicy(ctx); err != nil {
				return err
			}
		}
		if r.children[c] == nil {
			if err := r.createChild(ctx, planned, &made.Identity); err != nil {
				return err
			}
		}
		made.Objects = append(made.Objects, receiptItem{child: c, UID: r.children[c].GetUID()})
		// The key is minted only once there is a place for it.
		if c == childOf(w.KeySecret) {
			if err := r.provideKey(ctx); err != nil {
				return err
			}
		}
	}
	made.MintedKey = r.record.MintedKey
	stored, err := made.configMap(metav1.ObjectMeta{
		Namespace: r.Cluster.Namespace,
		Name:      r.names.Receipt,
		Labels:    maps.Clone(w.StateSecret.Labels),
	})
	if err == nil {
		err = r.Cluster.Create(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("creating the receipt %s: %w", r.names.Receipt, err)
	}
	r.receipt = made
	r.children[child{kindConfigMap, stored.Name}] = stored
	return nil
}

func (r *replica) createChild(ctx context.Context, planned plan.Object, id *identity) error {
	text, err := json.Marshal(id)
	if err != nil {
		return err
	}
	object := planned.DeepCopyObject().(client.Object)
	annotations := map[string]string{annotationIdentity: string(text)}
	maps.Copy(annotations, planned.GetAnnotations())
	object.SetAnnotations(annotations)
	if err := r.Cluster.Create(ctx, object); err != nil {
		return fmt.Errorf("creating the %s: %w", childOf(planned), err)
	}
	r.children[childOf(planned)] = object
	r.identity = id
	r.claim()
	return nil
}
