package admission

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func TestAcceptedAtTheEdges(t *testing.T) {
	t.Parallel()
	label := strings.Repeat("a", 60)
	zone := label + "." + label + "." + label + ".com"
	for _, c := range []struct{ kind, edits string }{
		{tailnet, ""},
		{tailnet, "metadata.name = " + strings.Repeat("a", 63)},
		{tailnet, "spec.server = http://127.0.0.1:8080; spec.insecureHTTP = true"},
		{tailnet, "spec.server = https://[fd00::1]:65535/; spec.apiUrl = https://[fd00::1]/headscale/"},
		{tailnet, "spec.apiKeyLifetime = 1h; spec.authKeyLifetime = 168h0m0s; spec.proxy.probeInterval = 0s"},
		{tailnet, "spec.apiKeyLifetime = 99999h99999h99999h99999h"},
		{tailnet, "spec.proxy.mtu = 576; spec.proxy.wireguardPort = 41641"},
		{tailnet, "spec.proxy.mtu = 1500"},
		{tailnet, "spec.policy = {mode: DryRun}"},
		{tailnet, "spec.dns.ingressAliasTemplate = '{namespace}-{name}.short.k8s.example.com'"},
		{tailnet, "spec.dns = {ingressNameTemplate: 'app.{name}.xn--bcher-kva.example'}"},

		{ingress, ""},
		{ingress, "metadata.name = " + strings.Repeat("1", 39) + "a"},
		{
			ingress,
			"spec.allowFrom = ['*', autogroup:member, tag:CI, alice@, a.b+c@example.com, office, 100.64.0.1, " +
				"10.0.0.0/8, fd00::/64]",
		},
		{ingress, "spec.tls = null"},
		{ingress, "spec.tls = {issuerRef: {name: ca}}"},
		{ingress, "spec.tls = {issuerRef: {name: ca, kind: AWSPCAClusterIssuer, group: awspca.cert-manager.io}}"},
		{ingress, "spec.exposes[2].port = 1; spec.exposes[2].backend.port = 65535; spec.exposes[2].alias = false"},
		{ingress, "spec.exposes[2].port = 80"},
		{ingress, "spec.exposes[0].dnsLabel = shop; spec.exposes[1].dnsLabel = web"},
		{ingress, "spec.exposes[0].backend = null"},
		{ingress, "spec.exposes[0].timeouts = {request: 0s, backendRequest: 500ms}"},
		{ingress, "spec.exposes[0].timeouts = {request: 1h2m, backendRequest: 1.5s}"},
		{ingress, "spec.tls = null; spec.exposes = [{name: tls, port: 443, backend: {service: a, port: 443}}]"},
		{ingress, "spec.tls = null; spec.exposes = " + list(50, "{name: a#, port: #, backend: {service: a, port: 1}}")},
		{
			ingress,
			"spec.exposes = " + list(50,
				"{name: a#, port: 443, mode: http, dnsLabel: "+label+"#, backend: {service: a, port: 1}}"),
		},
		{ingress, "spec.allowFrom = " + oidcUsers},
		{grant, "spec.sources = " + oidcUsers},
		{tailnet, "spec.policy.tagOwners = " + oidcUsers},
		{tailnet, `spec.policy.ingressSourceAllowlist = ["https://sso.example.com/*@", "o'brien@example.com"]`},
		{tailnet, "spec.trustedNamespaces = ['*', team-*, shop]"},
		{ingress, "spec.resources.limits = {cpu: 2, memory: 1.5Gi, a: '.5', b: '1e99', c: 9999999999999999999Ei}"},
		{ingress, "spec.image = registry.example.com/agent@sha256:" + strings.Repeat("0", 64)},
		{ingress, "status = {tag: tag:shop, conditions: [{type: Ready}]}"},

		{ingress, "spec.exposes[2].protocol = UDP; spec.exposes[2].port = 443"},
		{ingress, "spec.exposes[2].protocol = UDP; spec.exposes[2].port = 80; spec.redirectHTTP = true"},
		{
			ingress,
			"spec.exposes[1] = {name: b, port: 5432, protocol: UDP, backend: {service: b, port: 1}}; " +
				"spec.exposes[2].proxyProtocol = true",
		},
		{
			ingress,
			"spec.exposes[0].protocol = TCP; spec.exposes[0].proxyProtocol = false; " +
				"spec.exposes[2].identityHeaders = false; spec.exposes[2].backend.protocol = http1; " +
				"spec.exposes[2].routes = []",
		},
		{ingress, `spec.exposes[0].routes[0].path = "/.well-known/a..b/~!$&'()*+,=:@/"`},
		{
			ingress,
			"spec.exposes[0].routes = [{path: /, " + to + "}, {path: /a, " + to + "}, {path: /a, pathType: Exact, " +
				to + "}, {path: /a/, pathType: Exact, " + to + "}, {path: /b/, " + to + "}]",
		},
		{
			ingress,
			"spec.exposes = " + list(50, "{name: a#, port: 443, mode: http, dnsLabel: a#, "+to+", allowFrom: "+list(32,
				"group:"+label+"#")+", routes: "+list(32, "{path: /"+zone+"/#/, "+to+"}")+"}"),
		},

		{grant, ""},
		{grant, "spec.expiresAt = null; spec.description = null; spec.target = {tag: tag:shop}"},
		{grant, "spec.target.prefixes = [10.20.0.5/32, fd00::/64]"},
		{
			grant,
			"spec.expiresAt = '2001-01-01T00:00:00.5+02:00'; spec.sources = " + list(16,
				"a#@") + "; spec.ports = " + list(16, "#"),
		},

		{egress, ""},
		{egress, "spec.consumerNamespaces = ['*']"},
		{egress, "spec.targets[0].protocol = UDP; spec.targets[1].protocol = TCP"},
		{egress, "spec.targets[0].address = fd7a:115c:a1e0::1; spec.targets[1].address = nas"},
		{egress, "spec.targets[0].address = 1.2.3.example"},
		{
			egress,
			"spec.targets = " + list(50, "{name: t#, port: 1, address: "+zone+", aliases: "+list(16, "a#."+zone)+"}"),
		},

		{site, ""},
		{site, "metadata.namespace = default"},
		{site, "spec.prefixes = [10.20.7.9/32, 128.0.0.0/1, fd00::1/128, 2001:0DB8::/32]"},
		{site, "spec.prefixes = " + list(64, "10.#.0.0/16")},
		{site, "spec.owner = Netzwerk Köln <noc@example.com>; spec.advertisedBy = null"},

		{gateway, ""},
		{gateway, "metadata.name = 1edge; spec.service = null"},
		{gateway, "spec.routes.lan = [100.63.255.0/24, 100.128.0.0/9, fd00::/64]"},
		{gateway, "spec.routes.lan = " + list(128, "10.#.0.0/16")},
		{gateway, "spec.dns.address = fd00::53"},
		{gateway, "spec.dns.extraZones[0].upstreams = [10.0.0.1:5353, fd00::53, '[fd00::53]:53']"},
		{
			gateway,
			"spec.dns.staticRecords = [{name: '@', address: 10.0.0.1}, {name: a.eu, target: '@'}, {name: b, " +
				"target: c}]",
		},
		{gateway, "spec.dns.staticRecords = " + list(128, "{name: "+label+"#."+label+"."+label+", target: a}")},
		{gateway, "spec.dns.staticRecords = " + list(2, "{name: k8s.example.com, address: 10.0.0.#}")},
		{
			gateway,
			"spec.dns.zone = " + zone + "; spec.dns.staticRecords = " + list(128,
				"{name: "+label+"#."+zone+", target: "+zone+"}"),
		},
	} {
		t.Run(fmt.Sprintf("%s %.70s", c.kind, c.edits), func(t *testing.T) {
			t.Parallel()
			accept(t, sample(t, c.kind, c.edits))
		})
	}
}

