package router

import (
	"context"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerupdate"
)

// updateDNS writes the DNS data by compare-and-swap.
//
// That alone would let a writer whose cache lags read the newest version and
// put older names over it. One process's plans only move forward, so it may
// follow its own write. After anyone else's, it plans from uncached reads,
// which are no older than the version that it then swaps.
func (c *reconciliation) updateDNS(ctx context.Context, r *routerstate.Replica) error {
	stored := c.router.DNSData()
	planned := r.Planned().DNSData.Data
	next := routerupdate.DNSData(stored, planned)
	if next != nil && stored.ResourceVersion != c.memory.dnsVersion {
		live, err := c.liveDNSData(ctx)
		if err != nil || live == nil {
			return err
		}
		next = routerupdate.DNSData(stored, live)
	}
	if next == nil {
		return nil
	}
	if err := c.write(ctx, r, receipt.KindConfigMap, next); err != nil {
		return err
	}
	if maps.Equal(next.Data, planned) {
		c.memory.dnsVersion = next.ResourceVersion
	}
	return nil
}

// emptyDNS takes out the names of ingresses and egresses. The spec's own records are in the envelope.
func (c *reconciliation) emptyDNS(ctx context.Context) error {
	next := routerupdate.DNSData(c.router.DNSData(), new(plan.Result).DNSData())
	return c.write(ctx, c.router.First(), receipt.KindConfigMap, next)
}

// liveDNSData returns nil if the Tailnet has gone, which freezes the names.
func (c *reconciliation) liveDNSData(ctx context.Context) (map[string]string, error) {
	reader := *c.Objects
	reader.Client = uncached{Reader: c.Cluster.Client, live: c.Cluster.Live}
	input, err := reader.Read(ctx, c.router.Identity.Tailnet)
	if err != nil {
		return nil, err
	}
	return plan.DNSData(input.Objects, input.Observed, time.Now()), nil
}

// uncached lists from the API server all that names depend on.
type uncached struct {
	client.Reader
	live client.Reader
}

// List implements client.Reader. Deployments decide no name, and a cluster has many.
func (u uncached) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, deployments := list.(*appsv1.DeploymentList); deployments {
		return u.Reader.List(ctx, list, options...)
	}
	return u.live.List(ctx, list, options...)
}
