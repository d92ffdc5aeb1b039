package ingress_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	live       = "updateStrategy: Live, "
	plainLive  = `exposes: [{name: web, port: 443, mode: http, backend: {service: web, port: 80}}]`
	routedLive = `exposes: [{name: web, port: 443, mode: http, backend: {service: web, port: 80},
  timeouts: {request: 1m}, routes: [{path: /api, backend: {service: api, port: 80}}]}]`
	secureLive = `exposes: [{name: web, port: 443, mode: http, backend: {service: web, port: 443,
  tls: {serverName: web.internal, caConfigMapRef: {name: live-ca, key: ca.crt}}}}]`
)

func TestALiveEditNeedsNeitherARestartNorHeadscale(t *testing.T) {
	w := parallel(t, "")
	w.SetConfigMap(w.Name, "live-ca", "ca.crt", string(w.CA.PEM()))
	web := w.serve("web", live, ownTLS, plainLive)
	w.Must(w.Headscale.Stop())
	w.Condition(w.Tailnet(), "ApiReachable=False")

	w.Patch(web, routedLive)
	w.Until("the agent has the path", func() bool { return len(w.Node.Envelope(web).Routes) == 2 })
	w.Patch(web, secureLive)
	w.Until("the agent has backend TLS", func() bool { return w.Node.Envelope(web).Backends[0].TLS != nil })
	w.Must(w.Headscale.Resume(t.Context()))
	w.TLSSecret("other")
	w.Patch(web, "tls: {secretName: other}")
	w.Ready(web)
	w.started(web, 1)
	files := read(w, web.FilesSecretName(), &corev1.Secret{})
	equal(w, "the files: a chain, a key and a CA", len(files.Data), 3)
}

func TestOnlyTheReplicaThatDoesNotReportBackendTLSIsReplaced(t *testing.T) {
	w := parallel(t, "")
	w.SetConfigMap(w.Name, "live-ca", "ca.crt", string(w.CA.PEM()))
	web := w.serve("web", live, "replicas: 2, ", ownTLS, plainLive)
	second := web.Nth(2)
	var stuck atomic.Pointer[envelope.FileStatus]
	w.Node.EditStatus(second, func(status *envelope.Status) {
		stuck.CompareAndSwap(nil, new(status.Envelope))
		if len(w.Node.Starts(second)) == 1 {
			status.Envelope = *stuck.Load()
		}
	})
	w.Until("the replica is stuck", func() bool { return stuck.Load() != nil })

	w.Patch(web, secureLive)
	w.Until("the replica is replaced", func() bool { return len(w.Node.Starts(second)) == 2 })
	w.Ready(web)
	equal(w, "the Pods of the other", len(w.Node.Starts(web)), 1)
}

// applyPath applies an Ingress that leads one path of a host to the Service app of its namespace.
func (w world) applyPath(namespace, name, sources, host, path string) {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {name: %s, namespace: %s, annotations: {tsunaro.io/allow-from: %q}},
  spec: {ingressClassName: $W, tls: [{secretName: tls}], rules: [{host: %s, http: {paths: [
    {path: %s, pathType: Prefix, backend: {service: {name: app, port: {name: http}}}}]}}]}}`,
		name, namespace, sources, host, path))
}

// routes waits until an agent has just these paths with a backend, each followed by who may use it.
func (w world) routes(node plan.Ref, want ...string) {
	w.T.Helper()
	w.Eventually("the routes", func() error {
		var got []string
		if e := w.Node.Envelope(node); e != nil {
			for _, route := range e.Routes {
				if len(route.Backends) > 0 {
					got = append(got, route.Match.Path+" "+strings.Join(route.Access.Allow, ","))
				}
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("they are %q, want %q", got, want)
		}
		return nil
	})
}

func TestANodeOutlastsTheIngressThatItWasMadeFor(t *testing.T) {
	w := parallel(t, "")
	node := w.published()
	before := w.status(node)
	w.applyPath(w.Name, "admin", "group:admins", ownHost, "/app/admin")
	w.routes(node, "/app/admin group:admins", "/app group:staff")
	w.Until("the second Ingress lists the node", func() bool {
		listed := read(w, "admin", &networkingv1.Ingress{}).Status.LoadBalancer.Ingress
		return len(listed) > 0 && listed[0].IP == before.TailnetIPs[0]
	})

	w.remove(&networkingv1.Ingress{ObjectMeta: w.meta("web")})
	w.routes(node, "/app/admin group:admins")
	w.suspension(node, false, before)
	w.started(node, 1)
	w.remove(&networkingv1.Ingress{ObjectMeta: w.meta("admin")})
	w.Gone(node)
	w.inHeadscale(0)
}

func TestAnotherNamespaceGetsAPathOnlyWhileTheDomainIsShared(t *testing.T) {
	const host = "www.shared.example"
	domains := func(shared bool) string {
		return fmt.Sprintf(`{dns: {domains: [{name: shared.example, namespaces: ["*"], shared: %t}]}}`, shared)
	}
	w := parallel(t, domains(true))
	guest := w.Name + "-guest"
	w.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $W-guest}}
---
{apiVersion: v1, kind: Service, metadata: {name: app, namespace: $W-guest}, spec: {ports: [{name: http, port: 80}]}}`)
	w.Apply(ingressClass)
	w.appService()
	w.TLSSecret("tls", host)
	node := w.Ingress("web")
	w.applyPath(w.Name, "web", "group:staff", host, "/")
	w.Ready(node)
	roles := func(want int) {
		w.Until(fmt.Sprintf("the guest's namespace has %d Roles for the node", want), func() bool {
			var list rbacv1.RoleList
			w.Must(w.Client.List(t.Context(), &list, client.InNamespace(guest),
				client.MatchingLabels(node.SliceAccessLabels())))
			return len(list.Items) == want
		})
	}

	w.applyPath(guest, "blog", "group:admins", host, "/blog")
	w.routes(node, "/blog group:admins", "/ group:staff")
	roles(1)
	w.Patch(w.Tailnet(), domains(false))
	w.routes(node, "/ group:staff")
	roles(0)
	w.toldIn(guest, "Ingress", "DNSNameConflict", "Ingress/$W/web")
	w.remove(&networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: guest, Name: "blog"}})
	w.Ready(node)
	w.started(node, 1)
}
