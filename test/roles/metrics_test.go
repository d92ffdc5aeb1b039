//go:build e2e

package roles

import (
	"fmt"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/monitoring"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestTheReferenceAndTheDashboardHaveTheAgentsMetrics(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	hosts := newSite(t)
	client := join(t, tn, "client", "tag:client")
	gateway := start(
		t,
		tn,
		nameServer(envelope.DNS{}, lan4),
		hosts.dial,
		map[string]string{"hosts": "10.20.0.1 a.corp.test"},
	)
	expectAnswer(t, client, dnsAddress+":53", "a.corp.test", "10.20.0.1")
	eventually(t, func() error { return ping(t, client, "10.20.0.1", 3*time.Second) })
	gateway.awaitMetric(`tailmoor_reloads_total{file="hosts",result="loaded"} 0`)
	gateway.files["hosts"] = []byte("10.20.0.2 a.corp.test")
	gateway.write()
	gateway.awaitMetric(`tailmoor_reloads_total{file="hosts",result="loaded"} 1`)

	ca := pki.NewCA("test")
	leaf := ca.Issue("shop.corp.test")
	e := must(envelope.Decode([]byte(`
version: 6
node: {server: "https://unused.test", hostname: shop, state: {dir: state}}
tls: {certFile: crt, keyFile: crt-key}
targets:
  - name: web
    mode: http
    port: 443
    backend: {address: "10.20.0.1:9", tls: {serverName: web.test, caFile: ca}}
    routes: [{path: /api, pathType: prefix, backend: {address: "10.20.0.1:7"}}]
`)))
	ingress := start(
		t,
		tn,
		*e,
		hosts.dial,
		map[string]string{"crt": string(leaf.CertPEM), "crt-key": string(leaf.KeyPEM), "ca": string(ca.PEM())},
	)
	ingress.awaitMetric(`tailmoor_target_up{target="web"} 0`)
	ingress.awaitMetric(`tailmoor_route_up{route="0",target="web"} 1`)
	out := start(t, tn, egress(t, envelope.EgressTarget{Name: "db", Address: "10.20.0.1"}), nil, nil)
	balanced := start(t, tn, *must(envelope.Decode([]byte(`
version: 8
node: {server: "https://unused.test", hostname: db, state: {dir: state}}
listeners: [{name: db, port: 5432, protocol: tcp}]
backends: [{name: db, address: "10.20.0.1:7", service: {namespace: shop, name: db, port: 7}}]
routes: [{id: db, listeners: [db], backends: [{name: db}], access: {}}]
`))), hosts.dial, nil)
	balanced.awaitMetric(`tailmoor_following_endpoints{target="db"} 0`)
	monitoring.Check(t, monitoring.Agents, string(gateway.get("/metrics")), string(ingress.get("/metrics")),
		string(out.get("/metrics")), string(balanced.get("/metrics")))

	ingress.files["crt"] = []byte("damaged")
	ingress.files["ca"] = pki.NewCA("next").PEM()
	ingress.envelope.Targets[0].IdentityHeaders = true
	ingress.write()
	for file, result := range map[string]string{
		"certificate": "rejected", "ca_bundle": "loaded", "envelope": "loaded",
	} {
		ingress.awaitMetric(fmt.Sprintf(`tailmoor_reloads_total{file=%q,result=%q} 1`, file, result))
	}
}
