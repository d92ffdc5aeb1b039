package demo

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/pki"
)

// sharesOneGateway expects the checks of shared-gateway.yaml, all under one node.
func sharesOneGateway(t *testing.T, p *process) {
	t.Helper()
	found := regexp.MustCompile(`(?s)\nGateway edge/shared, the node \S+ at (\S+)\n(.*?)\n\n`).
		FindStringSubmatch(p.output())
	if found == nil {
		t.Fatal("the Gateway has no section")
	}
	contains(t, strings.Join(strings.Fields(found[2]), " "),
		"ok https://gallery.design.ts.example.com/ (HTTPRoute design/gallery) 200 OK: Hello from gallery.design:8080",
		"ok https://tickets.support.ts.example.com/ (HTTPRoute support/tickets) 200 OK: Hello from tickets.support:",
		"refused https://tickets.support.ts.example.com/admin (HTTPRoute support/tickets-admin) 403 Forbidden",
		"301 Moved Permanently to https://gallery.design.ts.example.com/",
		"ok DNS for gallery.design.ts.example.com at 192.0.2.53",
		"ok DNS for tickets.support.ts.example.com at 192.0.2.53",
		"IN A "+found[1])
}

func gatewayObject(kind, name, allowFrom, spec string) string {
	annotations := ""
	if allowFrom != "" {
		annotations = fmt.Sprintf("tsunaro.io/allow-from: %q", allowFrom)
	}
	return fmt.Sprintf("---\n{apiVersion: gateway.networking.k8s.io/v1, kind: %s, "+
		"metadata: {namespace: apps, name: %s, annotations: {%s}}, spec: {%s}}\n", kind, name, annotations, spec)
}

// gateway is apps/main, with its class. more is further fields of its spec.
func gateway(more string, listeners ...string) string {
	return gatewayObject("GatewayClass", "tailmoor", "",
		"controllerName: tsunaro.io/gateway, parametersRef: {group: tsunaro.io, kind: Tailnet, name: corp}") +
		gatewayObject("Gateway", "main", "demo@, admin@",
			more+"gatewayClassName: tailmoor, listeners: [{"+strings.Join(listeners, "}, {")+"}]")
}

// route has one rule, whose backend has the route's name.
func route(kind, name, listener, allowFrom, hosts, matches string) string {
	spec := fmt.Sprintf("parentRefs: [{name: main, sectionName: %s}], ", listener)
	if hosts != "" {
		spec += fmt.Sprintf("hostnames: [%q], ", hosts)
	}
	if matches != "" {
		matches = "matches: [{" + matches + "}], "
	}
	spec += fmt.Sprintf("rules: [{%sbackendRefs: [{name: %s, port: 80}]}]", matches, name)
	return gatewayObject(kind, name, allowFrom, spec)
}

