package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/plan"
)

// creationTimeout bounds a creation, which a shutdown does not cut short.
const creationTimeout = time.Minute

// create makes what is missing and then the receipt, or says why it does not.
func (p *pass) create(ctx context.Context) (plan.Problem, error) {
	if p.begun() && !p.mayResume() {
		return p.partial(), nil
	}
	if planned, id := p.entry.Gateway, identityOf(p.gw, ""); planned.Hostname != id.Hostname || !slices.Equal(planned.Tags, id.Tags) {
		return because(v1alpha1.ReasonProvisioning, "the plan still has the hostname or tags of an earlier attempt"), nil
	}
	var missing []plan.Object
	for _, planned := range p.entry.Gateway.Workload.Objects() {
		if p.children[childOf(planned)] == nil {
			missing = append(missing, planned)
		}
	}
	if problem, err := p.preflight(ctx, missing); problem.Exists() || err != nil {
		return problem, err
	}
	if err := p.Cluster.SetFinalizer(ctx, p.stored, true); err != nil {
		return plan.Problem{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), creationTimeout)
	defer cancel()
	err := p.createAll(ctx)
	if err == nil {
		p.workload = p.entry.Gateway.Workload
		return plan.Problem{}, nil
	}
	failure := because(v1alpha1.ReasonCreationFailed, "%v", err)
	p.Cluster.Event(ctx, p.gw, corev1.EventTypeWarning, failure)
	if p.begun() && !p.mayResume() {
		return p.partial(), err
	}
	return because(v1alpha1.ReasonFreshBlocked, "creation failed and is tried again: %v", err), err
}

func (p *pass) mayResume() bool {
	return p.gw.Annotations[v1alpha1.AnnotationResumeCreation] == string(p.gw.UID)
}

func (p *pass) resumeHint() string {
	return fmt.Sprintf("annotate the gateway with %s=%s", v1alpha1.AnnotationResumeCreation, p.gw.UID)
}

func (p *pass) partial() plan.Problem {
	existing := kube.Texts(p.sortedChildren())
	if key := p.status.MintedKey; key != nil && key.Fingerprint != "" {
		existing = append(existing, "a pre-auth key")
	} else if key != nil {
		existing = append(existing, "perhaps a pre-auth key")
	}
	if p.status.NodeID != "" {
		existing = append(existing, "the node "+p.status.NodeID)
	}
	return because(v1alpha1.ReasonFreshBlocked, "creation stopped before the receipt %s, and nothing is rolled back. These exist: %s. To finish it, %s; or %s",
		p.names.Receipt, strings.Join(existing, ", "), p.resumeHint(), startOver)
}

// preflight looks for all that would stop a creation halfway. Headscale is
// asked last, so that a gateway that stays blocked costs it nothing.
func (p *pass) preflight(ctx context.Context, missing []plan.Object) (plan.Problem, error) {
	foreign, err := p.foreignObjects(ctx, missing)
	if err != nil {
		return plan.Problem{}, err
	}
	if foreign = append(foreign, p.foreignNodes(p.view.Nodes())...); foreign != nil {
		return taken(foreign), nil
	}
	if problem := cmp.Or(p.view.Problem, p.entry.Headscale, p.entry.Gateway.KeyProblem); problem.Exists() {
		return problem, nil
	}
	if p.gw.Spec.AuthKeySecretRef != nil && p.status.NodeID == "" {
		if _, problem, err := p.adminKey(ctx); problem.Exists() || err != nil {
			return problem, err
		}
	}
	for _, planned := range missing {
		// A RoleBinding is refused until its Role exists.
		if c := childOf(planned); c.Kind != kindRoleBinding {
			if err := p.Cluster.Create(ctx, planned.DeepCopyObject().(client.Object), client.DryRunAll); err != nil {
				return plan.Problem{}, fmt.Errorf("the %s would be refused: %w", c, err)
			}
		}
	}
	nodes, err := p.view.Client.Nodes(ctx)
	if err != nil {
		return unreachable(err), nil
	}
	if foreign := p.foreignNodes(nodes); foreign != nil {
		p.Views.Refresh(p.entry.Tailnet.Name)
		return taken(foreign), nil
	}
	return plan.Problem{}, nil
}

func unreachable(err error) plan.Problem {
	return because(v1alpha1.ReasonAPIUnreachable, "%v; see the Tailnet's conditions", err)
}

func (p *pass) foreignObjects(ctx context.Context, missing []plan.Object) ([]string, error) {
	var foreign []string
	for _, planned := range missing {
		object, err := p.get(ctx, childOf(planned))
		if err != nil {
			return nil, err
		}
		if object != nil {
			foreign = append(foreign, childOf(planned).String())
		}
	}
	// A predecessor's Pod may still be draining, and would write its state into ours.
	pod, err := p.podNamed(ctx)
	if pod != nil && !madeFor(pod, p.gw.UID) {
		foreign = append(foreign, "Pod "+pod.Name)
	}
	return foreign, err
}

// foreignNodes returns those that have the gateway's hostname. Once there is a
// Pod, such a node may be its own.
func (p *pass) foreignNodes(nodes []headscale.Node) []string {
	if p.children[child{kindStatefulSet, p.names.Workload}] != nil {
		return nil
	}
	var foreign []string
	for _, node := range nodes {
		if hostname := p.entry.Gateway.Hostname; hasName(node, hostname) && !owns(p.status, node) {
			foreign = append(foreign, fmt.Sprintf("Headscale node %s (%s)", node.ID, hostname))
		}
	}
	return foreign
}

func (p *pass) createAll(ctx context.Context) error {
	w := p.entry.Gateway.Workload
	r := &receipt{Format: receiptFormat, GatewayUID: p.gw.UID, Identity: identityOf(p.gw, p.entry.Tailnet.Spec.Server)}
	for _, planned := range w.Objects() {
		c := childOf(planned)
		if p.children[c] == nil {
			if err := p.createChild(ctx, planned, &r.Identity); err != nil {
				return err
			}
		}
		r.Objects = append(r.Objects, receiptItem{child: c, UID: p.children[c].GetUID()})
		// The key is minted only once there is a place for it.
		if c == childOf(w.KeySecret) {
			if err := p.provideKey(ctx); err != nil {
				return err
			}
		}
	}
	r.MintedKey = p.status.MintedKey
	stored, err := r.configMap(metav1.ObjectMeta{Namespace: p.Cluster.Namespace, Name: p.names.Receipt, Labels: maps.Clone(w.StateSecret.Labels)})
	if err == nil {
		err = p.Cluster.Create(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("creating the receipt %s: %w", p.names.Receipt, err)
	}
	p.receipt, p.children[child{kindConfigMap, stored.Name}] = r, stored
	return nil
}

func (p *pass) createChild(ctx context.Context, planned plan.Object, id *identity) error {
	text, err := json.Marshal(id)
	if err != nil {
		return err
	}
	object, annotations := planned.DeepCopyObject().(client.Object), map[string]string{annotationIdentity: string(text)}
	maps.Copy(annotations, planned.GetAnnotations())
	object.SetAnnotations(annotations)
	if err := p.Cluster.Create(ctx, object); err != nil {
		return fmt.Errorf("creating the %s: %w", childOf(planned), err)
	}
	p.children[childOf(planned)], p.identity = object, id
	p.claim()
	return nil
}
