package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

func with(entry, fields string) string { return "{" + fields + ", " + entry[1:] }

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAFieldAtItsDefaultChangesNothing(t *testing.T) {
	absent := load(t, tailnet(), ingress("shop/web", exposes(web("a"), l4("db", 5432))), egress("out")).plan()
	spelt := load(t, tailnet(), ingress("shop/web", "redirectHTTP: false", exposes(
		web("a", "protocol: TCP", "routes: []", "identityHeaders: false",
			"backend: {service: app, port: 8080, protocol: http1}"),
		with(l4("db", 5432), "protocol: TCP, proxyProtocol: false"),
	)), egress("out", targets(with(target("out", "10.9.0.1"), "protocol: TCP")))).plan()
	equal(t, "objects", asJSON(t, spelt.Objects()), asJSON(t, absent.Objects()))
}

func TestEachProtocolFieldTakesVersion6AndRetiresTheAgent(t *testing.T) {
	const to = "backend: {service: b, port: 1}"
	seen := map[string]string{}
	for _, fields := range [][]string{
		{"redirectHTTP: true", exposes(web("a"))},
		{exposes(web("a", "identityHeaders: true"))},
		{exposes(web("a", "allowFrom: [group:staff]"))},
		{exposes(web("a", "backend: {service: app, port: 8080, protocol: http2}"))},
		{exposes(web("a", "routes: [{path: /a, "+to+"}]"))},
		{exposes(web("a", "routes: [{path: /b, "+to+"}]"))},
		{exposes(web("a", "routes: [{path: /a, pathType: Exact, "+to+"}]"))},
		{exposes(web("a", "routes: [{path: /a, backend: {service: app, port: 8080}}]"))},
		{exposes(web("a", "routes: [{path: /a, "+tlsBackend+"}]"))},
		{exposes(web("a", "routes: [{path: /a, backend: {service: b, port: 1, protocol: http2}}]"))},
		{exposes(web("a"), with(l4("b", 1), "protocol: UDP"))},
		{exposes(web("a"), with(l4("b", 1), "proxyProtocol: true"))},
	} {
		got := markers(t, tailnet(), fields...)
		if got.ConfigProtocol != "http-v6" || seen[got.HTTPConfig] != "" {
			t.Errorf("%s has the markers %+v, like %q", fields, got, seen[got.HTTPConfig])
		}
		seen[got.HTTPConfig] = fmt.Sprint(fields)
	}
	for _, fields := range [][]string{{exposes(web("a"))}, {exposes(web("a"), l4("b", 1))}} {
		equal(t, "what shares a digest with "+fields[0], seen[markers(t, tailnet(), fields...).HTTPConfig], "")
	}
	for _, field := range list("protocol: UDP", "proxyProtocol: true") {
		equal(t, field, markers(t, tailnet(), exposes(with(l4("a", 1), field))),
			envelope.Markers{ConfigProtocol: "l4-v6"})
	}
}

// The digest is on running Pods: correct the code, never the value.
func TestVersion6IsFrozenAndIgnoresWhoIsAllowedAndTheOrderOfRoutes(t *testing.T) {
	a := "{path: /a, pathType: Exact, " + tlsBackend + "}"
	b := "{path: /b, backend: {service: b, port: 1, protocol: http2}}"
	workload := func(from string, routes ...string) *plan.Workload {
		return load(t, tailnet(), ingress("shop/web", "redirectHTTP: true", exposes(
			web("a", "identityHeaders: true", "allowFrom: ["+from+"]", "routes: ["+strings.Join(routes, ", ")+"]"),
			with(l4("u", 443), "protocol: UDP"), with(l4("p", 25), "proxyProtocol: true"),
		))).unguarded().plan().Ingresses[0].Workload()
	}
	first := workload("group:staff", a, b)
	equal(t, "workload", asJSON(t, workload("group:admins, tag:ci", b, a)), asJSON(t, first))
	equal(t, "digest", first.Envelope.Markers.HTTPConfig,
		"24075804fd09412d56774d134496b6253573efcf05ce87f7b084a83e9a42d143")
}

