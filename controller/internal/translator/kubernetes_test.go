package translator_test

import (
	"slices"
	"testing"
)

const publishedAPI = `
--- {apiVersion: v1, kind: ConfigMap, metadata: {name: tailmoor-kubernetes-api, namespace: tailnet-system}}
--- {apiVersion: tsunaro.io/v1alpha1, kind: TailnetIngress, metadata: {name: kubernetes-api, namespace: tailnet-system},
  spec: {tailnetRef: {name: corp}, allowFrom: ["group:admins"],
  exposes: [{name: api, mode: http, port: 443, kubernetesAPI: true, hosts: [api.all.example]}]}}
`

func TestNoIngressGetsARouteOnTheNodeOfTheKubernetesAPI(t *testing.T) {
	t.Parallel()
	onItsHost := rule("api.all.example", "Prefix /apis app:80")
	for name, source := range map[string]string{
		"a tenant on its shared host":    named("site", staff, onItsHost),
		"a tenant with its name":         named("kubernetes-api", staff, onItsHost),
		"its own namespace on that host": named("tailnet-system/site", staff, onItsHost),
		"its own namespace by its name":  named("tailnet-system/kubernetes-api", staff, onItsHost),
	} {
		_, planned := planOf(slices.Concat(surroundings(t), read(t, publishedAPI, source)))
		e := envelopeOf(t, planned, "tailnet-system", "kubernetes-api")
		if len(e.Routes) != 1 || len(e.Backends) != 1 || e.Backends[0].Kubernetes == nil {
			t.Errorf("with %s, the node has %+v", name, e.Routes)
		}
		for ref, in := range planned {
			if ref.Name != "kubernetes-api" || ref.Namespace != "tailnet-system" {
				if slices.Contains(in.Names, "api.all.example") {
					t.Errorf("with %s, %s has the host too", name, ref)
				}
			}
		}
	}
}
