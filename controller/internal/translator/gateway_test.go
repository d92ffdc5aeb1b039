package translator_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
)

const (
	openListener   = `{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}`
	secureListener = `{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: tls}]},
		allowedRoutes: {namespaces: {from: All}}}`
	toApp = `{backendRefs: [{name: app, port: 80}]}`
)

var sharedClass = class("ours", translator.Class, "tsunaro.io/gateway: infra/shared")

// standard takes a name such as shop/web.
func standard(kind, name, annotations, spec string) string {
	namespace, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("\n--- {apiVersion: gateway.networking.k8s.io/v1, kind: %s, "+
		"metadata: {namespace: %s, name: %s, annotations: {%s}}, spec: {%s}}\n",
		kind, namespace, name, annotations, spec)
}

// sharedGateway returns infra/shared, with its class and its Tailnet.
func sharedGateway(annotations string, listeners ...string) string {
	return tailnet("corp") + standard("GatewayClass", "any/ours", "",
		`controllerName: tsunaro.io/gateway, parametersRef: {group: tsunaro.io, kind: Tailnet, name: corp}`) +
		standard("Gateway", "infra/shared", annotations, "gatewayClassName: ours, "+
			"allowedListeners: {namespaces: {from: All}}, listeners: ["+strings.Join(listeners, ", ")+"]")
}

func httpRoute(name, annotations, hosts string, rules ...string) string {
	return standard("HTTPRoute", name, annotations, fmt.Sprintf(
		"parentRefs: [{namespace: infra, name: shared}], hostnames: [%s], rules: [%s]",
		hosts, strings.Join(rules, ", ")))
}

func listenerSet(name string, listeners ...string) string {
	return standard("ListenerSet", name, "",
		"parentRef: {namespace: infra, name: shared}, listeners: ["+strings.Join(listeners, ", ")+"]")
}

func referenceGrant(namespace, fromKind, from, toKind string) string {
	return standard("ReferenceGrant", namespace+"/for-"+from, "", fmt.Sprintf(
		`from: [{group: gateway.networking.k8s.io, kind: %s, namespace: %s}], to: [{group: "", kind: %s}]`,
		fromKind, from, toKind))
}

func tlsSecret(namespace string) string {
	leaf := pki.NewCA("test").Issue("*.own.example")
	return fmt.Sprintf("\n--- {apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: tls}, "+
		"data: {tls.crt: %s, tls.key: %s}}\n",
		namespace, base64.StdEncoding.EncodeToString(leaf.CertPEM), base64.StdEncoding.EncodeToString(leaf.KeyPEM))
}

// A sharing is what has become of infra/shared.
type sharing struct {
	translator.Result
	envelope envelope.Envelope
	planned  *plan.Ingress
	// reasons has that of each object which is not accepted whole, by its namespace and name.
	reasons map[string]string
}

// share makes the objects older in their order, so that the first ones win.
func share(t *testing.T, documents ...string) sharing {
	t.Helper()
	return shareObjects(t, read(t, documents...))
}

func shareObjects(t *testing.T, objects []manifest.Object) sharing {
	t.Helper()
	for i, object := range objects {
		object.SetCreationTimestamp(metav1.NewTime(time.Unix(int64(1000+i), 0)))
	}
	result, planned := planOf(objects)
	s := sharing{Result: result, envelope: envelopeOf(t, planned, "infra", "shared"), reasons: map[string]string{}}
	s.planned = planned[translator.Node{Name: types.NamespacedName{Namespace: "infra", Name: "shared"}}.Ref()]
	for _, source := range result.WithGatewayObjects(objects) {
		if status := source.StatusIn(planned); !status.Accepted {
			s.reasons[source.Source.Namespace+"/"+source.Source.Name] = status.Reason
		}
	}
	return s
}

// next translates again, as the controller does once it has stored the Gateway's node.
func (s sharing) next(t *testing.T, documents ...string) sharing {
	t.Helper()
	objects := read(t, documents...)
	for _, node := range s.Nodes {
		objects = append(objects, node.Wanted)
	}
	return shareObjects(t, objects)
}

