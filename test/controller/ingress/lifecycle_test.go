package ingress_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/test/controller/fixture"
)

func TestSmoke(t *testing.T) {
	w := fixture.NewWorld(t, fixture.WorldOptions{})
	w.TLSSecret("tls")
	web := w.Declare(w.Ingress("web"), `{allowFrom: ["group:staff"], tls: {secretName: tls}, exposes: [{name: web, port: 443, mode: http, backend: {service: web, port: 80}}]}`)
	w.Ready(web)
	w.Patch(web, `{exposes: [{name: web, port: 443, mode: http, timeouts: {request: 1s}, backend: {service: web, port: 80}}]}`)
	w.Ready(web)
	eg := w.Declare(w.Egress("out"), `{consumerNamespaces: [a], targets: [{name: $W-db, address: 10.20.0.5, port: 5432, aliases: [db.example.com]}]}`)
	w.Condition(eg, "Ready=False/NotAdvertised")
	w.Polls(2)
	t.Log(w.ConfigMapEntry("$W-hosts", "hosts"), w.LivePolicy().Text())
	w.Delete(web)
	w.Delete(eg)
	w.Delete(w.Tailnet())
	w.Gone(web)
	w.Gone(w.Tailnet())
	t.Log(w.Nodes(), w.Keys())
	for _, x := range w.Writes() {
		t.Log(x)
	}
	t.Log(w.Headscale.Calls())
	t.Log(w.Log())
}
