package plan_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestTheCommonNameIsTheFirstNameThatFits(t *testing.T) {
	const rest = ".shop.ts.example.com"
	fits := strings.Repeat("b", 64-len(rest))
	tooLong := strings.Repeat("a", 65-len(rest))
	for name, c := range map[string]struct{ exposes, want string }{
		"one name":           {exposes(web("web")), "web" + rest},
		"the first too long": {exposes(web("a", "dnsLabel: "+tooLong), web("b", "dnsLabel: "+fits)), fits + rest},
		"all too long":       {exposes(web("a", "dnsLabel: "+tooLong)), ""},
	} {
		t.Run(name, func(t *testing.T) {
			in := load(t, tailnet(), ingress("shop/web", c.exposes)).plan().Ingresses[0]
			got, set, _ := unstructured.NestedString(in.Issuance.Object, "spec", "commonName")
			equal(t, "commonName", got, c.want)
			equal(t, "whether it is set", set, c.want != "")
		})
	}
}

func TestAnExternalIssuerIsNotMistakenForCertManagersOwn(t *testing.T) {
	issuedBy := func(issuer string) *plan.Ingress {
		object := ingress("shop/web", exposes(web("web")), "tls: {issuerRef: "+issuer+"}")
		return load(t, tailnet(), object).plan().Ingresses[0]
	}
	own := issuedBy("{name: ca}")
	external := issuedBy("{name: ca, group: example.com}")
	asked, _, _ := unstructured.NestedStringMap(external.Issuance.Object, "spec", "issuerRef")
	equal(t, "issuerRef", asked, map[string]string{"name": "ca", "kind": "Issuer", "group": "example.com"})
	equal(t, "the sources", list(own.Markers.TLSSource, external.Markers.TLSSource),
		list("Issuer/ca", "Issuer.example.com/ca"))
}