// expect takes a line for each route, in the envelope's order.
func (s sharing) expect(t *testing.T, reasons map[string]string, routes ...string) {
	t.Helper()
	var got []string
	for _, r := range s.envelope.Routes {
		outcome := strings.Join(plan.BackendsOf(r), " and ")
		if r.Status != 0 {
			outcome = fmt.Sprint(r.Status)
		}
		if r.Restricted {
			outcome += fmt.Sprint(" only ", r.Access.RestrictedTo)
		}
		got = append(got, fmt.Sprintf("%s %s%s %s",
			r.Source.Namespace, strings.Join(r.Hosts, ","), r.Match.Path, outcome))
	}
	if diff := cmp.Diff(routes, got); diff != "" {
		t.Errorf("the routes (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(reasons, s.reasons); len(reasons)+len(s.reasons) > 0 && diff != "" {
		t.Errorf("the reasons (-want +got):\n%s", diff)
	}
}

func onPath(pathType, path string) string {
	return fmt.Sprintf(`{matches: [{path: {type: %s, value: %q}}], backendRefs: [{name: app, port: 80}]}`,
		pathType, path)
}

func TestNoTenantOfAGatewayTakesAPathOnAnothersName(t *testing.T) {
	t.Parallel()
	s := share(t, sharedGateway(staff, openListener),
		httpRoute("shop/web", "", "web.shop.ts.example, www.own.example", toApp),
		httpRoute("bank/templated", "", "web.shop.ts.example", onPath("Exact", "/login")),
		httpRoute("bank/owned", "", "www.own.example", onPath("Exact", "/login")),
		httpRoute("bank/wide", "", `"*.own.example"`, toApp),
		httpRoute("other/wider", "", `"*.example"`, toApp))
	s.expect(t, map[string]string{
		"bank/templated": "HostOutsideTemplates", "bank/owned": "DNSNameConflict",
		"other/wider": "HostOutsideTemplates",
	}, "shop web.shop.ts.example,www.own.example app.shop:80", "bank *.own.example app.bank:80")
	if diff := cmp.Diff([]envelope.Holder{
		{Namespace: "bank", Hosts: []string{"*.own.example"}},
		{Namespace: "shop", Hosts: []string{"web.shop.ts.example", "www.own.example"}},
	}, s.envelope.Holders); diff != "" {
		t.Errorf("the holders (-want +got):\n%s", diff)
	}
}

func TestEditingAnOlderRouteTakesNoNameFromANewerOne(t *testing.T) {
	t.Parallel()
	gateway := sharedGateway(staff, openListener)
	newer := httpRoute("shop/web", "", "www.own.example", toApp)
	s := share(t, gateway, httpRoute("bank/old", "", "old.own.example", toApp), newer)
	s.next(t, gateway, httpRoute("bank/old", "", "www.own.example", toApp), newer).
		expect(t, map[string]string{"bank/old": "DNSNameConflict"}, "shop www.own.example app.shop:80")
}

func TestANameThatNobodyCanHoldIsServedButNotPublished(t *testing.T) {
	t.Parallel()
	s := share(t, sharedGateway(staff, openListener), httpRoute("shop/web", "", "example.org, "+web, toApp))
	s.expect(t, nil, "shop example.org,"+web+" app.shop:80")
	if !slices.Equal(s.planned.Names, []string{web}) {
		t.Errorf("the node's names are %q", s.planned.Names)
	}
}

func TestAnotherNamespacesBackendNeedsAGrant(t *testing.T) {
	t.Parallel()
	const theirs = `{name: app, namespace: bank, port: 80}`
	documents := []string{
		sharedGateway(staff, openListener),
		httpRoute("shop/direct", "", "a.shop.ts.example", `{backendRefs: [`+theirs+`]}`),
		httpRoute("shop/mirror", "", "b.shop.ts.example", `{backendRefs: [{name: app, port: 80}],
			filters: [{type: RequestMirror, requestMirror: {backendRef: `+theirs+`}}]}`),
		httpRoute("shop/alias", "", "c.shop.ts.example", `{backendRefs: [{name: db, port: 80}]}`),
		service("", `type: ExternalName, externalName: app.bank.svc.cluster.local`),
	}
	share(t, append(documents, referenceGrant("bank", "HTTPRoute", "other", "Service"))...).expect(t,
		map[string]string{
			"shop/direct": "RefNotPermitted", "shop/mirror": "RefNotPermitted", "shop/alias": "InvalidKind",
		},
		"shop a.shop.ts.example 500", "shop b.shop.ts.example app.shop:80", "shop c.shop.ts.example 500")

	granted := share(t, append(documents, referenceGrant("bank", "HTTPRoute", "shop", "Service"))...)
	if len(granted.reasons) != 1 || len(granted.envelope.Backends) != 2 {
		t.Fatalf("with the grant, the reasons are %v and the backends %+v", granted.reasons, granted.envelope.Backends)
	}
	for _, backend := range granted.envelope.Backends {
		if backend.Revocable != strings.HasPrefix(backend.Name, "app.bank:") {
			t.Errorf("the backend %s is revocable: %t", backend.Name, backend.Revocable)
		}
	}
}

func TestAnotherNamespacesSecretNeedsAGrant(t *testing.T) {
	t.Parallel()
	documents := []string{
		sharedGateway(staff, openListener), tlsSecret("bank"),
		listenerSet("shop/own", `{name: https, port: 443, protocol: HTTPS, hostname: www.own.example,
			tls: {certificateRefs: [{namespace: bank, name: tls}]}}`),
	}
	s := share(t, documents...)
	if len(s.Files)+len(s.planned.Gateway.Files) > 0 || s.reasons["shop/own"] != "RefNotPermitted" {
		t.Errorf("without a grant, %v was read, and the reasons are %v", s.Files, s.reasons)
	}
	s = share(t, append(documents, referenceGrant("bank", "ListenerSet", "shop", "Secret"))...)
	if len(s.planned.Gateway.Files) != 2 || len(s.reasons) > 0 {
		t.Errorf("with a grant, there are %d files, and the reasons are %v", len(s.planned.Gateway.Files), s.reasons)
	}
}

func TestNoRequestOfARestrictedRouteFallsToAPublicOne(t *testing.T) {
	t.Parallel()
	const public = "shop " + web + " app.shop:80"
	for name, c := range map[string]struct{ annotations, rule, reason, route string }{
		"a list":         {admins, onPath("PathPrefix", "/ops"), "", "/ops app.shop:80 only [group:admins]"},
		"a misspelt key": {`tsunaro.io/alow-from: "a@"`, onPath("PathPrefix", "/ops"), "UnsupportedValue", "/ops 403"},
		"a bad source":   {`tsunaro.io/allow-from: "!"`, onPath("PathPrefix", "/ops"), "UnsupportedValue", "/ops 403"},
		"an empty list":  {`tsunaro.io/allow-from: ""`, onPath("PathPrefix", "/ops"), "UnsupportedValue", "/ops 403"},
		"a bad pattern": {
			admins, onPath("RegularExpression", "/ops/("), "UnsupportedValue", "(?i)/ops 500 only [group:admins]",
		},
		"an unknown filter": {"", `{matches: [{path: {value: /ops}}], backendRefs: [{name: app, port: 80}],
			filters: [{type: ExtensionRef, extensionRef: {group: a.example, kind: Login, name: sso}}]}`,
			"UnsupportedValue", "/ops 500"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reasons := map[string]string{}
			if c.reason != "" {
				reasons["shop/ops"] = c.reason
			}
			share(t, sharedGateway(staff, openListener), httpRoute("shop/public", "", web, toApp),
				httpRoute("shop/ops", c.annotations, web, c.rule)).expect(t, reasons, "shop "+web+c.route, public)
		})
	}
}

