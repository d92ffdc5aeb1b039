package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// hugeRoute takes about 60 KiB of an envelope.
func hugeRoute(namespace string, number int) string {
	return httpRoute(fmt.Sprintf("%s/huge-%d", namespace, number), "",
		fmt.Sprintf("huge-%d.%s.ts.example", number, namespace), hugeRules()...)
}

func hugeRules() (rules []string) {
	for i := range 16 {
		rules = append(rules, fmt.Sprintf(`{matches: [{path: {value: /%d}}], backendRefs: [{name: app, port: 80}],
			filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: X-Large, value: %s}]}}]}`,
			i, strings.Repeat("x", 3600)))
	}
	return rules
}

func TestNoTenantOfAGatewayCanFillItsEnvelope(t *testing.T) {
	t.Parallel()
	documents := []string{sharedGateway(staff, openListener)}
	for i := range 20 {
		documents = append(documents, hugeRoute("bank", i))
	}
	s := share(t, append(documents, hugeRoute("shop", 0), httpRoute("other/web", "", "", toApp))...)
	for name, want := range map[string]string{
		"bank/huge-0": "", "bank/huge-19": "NoRoom", "shop/huge-0": "", "other/web": "",
	} {
		if s.reasons[name] != want {
			t.Errorf("%s has the reason %q, want %q", name, s.reasons[name], want)
		}
	}
}

func TestOlderRoutesThatGrowEvictNoNewerOnes(t *testing.T) {
	t.Parallel()
	var small, large, tenants []string
	for i := range 16 {
		small = append(small, httpRoute(fmt.Sprint("infra/huge-", i), "", "", toApp))
		large = append(large, hugeRoute("infra", i))
	}
	for i := range 4 {
		tenants = append(tenants, hugeRoute("shop", i))
	}
	gateway := []string{sharedGateway(staff, openListener)}
	s := share(t, slices.Concat(gateway, small, tenants)...).next(t, slices.Concat(gateway, large, tenants)...)
	if s.reasons["shop/huge-3"] != "" || s.reasons["infra/huge-15"] != "NoRoom" {
		t.Errorf("the reasons are %v", s.reasons)
	}
}

// crowd returns a Gateway with 2,000 routes in 100 namespaces, each with a Service of its own.
func crowd() []string {
	documents := []string{sharedGateway(`tsunaro.io/allow-from: "group:staff, group:admins, tag:ci"`, openListener)}
	for i := range 2000 {
		namespace := fmt.Sprint("team-", i%100)
		documents = append(documents, httpRoute(fmt.Sprintf("%s/app-%d", namespace, i), "",
			fmt.Sprintf("app-%d.%s.ts.example", i, namespace),
			fmt.Sprintf(`{backendRefs: [{name: app-%d, port: 80}]}`, i)),
			fmt.Sprintf("\n--- {apiVersion: v1, kind: Service, metadata: {namespace: %s, name: app-%d}, "+
				"spec: {ports: [{port: 80}]}}\n", namespace, i))
	}
	return documents
}

func TestTwoThousandRoutesFitOnAGateway(t *testing.T) {
	t.Parallel()
	if s := share(t, crowd()...); len(s.envelope.Routes) != 2000 {
		t.Errorf("there are %d routes", len(s.envelope.Routes))
	}
}

func BenchmarkTwoThousandRoutes(b *testing.B) {
	objects := read(b, crowd()...)
	b.Run("translation", func(b *testing.B) {
		for b.Loop() {
			translator.Translate(objects, translator.Options{})
		}
	})
	b.Run("translation and plan", func(b *testing.B) {
		for b.Loop() {
			planOf(objects)
		}
	})
}

func TestARestrictedRouteWithoutRoomClosesTheOtherWaysToItsService(t *testing.T) {
	t.Parallel()
	for _, host := range []string{web, "example.org", "x.all.example", ""} {
		documents := []string{
			sharedGateway(staff, openListener), httpRoute("shop/public", "", host, toApp),
			httpRoute("shop/docs", "", host,
				`{matches: [{path: {value: /docs}}], backendRefs: [{name: docs, port: 80}]}`),
		}
		for i := range 10 {
			documents = append(documents, hugeRoute("shop", i))
		}
		s := share(t, append(documents, httpRoute("shop/ops", admins, host, hugeRules()...))...)
		for _, r := range s.envelope.Routes {
			if (r.Status != 0) != (r.Source.Name == "public") {
				t.Errorf("on %q, the route %s has the status %d", host, r.ID, r.Status)
			}
		}
		if s.reasons["shop/ops"] != "NoRoom" || s.reasons["shop/public"] != "NoRoom" {
			t.Errorf("on %q, the reasons are %v", host, s.reasons)
		}
	}
}

func TestTheCertificatesOfIngressesCountAgainstTheirRoom(t *testing.T) {
	t.Parallel()
	documents := []string{
		sharedGateway(staff, openListener, secureListener), tlsSecret("infra"), tlsSecret("shop"),
		backends, sharedClass,
	}
	for i := range 80 {
		var list []string
		for j := range 50 {
			list = append(list, whole(fmt.Sprintf("preview-%d-%d.own.example", i, j)))
		}
		documents = append(documents,
			ingress(fmt.Sprint("i", i), "", "ingressClassName: ours, tls: [{secretName: tls}], "+rules(list...)))
	}
	if s := share(t, documents...); s.reasons["shop/i0"] != "" || s.reasons["shop/i79"] != "NoRoom" {
		t.Errorf("the reasons are %v", s.reasons)
	}
}

func TestAListenerSetWithTooManyCertificatesBreaksNoOther(t *testing.T) {
	t.Parallel()
	documents := []string{sharedGateway(staff, openListener)}
	var refs, listeners []string
	for i := range 64 {
		name := fmt.Sprint(strings.Repeat("s", 250), i)
		documents = append(documents, strings.Replace(tlsSecret("bank"), "name: tls", "name: "+name, 1))
		refs = append(refs, "{name: "+name+"}")
	}
	for i := range 32 {
		listeners = append(listeners,
			fmt.Sprintf("{name: l%d, port: %d, protocol: HTTPS, tls: {certificateRefs: [%s]}}",
				i, 1000+i, strings.Join(refs, ",")))
	}
	share(t, append(documents, listenerSet("bank/own", listeners...), httpRoute("shop/web", "", web, toApp))...).
		expect(t, map[string]string{"bank/own": "TooManyListeners"}, "shop "+web+" app.shop:80")
}
