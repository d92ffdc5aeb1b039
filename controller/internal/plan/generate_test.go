package plan_test

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// TestMain seeds the property tests. The command line can still choose otherwise.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// The pools are small, so that objects contend.
var (
	tagPool      = list("tag:ingress-a", "tag:ingress-b", "tag:ingress-c", "tag:ingress-d")
	hostnamePool = list("a", "b", "c", "d")
	labelPool    = list("p", "q", "r", "s")
	aliasPool    = list("p.ts.example.com", "q.ts.example.com", "r.ts.example.com", "s.ts.example.com")
	sourcePool   = list("group:staff", "group:admins", "tag:ci", "group:typo")
	addressPool  = list("10.0.0.1", "10.9.0.1", "2001:db8::1", "100.64.0.1", "192.0.2.1", "a", "db.tailnet.test",
		"p.ts.example.com")
	prefixPool = list("10.0.0.0/16", "10.0.0.0/24", "10.0.1.0/24", "10.0.0.1/32", "10.1.0.0/24", "10.2.0.0/24",
		"2001:db8::/32", "2001:db8::/64", "192.0.2.0/25")
)

func oneOf(t *rapid.T, pool []string) string { return rapid.SampledFrom(pool).Draw(t, "one") }

func maybe(t *rapid.T, pool []string) string {
	if rapid.Bool().Draw(t, "set") {
		return oneOf(t, pool)
	}
	return ""
}

func some(t *rapid.T, pool []string, least, most int) []string {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(pool), least, most, rapid.ID).Draw(t, "some")
}

// A generator varies one admitted object of each kind.
type generator struct{ model *world }

func newGenerator(t testing.TB) generator {
	t.Helper()
	return generator{
		load(t, tailnet(), ingress("shop/web", exposes(web("a"))), egress("out"), site("depot", "10.1.0.0/24"),
			router("gw"), grant()),
	}
}

func (g generator) empty() *world {
	w := &world{Objects: plan.Objects{
		Settings: g.model.Settings, TailnetName: "corp", ConfigMaps: maps.Clone(g.model.ConfigMaps),
		Tailnets: []*v1alpha1.Tailnet{g.model.Tailnets[0].DeepCopy()},
	}}
	w.Enrollments = map[plan.Ref]plan.Enrollment{}
	return w
}

// world has objects of all ages, whose statuses record any claims, even contradictory ones.
func (g generator) world(t *rapid.T) *world {
	w := g.empty()
	for i := range rapid.IntRange(2, 12).Draw(t, "objects") {
		g.add(t, w, fmt.Sprint("o", i))
	}
	for _, o := range w.Ingresses {
		o.Status = v1alpha1.TailnetIngressStatus{
			Tailnet:  "corp",
			Tag:      maybe(t, tagPool),
			Hostname: maybe(t, hostnamePool),
			Hosts:    some(t, aliasPool, 0, 2),
		}
	}
	for _, o := range w.Egresses {
		o.Status = v1alpha1.TailnetEgressStatus{
			Tailnet:  "corp",
			Hostname: maybe(t, hostnamePool),
			Aliases:  some(t, aliasPool, 0, 2),
		}
	}
	for _, o := range w.Sites {
		o.Status = v1alpha1.TailnetSiteStatus{Tailnet: "corp", Prefixes: some(t, prefixPool, 0, 2)}
	}
	for i := range rapid.IntRange(0, 2).Draw(t, "grants") {
		o := g.model.Grants[0].DeepCopy()
		o.Name = fmt.Sprint("g", i)
		o.Spec.Sources = some(t, list("bob@", "group:staff", "group:typo"), 1, 2)
		o.Spec.Target.Tag = maybe(t, tagPool)
		if o.Spec.Target.Tag == "" {
			o.Spec.Target.Prefixes = some(t, prefixPool, 1, 2)
		}
		w.Grants = append(w.Grants, o)
	}
	return w
}

