package tailnet

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
)

// A Tailnet is often deleted together with its objects, which need its key to
// remove their nodes. It waits at least minLinger for them to be marked, and at
// most maxLinger for them to go.
const minLinger, maxLinger = 3 * time.Second, time.Minute

// finalize expires the working key, and lets the Tailnet go. Its agents and
// the live policy stay as they are.
func (p *pass) finalize(ctx context.Context, before *v1alpha1.Tailnet) (time.Duration, error) {
	if p.view.Problem.Reason == v1alpha1.ReasonAPIUnreachable {
		p.conditions = before.Status.Conditions
		return max(p.untilPoll(), time.Millisecond), p.writeStatus(ctx, before)
	}
	if p.key != nil {
		if needed, err := p.stillNeeded(ctx); needed || err != nil {
			return minPollGap, err
		}
		if prefix, err := headscale.APIKeyPrefix(p.key.secret); err == nil {
			if err := p.api().ExpireAPIKey(ctx, prefix); err != nil {
				p.fail(p.explain(err))
				return minPollGap, nil
			}
		}
		stored := p.key.stored
		p.key, p.pollEnded = nil, time.Time{}
		if err := p.Cluster.Remove(ctx, stored); err != nil {
			return 0, err
		}
	}
	return 0, p.Cluster.SetFinalizer(ctx, p.object, false)
}

func (p *pass) stillNeeded(ctx context.Context) (bool, error) {
	age := time.Since(p.object.DeletionTimestamp.Time)
	input, err := p.Planner.Read(ctx, p.object.Name)
	if err != nil || age > maxLinger {
		return false, err
	}
	objects := input.Objects
	if age < minLinger && len(input.Observed.Enrollments)+len(objects.Gateways) > 0 {
		return true, nil
	}
	return anyDeleting(objects.Ingresses) || anyDeleting(objects.Egresses) || anyDeleting(objects.Gateways), nil
}

func anyDeleting[T client.Object](objects []T) bool {
	return slices.ContainsFunc(objects, func(object T) bool { return object.GetDeletionTimestamp() != nil })
}
