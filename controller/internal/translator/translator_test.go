package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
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
  dns: {ingressNameTemplate: "{name}.{namespace}.ts.example", ingressAliasTemplate: "{name}.ts.example"}}}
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

func read(t *testing.T, documents ...string) []manifest.Object {
	t.Helper()
	set, err := manifest.Read([]string{"-"},
		strings.NewReader(strings.ReplaceAll(strings.Join(documents, ""), "--- ", "---\n")),
		manifest.Options{Namespace: "shop"})
	if err != nil || len(set.Rejections) > 0 {
		t.Fatal(err, set)
	}
	return set.Objects
}

func only(t *testing.T, objects []manifest.Object) translator.Translation {
	t.Helper()
	all := translator.Translate(objects)
	if len(all) != 1 {
		t.Fatalf("%d translations: %+v", len(all), all)
	}
	return all[0]
}

// sketch sums up a generated ingress's exposes and certificate.
func sketch(generated *v1alpha1.TailnetIngress) string {
	if generated == nil {
		return ""
	}
	to := func(b v1alpha1.Backend) string {
		if b.Service == "" {
			return "404"
		}
		if b.Service == "tailmoor-no-backend" {
			return "502"
		}
		return strings.TrimSpace(fmt.Sprintf("%s:%d %s", b.Service, b.Port, b.Protocol))
	}
	var parts []string
	for _, e := range generated.Spec.Exposes {
		text := e.DNSLabel
		if e.Mode == v1alpha1.ExposeModeL4 {
			text = fmt.Sprintf("%s@%d%s", e.Name, e.Port, e.Protocol)
		}
		if e.Alias {
			text += "+alias"
		}
		text += " " + to(e.Backend)
		for _, r := range e.Routes {
			text += fmt.Sprintf(", %s %s %s", r.PathType, r.Path, to(r.Backend))
		}
		parts = append(parts, text)
	}
	if tls := generated.Spec.TLS; tls != nil && tls.IssuerRef != nil {
		parts = append(parts, tls.IssuerRef.Kind+" "+tls.IssuerRef.Name)
	} else if tls != nil {
		parts = append(parts, "Secret "+tls.SecretName)
	}
	if generated.Spec.Suspend {
		parts = append(parts, "suspended")
	}
	return strings.Join(parts, "; ")
}

// expect takes what is said as "Reason: a part of the message".
func expect(t *testing.T, got translator.Translation, generated, said string) {
	t.Helper()
	if diff := cmp.Diff(generated, sketch(got.Generated)); diff != "" {
		t.Errorf("the generated ingress (-want +got):\n%s", diff)
	}
	reason, phrase, _ := strings.Cut(said, ": ")
	all := slices.Concat(got.Problems, got.Warnings)
	if said == "" && len(all) > 0 || said != "" && !slices.ContainsFunc(all, func(p plan.Problem) bool {
		return p.Reason == reason && strings.Contains(p.Message, phrase)
	}) {
		t.Errorf("it says %q, want %q", all, said)
	}
}
