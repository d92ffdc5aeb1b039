package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/envelope"
)

func ours(annotations, spec string) string {
	return ingress("site", annotations, "ingressClassName: ours, "+spec)
}

func TestWhatTheRulesOfAnIngressComeTo(t *testing.T) {
	t.Parallel()
	const api = "api.shop.ts.example"
	fallback := "defaultBackend: " + backend("other:81") + ", "
	var many, hosts []string
	for i := range 257 {
		many = append(many, fmt.Sprintf("Prefix /%d app:80", i))
		hosts = append(hosts, whole(fmt.Sprintf("h%d.ts.example", i)))
	}
	beside := func(paths ...string) string { return rules(whole(web), rule(api, paths...)) }
	for name, c := range map[string]struct{ spec, generated, said string }{
		"as helm create writes it": {rules(rule(web, "ImplementationSpecific / app:80")), "web app:80", ""},
		"an empty path":            {rules(rule(web, "ImplementationSpecific  app:80")), "web app:80", ""},
		"a cloud's wildcard": {
			rules(rule(web, "ImplementationSpecific /* app:80", "ImplementationSpecific /a/* a:1")),
			"web app:80, prefix /a a:1",
			"",
		},
		"named ports": {
			rules(rule(web, "Prefix / app:http", "Prefix /rpc/ app:grpc")),
			"web app:80, prefix /rpc app:9000 http2",
			"",
		},
		"a headless Service": {rules(rule(web, "Prefix / pods:80")), "web pods:8080", ""},
		"no catch-all": {
			rules(rule(web, "Prefix /api app:80", "Exact / a:1")), "web 404, exact / a:1, prefix /api app:80", "",
		},
		"the longest path first": {
			rules(rule(web, "Prefix /a a:1", "Prefix /a/b b:1", "Exact /a c:1")),
			"web 404, exact /a c:1, prefix /a/b b:1, prefix /a a:1",
			"",
		},
		"a default backend": {
			fallback + rules(rule(web, "Exact /a/ app:80"), whole(api), "{host: x.shop.ts.example}"),
			"api app:80; web other:81, exact /a/ app:80; x other:81",
			"",
		},
		"only a default backend": {fallback, "site other:81", ""},
		"its host from tls":      {fallback + "tls: [{hosts: [" + web + "]}]", "web other:81", ""},
		"no host":                {rules(whole(""), rule(api, "Prefix / a:1")), "api a:1; site app:80", ""},
		"one host in two rules": {
			rules(whole(web), rule(web, "Prefix /a a:1", "Prefix /a/ a:1")), "web app:80, prefix /a a:1", "",
		},
		"an alias":             {rules(whole("web.ts.example")), "web app:80; web.ts app:80", ""},
		"a name and its alias": {rules(whole("web.ts.example"), whole(web)), "web app:80; web.ts app:80", ""},
		"an alias that differs": {
			rules(whole("web.ts.example"), rule(web, "Prefix /a a:1")), "web 404, prefix /a a:1; web.ts app:80", "",
		},
		"a domain": {
			rules(whole("own.example"), whole("*.own.example"), whole("a.b.own.example")),
			"*.own app:80; a.b.own app:80; own app:80",
			"",
		},

		"a host outside": {
			rules(whole(web), whole("grafana.local")),
			"web app:80",
			"HostOutsideTemplates: grafana.shop.ts.example or grafana.ts.example or grafana.own.example",
		},
		"another namespace's host": {rules(whole("web.bank.ts.example")), "", "HostOutsideTemplates: " + web},
		"a wildcard outside the domains": {
			rules(whole("*.shop.ts.example")), "", "HostOutsideTemplates: site.shop.ts.example",
		},
		"the zone itself": {rules(whole("ts.example")), "", "HostOutsideTemplates: ts.shop.ts.example"},
		"a pattern": {
			beside("Prefix / app:80", "ImplementationSpecific /admin(/|$)(.*) deny:1"),
			"api app:80, regex (?i)/admin 500; web app:80",
			"NotExpressible: is a pattern",
		},
		"an escaped path": {
			beside("Prefix / app:80", "Prefix /a%20b deny:1"),
			"api app:80, regex (?i)/a 500; web app:80",
			"NotExpressible: /a%20b",
		},
		"too many paths": {beside(many...), "api 500; web app:80", "NotExpressible: 257 paths"},
		"too many hosts": {rules(hosts[:101]...), "", "NotExpressible: 101 hosts"},
		"two backends for a path": {
			beside("Prefix /a a:1", "Prefix /a b:1"),
			"api 404, prefix /a 500; web app:80",
			"NotExpressible: two backends",
		},
		"an unknown port": {
			beside("Prefix / app:80", "Prefix /a app:dns"),
			"api app:80, prefix /a 503; web app:80",
			`BackendPortUnknown: named "dns"`,
		},
		"an unverified backend": {beside("Prefix / app:443"), "api 500; web app:80", "NotExpressible: backend-tls-ca"},
		"a bucket": {
			"defaultBackend: {resource: {kind: Bucket, name: b}}", "site 500", "NotExpressible: no Service",
		},
		"nothing to serve": {"rules: [{host: " + web + "}]", "web -", "NotExpressible: no paths"},
		"no host, and its name": {
			rules(whole(""), rule("site.shop.ts.example", "Prefix /a a:1")),
			"site 404, prefix /a a:1",
			"NotExpressible: without a host",
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, only(t, slices.Concat(surroundings(t), read(t, ours(staff, c.spec)))), c.generated, c.said)
		})
	}
}

