package demo

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A generated cluster has one node of each kind. Only who may use them differs from one cluster to the next.
const (
	dnsAddress = "192.0.2.53"

	handWritten = `
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: hand, namespace: apps}
spec:
  tailnetRef: {name: corp}
  allowFrom: $LIST
  redirectHTTP: true
  exposes:
    - {name: web, mode: http, port: 443, alias: true, backend: {service: web, port: 80}}
    - {name: admin, mode: http, port: 443, dnsLabel: admin, allowFrom: $LIST, identityHeaders: true,
       backend: {service: web, port: 80}}
    - {name: db, port: 5432, backend: {service: db, port: 5432}}
---
{apiVersion: v1, kind: Service, metadata: {name: queue, namespace: apps,
   annotations: {tsunaro.io/tailnet: corp, tsunaro.io/allow-from: $ANNOTATION}},
 spec: {type: LoadBalancer, loadBalancerClass: tsunaro.io/ingress, allocateLoadBalancerNodePorts: false,
   ports: [{port: 7}]}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: tailnet},
 spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: corp}}}
---
{apiVersion: tsunaro.io/v1alpha1, kind: TailnetGateway, metadata: {name: router},
 spec: {tailnetRef: {name: corp}, suspend: false, hostname: router, routes: {lan: [` + dnsAddress + `/32]},
   dns: {zone: ts.example.com, address: ` + dnsAddress + `, aliasZones: [example.org], allowFrom: $LIST}}}
`
	sharedGateway = `
{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: tailnet},
 spec: {controllerName: tsunaro.io/gateway, parametersRef: {group: tsunaro.io, kind: Tailnet, name: corp}}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway,
 metadata: {name: main, namespace: apps, annotations: {tsunaro.io/allow-from: $ANNOTATION}},
 spec: {gatewayClassName: tailnet, listeners: [
   {name: http, protocol: HTTP, port: 80}, {name: other, protocol: HTTP, port: 8080},
   {name: tls, protocol: TLS, port: 8443, tls: {mode: Terminate, certificateRefs: [{name: absent}]}}]}}
`
)

var (
	generatedURLs = []string{
		"https://hand.apps.ts.example.com/", "https://hand.ts.example.com/", "http://hand.apps.ts.example.com/",
		"https://admin.apps.ts.example.com/", "tcp://hand.apps.ts.example.com:5432",
		"tcp://queue.apps.ts.example.com:7",
		"https://shop.example.org/", "https://shop.example.org/admin", "https://shop.example.org/guest",
		"https://a.wild.example.org/", "https://b.wild.example.org/",
		"http://one.example.org/", "http://two.example.org/", "http://one.example.org/admin",
		"http://one.example.org:8080/", "tls://three.example.org:8443", "tls://four.example.org:8443",
	}
	grantableHosts = []string{
		"hand.apps.ts.example.com", "admin.apps.ts.example.com", "queue.apps.ts.example.com", "shop.example.org",
		"a.wild.example.org", "*.wild.example.org", "one.example.org", "three.example.org",
	}
	ingressTags = []string{"tag:in-hand", "tag:in-queue", "tag:in-shop", "tag:in-main"}
	people      = []string{"alice@", "bob@", "carol@", "group:staff", "group:ops"}
)

// A generator writes manifests and policies.
type generator struct {
	*rand.Rand
	// sources and destinations are what a list and a rule may name.
	sources, destinations []string
}

func newGenerator(seed uint64, callerAddress, ingressAddress string) generator {
	return generator{
		Rand: rand.New(rand.NewPCG(seed, seed)),
		sources: append([]string{"tag:ci", "tag:lab", "autogroup:member", "autogroup:tagged", callerAddress},
			people...),
		destinations: append([]string{"*", "autogroup:tagged", ingressAddress, dnsAddress}, ingressTags...),
	}
}

// some returns from one to most of the items.
func (g generator) some(items []string, most int) []string {
	items = slices.Clone(items)
	g.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:1+g.IntN(min(most, len(items)))]
}

func (g generator) one(items ...string) string { return items[g.IntN(len(items))] }

func quoted(items []string) string {
	text, _ := json.Marshal(items) // Strings always encode.
	return string(text)
}

