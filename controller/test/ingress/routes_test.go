package ingress_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
)

func routedShop(adminSources string) string {
	return `{allowFrom: ["group:staff", "group:admins"], tls: {secretName: tls}, redirectHTTP: true, exposes: [
  {name: web, port: 443, mode: http, allowFrom: [` + adminSources + `], backend: {service: web, port: 80}, routes: [
    {path: /api, pathType: Prefix, backend: {service: api, port: 443, protocol: http2,
      tls: {serverName: api.internal, caConfigMapRef: {name: ca, key: pem}}}}]},
  {name: quic, port: 443, protocol: UDP, backend: {service: web, port: 443}}]}`
}

func TestARoutesBackendIsLookedAfterLikeTheExposesOwn(t *testing.T) {
	t.Parallel()
	w := fixture.NewWorld(t, fixture.WorldOptions{})
	w.TLSSecret("tls")
	shop := w.Declare(w.Ingress("shop"), routedShop(`"group:admins"`))
	w.Condition(shop, "Ready=False/BackendCAInvalid")
	w.SetConfigMap(w.Name, "ca", "pem", string(w.CA.PEM()))
	w.Ready(shop)

	next := pki.NewCA("next").PEM()
	w.Node.EditStatus(shop, func(status *envelope.Status) {
		for i, backend := range status.Backends {
			if backend.CABundle != nil && backend.CABundle.Digest == envelope.Digest(next) {
				status.Backends[i].Probe = envelope.ProbeTLSFailed
				status.Backends[i].Message = "signed by another CA"
			}
		}
	})
	w.SetConfigMap(w.Name, "ca", "pem", string(next))
	w.Says(shop, "Ready=False/BackendTLSFailed", "the backend api."+w.Name+":443 of the expose web",
		"signed by another CA")
	w.Node.EditStatus(shop, nil)

	w.Declare(shop, routedShop(`"group:staff"`))
	w.Ready(shop)
	if starts := w.Node.Starts(shop); len(starts) != 1 {
		t.Errorf("%d Pods were made; neither a new CA nor who may use a host restarts the agent", len(starts))
	}
}
