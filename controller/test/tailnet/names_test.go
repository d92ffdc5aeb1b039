package tailnet_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

const zone = fixture.Zone

func (w world) hosts() string { return w.ConfigMapEntry("$W-hosts", "hosts") }

// hostsHave waits until the hosts file has just these names, and returns their addresses.
func (w world) hostsHave(names ...string) (addresses []string) {
	w.T.Helper()
	w.Eventually("the hosts file has the names", func() error {
		want, got := map[string]bool{}, map[string]bool{}
		byName := map[string]string{}
		for line := range strings.Lines(w.hosts()) {
			fields := strings.Fields(line)
			got[fields[1]] = true
			byName[fields[1]] = fields[0]
		}
		addresses = nil
		for _, name := range names {
			want[w.expand(name)] = true
			addresses = append(addresses, byName[w.expand(name)])
		}
		return differs(want, got)
	})
	return addresses
}

// shop declares an HTTP ingress with the names shop.$W.<zone> and shop.<zone>.
func (w world) shop() plan.Ref {
	w.T.Helper()
	w.TLSSecret("tls")
	return w.Declare(w.Ingress("shop"), `{allowFrom: ["group:staff"], tls: {secretName: tls},
		exposes: [{name: web, port: 443, mode: http, alias: true, backend: {service: web, port: 80}}]}`)
}

func (w world) tailnetIPv4(ref plan.Ref) string {
	var object v1alpha1.TailnetIngress
	w.Get(ref.Namespace, ref.Name, &object)
	return object.Status.TailnetIPs[0]
}

func TestTheHostsFileHasIngressNamesAndEgressAliases(t *testing.T) {
	w := start(t, options{})
	shop := w.shop()
	w.egress("out", `{name: $W-db, address: 10.20.0.5, port: 5432, aliases: [db.corp.example, sql.corp.example]}`)
	w.Ready(shop)
	got := w.hostsHave("shop.$W."+zone, "shop."+zone, "db.corp.example", "sql.corp.example")
	node := w.tailnetIPv4(shop)
	service := w.service("$W-db").Spec.ClusterIP
	equal(w, "the addresses", []string{node, node, service, service}, got)

	want := w.hosts()
	w.deleteConfigMap("$W-hosts")
	w.Until("it is back", func() bool { return w.hosts() == want })

	w.Patch(w.Tailnet(), `{dns: {hostsConfigMap: $W-moved}}`)
	w.Until("it has moved", func() bool {
		return w.ConfigMapEntry("$W-moved", "hosts") == want && !w.hasConfigMap("$W-hosts")
	})
	w.Patch(w.Tailnet(), `{dns: {hostsConfigMap: null}}`)
	w.Until("it is removed", func() bool { return !w.hasConfigMap("$W-moved") })
}

func TestANameHasOneHolderAcrossIngressesAndEgresses(t *testing.T) {
	w := start(t, options{})
	const claim = `{name: $W-db, address: 10.20.0.5, port: 5432, aliases: [shop.` + zone + `]}`
	first := w.egress("first", claim)
	w.Condition(first, "Registered=True")
	shop := w.shop()
	w.Says(shop, "Ready=False/DNSNameConflict", first.String())
	equal(w, "the address", []string{w.service("$W-db").Spec.ClusterIP}, w.hostsHave("shop."+zone))

	w.Delete(first)
	w.Ready(shop)
	second := w.egress("second", claim)
	w.Says(second, "Ready=False/DNSNameConflict", shop.String())
	equal(w, "the loser's children", 0, w.children(second))
	equal(w, "the address", w.tailnetIPv4(shop), w.hostsHave("shop."+zone, "shop.$W."+zone)[0])
}

func TestAConfigMapOfSomeoneElseIsLeftAlone(t *testing.T) {
	w := start(t, options{})
	w.SetConfigMap(fixture.Namespace, w.Name+"-theirs", "hosts", "192.0.2.1 mine\n")
	w.Patch(w.Tailnet(), `{dns: {hostsConfigMap: $W-theirs}}`)
	w.Says(w.Tailnet(), "ConfigMapsWritten=False/WriteFailed", "$W-theirs", "left alone")
	w.Ready(w.publish("web"))
	w.Patch(w.Tailnet(), `{dns: {hostsConfigMap: null}}`)
	w.has("ConfigMapsWritten=True")
	equal(w, "its content", "192.0.2.1 mine\n", w.ConfigMapEntry("$W-theirs", "hosts"))
}
