package tailnet_test

import (
	"net/netip"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/tailmoor/tailmoor/controller"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// startSound returns a world whose group:staff has a user.
func startSound(t *testing.T, o options) world {
	t.Helper()
	w := start(t, o)
	_, err := w.Headscale.CreateUser(t.Context(), "demo@")
	w.Must(err)
	return w
}

// runRouter starts one whose only route is its DNS address. The stand-in agent knows of no split DNS.
func (w world) runRouter() plan.Ref {
	router := w.Declare(w.Router("gw"), `{suspend: false, hostname: router, routes: {lan: [192.0.2.53/32]},
		dns: {zone: `+zone+`, address: 192.0.2.53, allowFrom: ["group:staff"]}}`)
	w.T.Cleanup(func() { _ = w.Client.Delete(w.T.Context(), &appsv1.StatefulSet{ObjectMeta: w.own(router.Name)}) })
	w.Ready(router)
	return router
}

func (w world) splitDNS(router plan.Ref, granted bool, zones ...string) {
	w.Node.EditStatus(router, func(s *envelope.Status) {
		s.Gateway.DNSGranted = granted
		s.Gateway.SplitDNS = []netip.Addr{netip.MustParseAddr("192.0.2.53")}
		s.Gateway.SplitZones = map[string][]netip.Addr{}
		for _, zone := range zones {
			s.Gateway.SplitZones[zone] = s.Gateway.SplitDNS
		}
	})
}

func TestTheDoctorFindsSplitDNSThatIsNotSet(t *testing.T) {
	w := startSound(t, options{Spec: `{dns: {domains: [{name: example.org, namespaces: ["*"]}]}}`})
	router := w.runRouter()
	// It has no name to answer yet.
	w.diagnosed(nil)

	w.Ready(w.publish("db"))
	w.diagnosed(map[plan.Ref]diagnosis{router: {"DNS/NotConfigured", "{" + zone + ": [192.0.2.53]}"}})
	w.comesToSay("why demo db.$W."+zone, failed, "The first missing link: DNS.", "no split DNS for "+zone)
	w.splitDNS(router, false, zone)
	w.diagnosed(map[plan.Ref]diagnosis{router: {"policy/NoGrant", "Add the grant"}})
	w.splitDNS(router, true, zone)
	w.diagnosed(nil)

	w.Declare(w.Ingress("own"), `{allowFrom: ["group:staff"],
		exposes: [{name: db, port: 5432, hosts: [db.example.org], backend: {service: db, port: 5432}}]}`)
	w.diagnosed(map[plan.Ref]diagnosis{router: {"DNS/NotConfigured", "{example.org: [192.0.2.53]}"}})
	w.splitDNS(router, true, zone, "db.example.org")
	w.diagnosed(nil)
}

func TestTheDoctorFindsANetworkThatNoRuleLetsAnyoneUse(t *testing.T) {
	w := startSound(t, options{})
	router := w.runRouter()
	w.Patch(router, `{routes: {lan: [192.0.2.0/24]}}`)
	w.device("depot", "tag:fabric", "10.20.0.0/24")
	site := w.Declare(w.Site("depot"), `{owner: netops, prefixes: [10.20.0.0/24]}`)
	unused := diagnosis{"policy/RouteUnused", "Add a rule"}
	w.diagnosed(map[plan.Ref]diagnosis{router: unused, site: unused})

	w.SetBase(baseWith(`"acls": [{"action": "accept", "src": ["group:staff"], "dst": ["192.0.2.9:22"]}]`))
	w.diagnosed(map[plan.Ref]diagnosis{site: unused})
	w.Declare(w.Grant("over"),
		`{sources: [demo@], target: {prefixes: [10.20.0.5/32]}, ports: [22], expiresAt: "2020-01-01T00:00:00Z"}`)
	w.diagnosed(nil)
}

func TestTheDoctorFindsAHostThatNobodyCanUse(t *testing.T) {
	w := startSound(t, options{Spec: policyOff})
	policy := func(groups, grants string) {
		w.Must(w.Headscale.SetPolicy(t.Context(), w.expand(`{"groups": {"group:staff": ["demo@"], `+groups+`},
			"tagOwners": {"tag:ingress-$W-wiki": []}, "grants": [`+grants+`]}`)))
	}
	const rule = `{"src": ["group:staff"], "dst": ["tag:ingress-$W-wiki"], "ip": ["443"]}`
	policy(`"group:admins": ["demo@"]`, "")
	wiki := w.publishWiki()
	w.diagnosed(map[plan.Ref]diagnosis{wiki: {"policy/NobodyAdmitted", "PolicyGranted"}})
	policy(`"group:admins": ["demo@"]`, rule)
	w.diagnosed(nil)
	policy(`"group:admins": ["guest@"]`, rule)
	w.diagnosed(map[plan.Ref]diagnosis{wiki: {"spec/NobodyAdmitted", "both lists"}})
	// An empty list keeps a host for grants.
	policy(`"group:admins": []`, rule)
	w.diagnosed(nil)
}

func TestTheDoctorFindsUsersWhomHeadscaleDoesNotKnow(t *testing.T) {
	// Nothing uses group:admins, whose admin@ does not exist either.
	w := start(t, options{})
	w.publish("db")
	w.diagnosed(map[plan.Ref]diagnosis{{Kind: "Group", Name: "group:staff"}: {"policy/UserUnknown", "users list"}})
	_, err := w.Headscale.CreateUser(t.Context(), "demo@")
	w.Must(err)
	w.diagnosed(nil)
	grant := w.Declare(w.Grant("typo"), `{sources: [dmeo@], target: {hosts: [db.$W.`+zone+`]}}`)
	w.diagnosed(map[plan.Ref]diagnosis{grant: {"policy/SourceUnresolved", "Correct the source"}})
}

func TestTheDoctorAsksForNoNameThatAWildcardCertificateCovers(t *testing.T) {
	w := startSound(t, options{Spec: `{dns: {domains: [{name: example.org, namespaces: ["*"]}]}}`})
	w.TLSSecret("zone", "*."+zone)
	w.TLSSecret("org", "*.example.org")
	w.Apply(`
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $W}, spec: {clusterIP: None, ports: [{port: 80}]}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $W},
 spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: $W}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress,
 metadata: {name: shop, namespace: $W, annotations: {tsunaro.io/allow-from: "group:staff"}},
 spec: {ingressClassName: $W, defaultBackend: {service: {name: web, port: {number: 80}}},
  tls: [{hosts: ["*.` + zone + `"], secretName: zone}, {hosts: [listed.example.org], secretName: org}],
  rules: [{host: shop.` + zone + `}, {host: listed.example.org}, {host: unlisted.example.org}]}}`)
	w.Ready(w.Ingress("shop"))
	w.diagnosed(nil)

	partly := w.Declare(w.Ingress("partly"), `{allowFrom: ["group:staff"], tls: {secretName: org}, exposes: [
		{name: web, mode: http, port: 443, hosts: [a.example.org, a.b.example.org, c.d.example.org],
		 backend: {service: web, port: 80}}]}`)
	w.diagnosed(map[plan.Ref]diagnosis{partly: {"certificate/TLSCertificateMismatch", "says it lacks"}})
	text, _ := w.doctor(w.Server.Config(), controller.DoctorOptions{})
	if !strings.Contains(text, "does not cover a.b.example.org, c.d.example.org\n") {
		t.Errorf("it does not name just the names that are not covered:\n%s", text)
	}
}