// add creates an object of any kind and age.
func (g generator) add(t *rapid.T, w *world, name string) {
	var object metav1.Object
	kind := oneOf(t, list("Ingress", "Ingress", "Ingress", "Site", "Site", "Egress", "Gateway"))
	switch kind {
	case "Ingress":
		o := g.model.Ingresses[0].DeepCopy()
		object = o
		w.Ingresses = append(w.Ingresses, o)
		o.Namespace = "team-" + name
	case "Egress":
		o := g.model.Egresses[0].DeepCopy()
		object = o
		w.Egresses = append(w.Egresses, o)
	case "Site":
		o := g.model.Sites[0].DeepCopy()
		object = o
		w.Sites = append(w.Sites, o)
	default:
		o := g.model.Routers[0].DeepCopy()
		object = o
		w.Routers = append(w.Routers, o)
	}
	object.SetName(name)
	object.SetCreationTimestamp(metav1.NewTime(time.Unix(rapid.Int64Range(1, 5).Draw(t, "age"), 0)))
	g.edit(t, object)
}

// edit gives an object a new spec, and returns its reference.
func (g generator) edit(t *rapid.T, object metav1.Object) plan.Ref {
	ref := plan.Ref{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch o := object.(type) {
	case *v1alpha1.TailnetIngress:
		ref.Kind = o.Kind
		o.Spec.Tag = maybe(t, tagPool)
		o.Spec.Hostname = maybe(t, hostnamePool)
		o.Spec.Exposes = nil
		o.Spec.AllowFrom = some(t, sourcePool, 1, 2)
		if rapid.IntRange(0, 9).Draw(t, "mistake") == 9 {
			o.Spec.AllowFrom = append(o.Spec.AllowFrom, "*")
		}
		for _, label := range some(t, labelPool, 1, 2) {
			expose := g.model.Ingresses[0].Spec.Exposes[0]
			expose.Name = label
			expose.DNSLabel = label
			expose.Alias = rapid.Bool().Draw(t, "alias")
			expose.AllowFrom = some(t, sourcePool, 0, 2)
			o.Spec.Exposes = append(o.Spec.Exposes, expose)
		}
	case *v1alpha1.TailnetEgress:
		ref.Kind = o.Kind
		o.Spec.Tag = maybe(t, list("tag:egress-x"))
		o.Spec.Hostname = maybe(t, hostnamePool)
		o.Spec.Targets = nil
		for _, name := range some(t, labelPool, 1, 2) {
			o.Spec.Targets = append(o.Spec.Targets, v1alpha1.Target{
				Name:     name,
				Address:  oneOf(t, addressPool),
				Port:     80,
				Protocol: v1alpha1.Protocol(maybe(t, list("UDP"))),
				Aliases:  some(t, aliasPool, 0, 1),
			})
		}
	case *v1alpha1.TailnetSite:
		ref.Kind = o.Kind
		o.Spec.Prefixes = some(t, prefixPool, 1, 3)
		o.Spec.AdvertisedBy.Tags = some(t, list("tag:depot", "tag:typo"), 0, 2)
	case *v1alpha1.TailnetGateway:
		ref.Kind = o.Kind
		o.Spec.Hostname = oneOf(t, hostnamePool)
		o.Spec.Tags = some(t, list("tag:fabric", "tag:gw"), 1, 2)
		o.Spec.Routes.LAN = some(t, prefixPool, 1, 2)
		o.Spec.DNS.Address = "192.0.2.53"
		o.Spec.DNS.AllowFrom = some(t, sourcePool, 0, 2)
	}
	return ref
}

// observe adds a reading of Headscale, and enrollments.
func (g generator) observe(t *rapid.T, w *world) {
	var nodes []headscale.Node
	for i, name := range some(t, list("a", "b", "db", "router"), 0, 4) {
		words := some(t, list("tag:fabric", "tag:depot", "tag:db", "tag:ingress-a"), 0, 2)
		for _, prefix := range some(t, prefixPool, 0, 3) {
			words = append(words, oneOf(t, list("+", "+=", "="))+prefix)
		}
		nodes = append(nodes, node(i+1, name, words...))
	}
	for i, o := range w.Ingresses {
		if tag := maybe(t, tagPool); tag != "" {
			w.enroll(ingressRef(o.Namespace+"/"+o.Name), tag, oneOf(t, hostnamePool), fmt.Sprint("100.64.0.", i+1))
		}
	}
	w.synced(nodes...)
}

func (w *world) all() []metav1.Object {
	return slices.Concat(metas(w.Ingresses), metas(w.Egresses), metas(w.Sites), metas(w.Routers))
}

func metas[T metav1.Object](objects []T) []metav1.Object {
	var all []metav1.Object
	for _, object := range objects {
		all = append(all, object)
	}
	return all
}
