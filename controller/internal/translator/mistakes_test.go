package translator_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// after translates documents beside the generated ingress of an earlier translation.
func after(t *testing.T, before outcome, documents ...string) outcome {
	t.Helper()
	objects := append(read(t, documents...), before.Generated)
	nodes := translator.Translate(objects, translator.Options{}).Nodes
	if len(nodes) != 1 || nodes[0].Name.Name != before.Generated.Name {
		t.Fatalf("the nodes are %+v", nodes)
	}
	got := only(t, objects)
	got.Generated = nodes[0].Wanted
	return got
}

func TestOnlyAnotherControllersClassTakesTheGeneratedIngressOfAnIngress(t *testing.T) {
	t.Parallel()
	const kept, isDefault = "web 403; suspended", `ingressclass.kubernetes.io/is-default-class: "true"`
	nginx := strings.Replace(class("nginx", "k8s.io/ingress-nginx", isDefault), "kind: Tailnet", "kind: Other", 1)
	site := rules(whole(web))
	before := only(t, read(t, tailnet("corp"), ourClass, backends, ours(staff, site)))
	for name, c := range map[string]struct{ classes, source, generated, said string }{
		"moved":               {nginx, ingress("site", "", "ingressClassName: nginx, "+site), "", ""},
		"moved by annotation": {nginx, ingress("site", "kubernetes.io/ingress.class: nginx", site), "", ""},
		"a mistyped class": {
			ourClass, ingress("site", "", "ingressClassName: our, "+site), kept, "NotClaimed: keeps its node",
		},
		"a forgotten class": {ourClass + nginx, ingress("site", "", site), kept, "NotClaimed: no class"},
		"a deleted class":   {"", ours(staff, site), kept, "NotClaimed: no IngressClass"},
		"a mistyped controller": {
			class("ours", "tsunro.io/ingress", ""), ours(staff, site), kept, "InvalidClass: spec.controller",
		},
		"no parameters": {
			strings.Replace(ourClass, "kind: Tailnet", "kind: Tailnets", 1),
			ours(staff, site),
			kept,
			"InvalidClass: spec.parameters",
		},
		"a mistyped Tailnet": {
			strings.Replace(ourClass, "name: corp", "name: crop", 1), ours(staff, site), kept, "NoTailnet: crop",
		},
		"a mistyped host": {
			ourClass,
			ours(staff, rules(whole("web.shop.example"))),
			"web -; suspended",
			"HostOutsideTemplates: keeps its node",
		},
		"a pattern": {
			ourClass,
			ours(staff, rules(rule(web, "Prefix /a* app:80"))),
			"web 404, regex (?i)/a 500",
			"NotExpressible: pattern",
		},
		"another name": {
			ourClass, ours(staff+", tsunaro.io/name: other", site), "web app:80", "InvalidAnnotation: keeps its name",
		},
		"a malformed name": {
			ourClass, ours(staff+", tsunaro.io/name: A.b", site), "web app:80", "InvalidAnnotation: keeps its name",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := after(t, before, tailnet("corp"), backends, c.classes, c.source)
			expect(t, got, c.generated, c.said)
			if got.Generated != nil {
				expect(t, after(t, got, tailnet("corp"), backends, ourClass, ours(staff, site)), "web app:80", "")
			}
		})
	}
}

func TestOnlyLeavingOurClassTakesTheGeneratedIngressOfAService(t *testing.T) {
	t.Parallel()
	const kept = tcpSketch + "; suspended"
	before := only(t, read(t, tailnet("corp"), service(staff, balanced+tcpPort)))
	for name, c := range map[string]struct{ annotations, spec, generated, said string }{
		"unpublished":        {"", tcpPort, "", ""},
		"moved":              {"", "type: LoadBalancer, loadBalancerClass: example.com/lb, " + tcpPort, "", ""},
		"a forgotten type":   {staff, tcpPort, kept, "NotClaimed: keeps its node"},
		"no allow-from":      {"", balanced + tcpPort, kept, "InvalidAnnotation: allow-from"},
		"a mistyped Tailnet": {staff + ", tsunaro.io/tailnet: crop", balanced + tcpPort, kept, "NoTailnet: crop"},
		"source ranges": {
			staff, balanced + "loadBalancerSourceRanges: [10.0.0.0/8], " + tcpPort, kept, "NotExpressible: ranges",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := after(t, before, tailnet("corp"), service(c.annotations, c.spec))
			expect(t, got, c.generated, c.said)
			if got.Generated != nil && got.Generated.Spec.TailnetRef.Name != "corp" {
				t.Errorf("it moved to %s", got.Generated.Spec.TailnetRef.Name)
			}
		})
	}
}