func surroundings(t *testing.T) []manifest.Object {
	t.Helper()
	return read(t, tailnet("corp"), ourClass, backends)
}

func TestWhereTheCertificateOfEachHostComesFrom(t *testing.T) {
	t.Parallel()
	const (
		api     = "api.shop.ts.example"
		manager = ", cert-manager.io/cluster-issuer: ca"
		two     = "{hosts: [web.shop.ts.example], secretName: a}, {hosts: [api.shop.ts.example], secretName: b}"
	)
	for name, c := range map[string]struct{ annotations, tls, web, api, issuer string }{
		"the Tailnet's":          {tls: "{hosts: [web.shop.ts.example]}"},
		"two":                    {tls: two, web: "a", api: "b"},
		"two, by cert-manager":   {annotations: manager, tls: two, web: "a", api: "b"},
		"two, and an annotation": {annotations: ", tsunaro.io/issuer: own", tls: two, issuer: "Issuer/own"},
		"a wildcard": {
			tls: `{hosts: ["*.shop.ts.example"], secretName: a}, {hosts: [other.example], secretName: b}`,
			web: "a", api: "a",
		},
		"a host left out": {tls: "{hosts: [web.shop.ts.example], secretName: a}", web: "a", api: "a"},
		"an external issuer": {
			annotations: ", cert-manager.io/issuer: ca, cert-manager.io/issuer-kind: StepIssuer, " +
				"cert-manager.io/issuer-group: step.example",
			issuer: "StepIssuer.step.example/ca",
		},
		"a host left out, with an issuer": {
			annotations: manager, tls: "{hosts: [web.shop.ts.example], secretName: a}", web: "a",
			issuer: "ClusterIssuer/ca",
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := rules(whole(web), whole(api)) + ", tls: [" + c.tls + "]"
			got := only(t, slices.Concat(surroundings(t), read(t, ours(staff+c.annotations, spec))))
			expect(t, got, "api app:80; web app:80", "")
			issuer := ""
			if tls := got.Generated.Spec.TLS; tls != nil {
				issuer = plan.IssuerKind(tls.IssuerRef) + "/" + tls.IssuerRef.Name
			}
			secrets := got.Routing.Secrets
			if secrets[web].Name != c.web || secrets[api].Name != c.api || issuer != c.issuer {
				t.Errorf("the Secrets are %v, and the issuer is %q", secrets, issuer)
			}
		})
	}
}

func TestEachAnnotationSetsItsField(t *testing.T) {
	t.Parallel()
	got := only(t, read(t, tailnet("corp"), ourClass, backends,
		ours(`tsunaro.io/allow-from: "tag:ci,\n group:staff ", tsunaro.io/allow-from.web: "ada@",
  tsunaro.io/name: front, tsunaro.io/tag: "tag:ingress-x", tsunaro.io/hostname: node, tsunaro.io/alias: "true",
  tsunaro.io/redirect-http: "True",
  tsunaro.io/identity-headers: "true", tsunaro.io/request-timeout: 1m, tsunaro.io/backend-request-timeout: 0s,
  tsunaro.io/backend-protocol: http2,
  tsunaro.io/backend-tls-server-name: app.internal, tsunaro.io/backend-tls-ca: roots, tsunaro.io/tls-secret: cert,
  tsunaro.io/replicas: "2",
  nginx.ingress.kubernetes.io/enable-global-auth: "false", meta.helm.sh/release-name: auth`,
			rules(rule(web, "Prefix / app:https")))))
	expect(t, got, "web app:443 http2 tls; web.ts app:443 http2 tls", "")
	var want v1alpha1.TailnetIngressSpec
	if err := yaml.UnmarshalStrict([]byte(`{tailnetRef: {name: corp}, tag: "tag:ingress-x", hostname: node,
  allowFrom: ["group:staff", "tag:ci"], updateStrategy: Live, replicas: 2, exposes: [{name: https, mode: http,
  port: 443, hosts: [web.shop.ts.example, web.ts.example], routesFrom: Ingress}]}`), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.Generated.Spec); diff != "" || got.Generated.Name != "front" {
		t.Errorf("the generated ingress %s (-want +got):\n%s", got.Generated.Name, diff)
	}
	route := got.Routing.Routes[0]
	if !slices.Equal(route.HostAllowFrom, []string{"ada@"}) || !route.Restricted || !route.IdentityHeaders ||
		*route.Timeouts.Request != envelope.Duration(time.Minute) || *route.Timeouts.BackendRequest != 0 {
		t.Errorf("the route is %+v", route)
	}
	backend := got.Routing.Backends[0]
	if backend.TLS.ServerName != "app.internal" || backend.CA.Name != "roots" || backend.CA.Key != "ca.crt" {
		t.Errorf("the backend is %+v", backend)
	}
	if secret := got.Routing.Secrets[web].Name; secret != "cert" {
		t.Errorf("the Secret is %q", secret)
	}
}

