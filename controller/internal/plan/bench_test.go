package plan_test

import (
	"fmt"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

// large has this many joined ingresses, 200 sites with a router each, and 20
// egresses of 10 targets, all recorded and in sync.
func large(b *testing.B, ingresses int) *world {
	b.Helper()
	documents := list(tailnet(), router("gw"))
	var nodes []headscale.Node
	for i := range ingresses {
		documents = append(documents, ingress(fmt.Sprintf("team-%d/web-%d", i%50, i),
			exposes(web("a", "alias: true", tlsBackend), l4("db", 5432))))
		nodes = append(nodes, node(i+1, fmt.Sprint("ingress-web-", i), fmt.Sprint("tag:ingress-web-", i)))
	}
	for i := range 200 {
		prefix := fmt.Sprintf("10.1.%d.0/24", i)
		documents = append(documents, site(fmt.Sprint("site-", i), prefix))
		nodes = append(nodes, node(ingresses+i+1, fmt.Sprint("router-", i), "tag:fabric", "+="+prefix))
	}
	for i := range 20 {
		var all []string
		for j := range 5 {
			all = append(all, target(fmt.Sprintf("host-%d-%d", i, j), fmt.Sprintf("10.1.%d.%d", i, j+1)),
				target(fmt.Sprintf("node-%d-%d", i, j), fmt.Sprint("router-", i+j)))
		}
		documents = append(documents, egress(fmt.Sprint("out-", i), targets(all...)))
	}
	w := load(b, documents...)
	r := w.plan()
	w.record(r)
	for i, in := range r.Ingresses {
		w.enroll(in.Ref, in.Tag, in.Hostname, nodes[i].Addresses[0].String())
	}
	return w.synced(nodes...)
}

func BenchmarkPlan(b *testing.B) {
	for _, ingresses := range []int{100, 1000} {
		b.Run(fmt.Sprint(ingresses, " ingresses"), func(b *testing.B) {
			w := large(b, ingresses)
			b.ReportAllocs()
			for b.Loop() {
				if w.plan().Policy.Document.Hash() != w.Headscale.Policy.Hash() {
					b.Fatal("the render is not the live policy")
				}
			}
		})
	}
}