func TestRoutesGetTheirOwnBackendsAndBundles(t *testing.T) {
	other := "backend: {service: b, namespace: far, port: 1, protocol: http2, tls: {serverName: b.internal, " +
		"caConfigMapRef: {name: other, key: pem}}}"
	in := load(t, tailnet(), ingress("shop/web", exposes(web("a", tlsBackend,
		"routes: [{path: /z, pathType: Exact, "+other+
			"}, {path: /m, backend: {service: m, port: 2}}]")))).plan().Ingresses[0]
	equal(t, "the plain one", in.Backend("a/prefix/m").Backend,
		envelope.Backend{Name: "a/prefix/m", Address: "m.shop.svc.cluster.local.:2"})
	equal(t, "the secure one", in.Backend("a/exact/z").Backend, envelope.Backend{
		Name:    "a/exact/z",
		Address: "b.far.svc.cluster.local.:1",
		HTTP2:   true,
		TLS:     &envelope.BackendTLS{ServerName: "b.internal", CAFile: "/etc/tailmoor/backend-ca/a.1.pem"},
	})
	equal(t, "bundles", []v1alpha1.KeyRef{in.Backend("a").CA.KeyRef, in.Backend("a/exact/z").CA.KeyRef},
		[]v1alpha1.KeyRef{{Name: "ca", Key: "ca.crt"}, {Name: "other", Key: "pem"}})
	mentions(t, asJSON(t, in.Workload().Deployment), `"name":"other","items":[{"key":"pem","path":"a.1.pem"}]`)
}

func TestTheGrantHasEachPortUnderItsProtocol(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web", "redirectHTTP: true",
		exposes(web("a"), with(l4("u", 443), "protocol: UDP"), with(l4("v", 53), "protocol: UDP"))))
	equal(t, "entries", entries(w.plan(), v1alpha1.KindTailnetIngress),
		list("[group:staff] -> [tag:ingress-web] [tcp:80 tcp:443 udp:53 udp:443]"))
	in := w.see(t,
		`{"grants": [{"src": ["group:staff"], "dst": ["tag:ingress-web"], "ip": ["tcp:*"]}]}`).plan().Ingresses[0]
	equal(t, "with TCP alone", condition(in.Part, v1alpha1.ConditionPolicyGranted), "False/PolicyPending")
}

// openToAll reports whether a NetworkPolicy lets any sender reach a UDP port.
func openToAll(w *plan.Workload, port int32) bool {
	for _, object := range w.Support {
		network, ok := object.(*networkingv1.NetworkPolicy)
		if !ok {
			continue
		}
		for _, rule := range network.Spec.Ingress {
			for _, p := range rule.Ports {
				if len(rule.From) == 0 && *p.Protocol == corev1.ProtocolUDP &&
					(p.Port == nil || p.Port.IntVal == port ||
						p.EndPort != nil && p.Port.IntVal < port && port <= *p.EndPort) {
					return true
				}
			}
		}
	}
	return false
}

func TestAUDPTargetIsForConsumersAlone(t *testing.T) {
	out := egress("out", targets(with(target("stats", "10.9.0.1"), "protocol: UDP")))
	w := load(t, tailnet(), out)
	r := w.plan()
	eg := r.Egresses[0]
	listen := r.Egresses[0].Targets[0].ListenPort
	equal(t, "Service", asJSON(t, eg.Targets[0].Service.Spec.Ports),
		fmt.Sprintf(`[{"name":"udp","protocol":"UDP","port":5432,"targetPort":%d}]`, listen))
	equal(t, "envelope", eg.Workload().Envelope.Egress.Targets[0].UDP, true)
	mentions(t, asJSON(t, eg.Workload().Support),
		fmt.Sprintf(`"ports":[{"protocol":"UDP","port":%d}],"from":[{"namespaceSelector"`, listen))
	equal(t, "open to all: the target, WireGuard", []bool{
		openToAll(eg.Workload(), listen), openToAll(eg.Workload(), 40000),
	}, []bool{false, true})
	mentions(t, strings.Join(entries(r, v1alpha1.KindTailnetEgress), " "), "[10.9.0.1] [udp:5432]")

	w.see(t, `{"grants": [{"src": ["tag:egress-out"], "dst": ["10.9.0.1"], "ip": ["tcp:5432"]}]}`,
		node(1, "router", "+=10.9.0.0/24"))
	problem := w.plan().Egresses[0].Targets[0].Problem
	mentions(t, problem.Reason+problem.Message, v1alpha1.ReasonNoGrant, `"udp:5432"`)
	equal(t, "for a name",
		w.Headscale.DiagnoseTarget("tag:egress-out", w.Egresses[0].Spec.Targets[0], addrs("10.9.0.1")[0]), problem)

	eg = load(t, tailnet(fmt.Sprintf("proxy: {wireguardPort: %d}", listen)), out).plan().Egresses[0]
	equal(t, "open to all, where WireGuard took the target's port", []bool{
		openToAll(eg.Workload(), eg.Targets[0].ListenPort), openToAll(eg.Workload(), listen),
	}, []bool{false, true})
}

