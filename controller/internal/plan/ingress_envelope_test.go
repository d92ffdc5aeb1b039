package plan_test

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestTheEnvelopeHasTheLowestVersionThatSaysItAll(t *testing.T) {
	for name, c := range map[string]struct {
		exposes  string
		version  int
		protocol string
	}{
		"TCP":               {exposes(l4("a", 1), l4("b", 2)), 1, ""},
		"one HTTP host":     {exposes(web("a")), 1, "http-v1"},
		"HTTP beside TCP":   {exposes(web("a"), l4("b", 2)), 1, "http-v1"},
		"empty timeouts":    {exposes(web("a", "timeouts: {}", "alias: false")), 1, "http-v1"},
		"backend TLS":       {exposes(web("a", tlsBackend)), 2, "http-v2"},
		"a timeout":         {exposes(web("a", "timeouts: {request: 1m}")), 2, "http-v2"},
		"a timeout set off": {exposes(web("a", "timeouts: {backendRequest: 0s}")), 2, "http-v2"},
		"a label":           {exposes(web("a", "dnsLabel: api")), 3, "http-v3"},
		"an alias":          {exposes(web("a", "alias: true")), 3, "http-v3"},
		"two hosts":         {exposes(web("a"), web("b", "dnsLabel: api")), 3, "http-v3"},
	} {
		t.Run(name, func(t *testing.T) {
			w := load(t, tailnet(), ingress("shop/web", c.exposes))
			in := w.plan().Ingresses[0]
			equal(t, "version", in.Workload().Envelope.Version, envelope.AccessVersion)
			unguarded := w.unguarded().plan().Ingresses[0].Workload().Envelope
			equal(t, "version without callers", unguarded.Version, c.version)
			equal(t, "its marker", unguarded.Markers.ConfigProtocol, c.protocol)
			read, err := envelope.Decode([]byte(in.Workload().ConfigMap.Data[plan.KeyEnvelope]))
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "what the agent reads", *read, in.Workload().Envelope)
		})
	}
	r := load(t, tailnet(), egress("out", `consumerNamespaces: ["*"]`), router("gw")).plan()
	equal(t, "an egress", r.Egresses[0].Workload().Envelope.Version, 4)
	equal(t, "a gateway", r.Routers[0].Workload.Envelope.Version, 5)
}

func TestTheEnvelopeSaysWhatTheSpecDoes(t *testing.T) {
	w := load(t, tailnet("proxy: {mtu: 1400, probeInterval: 0s}"), ingress("shop/web", exposes(
		web("www", "alias: true", "timeouts: {request: 1h2m}"), web("api", "dnsLabel: api", tlsBackend),
		"{name: db, port: 15432, backend: {service: pg, namespace: data, port: 5432}}")))
	w.Settings.ClusterDomain = "k8s.test"
	in := w.plan().Ingresses[0]
	staff := new(allow("group:staff"))
	e := in.Workload().Envelope
	short := envelope.Envelope{Targets: []envelope.Target{
		{Name: "api",
			Mode:    "http",
			Port:    443,
			Access:  staff,
			DNSName: "api.shop.ts.example.com",
			Backend: envelope.Backend{
				Address: "app.shop.svc.k8s.test.:8080",
				TLS:     &envelope.BackendTLS{ServerName: "app.internal", CAFile: "/etc/tailmoor/backend-ca/api.pem"},
			}},
		{
			Name:    "db",
			Mode:    "tcp",
			Port:    15432,
			Access:  staff,
			Backend: envelope.Backend{Address: "pg.data.svc.k8s.test.:5432"},
		},
		{
			Name:       "www",
			Mode:       "http",
			Port:       443,
			Access:     staff,
			DNSName:    "web.shop.ts.example.com",
			DNSAliases: list("web.ts.example.com"),
			Backend:    envelope.Backend{Address: "app.shop.svc.k8s.test.:8080"},
			Timeouts:   envelope.Timeouts{Request: new(envelope.Duration(62 * time.Minute))},
		},
	}}
	want := short.LongForm()
	for i := range want.Routes {
		want.Routes[i].Source = envelope.Source{Kind: v1alpha1.KindTailnetIngress, Namespace: "shop", Name: "web"}
	}
	equal(t, "routes", e.Routes, want.Routes)
	equal(t, "backends", e.Backends, want.Backends)
	equal(t, "names to cover", e.Certificates[0].Hosts,
		list("api.shop.ts.example.com", "web.shop.ts.example.com", "web.ts.example.com"))
	equal(t, "MTU", e.Node.MTU, 1400)
	equal(t, "probing", e.ProbeInterval, new(envelope.Duration(0)))
	equal(t, "CA bundles", in.Backend("api").CA.KeyRef, v1alpha1.KeyRef{Name: "ca", Key: "ca.crt"})
}

func TestWhereTheCertificateComesFrom(t *testing.T) {
	for name, c := range map[string]struct{ tls, secret, source string }{
		"the Tailnet's issuer": {inCorp, "web-tls", "ClusterIssuer/ca"},
		"its own issuer":       {"tls: {issuerRef: {name: mine}}", "web-tls", "Issuer/mine"},
		"its own Secret":       {"tls: {secretName: cert}", "cert", "Secret/cert"},
	} {
		t.Run(name, func(t *testing.T) {
			// The TCP expose's name is published, but no certificate is shown for it.
			in := load(t, tailnet(), ingress("shop/web", c.tls,
				exposes(web("a", "dnsLabel: api", "alias: true"), l4("db", 5432)))).plan().Ingresses[0]
			names := list("api.shop.ts.example.com", "api.ts.example.com")
			equal(t, "Secret and marker", list(in.TLSSecretName(), in.Markers.TLSSource), list(c.secret, c.source))
			equal(t, "names", in.Certificates[0].Names, names)
			equal(t, "has a Certificate", in.Issuance != nil, c.secret == "web-tls")
			if in.Issuance == nil {
				return
			}
			certificate := in.Issuance.DeepCopy()
			covered, _, _ := unstructured.NestedStringSlice(certificate.Object, "spec", "dnsNames")
			issuer, _, _ := unstructured.NestedStringMap(certificate.Object, "spec", "issuerRef")
			equal(t, "dnsNames", covered, names)
			equal(t, "the Certificate", list(certificate.GetNamespace(), certificate.GetName(),
				issuer["kind"]+"/"+issuer["name"]), list("shop", "web-tls", c.source))
		})
	}
}

func TestTheServersCAIsCopiedToEachAgent(t *testing.T) {
	w := load(t, tailnet("caConfigMapRef: {name: hs-ca, key: ca.crt}"), ingress("shop/web"), egress("out"))
	r := w.plan()
	equal(t, "without it", reasons(r), list("ServerCAMissing", "ServerCAMissing"))
	equal(t, "withdrawn", r.Ingresses[0].Withdrawn, false)

	w.ConfigMaps["hs-ca"] = map[string]string{"ca.crt": "PEM"}
	for _, a := range agents(w.plan()) {
		equal(t, "the file",
			a.Workload().ConfigMap.Data[strings.TrimPrefix(a.Workload().Envelope.Node.CAFile, "/etc/tailmoor/config/")],
			"PEM")
	}
}
