package router

import (
	"context"
	"maps"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// dnsData is read by all replicas, and is among the objects of the first.
func (p *pass) dnsData() *corev1.ConfigMap {
	return ours[*corev1.ConfigMap](p.first(), kindConfigMap, p.first().names.DNSData)
}

// dnsSerial returns the serial of DNS data that is as a controller wrote it, or why it is not.
func dnsSerial(stored *corev1.ConfigMap) (uint64, plan.Problem) {
	blocked := func(why string) (uint64, plan.Problem) {
		return 0, condition.Becausef(v1alpha1.ReasonDNSUpdateBlocked,
			"the ConfigMap %s %s, and is not overwritten; %s", stored.Name, why, recreateHint)
	}
	serial, err := strconv.ParseUint(stored.Annotations[plan.AnnotationDNSSerial], 10, 63)
	switch hash := stored.Annotations[plan.AnnotationDNSHash]; {
	case err != nil || serial == 0:
		return blocked("has no serial in the annotation " + plan.AnnotationDNSSerial)
	case hash == "":
		return blocked("lacks the annotation " + plan.AnnotationDNSHash)
	case hash != plan.DNSHash(stored.Data) || len(stored.BinaryData) > 0:
		return blocked("was edited by hand")
	}
	return serial, plan.Problem{}
}

// updateDNS writes the DNS data by compare-and-swap.
//
// That alone would let a writer whose cache lags read the newest version and
// put older names over it. One process's plans only move forward, so it may
// follow its own write. After anyone else's, it plans from uncached reads,
// which are no older than the version that it then swaps.
func (r *replica) updateDNS(ctx context.Context) error {
	stored := r.dnsData()
	data := r.workload.DNSData.Data
	if stored == nil {
		return nil
	}
	serial, blocked := dnsSerial(stored)
	if blocked.Exists() || maps.Equal(stored.Data, data) {
		return nil
	}
	if stored.ResourceVersion != r.memory.dnsVersion {
		var err error
		data, err = r.liveDNSData(ctx)
		if err != nil || data == nil || maps.Equal(stored.Data, data) {
			return err
		}
	}
	if err := r.swapDNS(ctx, serial, data); err != nil {
		return err
	}
	if maps.Equal(data, r.workload.DNSData.Data) {
		r.memory.dnsVersion = r.dnsData().ResourceVersion
	}
	return nil
}

// emptyDNS takes out the names of ingresses and egresses. The spec's own records are in the envelope.
func (p *pass) emptyDNS(ctx context.Context) error {
	stored := p.dnsData()
	none := new(plan.Result).DNSData()
	if stored == nil || maps.Equal(stored.Data, none) {
		return nil
	}
	serial, blocked := dnsSerial(stored)
	if blocked.Exists() {
		return nil
	}
	return p.swapDNS(ctx, serial, none)
}

// swapDNS replaces the DNS data, which has this serial, unless it has changed since it was read.
func (p *pass) swapDNS(ctx context.Context, serial uint64, data map[string]string) error {
	next := p.dnsData().DeepCopy()
	next.Data = maps.Clone(data)
	next.Annotations[plan.AnnotationDNSSerial] = strconv.FormatUint(serial+1, 10)
	next.Annotations[plan.AnnotationDNSHash] = plan.DNSHash(data)
	return p.first().write(ctx, kindConfigMap, next)
}

// liveDNSData returns nil if the Tailnet has gone, which freezes the names.
func (p *pass) liveDNSData(ctx context.Context) (map[string]string, error) {
	reader := *p.Objects
	reader.Client = uncached{Reader: p.Cluster.Client, live: p.Cluster.Live}
	input, err := reader.Read(ctx, p.identity.Tailnet)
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
