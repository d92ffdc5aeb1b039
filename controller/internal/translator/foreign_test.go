package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// annotated returns the annotations of an Ingress that has one more, written as key=value.
func annotated(pair string) (key, annotations string) {
	key, value, _ := strings.Cut(pair, "=")
	return key, fmt.Sprintf("%s, %s: %q", staff, key, value)
}

func TestOfOtherControllersAnnotationsOnlyTheKnownPass(t *testing.T) {
	t.Parallel()
	around := surroundings(t)
	for _, c := range []struct{ generated, reason, pairs string }{
		{"", "NotExpressible", `
			traefik.ingress.kubernetes.io/router.tls.options=mtls@file traefik.frontend.auth.basic=a
			traefik.ingress.kubernetes.io/router.entrypoints=websecure,vpn ingress.kubernetes.io/auth-type=basic
			alb.ingress.kubernetes.io/mutual-authentication=[] alb.ingress.kubernetes.io/security-groups=sg-1
			alb.ingress.kubernetes.io/actions.ssl-redirect=fixed-response
			nginx.org/policies=jwt nginx.com/jwt-key=a appprotect.f5.com/app-protect-enable=True
			nginx.ingress.kubernetes.io/whitelist-source-range= nginx.ingress.kubernetes.io/invented-tomorrow=false
			nginx.ingress.kubernetes.io/ssl-passthrough=true
			nginx.ingress.kubernetes.io/backend-protocol=FCGI ingress.pomerium.io/allow_any_authenticated_user=false
			zalando.org/skipper-filter=a haproxy.org/allow-list=a haproxy.com/a=b haproxy-ingress.github.io/oauth=a
			haproxy.router.openshift.io/ip_whitelist=a route.openshift.io/termination=passthrough
			networking.gke.io/v1beta1.FrontendConfig=a appgw.ingress.kubernetes.io/waf-policy-for-path=a
			konghq.com/methods=GET k8s.apisix.apache.org/http-allow-methods=GET projectcontour.io/tls-cert-namespace=a
			ingress.cilium.io/tls-passthrough=true networking.istio.io/exportTo=. getambassador.io/config=a
			ingress.citrix.com/frontend-ip=a ako.vmware.com/a=b caddy.ingress.kubernetes.io/a=b higress.io/auth-type=a
			bunkerweb.io/USE_AUTH_BASIC=yes k8s.ngrok.com/modules=a cloudflare.com/access=a tailscale.com/tags=a
			kubernetes.io/ingress.invented=a my-ingress.example.com/sso=on`},
		{"web app:80", "AnnotationIgnored", `
			nginx.ingress.kubernetes.io/upstream-hash-by=$uri nginx.org/client-max-body-size=1g
			haproxy.org/timeout-server=1m alb.ingress.kubernetes.io/ssl-redirect=443 nginx.org/proxy-read-timeout=1m
			projectcontour.io/response-timeout=1m
			appgw.ingress.kubernetes.io/cookie-based-affinity=true
			kubernetes.io/ingress.allow-http=true`},
		{"web app:80", "", `
			meta.helm.sh/release-name=auth argocd.argoproj.io/sync-wave=1 kustomize.toolkit.fluxcd.io/prune=disabled
			acme.cert-manager.io/http01-ingress-class=nginx kubernetes.io/tls-acme=true gethomepage.dev/enabled=true
			external-dns.alpha.kubernetes.io/ingress-hostname-source=a example.com/auth-owner=team owner=ingress-team
			kubernetes.io/ingress.class=ours traefik.ingress.kubernetes.io/router.entrypoints=web,websecure
			traefik.ingress.kubernetes.io/router.tls=true nginx.ingress.kubernetes.io/enable-global-auth=false
			nginx.ingress.kubernetes.io/backend-protocol=HTTP nginx.org/ssl-services=other
			kubernetes.io/ingress.provider=nginx configmanagement.gke.io/managed=enabled
			ingress.kubernetes.io/force-ssl-redirect=true nginx.ingress.kubernetes.io/proxy-buffering=off
			nginx.ingress.kubernetes.io/proxy-connect-timeout=15 sidecar.istio.io/inject=false`},
	} {
		for pair := range strings.FieldsSeq(c.pairs) {
			t.Run(pair, func(t *testing.T) {
				key, annotations := annotated(pair)
				said := ""
				if c.reason != "" {
					said = c.reason + ": " + key
				}
				expect(t, only(t, slices.Concat(around, read(t, ours(annotations, rules(whole(web)))))), c.generated,
					said)
			})
		}
	}
}

