package metrics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
)

// readTimeout bounds the wait for a cache that is still filling.
const readTimeout = 5 * time.Second

var descriptions []*prometheus.Desc

func describe(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc(prefix+name, help, labels, nil)
	descriptions = append(descriptions, desc)
	return desc
}

func ofObject(name, help string, labels ...string) *prometheus.Desc {
	return describe(name, help, append([]string{"kind", "namespace", "name"}, labels...)...)
}

var (
	objects   = describe("objects", "How many objects of a kind there are.", "kind")
	condition = ofObject("condition", "1 for each condition as it is now.", "type", "status", "reason")
	sources   = ofObject("source_info", "1 for each Ingress, Service or Gateway that a generated ingress is kept for.",
		"source_kind", "source_name")
	current = ofObject("object_current", "1 if the status describes the present spec.")

	keyExpiry = ofObject("key_expiry_timestamp_seconds",
		"When a Tailnet's working API key, or an egress's pre-auth key, expires.")
	keyLifetime       = ofObject("key_lifetime_seconds", "How long such a key lasts. It is renewed when half is left.")
	certificateExpiry = ofObject("certificate_expiry_timestamp_seconds", "When an ingress's certificate expires.")
	grantExpiry       = ofObject("grant_expiry_timestamp_seconds", "When a grant ends.")

	lastRead = ofObject("headscale_read_timestamp_seconds",
		"When a Tailnet's Headscale was last read with success.")
	nodes = ofObject("headscale_nodes", "Nodes in that reading, whoever made them.", "state")
)

// Objects reports on the objects of our kinds while it runs.
type Objects struct {
	Cluster   *kube.Cluster
	Headscale *headscalecache.Cache
	// Kinds are the installed ones that refer to a Tailnet.
	Kinds []string
}

// Start implements manager.Runnable, which runs on the leader alone.
func (o *Objects) Start(ctx context.Context) error {
	err := runtimemetrics.Registry.Register(o)
	// Of several controllers in one process, the first reports.
	if errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		return nil
	} else if err != nil {
		return err
	}
	defer runtimemetrics.Registry.Unregister(o)
	<-ctx.Done()
	return nil
}

// Describe implements prometheus.Collector.
func (*Objects) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range descriptions {
		out <- desc
	}
}

// Collect implements prometheus.Collector. What cannot be read is left out, and does not fail the scrape.
func (o *Objects) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	err := o.collectEgressKeys(ctx, out)
	for _, kind := range slices.Concat([]string{v1alpha1.KindTailnet}, o.Kinds) {
		err = errors.Join(err, o.collectKind(ctx, out, kind))
	}
	if err != nil {
		log.Log.Error(err, "some metrics are left out")
	}
}

func (o *Objects) collectKind(ctx context.Context, out chan<- prometheus.Metric, kind string) error {
	list, err := o.Cluster.Scheme().New(v1alpha1.GroupVersion.WithKind(kind + "List"))
	if err != nil {
		return err
	}
	items, err := kube.Items(ctx, o.Cluster, list.(client.ObjectList), client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	out <- prometheus.MustNewConstMetric(objects, prometheus.GaugeValue, float64(len(items)), kind)
	for _, item := range items {
		g := gauges{out, plan.Ref{Kind: kind, Namespace: item.GetNamespace(), Name: item.GetName()}}
		switch item := item.(type) {
		case *v1alpha1.Tailnet:
			g.status(item.Generation, item.Status.ObservedGeneration, item.Status.Conditions)
			g.tailnet(item, o.Headscale.Get(item.Name))
		case *v1alpha1.TailnetIngress:
			g.status(item.Generation, item.Status.ObservedGeneration, item.Status.Conditions)
			g.timestamp(certificateExpiry, item.Status.TLSNotAfter)
			g.sources(item)
		case *v1alpha1.TailnetEgress:
			g.status(item.Generation, item.Status.ObservedGeneration, item.Status.Conditions)
		case *v1alpha1.TailnetSite:
			g.status(item.Generation, item.Status.ObservedGeneration, item.Status.Conditions)
		case *v1alpha1.TailnetGateway:
			g.status(item.Generation, item.Status.ObservedGeneration, item.Status.Conditions)
		case *v1alpha1.TailnetGrant:
			g.status(item.Generation, item.Status.ObservedGeneration, item.Status.Conditions)
			g.timestamp(grantExpiry, item.Spec.ExpiresAt)
		}
	}
	return nil
}

// collectEgressKeys gives, of the newest keys of an egress's replicas, the one that expires first.
func (o *Objects) collectEgressKeys(ctx context.Context, out chan<- prometheus.Metric) error {
	var stored corev1.ConfigMapList
	err := o.Cluster.List(ctx, &stored, client.InNamespace(o.Cluster.Namespace), client.UnsafeDisableDeepCopy)
	soonest := map[plan.Ref]noderecord.Key{}
	for i := range stored.Items {
		record, _ := noderecord.Parse(&stored.Items[i]) // A damaged one shows in its object's conditions.
		if record == nil || record.Owner.Kind != v1alpha1.KindTailnetEgress || len(record.Keys) == 0 {
			continue
		}
		owner := record.Owner.Object()
		key := record.Keys[len(record.Keys)-1]
		if other, seen := soonest[owner]; !seen || key.Expires.Before(other.Expires) {
			soonest[owner] = key
		}
	}
	for owner, key := range soonest {
		gauges{out, owner}.key(key.Expires, 2*key.Expires.Sub(key.Renew))
	}
	return err
}

// gauges sends those of one object.
type gauges struct {
	out chan<- prometheus.Metric
	of  plan.Ref
}

func (g gauges) set(desc *prometheus.Desc, value float64, labels ...string) {
	labels = append([]string{g.of.Kind, g.of.Namespace, g.of.Name}, labels...)
	g.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (g gauges) timestamp(desc *prometheus.Desc, at *metav1.Time) {
	if !at.IsZero() {
		g.set(desc, float64(at.Unix()))
	}
}

func (g gauges) key(expires time.Time, lifetime time.Duration) {
	g.set(keyExpiry, float64(expires.Unix()))
	g.set(keyLifetime, lifetime.Seconds())
}

func (g gauges) status(generation, observed int64, conditions []metav1.Condition) {
	var isCurrent float64
	if observed == generation {
		isCurrent = 1
	}
	g.set(current, isCurrent)
	for _, c := range conditions {
		g.set(condition, 1, c.Type, string(c.Status), c.Reason)
	}
}

func (g gauges) sources(ingress *v1alpha1.TailnetIngress) {
	founder, _ := plan.SourceOf(ingress)
	seen := map[string]bool{}
	for _, owner := range ingress.OwnerReferences {
		if owner.Kind == founder.Kind && !seen[owner.Name] {
			seen[owner.Name] = true
			g.set(sources, 1, owner.Kind, owner.Name)
		}
	}
}

func (g gauges) tailnet(tailnet *v1alpha1.Tailnet, snapshot headscalecache.Snapshot) {
	// The CRD gives the lifetime its default.
	if lifetime, err := tailnet.Spec.APIKeyLifetime.Parse(0); err == nil && tailnet.Status.APIKeyExpiresAt != nil {
		g.key(tailnet.Status.APIKeyExpiresAt.Time, lifetime)
	}
	if snapshot.Reading == nil {
		return
	}
	var online float64
	for _, node := range snapshot.Nodes() {
		if node.Online {
			online++
		}
	}
	g.set(lastRead, float64(snapshot.ReadAt.Unix()))
	g.set(nodes, online, "online")
	g.set(nodes, float64(len(snapshot.Nodes()))-online, "offline")
}
