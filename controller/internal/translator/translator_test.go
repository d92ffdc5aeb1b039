package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	staff = `tsunaro.io/allow-from: "group:staff"`
	web   = "web.shop.ts.example"

	backends = `
--- {apiVersion: v1, kind: Service, metadata: {name: app}, spec: {ports: [{name: dns, port: 80, protocol: UDP},
  {name: http, port: 80},
  {name: grpc, port: 9000, appProtocol: kubernetes.io/h2c}, {name: https, port: 443, appProtocol: https}]}}
--- {apiVersion: v1, kind: Service, metadata: {name: pods}, spec: {clusterIP: None, ports: [{name: http, port: 80,
  targetPort: 8080}]}}
`
)

func tailnet(name string) string {
	return fmt.Sprintf(`
--- {apiVersion: tsunaro.io/v1alpha1, kind: Tailnet, metadata: {name: %s}, spec: {server: "https://hs.example",
  apiSecretRef: {name: key},
  ingressHostnameTemplate: "ingress-{namespace}-{name}", defaults: {tls: {issuerRef: {name: default}}},
  dns: {ingressNameTemplate: "{name}.{namespace}.ts.example", ingressAliasTemplate: "{name}.ts.example",
    domains: [{name: own.example, namespaces: [shop, bank]}, {name: all.example, namespaces: ["*"], shared: true}]}}}
`, name)
}

func class(name, controller, annotations string) string {
	return fmt.Sprintf(`
--- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: %s, annotations: {%s}},
  spec: {controller: %s, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: corp}}}
`, name, annotations, controller)
}

var ourClass = class("ours", translator.Class, "")

func ingress(name, annotations, spec string) string {
	return fmt.Sprintf("\n--- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, annotations: "+
		"{%s}}, spec: {%s}}\n", name, annotations, spec)
}

func service(annotations, spec string) string {
	return fmt.Sprintf("\n--- {apiVersion: v1, kind: Service, metadata: {name: db, annotations: {%s}}, spec: {%s}}\n",
		annotations, spec)
}

// rule takes paths such as "Prefix /api app:http".
func rule(host string, paths ...string) string {
	for i, path := range paths {
		parts := strings.Split(path, " ")
		paths[i] = fmt.Sprintf("{pathType: %s, path: %q, backend: %s}", parts[0], parts[1], backend(parts[2]))
	}
	return fmt.Sprintf("{host: %q, http: {paths: [%s]}}", host, strings.Join(paths, ", "))
}

func backend(address string) string {
	name, port, _ := strings.Cut(address, ":")
	if port[0] > '9' {
		return fmt.Sprintf("{service: {name: %s, port: {name: %s}}}", name, port)
	}
	return fmt.Sprintf("{service: {name: %s, port: {number: %s}}}", name, port)
}

func rules(list ...string) string { return "rules: [" + strings.Join(list, ", ") + "]" }

func whole(host string) string { return rule(host, "Prefix / app:80") }

func read(t testing.TB, documents ...string) []manifest.Object {
	t.Helper()
	set, err := manifest.Read([]string{"-"},
		strings.NewReader(strings.ReplaceAll(strings.Join(documents, ""), "--- ", "---\n")),
		manifest.Options{Namespace: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	if len(set.Rejections) > 0 {
		t.Fatal(set.Rejections)
	}
	return set.Objects
}

// An outcome is the translation of one source, with that of its first node.
type outcome struct {
	translator.Translation
	// Generated and Routing are nil without a node.
	Generated *v1alpha1.TailnetIngress
	Routing   *plan.Routing
}

// translate returns an outcome for each source.
func translate(objects []manifest.Object) (all []outcome) {
	result := translator.Translate(objects, translator.Options{})
	for _, t := range result.Sources {
		o := outcome{Translation: t}
		for _, node := range result.Nodes {
			if len(t.Nodes) > 0 && node.Name == t.Nodes[0] {
				o.Generated = node.Wanted
				o.Routing = node.Routing
			}
		}
		all = append(all, o)
	}
	return all
}

// only returns the zero value if no source concerns us.
func only(t *testing.T, objects []manifest.Object) outcome {
	t.Helper()
	all := translate(objects)
	if len(all) > 1 {
		t.Fatalf("%d translations: %+v", len(all), all)
	}
	return append(all, outcome{})[0]
}

func short(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(host, ".shop.ts.example"), ".example")
}

// sketch sums up a node: its ports, or each host with its routes on port 443, the one for all paths first.
func (o outcome) sketch() string {
	if o.Generated == nil {
		return ""
	}
	var parts []string
	for _, e := range o.Generated.Spec.Exposes {
		if e.Mode == v1alpha1.ExposeModeL4 {
			parts = append(parts,
				fmt.Sprintf("%s@%d%s %s:%d", e.Name, e.Port, e.Protocol, e.Backend.Service, e.Backend.Port))
		}
		for _, host := range e.Hosts {
			parts = append(parts, short(host)+" "+o.routes(host, plan.ListenerHTTPS))
		}
	}
	if o.Generated.Spec.Suspend {
		parts = append(parts, "suspended")
	}
	return strings.Join(parts, "; ")
}

func (o outcome) routes(host, listener string) string {
	routes := []string{"-"}
	for _, r := range o.Routing.Routes {
		switch m := r.Match; {
		case r.Hosts[0] != host || r.Listeners[0] != listener:
		case len(m.Headers)+len(m.Cookies) > 0:
			value := slices.Concat(m.Headers, m.Cookies)[0]
			routes = append(routes, fmt.Sprintf("%s=%s %s", value.Name, value.Value, o.destination(r)))
		case m.PathType != "" && (m.PathType != envelope.PathPrefix || m.Path != "/"):
			routes = append(routes, fmt.Sprintf("%s %s %s", m.PathType, m.Path, o.destination(r)))
		case routes[0] == "-":
			routes[0] = o.destination(r)
		}
	}
	return strings.Join(routes, ", ")
}

func (o outcome) destination(r plan.Route) string {
	if to := r.Filters.Redirect; to != nil {
		return strings.TrimSpace(fmt.Sprint(to.Status, " ", to.URL, to.Host))
	}
	if r.Status != 0 {
		return fmt.Sprint(r.Status)
	}
	var all []string
	for _, ref := range r.Backends {
		b := o.backend(ref.Name)
		text := strings.Replace(b.Address, ".shop.svc.cluster.local.", "", 1)
		if b.HTTP2 {
			text += " http2"
		}
		if b.TLS != nil {
			text += " tls"
		}
		if ref.Weight != 0 {
			text += fmt.Sprint("*", ref.Weight)
		}
		all = append(all, text)
	}
	return strings.Join(all, "|")
}

func (o outcome) backend(name string) plan.Backend {
	all := o.Routing.Backends
	return all[slices.IndexFunc(all, func(b plan.Backend) bool { return b.Name == name })]
}

// expect takes what is said as "Reason: a part of the message".
func expect(t *testing.T, got outcome, generated, said string) {
	t.Helper()
	if sketch := got.sketch(); sketch != generated {
		t.Errorf("the node is %q, want %q", sketch, generated)
	}
	reason, phrase, _ := strings.Cut(said, ": ")
	all := slices.Concat(got.Problems, got.Warnings)
	if said == "" && len(all) > 0 || said != "" && !slices.ContainsFunc(all, func(p plan.Problem) bool {
		return p.Reason == reason && strings.Contains(p.Message, phrase)
	}) {
		t.Errorf("it says %q, want %q", all, said)
	}
}