func TestABackendThatSeemsToSpeakTLSGetsNoPlaintextUnlessItIsAskedFor(t *testing.T) {
	t.Parallel()
	const plain = "port: 80, name: web"
	around := surroundings(t)
	for _, c := range []struct{ onIngress, onService, port, wanted string }{
		{port: "port: 443", wanted: "443"},
		{port: "port: 443, name: web", wanted: "web"},
		{port: "port: 80, targetPort: 443", wanted: "80"},
		{port: "port: 80, targetPort: https", wanted: "80"},
		{port: "port: 80, name: https", wanted: "80"},
		{port: "port: 80, name: https-web", wanted: "https-web"},
		{
			port:      "port: 80, appProtocol: HTTPS",
			wanted:    "80",
			onIngress: "nginx.ingress.kubernetes.io/backend-protocol: HTTP",
		},
		{port: plain, wanted: "80", onIngress: "nginx.org/ssl-services: 'a, safe'"},
		{port: plain, wanted: "80", onService: "traefik.ingress.kubernetes.io/service.serversscheme: https"},
		{port: plain, wanted: "80", onService: "alb.ingress.kubernetes.io/backend-protocol: HTTPS"},
		{port: plain, wanted: "80", onService: "konghq.com/protocol: https"},
		{port: plain, wanted: "80", onService: "haproxy.org/server-ssl: 'true'"},
		{port: plain, wanted: "80", onService: "projectcontour.io/upstream-protocol.tls: '443,web'"},
		{port: plain, wanted: "80", onService: `cloud.google.com/app-protocols: '{"web":"HTTPS"}'`},
		{port: plain, wanted: "80", onService: `service.alpha.kubernetes.io/app-protocols: '{"web":"HTTPS"}'`},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			backend := strings.Replace(service(c.onService, "ports: [{"+c.port+"}]"), "name: db", "name: safe", 1)
			spec := rules(rule(web, "Prefix / safe:"+c.wanted))
			sketchWith := func(annotations string) string {
				source := ours(staff+annotations+", "+c.onIngress, spec)
				return only(t, slices.Concat(around, read(t, backend, source))).sketch()
			}
			for _, annotations := range []string{"", ", tsunaro.io/backend-protocol: htpp1"} {
				if generated := sketchWith(annotations); generated != "web 500" {
					t.Errorf("with %q it is served as %q", annotations, generated)
				}
			}
			plaintext := sketchWith(", tsunaro.io/backend-protocol: http1")
			if !strings.HasPrefix(plaintext, "web safe:") || strings.HasSuffix(plaintext, " tls") {
				t.Errorf("when plaintext is asked for, it is served as %q", plaintext)
			}
			if secure := sketchWith(", tsunaro.io/backend-tls-ca: b"); secure != plaintext+" tls" {
				t.Errorf("with a CA it is served as %q", secure)
			}
		})
	}
}

func TestTheAnnotationsOfABackendCostOnlyItsRoutes(t *testing.T) {
	t.Parallel()
	source := ours(staff, rules(rule(web, "Prefix / app:80", "Prefix /admin db:80")))
	for annotation, c := range map[string]struct{ backend, said string }{
		"konghq.com/plugins: sso":                                  {"500", "NotExpressible: konghq.com/plugins"},
		"cloud.google.com/backend-config: iap":                     {"500", "NotExpressible: backend-config"},
		"projectcontour.io/upstream-protocol.h2c: '80'":            {"db:80 http2", ""},
		"projectcontour.io/upstream-protocol.tls: '443'":           {"db:80", ""},
		"cloud.google.com/neg: a":                                  {"db:80", ""},
		"traefik.ingress.kubernetes.io/service.sticky.cookie: 'a'": {"db:80", ""},
	} {
		got := only(t, slices.Concat(surroundings(t), read(t, source, service(annotation, "ports: [{port: 80}]"))))
		expect(t, got, "web app:80, prefix /admin "+c.backend, c.said)
	}
}