func TestDefaults(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{
			tailnet,
			`{server: "https://a", apiSecretRef: {name: a}}`,
			`{server: "https://a", apiSecretRef: {name: a, key: apiKey}, apiKeyLifetime: 720h, authKeyLifetime: 168h,
			  proxy: {mtu: 1280, probeInterval: 5m}, policy: {mode: DryRun},
			  ingressTagTemplate: "tag:ingress-{namespace}.{name}",
			  ingressHostnameTemplate: "ingress-{namespace}-{name}",
			  tagTemplate: "tag:egress-{name}", hostnameTemplate: "egress-{name}"}`,
		},
		{
			ingress,
			`{tailnetRef: {name: a}, allowFrom: [a@], tag: null, tls: {issuerRef: {name: a}}, exposes: [
			  {name: a, port: 1, mode: null, backend: {service: a, port: 1}},
			  {name: b, port: 443, mode: http, timeouts: {}, backend: {service: a, port: 1}}]}`,
			`{tailnetRef: {name: a}, allowFrom: [a@], tls: {issuerRef: {name: a, kind: Issuer,
			group: cert-manager.io}}, exposes: [
			  {name: a, port: 1, mode: l4, backend: {service: a, port: 1}},
			  {name: b, port: 443, mode: http, timeouts: {}, backend: {service: a, port: 1}}]}`,
		},
		{
			gateway,
			`{tailnetRef: {name: a}, hostname: a, authKeySecretRef: {name: a}, routes: {lan: [10.0.0.0/8]}, dns: ` +
				`{zone: a.com}}`,
			`{tailnetRef: {name: a}, hostname: a, authKeySecretRef: {name: a, key: TS_AUTHKEY}, dns: {zone: a.com},
			  routes: {lan: [10.0.0.0/8], advertiseEgressTargets: false},
			  suspend: true, deletionPolicy: Retain, tags: [tag:fabric], replicas: 1}`,
		},
	} {
		t.Run(c.kind, func(t *testing.T) {
			want, err := yaml.YAMLToJSON([]byte(c.want))
			must(t, err)
			if diff := cmp.Diff(string(want), accept(t, sample(t, c.kind, "spec = "+c.spec))); diff != "" {
				t.Errorf("spec (-want +got):\n%s", diff)
			}
		})
	}
}

func TestApplyingAgainChangesNothing(t *testing.T) {
	for _, kind := range []string{tailnet, ingress, egress, site, gateway, grant} {
		for range 2 {
			u := sample(t, kind, "metadata.name = applied")
			must(t, server.Client().Apply(t.Context(), client.ApplyConfigurationFromUnstructured(u),
				client.FieldOwner("gitops")))
			if u.GetGeneration() != 1 {
				t.Errorf("%s has generation %d, want 1", kind, u.GetGeneration())
			}
		}
	}
}

// oidcUsers are spelled as Headscale spells them: by provider and subject, or by email.
const oidcUsers = `["https://sso.example.com/1234@", "https://sso.example.com:8443/auth0|5f7c@", ` +
	`"https://sso.example.com/ann@example.com@", "o'brien@example.com", "zoë@example.com"]`
