package plan_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// markers returns those of an agent that does not check its callers yet. They differ from any other
// agent's only in the version.
func markers(t *testing.T, tailnetManifest string, fields ...string) envelope.Markers {
	t.Helper()
	w := load(t, tailnetManifest, ingress("shop/web", fields...))
	w.TailnetName = w.Tailnets[0].Name
	in := w.plan().Ingresses[0]
	equal(t, "the Pod's markers", plan.MarkersOf(in.Workload().Deployment.Spec.Template.Annotations), in.Markers)
	equal(t, "the envelope's markers", in.Workload().Envelope.Markers, in.Markers)

	unguarded := w.unguarded().plan().Ingresses[0].Workload()
	annotations := unguarded.Deployment.Spec.Template.Annotations
	equal(t, "an unguarded Pod's markers, as they are compared", in.PresentMarkers(annotations), in.Markers)
	equal(t, "its envelope's markers", unguarded.Envelope.Markers, plan.MarkersOf(annotations))
	return plan.MarkersOf(annotations)
}

// These values are on running Pods. If one changes, an upgrade of the
// controller retires every agent: correct the code, never the value.
func TestMarkersAreFrozen(t *testing.T) {
	for _, c := range []struct {
		fields []string
		want   envelope.Markers
	}{
		{list(exposes(l4("a", 1), l4("b", 2))), envelope.Markers{}},
		{list(exposes(web("a"))), envelope.Markers{
			ConfigProtocol: "http-v1",
			TLSSource:      "ClusterIssuer/ca",
			HTTPConfig:     "de1f669e967da3bfa71bbf89417bcc872d9dc0a8dcd32b58579a87bc060bdf87",
		}},
		{list("tls: {secretName: cert}", exposes(web("a", tlsBackend, "timeouts: {request: 1m, backendRequest: 0s}"))),
			envelope.Markers{
				ConfigProtocol: "http-v2",
				TLSSource:      "Secret/cert",
				HTTPConfig:     "e7f247c2e1a742c88ef131dc506a8d8eca27455e8a20dae8f5a21f1bb985ca9f",
			}},
		{list("tls: {issuerRef: {name: mine}}", exposes(web("a", "dnsLabel: api", "alias: true"), l4("db", 5432))),
			envelope.Markers{
				ConfigProtocol: "http-v3",
				TLSSource:      "Issuer/mine",
				HTTPConfig:     "d05246f6ad338e001ddfcf42c593f3c81ff7f452c0af56b6b16ece72217441a4",
			}},
	} {
		equal(t, strings.Join(c.fields, "; "), markers(t, tailnet(), c.fields...), c.want)
	}
}

func TestTheHTTPDigestFollowsMeaningAndNotSpelling(t *testing.T) {
	api := web("a", "dnsLabel: api", tlsBackend, "timeouts: {request: 90s}")
	db := l4("db", 5432)
	edited := func(from, to string) string { return strings.Replace(exposes(api, db), from, to, 1) }
	const issuer = "tls: {issuerRef: {name: mine}}"
	before := markers(t, tailnet(), issuer, exposes(api, db))

	for name, field := range map[string]string{
		"the members of allowFrom":  `allowFrom: ["tag:ci", "group:admins"]`,
		"the order of exposes":      exposes(db, api),
		"a duration's spelling":     edited("90s", "1m30s"),
		"its own namespace, spelt":  edited("service: app", "service: app, namespace: shop"),
		"the default mode, spelt":   edited("name: db", "name: db, mode: l4"),
		"no alias, spelt":           edited("dnsLabel: api", "dnsLabel: api, alias: false"),
		"the issuer's defaults":     "tls: {issuerRef: {name: mine, kind: Issuer, group: cert-manager.io}}",
		"the image":                 "image: other:1",
		"the hostname":              "hostname: other",
		"the manifest's own labels": "metadata: labels: {a: b}",
	} {
		equal(t, name, markers(t, tailnet(), issuer, exposes(api, db), field), before)
	}

	for name, field := range map[string]string{
		"backend TLS removed":   edited(tlsBackend, "backend: {service: app, port: 8080}"),
		"the server name":       edited("app.internal", "other.internal"),
		"the CA's ConfigMap":    edited("name: ca", "name: other"),
		"the CA's key":          edited("ca.crt", "other.crt"),
		"the backend":           edited("service: app", "service: other"),
		"its namespace":         edited("service: app", "service: app, namespace: other"),
		"its port":              edited("8080", "8081"),
		"a timeout":             edited("90s", "91s"),
		"the other timeout":     edited("request:", "backendRequest:"),
		"the label":             edited("dnsLabel: api", "dnsLabel: other"),
		"an alias":              edited("dnsLabel: api", "dnsLabel: api, alias: true"),
		"a TCP port beside it":  edited("5432", "5433"),
		"an expose removed":     exposes(api),
		"the issuer's kind":     "tls: {issuerRef: {name: mine, kind: ClusterIssuer}}",
		"a Secret of that name": "tls: {secretName: mine}",
	} {
		if markers(t, tailnet(), issuer, exposes(api, db), field).HTTPConfig == before.HTTPConfig {
			t.Errorf("%s: the digest is as it was, so the old agent would keep serving", name)
		}
	}
	if markers(t, tailnetNamed("other"), issuer, exposes(api, db),
		"tailnetRef: {name: other}").HTTPConfig == before.HTTPConfig {
		t.Error("another Tailnet leaves the digest as it was")
	}
}

func TestANewDefaultIssuerChangesOnlyTheSourceOfThoseThatUseIt(t *testing.T) {
	changed := tailnet("defaults: {tls: {issuerRef: {name: next}}}")
	want := markers(t, tailnet(), exposes(web("a")))
	want.TLSSource = "Issuer/next"
	equal(t, "with the default", markers(t, changed, exposes(web("a"))), want)

	own := list("tls: {secretName: cert}", exposes(web("a")))
	equal(t, "with its own Secret", markers(t, changed, own...), markers(t, tailnet(), own...))
}