func TestAMalformedSettingThatGuardsNothingIsLeftOutAndCostsNoNodeOrName(t *testing.T) {
	t.Parallel()
	const good = staff + `, tsunaro.io/replicas: "2", tsunaro.io/hostname: node, tsunaro.io/alias: "true"`
	site := rules(whole(web))
	before := only(t, slices.Concat(surroundings(t), read(t, ours(good, site))))
	for key, annotations := range map[string]string{
		"request-timeout":         good + `, tsunaro.io/request-timeout: "30"`,
		"backend-request-timeout": good + `, tsunaro.io/backend-request-timeout: ""`,
		"redirect-http":           good + `, tsunaro.io/redirect-http: si`,
		"backend-protocol":        good + `, tsunaro.io/backend-protocol: h3`,
		"replicas":                strings.Replace(good, `"2"`, `"22"`, 1),
		"hostname":                strings.Replace(good, "node", "No_de", 1),
		"alias":                   strings.Replace(good, "true", "ture", 1),
	} {
		t.Run(key, func(t *testing.T) {
			got := after(t, before, tailnet("corp"), ourClass, backends, ours(annotations, site))
			expect(t, got, "web app:80; web.ts app:80", "InvalidAnnotation: "+key+" is left out")
			if diff := cmp.Diff(before.Generated.Spec, got.Generated.Spec); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestABadHostKeepsItsNameAndCostsNoOther(t *testing.T) {
	t.Parallel()
	const api, restricted = "api.ts.example", staff + ", tsunaro.io/allow-from.api: ada@"
	edit := func(before outcome, annotations string, others ...string) outcome {
		return after(t, before, tailnet("corp"), ourClass, backends,
			ours(annotations, rules(append(others, whole(web))...)))
	}
	first := only(t, slices.Concat(surroundings(t), read(t, ours(restricted, rules(whole(web), whole(api))))))
	expect(t, edit(first, restricted, rule(api, "Prefix / app:443")), "api 500; api.ts 500; web app:80",
		"NotExpressible: TLS")

	mistyped := first
	for range 2 {
		mistyped = edit(mistyped, restricted, whole("api.ts.exmaple"))
		expect(t, mistyped, "api -; api.ts -; web app:80", "HostOutsideTemplates: api.ts.exmaple")
	}
	expect(t, edit(mistyped, staff), "web app:80", "")

	// A host that was outside all along is no reason to keep one that is removed.
	shared := edit(first, staff, whole(api), whole("www.example.org"))
	expect(t, edit(shared, staff, whole("www.example.org")), "web app:80", "HostOutsideTemplates: www.example.org")
}

func TestARestoredGeneratedIngressGetsItsOwnerBackEvenIfItIsSuspended(t *testing.T) {
	t.Parallel()
	objects := read(t, ours(staff, rules(whole(web))))
	generated := only(t, slices.Concat(surroundings(t), objects)).Generated
	objects[0].SetUID("restored")
	got := only(t, append(objects, generated))
	if owners := got.Generated.OwnerReferences; len(owners) != 1 || owners[0].UID != "restored" ||
		!got.Generated.Spec.Suspend {
		t.Errorf("the generated ingress is %+v", got.Generated)
	}
}

func TestATypoInThePrefixOfTheTagKeepsTheNode(t *testing.T) {
	t.Parallel()
	before := only(t,
		slices.Concat(surroundings(t), read(t, ours(staff+", tsunaro.io/tag: tag:own", rules(whole(web))))))
	got := after(t, before, tailnet("corp"), ourClass, backends,
		ours(staff+", tsuanro.io/tag: tag:own", rules(whole(web))))
	if !got.Generated.Suspended() || got.Generated.Spec.Tag != "tag:own" {
		t.Errorf("the spec is %+v", got.Generated.Spec)
	}
}

func TestAProtocolOfOursThatSaysTLSGetsNoPlaintext(t *testing.T) {
	t.Parallel()
	got := only(t,
		slices.Concat(surroundings(t), read(t, ours(staff+", tsunaro.io/backend-protocol: HTTPS", rules(whole(web))))))
	expect(t, got, "web 500", "NotExpressible: seems to speak TLS")
}