func TestAGatewayWithEveryProtocol(t *testing.T) {
	t.Parallel()
	const terminated = "tls: {mode: Terminate, certificateRefs: [{name: absent}]}"
	input := corp("Apply") + gateway("",
		"name: http, protocol: HTTP, port: 8080",
		"name: closer, protocol: HTTP, port: 8080, hostname: '*.closer.example.net'",
		"name: https, protocol: HTTPS, port: 443, "+terminated,
		"name: tls, protocol: TLS, port: 8443, "+terminated,
		"name: through, protocol: TLS, port: 9443, tls: {mode: Passthrough}",
		"name: tcp, protocol: TCP, port: 7",
		"name: tcp-admins, protocol: TCP, port: 8",
		"name: idle, protocol: TCP, port: 9",
		"name: udp, protocol: UDP, port: 7",
		"name: udp-admins, protocol: UDP, port: 8") +
		route("HTTPRoute", "plain", "http", "", "", "") +
		route("HTTPRoute", "admins", "http", "admin@", "", "path: {value: /admin}") +
		route("HTTPRoute", "post", "http", "", "", "method: POST") +
		route("HTTPRoute", "query", "http", "", "", "queryParams: [{name: a, value: b}]") +
		route("HTTPRoute", "hidden", "http", "", "a.closer.example.net", "") +
		route("HTTPRoute", "bare", "https", "", "", "") +
		route("HTTPRoute", "wild", "https", "", "*.example.net", "") +
		route("HTTPRoute", "regex", "https", "", "re.example.org", "path: {type: RegularExpression, value: '/.*'}") +
		route("HTTPRoute", "prefix", "https", "", "re.example.org", "") +
		route("GRPCRoute", "grpc", "https", "", "grpc.ts.example.com", "") +
		route("TLSRoute", "ended", "tls", "", "ended.ts.example.com", "") +
		route("TLSRoute", "passed", "through", "", "passed.example.org", "") +
		route("TLSRoute", "closed", "through", "admin@", "closed.example.org", "") +
		route("TCPRoute", "stream", "tcp", "", "", "") +
		route("TCPRoute", "no-stream", "tcp-admins", "admin@", "", "") +
		route("UDPRoute", "packets", "udp", "", "", "") +
		route("UDPRoute", "no-packets", "udp-admins", "admin@", "", "")
	launch(t, input, "--once").ends(0).says(
		":8080/ (HTTPRoute apps/plain) 200 OK: Hello from plain.apps:80", "(HTTPRoute apps/admins) 403 Forbidden",
		"Hello from bare.apps:80", "ok https://any.example.net/ (HTTPRoute apps/wild)", "--connect-to ::100.64.",
		"ok tls://ended.ts.example.com:8443", "Hello from passed.apps:80, over TLS",
		"refused tls://closed.example.org:9443", ":7 (TCPRoute apps/stream) sent", ":7 (UDPRoute apps/packets) sent",
		"(TCPRoute apps/no-stream) refused", "(UDPRoute apps/no-packets) refused",
		":9 (Gateway apps/main) it has no backend")
}

func TestAGatewaysCertificatesAndBrokenRoutes(t *testing.T) {
	t.Parallel()
	leaf := pki.NewCA("own").Issue("own.ts.example.com")
	secret := fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %q}", leaf.CertPEM, leaf.KeyPEM)
	const authority = `caCertificateRefs: [{group: "", kind: ConfigMap, name: absent}]`
	policy := func(service, validation string) string {
		return gatewayObject("BackendTLSPolicy", service, "", fmt.Sprintf(
			`targetRefs: [{group: "", kind: Service, name: %s}], validation: {hostname: b.example.org, %s}`,
			service, validation))
	}
	input := corp("Apply") + core("Secret", "apps", "own", secret) + gateway(
		"tls: {backend: {clientCertificateRef: {name: client}}, "+
			"frontend: {default: {}, perPort: [{port: 8443, tls: {validation: {"+authority+"}}}]}}, ",
		"name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: own}]}",
		"name: mutual, protocol: HTTPS, port: 8443, tls: {certificateRefs: [{name: absent}]}",
		"name: http, protocol: HTTP, port: 80") +
		route("HTTPRoute", "own", "https", "", "own.ts.example.com", "") +
		policy("own", authority+", subjectAltNames: [{type: Hostname, hostname: alt.example.org}]") +
		route("HTTPRoute", "bare", "https", "", "", "") +
		route("HTTPRoute", "mutual", "mutual", "", "", "") +
		route("HTTPRoute", "public", "http", "", "public.ts.example.com", "") +
		policy("public", "wellKnownCACertificates: System") +
		gatewayObject("HTTPRoute", "half", "", "parentRefs: [{name: main, sectionName: http}], "+
			"rules: [{backendRefs: [{name: web, port: 80}, {name: web, namespace: other, port: 80}]}]")
	launch(t, input, "--once").ends(1).says("Hello from own.apps:80, over TLS",
		"(HTTPRoute apps/bare) the route has no exact host", "(HTTPRoute apps/mutual) the listener requires",
		"(HTTPRoute apps/public) the echo service has no", "HTTPRoute apps/half REJECTED RefNotPermitted",
		"1 answered, 4 untried, 1 rejected.")
}
