//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster"
)

func TestAPlainIngressAndALoadBalancerArePublished(t *testing.T) {
	t.Parallel()
	s := newShop(t, cluster.TailnetOptions{})
	// Before the Tailnet goes, or its ingresses would be made again.
	t.Cleanup(func() {
		s.Kubectl(t, "-n", s.namespace, "delete", "--ignore-not-found", "ingress/shop", "service/raw",
			"ingressclass/"+s.tn.Name)
	})
	s.Apply(t, s.namespace, fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: %[1]s}
spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: %[1]s}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {tsunaro.io/allow-from: "group:staff"}}
spec:
  ingressClassName: %[1]s
  tls: [{hosts: [%[2]s], secretName: shop-tls}]
  rules:
    - host: %[2]s
      http: {paths: [{path: /cart, pathType: ImplementationSpecific,
        backend: {service: {name: shop, port: {name: http}}}}]}
---
apiVersion: v1
kind: Service
metadata: {name: raw, annotations: {tsunaro.io/allow-from: "group:staff", tsunaro.io/tailnet: %[1]s}}
spec:
  type: LoadBalancer
  loadBalancerClass: tsunaro.io/ingress
  allocateLoadBalancerNodePorts: false
  selector: {backend: shop}
  ports: [{port: 5432, targetPort: 7000}]
`, s.tn.Name, s.host))
	addressOf := func(object string) string {
		const first = "jsonpath={.status.loadBalancer.ingress[0].ip}"
		s.Kubectl(t, "-n", s.namespace, "wait", "--for", first, "--timeout", cluster.Patience.String(), object)
		return strings.TrimSpace(s.Kubectl(t, "-n", s.namespace, "get", object, "-o", first))
	}
	web := addressOf("ingress/shop")
	raw := addressOf("service/raw")

	browser := impatientClient(s.peer, web, s.ca.Pool())
	answers := func(ctx context.Context) error {
		_, err := fetch(ctx, browser, s.url())
		return err
	}
	cluster.Eventually(t, "an answer", answers)
	response, err := cluster.HTTPClient(s.peer, web, s.ca.Pool()).Get("https://" + s.host + "/admin")
	check(t, err)
	response.Body.Close()
	if response.StatusCode != http.StatusNotFound {
		t.Errorf("a path that the Ingress does not have got %s", response.Status)
	}
	awaitEcho(t, s.peer, "tcp", net.JoinHostPort(raw, "5432"))

	output, err := s.TryKubectl("", "-n", s.namespace, "annotate", "ingress/shop", "tsunaro.io/allow_from=a@")
	if err == nil || !strings.Contains(output+err.Error(), "is unknown") {
		t.Errorf("a mistyped annotation got past admission: %s, %v", output, err)
	}
	// The browser goes on dialling the first address, so an answer afterwards is from the same node.
	s.Kubectl(t, "-n", s.namespace, "annotate", "ingress/shop", "nginx.org/policies=jwt")
	cluster.Eventually(t, "a refusal", func(ctx context.Context) error {
		if answers(ctx) == nil {
			return errors.New("it still answers")
		}
		return nil
	})
	s.Kubectl(t, "-n", s.namespace, "annotate", "ingress/shop", "nginx.org/policies-")
	cluster.Eventually(t, "an answer again", answers)

	s.Kubectl(t, "-n", s.namespace, "delete", "ingress/shop")
	s.Kubectl(t, "-n", s.namespace, "wait", "--for=delete", "--timeout", cluster.Patience.String(), shopIngress)
}