func TestAFixedWireGuardPortReachesEveryAgentAndRetiresNone(t *testing.T) {
	fixed := tailnet("proxy: {wireguardPort: 41641}")
	r := load(t, fixed, ingress("shop/web"), egress("out", `consumerNamespaces: ["*"]`),
		router("gw")).unguarded().plan()
	for ref, e := range r.Envelopes() {
		equal(t, ref.String(), fmt.Sprint(e.Version, e.Node.Port), "6 41641")
	}
	equal(t, "container ports",
		strings.Count(asJSON(t, r.Objects()), `{"name":"wireguard","containerPort":41641,"protocol":"UDP"}`), 3)
	equal(t, "markers", markers(t, fixed, exposes(web("a"))), markers(t, tailnet(), exposes(web("a"))))
}

// usable reports whether the user with that id is in the own list of the first ingress's expose.
func usable(r *plan.Result, user uint64, expose string) bool {
	access := r.Ingresses[0].Access
	return slices.ContainsFunc(access.Callers, func(set envelope.Callers) bool {
		return slices.Contains(access.Routes[expose].RestrictedTo, set.Name) && slices.Contains(set.Users, user)
	})
}

func TestAHostsOwnSources(t *testing.T) {
	for from, want := range map[string]struct {
		reason string
		admins bool
	}{
		"group:admins":             {"Accepted", true},
		"group:admins, ann@":       {v1alpha1.ReasonPolicyDenied, true},
		"group:admins, group:typo": {v1alpha1.ReasonSourceGroupUnknown, true},
		"'*'":                      {v1alpha1.ReasonPolicyDenied, false},
		"tag:cd":                   {v1alpha1.ReasonSourceTagUnknown, false},
	} {
		t.Run(from, func(t *testing.T) {
			w := load(t, tailnet(), ingress("shop/web", holds("tag: tag:ingress-web"),
				exposes(web("a"), web("b", "dnsLabel: b", "allowFrom: ["+from+"]"))))
			r := w.synced().withUsers().plan()
			in := r.Ingresses[0]
			equal(t, "reason", reasons(r), list(want.reason))
			if want.reason != "Accepted" {
				mentions(t, in.PolicyProblem.Message, "spec.exposes[1].allowFrom")
			}
			equal(t, "restricted", []bool{
				in.Workload().Envelope.Routes[0].Restricted, in.Workload().Envelope.Routes[1].Restricted,
			}, []bool{false, true})
			equal(t, "admins, staff", []bool{usable(r, 1, "b"), usable(r, 2, "b")}, []bool{want.admins, false})
			equal(t, "the port is open to the host's sources", admits(r, "root@", "tag:ingress-web", 443), false)
		})
	}
}

func TestAHostsOwnListNeedsNothingOfAHandKeptPolicy(t *testing.T) {
	const port = `{"src": ["group:staff"], "dst": ["tag:ingress-web"], "ip": ["tcp:443"]}`
	w := load(t, tailnet(policyOff), ingress("shop/web", exposes(web("a", "allowFrom: [group:admins]"))))
	for live, want := range map[string]string{
		`{"grants": []}`:             "False/NoGrant the live policy lacks this entry in grants: " + port,
		`{"grants": [` + port + `]}`: "True/Granted",
		`{}`:                         "True/Granted",
	} {
		part := w.see(t, live).plan().Ingresses[0].Part
		mentions(t, condition(part, v1alpha1.ConditionPolicyGranted)+" "+message(part, v1alpha1.ConditionPolicyGranted),
			want)
	}
}