func TestAnAnnotationThatIsNotUnderstoodSuspendsTheGeneratedIngress(t *testing.T) {
	t.Parallel()
	around := surroundings(t)
	around = append(around, only(t, slices.Concat(around, read(t, ours(staff, rules(whole(web)))))).Generated)
	for annotations, said := range map[string]string{
		``:                            "InvalidAnnotation: says who may connect",
		`tsunaro.io/allow-from: " ,"`: "InvalidAnnotation: must list",
		`tsunaro.io/allow-from: '["group:staff"]'`:        "InvalidAnnotation: must be a policy source",
		`tsunaro.io/allow-from: '0.0.0.0/0'`:              "InvalidAnnotation: must be a policy source",
		staff + `, tsunaro.io/allow-from.wbe: "ada@"`:     `InvalidAnnotation: ["web" "web.shop.ts.example"]`,
		staff + `, tsunaro.io/allow-from.web: "a\"b"`:     "InvalidAnnotation: allow-from.web",
		staff + `, tsunaro.io/allow-from.web: ""`:         "InvalidAnnotation: must list",
		staff + `, tsunaro.io/allow_from: "ada@"`:         "InvalidAnnotation: is unknown",
		staff + `, tsunaro.com/tag: "tag:a"`:              "InvalidAnnotation: is unknown",
		staff + `, tsunaru.io/allow-from.web: ada@`:       "InvalidAnnotation: tsunaru.io/allow-from.web is unknown",
		staff + `, tsunaro.io/image: other`:               "InvalidAnnotation: is unknown",
		staff + `, tsunaro.io/tailnet: other`:             "InvalidAnnotation: is unknown",
		staff + `, tsunaro.io/tag: ""`:                    "InvalidAnnotation: is empty",
		staff + `, tsunaro.io/tag: web`:                   "InvalidAnnotation: must look like tag:name",
		staff + `, tsunaro.io/identity-headers: si`:       "InvalidAnnotation: must be \"true\" or",
		staff + `, tsunaro.io/backend-tls-server-name: a`: "InvalidAnnotation: needs the annotation",

		staff + `, tsunaro.io/issuer: a, tsunaro.io/tls-secret: b`:                 "InvalidAnnotation: second source",
		staff + `, nginx.ingress.kubernetes.io/auth-url: "https://sso.example"`:    "NotExpressible: auth-url",
		staff + `, nginx.ingress.kubernetes.io/whitelist-source-range: 10.0.0.0/8`: "NotExpressible: whitelist",
		staff + `, traefik.ingress.kubernetes.io/router.middlewares: sso@kubecrd`:  "NotExpressible: middlewares",
		staff + `, nginx.ingress.kubernetes.io/configuration-snippet: "deny all;"`: "NotExpressible: snippet",
		staff + `, alb.ingress.kubernetes.io/inbound-cidrs: "10.0.0.0/8"`:          "NotExpressible: inbound-cidrs",
		staff + `, nginx.ingress.kubernetes.io/auth-tls-verify-client: "optional"`: "NotExpressible: auth-tls",
	} {
		t.Run(said, func(t *testing.T) {
			expect(t, only(t, slices.Concat(around, read(t, ours(annotations, rules(whole(web)))))),
				"web 403; suspended", said)
		})
	}
}

