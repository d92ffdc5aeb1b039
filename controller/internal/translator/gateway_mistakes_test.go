package translator_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// unusable returns a TLS Secret without its key.
func unusable(secret string) string { return strings.Replace(secret, "tls.key", "tls.kye", 1) }

func TestAListenerSetTakesNoRequestsForAnothersName(t *testing.T) {
	t.Parallel()
	for held, listened := range map[string]string{
		web: web, "www.own.example": "*.own.example", "www.all.example": "www.all.example",
	} {
		gateway := sharedGateway(staff, openListener)
		route := httpRoute("shop/web", "", held, toApp)
		set := listenerSet("bank/own", fmt.Sprintf("{name: http, port: 80, protocol: HTTP, hostname: %q}", listened))
		share(t, gateway, route).next(t, gateway, route, set).
			expect(t, map[string]string{"bank/own": "UnsupportedValue"}, "shop "+held+" app.shop:80")
	}
}

func TestAListenerKeepsItsPortWhileItsCAIsUnusable(t *testing.T) {
	t.Parallel()
	gateway := strings.Replace(sharedGateway(staff, openListener, secureListener), "ClassName: ours,", `ClassName: ours,
		tls: {frontend: {default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}},`, 1)
	share(t, gateway, "\n--- {apiVersion: v1, kind: ConfigMap, metadata: {namespace: infra, name: ca}}\n",
		listenerSet("bank/own", `{name: tcp, port: 443, protocol: TCP}`),
	).expect(t, map[string]string{"infra/shared": "NoValidCACertificate", "bank/own": "ProtocolConflict"})
}

func TestTheGatewaysNamespaceHoldsTheNamesOfItsListenerSets(t *testing.T) {
	t.Parallel()
	onSet := func(name, rule string) string {
		return standard("HTTPRoute", name, "", `parentRefs: [{kind: ListenerSet, namespace: infra, name: more}],
			hostnames: [sso.ts.example], rules: [`+rule+`]`)
	}
	share(t, sharedGateway(staff, secureListener), listenerSet("infra/more", openListener),
		onSet("infra/sso", toApp), onSet("bank/login", onPath("Exact", "/login")),
	).expect(t, map[string]string{"bank/login": "DNSNameConflict"}, "infra sso.ts.example app.infra:80")
}

func TestANameOutlastsAMistake(t *testing.T) {
	t.Parallel()
	gateway := sharedGateway(staff, secureListener, `{name: http, port: 80, protocol: HTTP}`)
	secret := tlsSecret("infra")
	holder := httpRoute("shop/web", "", "www.own.example", toApp)
	rival := httpRoute("bank/old", "", "www.own.example", toApp)
	for _, mistaken := range [][]string{
		{gateway, secret, rival, strings.Replace(holder, "name: shared}", "name: shared, sectionName: htps}", 1)},
		{gateway, unusable(secret), rival, holder},
	} {
		share(t, gateway, secret, holder).next(t, mistaken...).next(t, mistaken...).
			next(t, gateway, secret, rival, holder).
			expect(t, map[string]string{"bank/old": "DNSNameConflict"}, "shop www.own.example app.shop:80")
	}
}

func TestAnIngressIsNotServedInPlaintextWhileHTTPSIsDown(t *testing.T) {
	t.Parallel()
	share(t, sharedGateway(staff, openListener, secureListener), unusable(tlsSecret("infra")), backends, sharedClass,
		named("site", "", whole(web)),
	).expect(t, map[string]string{"infra/shared": "InvalidCertificateRef", "shop/site": "NotExpressible"})
}

func TestAPatternComesBeforeThePrefixThatItLiesUnder(t *testing.T) {
	t.Parallel()
	rules := []string{`{matches: [{path: {value: /v1.0/admin},
		headers: [{type: RegularExpression, name: a, value: "*"}]}]}`}
	for _, pattern := range []string{
		`/v1\.0/admin/.*`, `^/v1\.0/admin/.*/edit$`, `(?i)/v1\.0/admin`, `(/v1\.0/a|/v1\.0/b)`, `^/v1.0/admin/(`,
	} {
		rules = append(rules, onPath("RegularExpression", pattern))
	}
	for _, rule := range rules {
		s := share(t, sharedGateway(staff, openListener),
			httpRoute("shop/public", "", web, onPath("PathPrefix", "/v1.0")),
			httpRoute("shop/ops", admins, web, rule))
		if !s.envelope.Routes[0].Restricted {
			t.Errorf("the public route comes before %s", rule)
		}
	}
}

func TestAMalformedPatternForAHeaderMatchesNothing(t *testing.T) {
	t.Parallel()
	share(t, sharedGateway(staff, openListener), httpRoute("shop/web", "", web,
		`{matches: [{headers: [{type: RegularExpression, name: a, value: "*beta"}]}],
			backendRefs: [{name: app, port: 80}]}`),
	).expect(t, map[string]string{"shop/web": "UnsupportedValue"})
}

func TestAListenerSetWithoutItsGatewayIsNoLongerProgrammed(t *testing.T) {
	t.Parallel()
	objects := read(t, sharedGateway(staff, secureListener), listenerSet("bank/own", openListener))
	set := objects[len(objects)-1].(*gwv1.ListenerSet)
	for _, parent := range []gwv1.ObjectName{"shared", "sharde"} {
		set.Spec.ParentRef.Name = parent
		translator.Translate(objects, translator.Options{}).Statuses[gatewayapi.RefOf(set)].
			Write(set, func(types.NamespacedName) gatewayapi.Node { return gatewayapi.Node{} })
		if meta.IsStatusConditionTrue(set.Status.Conditions, "Programmed") != (parent == "shared") {
			t.Errorf("with the parent %s, the conditions are %v", parent, set.Status.Conditions)
		}
	}
}

func TestAListenerThatHasLostItsPortCostsItsSiblingsNothing(t *testing.T) {
	t.Parallel()
	s := share(t, sharedGateway(staff, openListener), listenerSet("bank/own",
		`{name: tcp, port: 80, protocol: TCP}`, `{name: http, port: 80, protocol: HTTP, hostname: example.org}`))
	if len(s.envelope.Listeners) != 2 || s.reasons["bank/own"] != "ProtocolConflict" {
		t.Errorf("the listeners are %+v, and the reasons %v", s.envelope.Listeners, s.reasons)
	}
}

func TestNoFilterForgesAnIdentityHeader(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"set", "add"} {
		filters := `filters: [{type: RequestHeaderModifier,
			requestHeaderModifier: {` + action + `: [{name: tailscale-user-login, value: admin}]}}]`
		for _, rule := range []string{
			`{backendRefs: [{name: app, port: 80}], ` + filters + `}`,
			`{backendRefs: [{name: app, port: 80, ` + filters + `}]}`,
		} {
			share(t, sharedGateway(staff, openListener), httpRoute("shop/web", "", web, rule)).
				expect(t, map[string]string{"shop/web": "UnsupportedValue"}, "shop "+web+" 500")
		}
	}
}