func TestAMistakeInAGatewayKeepsItsNodeAndAdmitsNobody(t *testing.T) {
	t.Parallel()
	route := httpRoute("shop/web", "", web, toApp)
	before := share(t, sharedGateway(staff, openListener), route)
	for name, gateway := range map[string]string{
		"no list":        sharedGateway("", openListener),
		"a misspelt key": sharedGateway(`tsunaro.io/alow-from: "group:staff"`, openListener),
		"no listener":    sharedGateway(staff, `{name: http, port: 80, protocol: Gopher}`),
		"no class":       strings.Replace(sharedGateway(staff, openListener), "ClassName: ours", "ClassName: our", 1),
	} {
		after := before.next(t, gateway, route)
		node := after.Nodes[0].Wanted
		if len(after.Nodes) != 1 || !node.Spec.Suspend || after.reasons["infra/shared"] == "" {
			t.Errorf("with %s, the node is %+v and the reasons are %v", name, node.Spec, after.reasons)
		}
		for _, r := range after.envelope.Routes {
			if len(r.Access.Allow) > 0 {
				t.Errorf("with %s, the route %s admits %q", name, r.ID, r.Access.Allow)
			}
		}
	}
}

func TestTheLongestNamesMakeAValidEnvelope(t *testing.T) {
	t.Parallel()
	name := strings.Repeat("n", 63) + "/" + strings.Repeat("a", 253)
	section := strings.Repeat("s", 253)
	s := share(t, sharedGateway(staff, openListener,
		`{name: `+section+`, port: 81, protocol: HTTP, hostname: "*.example.org",
			allowedRoutes: {namespaces: {from: All}}}`,
		`{name: `+section[1:]+`, port: 82, protocol: TCP}`),
		httpRoute(name, "", "a.example.org, b.example.com", toApp))
	if len(s.envelope.Routes) != 3 || len(s.reasons) > 0 {
		t.Errorf("there are %d routes, and the reasons are %v", len(s.envelope.Routes), s.reasons)
	}
}