func TestWhichIngressesAreOurs(t *testing.T) {
	t.Parallel()
	const isDefault, legacy = `ingressclass.kubernetes.io/is-default-class: "true"`, ", kubernetes.io/ingress.class: "
	ourDefault := class("ours", translator.Class, isDefault)
	theirDefault := class("nginx", "k8s.io/ingress-nginx", isDefault)
	for name, c := range map[string]struct{ classes, annotations, spec, generated, said string }{
		"the legacy annotation": {ourClass + theirDefault, staff + legacy + "ours", "", "web app:80", ""},
		"another's legacy": {
			ourDefault + theirDefault, staff + legacy + "nginx", "", "", "NotClaimed: restricts nobody",
		},
		"a legacy class of no kind": {ourDefault, legacy[2:] + "gce", "", "", ""},
		"the field over the legacy": {
			ourClass + theirDefault,
			staff + legacy + "ours",
			"ingressClassName: nginx, ",
			"",
			"NotClaimed: restricts nobody",
		},
		"the default":     {theirDefault + ourDefault, staff, "", "web app:80", ""},
		"a newer default": {ourDefault + theirDefault, staff, "", "", "NotClaimed: restricts nobody"},
		"no default":      {ourClass, staff, "", "", "NotClaimed: no class"},
		"a misspelt class": {
			ourDefault, staff, "ingressClassName: our, ", "", `NotClaimed: no IngressClass "our"`,
		},
		"the class's sources": {
			class("ours", translator.Class, staff), "", "ingressClassName: ours, ", "web app:80", "",
		},
		"the class's tag": {
			class("ours", translator.Class, `tsunaro.io/tag: "tag:a"`),
			staff,
			"ingressClassName: ours, ",
			"",
			"InvalidClass: tsunaro.io/tag",
		},
		"other parameters": {
			strings.Replace(ourClass, "kind: Tailnet", "kind: Params", 1),
			staff,
			"ingressClassName: ours, ",
			"",
			"InvalidClass: spec.parameters",
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := read(t, tailnet("corp"), c.classes, ingress("site", c.annotations, c.spec+rules(whole(web))))
			expect(t, only(t, objects), c.generated, c.said)
		})
	}
}

func TestLongNamesAreShortenedApartAndPlanned(t *testing.T) {
	t.Parallel()
	const long = "monitoring-kube-prometheus-stack-alertmanager"
	objects := read(t, tailnet("corp"), ourClass)
	for i, name := range []string{long, long + "-0", "app.example.com", "app-example-com"} {
		source := read(t, ingress(name, staff,
			"ingressClassName: ours, "+rules(whole(fmt.Sprintf("h%d.observability-production.ts.example", i)))))[0]
		source.SetNamespace("observability-production")
		objects = append(objects, source)
	}
	in := translator.Translate(objects, translator.Options{}).
		PlanInput(objects, plan.Settings{Namespace: "tailnet-system", AgentImage: "agent"})
	in.TailnetName = "corp"
	var names []string
	result := plan.Plan(in, plan.Observed{}, time.Now())
	for _, planned := range result.Ingresses {
		names = append(names, planned.Ref.Name+" "+planned.Hostname)
	}
	slices.Sort(names)
	// Another spelling would give each such Ingress a new tag and node.
	if diff := cmp.Diff([]string{
		"app-example-com ingress-observability-production-app-example-com",
		"app-example-com-28059829 ingress-observability-production-app-example-com-28059829",
		"monitoring-kube-prometheus-stac-b6f6fec3 ingress-observability-production-monitoring-kube-pr-3f055cc7",
		"monitoring-kube-prometheus-stac-dfb90feb ingress-observability-production-monitoring-kube-pr-716c64a2",
	}, names); diff != "" {
		t.Error(diff)
	}
	for _, status := range result.Statuses() {
		if !status.Accepted {
			t.Errorf("%s: %s", status.Reason, status.Message)
		}
	}
}

func TestAMissingTailnetOrServiceSuspendsNoNode(t *testing.T) {
	t.Parallel()
	source := ours(staff, rules(rule(web, "Prefix / app:http")))
	before := only(t, slices.Concat(surroundings(t), read(t, source)))
	expect(t, after(t, before, backends, ourClass, source), "web -", "NoTailnet: corp")
	expect(t, after(t, before, tailnet("corp"), ourClass, source), "web 503", "BackendPortUnknown: Service app")
}

func TestANameThatIsTakenIsLeftAlone(t *testing.T) {
	t.Parallel()
	const foreign = `
--- {apiVersion: tsunaro.io/v1alpha1, kind: TailnetIngress, metadata: {name: site},
  spec: {tailnetRef: {name: corp}, allowFrom: [ada@], exposes: [{name: a, port: 1, backend: {service: a, port: 1}}]}}`
	objects := read(t, tailnet("corp"), ourClass, ours(staff, rules(whole(web))), foreign)
	expect(t, only(t, objects), "", "NameTaken: tsunaro.io/name")
	if nodes := translator.Translate(objects, translator.Options{}).Nodes; len(nodes) > 0 {
		t.Errorf("there are the nodes %+v", nodes)
	}
	both := translate(read(t, tailnet("corp"), ourClass,
		ours(staff+", tsunaro.io/name: db", rules(whole(web))), service(staff, balanced+tcpPort)))
	expect(t, both[0], "web app:80", "")
	expect(t, both[1], "", "NameTaken: this Service")
}
