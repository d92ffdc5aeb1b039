package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/routerstatus"
)

// creationTimeout bounds a creation, which a shutdown does not cut short.
const creationTimeout = time.Minute

// announce puts a further replica's hostname into its record, if it can have one yet.
func (c *reconciliation) announce(r *routerstate.Replica) routerstatus.Outcome {
	hostname, waiting := r.Announcement()
	if hostname != "" {
		r.Record.Hostname = hostname
		c.requeueWithin(afterStatus)
	}
	return routerstatus.Outcome{Blocker: waiting}
}

// create makes what is missing and then the receipt, or says why it does not.
func (c *reconciliation) create(ctx context.Context, r *routerstate.Replica) (routerstatus.Outcome, error) {
	if problem := r.CreationProblem(); problem.Exists() {
		return routerstatus.Outcome{Blocker: problem}, nil
	}
	if problem, err := c.preflight(ctx, r); problem.Exists() || err != nil {
		return routerstatus.Outcome{Blocker: problem}, err
	}
	if err := c.Cluster.SetFinalizer(ctx, c.router.Stored, true); err != nil {
		return routerstatus.Outcome{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), creationTimeout)
	defer cancel()
	keyProblem, err := c.createAll(ctx, r)
	if err != nil {
		failure := condition.Because(v1alpha1.ReasonCreationFailed, err.Error())
		c.Cluster.Event(ctx, c.router.Object, corev1.EventTypeWarning, failure)
		return routerstatus.Outcome{Blocker: r.CreationFailed(err), KeyProblem: keyProblem}, err
	}
	return routerstatus.Outcome{KeyProblem: keyProblem}, nil
}

// preflight looks for all that would stop a creation halfway. Headscale is
// asked last, so that a router that stays blocked costs it nothing.
func (c *reconciliation) preflight(ctx context.Context, r *routerstate.Replica) (plan.Problem, error) {
	foreign, err := c.foreignObjects(ctx, r)
	if err != nil {
		return plan.Problem{}, err
	}
	if problem := r.PreflightProblem(foreign); problem.Exists() {
		return problem, nil
	}
	if c.router.Object.Spec.AuthKeySecretRef != nil && r.Record.NodeID == "" {
		if _, problem, err := c.adminKey(ctx); problem.Exists() || err != nil {
			return problem, err
		}
	}
	for _, planned := range r.Missing() {
		// A RoleBinding is refused until its Role exists.
		if child := receipt.ChildOf(planned); child.Kind != receipt.KindRoleBinding {
			if err := c.Cluster.Create(ctx, planned.DeepCopyObject().(client.Object), client.DryRunAll); err != nil {
				return plan.Problem{}, fmt.Errorf("the %s would be refused: %w", child, err)
			}
		}
	}
	nodes, err := c.router.Snapshot.Client.Nodes(ctx)
	if err != nil {
		return headscalecache.Unreachable(err), nil
	}
	if foreign := r.ForeignNodes(nodes); foreign != nil {
		c.Headscale.Refresh(c.router.TailnetName())
		return receipt.Taken(foreign), nil
	}
	return plan.Problem{}, nil
}

func (c *reconciliation) foreignObjects(ctx context.Context, r *routerstate.Replica) ([]string, error) {
	var foreign []string
	for _, planned := range r.Missing() {
		object, err := c.get(ctx, receipt.ChildOf(planned))
		if err != nil {
			return nil, err
		}
		if object != nil {
			foreign = append(foreign, receipt.ChildOf(planned).String())
		}
	}
	if policy := r.Planned().NetworkPolicy; policy != nil {
		if _, err := kube.Current(ctx, c.Cluster, policy); errors.As(err, new(*kube.NotOwnedError)) {
			foreign = append(foreign, receipt.ChildOf(policy).String())
		} else if err != nil {
			return nil, err
		}
	}
	// A predecessor's Pod may still be draining, and would write its state into ours.
	pod, err := c.podNamed(ctx, r)
	if pod != nil && !receipt.MadeFor(pod, c.router.Object.UID) {
		foreign = append(foreign, "Pod "+pod.Name)
	}
	return foreign, err
}

// createAll returns why the Pod has no key, if it has none. That does not stop the creation.
func (c *reconciliation) createAll(ctx context.Context, r *routerstate.Replica) (keyProblem plan.Problem, err error) {
	id := receipt.IdentityOf(c.router.Object, c.router.Entry.Tailnet.Spec.Server)
	for _, planned := range r.Planned().Objects() {
		child := receipt.ChildOf(planned)
		// No Pod starts unguarded.
		if child.Kind == receipt.KindStatefulSet {
			if err := c.applyNetworkPolicy(ctx, r); err != nil {
				return keyProblem, err
			}
		}
		if r.Children[child] == nil {
			if err := c.createChild(ctx, r, planned, id); err != nil {
				return keyProblem, err
			}
		}
		// The key is minted only once there is a place for it.
		if child == receipt.ChildOf(r.Planned().KeySecret) {
			keyProblem, err = c.provideKey(ctx, r)
			if err != nil {
				return keyProblem, err
			}
		}
	}
	return keyProblem, c.createReceipt(ctx, r, id)
}

func (c *reconciliation) createChild(
	ctx context.Context, r *routerstate.Replica, planned plan.Object, id receipt.Identity,
) error {
	object, err := id.Annotate(planned)
	if err != nil {
		return err
	}
	if err := c.Cluster.Create(ctx, object); err != nil {
		return fmt.Errorf("creating the %s: %w", receipt.ChildOf(planned), err)
	}
	r.Children[receipt.ChildOf(planned)] = object
	c.router.Identity = &id
	return nil
}

func (c *reconciliation) createReceipt(ctx context.Context, r *routerstate.Replica, id receipt.Identity) error {
	made, stored, err := r.NewReceipt(id, c.Cluster.Namespace)
	if err == nil {
		err = c.Cluster.Create(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("creating the receipt %s: %w", r.Names.Receipt, err)
	}
	r.Receipt = made
	r.Children[r.ReceiptChild()] = stored
	return nil
}