func TestAGrantOpensOnlyItsPortOfARoute(t *testing.T) {
	t.Parallel()
	s := share(t, sharedGateway(staff, openListener,
		strings.Replace(openListener, "http, port: 80", "alt, port: 8080", 1)),
		httpRoute("shop/web", "", web, toApp), `
--- {apiVersion: tsunaro.io/v1alpha1, kind: TailnetGrant, metadata: {name: visit},
  spec: {tailnetRef: {name: corp}, sources: ["guest@"], target: {tag: "tag:ingress-infra.shared"}, ports: [8080]}}`)
	i := slices.IndexFunc(s.envelope.Callers, func(c envelope.Callers) bool {
		return strings.HasPrefix(c.Name, "guest@")
	})
	if i < 0 || !slices.Equal(s.envelope.Callers[i].Ports, []uint16{8080}) ||
		!slices.Contains(s.envelope.Routes[0].Access.Allow, s.envelope.Callers[i].Name) {
		t.Errorf("the callers are %+v, and the route admits %q", s.envelope.Callers, s.envelope.Routes[0].Access.Allow)
	}
}

func TestAClassPutsItsIngressesOnAGateway(t *testing.T) {
	t.Parallel()
	s := share(t, sharedGateway(staff, openListener), backends, sharedClass,
		named("site", "", rule(web, "Prefix /app app:80")),
		named("ops", admins, rule(web, "Prefix /app/ops app:80")),
		named("broken", `tsunaro.io/gateway: infra/shared`, rule(web, "Prefix /app/secret app:80")),
		httpRoute("shop/rest", "", web, toApp))
	s.expect(t, map[string]string{"shop/broken": "InvalidAnnotation"},
		"shop "+web+"/app/secret 403", "shop "+web+"/app/ops shop/ops/app:80 only [group:admins]",
		"shop "+web+"/app shop/site/app:80", "shop "+web+" app.shop:80", "shop "+web+" 404")
	if len(s.Nodes) != 1 {
		t.Errorf("there are %d nodes", len(s.Nodes))
	}
}

func TestAnIngressNeedsTheConsentOfTheGatewaysListeners(t *testing.T) {
	t.Parallel()
	share(t, sharedGateway(staff, `{name: http, port: 80, protocol: HTTP}`), backends, sharedClass,
		named("site", "", whole(web))).
		expect(t, map[string]string{"shop/site": "NotExpressible"})
}

func TestAStatusLeavesAnotherControllersEntriesAlone(t *testing.T) {
	t.Parallel()
	objects := read(t, sharedGateway(staff, openListener), httpRoute("shop/web", "", web, toApp))
	route := objects[len(objects)-1].(*gwv1.HTTPRoute)
	theirs := gwv1.RouteParentStatus{
		ParentRef:      route.Spec.ParentRefs[0],
		ControllerName: "example.com/other",
		Conditions:     []metav1.Condition{{Type: "Accepted", Status: metav1.ConditionFalse, Reason: "Theirs"}},
	}
	route.Status.Parents = []gwv1.RouteParentStatus{theirs}
	write := func() []gwv1.RouteParentStatus {
		status := translator.Translate(objects, translator.Options{}).Statuses[gatewayapi.RefOf(route)]
		status.Write(route, func(types.NamespacedName) gatewayapi.Node { return gatewayapi.Node{} })
		return route.Status.Parents
	}
	if parents := write(); len(parents) != 2 || !cmp.Equal(parents[0], theirs) {
		t.Errorf("while it is attached, the parents are %+v", parents)
	}
	route.Spec.ParentRefs = nil
	if diff := cmp.Diff([]gwv1.RouteParentStatus{theirs}, write()); diff != "" {
		t.Errorf("once it has left (-want +got):\n%s", diff)
	}
}
