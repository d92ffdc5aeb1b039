package access_test

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/access"
	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
	"github.com/tailmoor/tailmoor/test/apiserver"
)

const (
	ingresses, users, staff = 5000, 2000, 200

	manifests = `
{apiVersion: tsunaro.io/v1alpha1, kind: Tailnet, metadata: {name: corp}, spec: {server: "https://hs.example.com",
  apiSecretRef: {name: api}, dns: {ingressNameTemplate: "{name}.ts.example.com"}}}
---
{apiVersion: tsunaro.io/v1alpha1, kind: TailnetIngress, metadata: {name: web, namespace: default},
 spec: {tailnetRef: {name: corp}, allowFrom: ["group:staff"],
  exposes: [{name: web, mode: http, port: 443, backend: {service: web, port: 80}}]}}`
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkCommands runs each command on a real API server. Compare them with "ingresses", which only lists those.
func BenchmarkCommands(b *testing.B) {
	ctrllog.SetLogger(logr.Discard())
	server, err := apiserver.Start(apiserver.Options{})
	must(b, err)
	b.Cleanup(func() { must(b, server.Stop()) })
	fill(b, server.Client())
	ctx := b.Context()
	target := inquiry.Target{Host: "web7.ts.example.com"}
	opened := func(run func(*access.Cluster) error) func() error {
		return func() error {
			cluster, err := access.Open(ctx, server.Config(), io.Discard, access.Options{})
			must(b, err)
			return run(cluster)
		}
	}
	for name, run := range map[string]func() error{
		"ingresses": func() error { return server.Client().List(ctx, &v1alpha1.TailnetIngressList{}) },
		"list":      opened(func(c *access.Cluster) error { return c.List(ctx, "") }),
		"who-can":   opened(func(c *access.Cluster) error { return c.WhoCan(ctx, target) }),
		"why": opened(func(c *access.Cluster) error {
			_, err := c.Why(ctx, "user7@", target)
			return err
		}),
		"doctor": func() error {
			_, err := doctor.Run(ctx, server.Config(), io.Discard, doctor.Options{})
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(b, run())
			}
		})
	}
}

// reading has a device for each user, and a rule for each ingress.
func reading(b *testing.B) *plan.Headscale {
	h := &plan.Headscale{}
	var members, rules []string
	for i := range users {
		name := fmt.Sprint("user", i)
		address := netip.AddrFrom4([4]byte{100, 65, byte(i >> 8), byte(i)})
		h.Users = append(h.Users, headscale.User{ID: uint64(i + 1), Name: name})
		h.Nodes = append(h.Nodes,
			headscale.Node{GivenName: name, UserID: uint64(i + 1), Addresses: []netip.Addr{address}})
		members = append(members, `"`+name+`@"`)
	}
	for i := range ingresses {
		rules = append(rules,
			fmt.Sprintf(`{"src": ["group:staff"], "dst": ["tag:ingress-default.web%d"], "ip": ["443"]}`, i))
	}
	var err error
	h.Policy, err = policy.Parse(fmt.Appendf(nil, `{"groups": {"group:staff": [%s]}, "grants": [%s]}`,
		strings.Join(members[:staff], ","), strings.Join(rules, ",")))
	must(b, err)
	return h
}

// fill stores what a controller would, of the objects that the commands read.
func fill(b *testing.B, cluster client.Client) {
	set, err := manifest.Read([]string{"-"}, strings.NewReader(manifests), manifest.Options{})
	must(b, err)
	tailnet := set.Objects[0].(*v1alpha1.Tailnet)
	objects := plan.Objects{TailnetName: tailnet.Name, Tailnets: []*v1alpha1.Tailnet{tailnet}}
	objects.Settings = plan.Settings{Namespace: "tailnet-system", AgentImage: "agent"}
	byName := map[string]*v1alpha1.TailnetIngress{}
	for i := range ingresses {
		in := set.Objects[1].(*v1alpha1.TailnetIngress).DeepCopy()
		in.Name = fmt.Sprint("web", i)
		byName[in.Name] = in
		objects.Ingresses = append(objects.Ingresses, in)
	}
	observed := plan.Observed{Headscale: reading(b)}
	planned := plan.Plan(objects, observed, time.Now())
	for _, status := range planned.Statuses() {
		if !status.Accepted {
			b.Fatal(status.Ref, status.Message)
		}
	}

	ctx := b.Context()
	must(b, cluster.Create(ctx, tailnet))
	tailnet.Status.Controller.Namespace = corev1.NamespaceDefault
	must(b, cluster.Status().Update(ctx, tailnet))
	stored, err := headscalecopy.ConfigMap(tailnet, corev1.NamespaceDefault, observed.Headscale)
	must(b, err)
	must(b, cluster.Create(ctx, stored))
	var writing errgroup.Group
	writing.SetLimit(8)
	for _, in := range planned.Ingresses {
		writing.Go(func() error { return store(ctx, cluster, byName[in.Ref.Name], in) })
	}
	must(b, writing.Wait())
}

func store(ctx context.Context, cluster client.Client, object *v1alpha1.TailnetIngress, in *plan.Ingress) error {
	if err := cluster.Create(ctx, object); err != nil {
		return err
	}
	object.Status = v1alpha1.TailnetIngressStatus{
		Tag: in.Tag, Hosts: in.Names, Exposes: []v1alpha1.ExposeStatus{in.Exposes[0].ExposeStatus},
	}
	const conditions = "Ready TagKnown PolicyGranted AccessEnforced Registered TLSReady BackendsReachable"
	for name := range strings.FieldsSeq(conditions) {
		object.Status.Conditions = append(object.Status.Conditions, metav1.Condition{
			Type: name, Status: metav1.ConditionTrue, Reason: name,
			Message:            "a running agent reports this configuration",
			ObservedGeneration: 1, LastTransitionTime: metav1.Now(),
		})
	}
	if err := cluster.Status().Update(ctx, object); err != nil {
		return err
	}
	return cluster.Create(ctx, in.Workload().ConfigMap)
}
