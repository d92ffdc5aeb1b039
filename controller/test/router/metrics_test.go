//go:build e2e

package router_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/monitoring"
)

func scrape() string {
	answer := httptest.NewRecorder()
	promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}).ServeHTTP(answer,
		httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return answer.Body.String()
}

func TestTheReferenceAndTheDashboardHaveTheControllersMetrics(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{})
	leaf := s.TLSSecret("tls", "web."+s.Name+"."+fixture.Zone)
	web := s.Declare(s.Ingress("web"), `{allowFrom: ["group:staff"], tls: {secretName: tls}, `+
		`exposes: [{name: web, mode: http, port: 443, backend: {service: web, port: 80}}]}`)
	out := s.Declare(s.Egress("out"), `{consumerNamespaces: [a], targets: [{name: $W-a, address: 10.9.0.1, port: 1}]}`)
	s.Declare(s.Grant("past"),
		`{sources: ["group:staff"], target: {prefixes: [10.9.0.1/32]}, ports: [22], expiresAt: "2020-01-01T00:00:00Z"}`)
	s.Apply(`{apiVersion: v1, kind: Service,
  metadata: {name: db, namespace: $W, annotations: {tsunaro.io/tailnet: $W, tsunaro.io/allow-from: "group:staff"}},
  spec: {type: LoadBalancer, loadBalancerClass: tsunaro.io/ingress, allocateLoadBalancerNodePorts: false,
    ports: [{port: 5432}]}}`)
	for _, sample := range []string{
		`source_info{kind="TailnetIngress",name="db",namespace="$W",source_kind="Service",source_name="db"} 1`,
		`condition{kind="TailnetGateway",name="$W-gw",namespace="",reason="Suspended",status="False",type="Ready"} 1`,
		`condition{kind="TailnetIngress",name="web",namespace="$W",reason="Ready",status="True",type="Ready"} 1`,
		`object_current{kind="TailnetIngress",name="web",namespace="$W"} 1`,
		fmt.Sprintf(`certificate_expiry_timestamp_seconds{kind="TailnetIngress",name="web",namespace="$W"} %g`,
			float64(leaf.TLS.Leaf.NotAfter.Unix())),
		`key_lifetime_seconds{kind="Tailnet",name="$W",namespace=""} 2.592e+06`,
		fmt.Sprintf(`key_lifetime_seconds{kind="TailnetEgress",name=%q,namespace=%q} 604800`, out.Name, ns),
		`grant_expiry_timestamp_seconds{kind="TailnetGrant",name="$W-past",namespace=""} 1.5778368e+09`,
		`headscale_nodes{kind="Tailnet",name="$W",namespace="",state="online"} 3`,
	} {
		sample = "tailmoor_controller_" + strings.ReplaceAll(sample, "$W", s.Name)
		s.Until("there is "+sample, func() bool { return strings.Contains(scrape(), sample+"\n") })
	}
	monitoring.Check(t, monitoring.Controller, scrape())

	s.Delete(web)
	s.Until("a deleted object's series have gone", func() bool {
		return !strings.Contains(scrape(), `name="web",namespace="`+s.Name+`"`)
	})
}