// policy has rules in both syntaxes, and capabilities for the host that has a list of its own.
func (g generator) policy(rules int) string {
	var acls, grants []string
	for range rules {
		src := quoted(g.some(append([]string{"*"}, g.sources...), 3))
		dst := g.one(g.destinations...)
		switch ports := g.one("*", "*", "443", "53,80", "7,5432,8000-9000"); g.IntN(5) {
		case 0:
			grants = append(grants, fmt.Sprintf(
				`{"src": %s, "dst": ["tag:in-hand"], "app": {"tsunaro.io/cap/ingress": [{"exposes": ["admin"]}]}}`,
				src))
		case 1, 2:
			grants = append(grants,
				fmt.Sprintf(`{"src": %s, "dst": [%q], "ip": %s}`, src, dst, quoted(strings.Split(ports, ","))))
		default:
			acls = append(acls, fmt.Sprintf(`{"action": "accept", "src": %s, "dst": ["%s:%s"]}`, src, dst, ports))
		}
	}
	text := `{"groups": {"group:staff": ["alice@", "bob@"], "group:ops": ["bob@", "absent@"]}, "tagOwners": {`
	for _, tag := range append([]string{"tag:ci", "tag:lab", "tag:fabric"}, ingressTags...) {
		text += fmt.Sprintf(`%q: ["group:ops"], `, tag)
	}
	if rules == 0 {
		return text + "}}"
	}
	return fmt.Sprintf(`%s}, "acls": [%s], "grants": [%s]}`, text, strings.Join(acls, ", "), strings.Join(grants, ", "))
}

// manifests returns a cluster. Without a base, its Tailnet leaves the policy alone.
func (g generator) manifests(base string, grants ...string) string {
	policy := "{}"
	if base != "" {
		policy = `{baseConfigMap: base, mode: Apply, tagOwners: ["group:ops"], routeApprovers: ["tag:fabric"],
    ingressSourceAllowlist: ["group:*", "tag:*", "autogroup:*", "*@", "100.*"]}`
	}
	documents := []string{
		`{apiVersion: tsunaro.io/v1alpha1, kind: Tailnet, metadata: {name: corp},
 spec: {server: "https://hs.example.com", apiSecretRef: {name: api}, trustedNamespaces: ["*"], policy: ` + policy + `,
  ingressTagTemplate: "tag:in-{name}", dns: {ingressNameTemplate: "{name}.{namespace}.ts.example.com",
    ingressAliasTemplate: "{name}.ts.example.com", domains: [{name: example.org, namespaces: ["*"], shared: true}]}}}`,
		fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: base, namespace: tailnet-system},
 data: {policy: %q}}`, base),
		handWritten, sharedGateway,
		plainIngress("apps", "shop", "/", "shop.example.org", "*.wild.example.org"),
		plainIngress("apps", "shop-admin", "/admin", "shop.example.org"),
		plainIngress("guests", "guest", "/guest", "shop.example.org"),
		g.route("HTTPRoute", "both", "http", "hostnames: [one.example.org, two.example.org], ", ""),
		g.route("HTTPRoute", "admin", "http", "hostnames: [one.example.org], ", "matches: [{path: {value: /admin}}], "),
		g.route("HTTPRoute", "hostless", "other", "", ""),
		g.route("TLSRoute", "streams", "tls", "hostnames: [three.example.org, four.example.org], ", ""),
	}
	text := strings.Join(append(documents, grants...), "\n---\n")
	for strings.Contains(text, "$") {
		text = strings.Replace(text, "$LIST", quoted(g.some(g.sources, 3)), 1)
		text = strings.Replace(text, "$ANNOTATION", fmt.Sprintf("%q", strings.Join(g.some(g.sources, 3), ", ")), 1)
	}
	return text
}

func plainIngress(namespace, name, path string, hosts ...string) string {
	var rules []string
	for _, host := range hosts {
		rules = append(rules, fmt.Sprintf(`{host: %q, http: {paths: [{path: %s, pathType: Prefix,
    backend: {service: {name: web, port: {number: 80}}}}]}}`, host, path))
	}
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
 metadata: {name: %s, namespace: %s, annotations: {tsunaro.io/allow-from: $ANNOTATION}},
 spec: {ingressClassName: tailnet, rules: [%s]}}`, name, namespace, strings.Join(rules, ", "))
}

func (g generator) route(kind, name, listener, hosts, matches string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s,
 metadata: {name: %s, namespace: apps, annotations: {%s}},
 spec: {parentRefs: [{name: main, sectionName: %s}], %srules: [{%sbackendRefs: [{name: web, port: 80}]}]}}`,
		kind, name, g.one("", "tsunaro.io/allow-from: $ANNOTATION"), listener, hosts, matches)
}

func (g generator) grants() (all []string) {
	for i := range 2 + g.IntN(4) {
		all = append(all, g.grant(i))
	}
	return all
}

func (g generator) grant(number int) string {
	hosts := "target: {hosts: " + quoted(g.some(grantableHosts, 3)) + "}"
	ports := ", ports: " + g.one("[443]", "[80, 5432]", "[7, 8443]")
	target := g.one(hosts, hosts, hosts, hosts+ports, "target: {tag: '"+g.one(ingressTags...)+"'}"+ports)
	expiry := func(in time.Duration) string {
		return fmt.Sprintf(", expiresAt: %q", time.Now().Add(in).UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf(`{apiVersion: tsunaro.io/v1alpha1, kind: TailnetGrant, metadata: {name: g%d},
 spec: {tailnetRef: {name: corp}, sources: %s, %s%s}}`,
		number, quoted(g.some(people, 2)), target, g.one("", expiry(time.Hour), expiry(time.Hour), expiry(-time.Hour)))
}
