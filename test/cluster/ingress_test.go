//go:build e2e

package cluster_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestAnIngressAnswersAPeerOverHTTPS(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	tn := c.Tailnet(t, cluster.TailnetOptions{})
	peer := tn.Peer(t, cluster.Member)
	namespace := c.Namespace(t)
	c.Backend(t, namespace, "shop", nil)
	ca, host := pki.NewCA("ingresses"), tn.Host(namespace, "shop")
	c.TLSSecret(t, namespace, "shop-tls", ca.Issue(host))

	applied := time.Now()
	c.Apply(t, namespace, fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop}
spec:
  tailnetRef: {name: %s}
  allowFrom: [group:staff]
  tls: {secretName: shop-tls}
  exposes:
    - {name: web, mode: http, port: 443, backend: {service: shop, port: %d}}
`, tn.Name, echo.HTTPPort))
	c.WaitReady(t, namespace, "tailnetingress/shop")

	var ingress v1alpha1.TailnetIngress
	check(t, c.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "shop"}, &ingress))
	if len(ingress.Status.TailnetIPs) == 0 {
		t.Fatal("the ingress is Ready and has no address")
	}
	browser := cluster.HTTPClient(peer, ingress.Status.TailnetIPs[0], ca.Pool())
	var seen echo.Record
	cluster.Eventually(t, "an answer", func(ctx context.Context) (err error) {
		seen, err = fetch(ctx, browser, "https://"+host+"/cart")
		return err
	})
	t.Logf("from apply to the first answer: %s", time.Since(applied).Round(100*time.Millisecond))
	if seen.Server != "shop" || seen.Host != host || seen.Target != "/cart" || seen.Header.Get("X-Forwarded-For") != peer.IPv4.String() {
		t.Errorf("the backend saw %+v", seen)
	}
}
