// Package gateway_test runs the controller's translation of Gateway API on a real API server.
package gateway_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m, fixture.Options{}) }

const (
	host    = "web.$W." + fixture.Zone
	plain   = `{name: http, port: 80, protocol: HTTP}`
	secured = `{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: tls}]}}`
)

type world struct {
	*fixture.World
	node plan.Ref
}

var crds sync.Once

// newWorld has a GatewayClass, and the Service app. The first one sees to it that the controller, which has
// started without Gateway API's CRDs, notices them.
func newWorld(t *testing.T) world {
	t.Helper()
	t.Parallel()
	w := world{World: fixture.NewWorld(t, fixture.WorldOptions{})}
	w.node = w.Ingress("shared")
	crds.Do(func() {
		w.Condition(w.Tailnet(), "PolicyApplied=True")
		w.Must(fixture.The.Server.InstallGatewayAPI())
		w.Until("the controller has ended", fixture.The.ControllerHasEnded)
		if err := fixture.The.ReplaceController(); err == nil || !strings.Contains(err.Error(), "kinds have changed") {
			t.Errorf("the controller ended with %v", err)
		}
	})
	w.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass,
  metadata: {name: $W, annotations: {tsunaro.io/allow-from: "group:staff"}},
  spec: {controllerName: tsunaro.io/gateway, parametersRef: {group: tsunaro.io, kind: Tailnet, name: $W}}}`)
	w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: app, namespace: $W}, spec: {ports: [{port: 80}]}}`)
	return w
}

func (w world) standard(kind, name, spec string) {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s, namespace: $W},
  spec: {%s}}`, kind, name, spec))
}

func (w world) gateway(listeners ...string) {
	w.T.Helper()
	w.standard("Gateway", "shared", "gatewayClassName: $W, listeners: ["+strings.Join(listeners, ", ")+"]")
}

func (w world) route(service string) {
	w.T.Helper()
	w.standard("HTTPRoute", "web",
		`parentRefs: [{name: shared}], hostnames: [`+host+`], rules: [{backendRefs: [{name: `+service+`, port: 80}]}]`)
}

// programmed waits until the Gateway serves its present spec, and returns it.
func (w world) programmed() *gwv1.Gateway {
	w.T.Helper()
	gateway := &gwv1.Gateway{}
	w.Until("the Gateway is programmed", func() bool {
		w.Get(w.Name, "shared", gateway)
		c := meta.FindStatusCondition(gateway.Status.Conditions, "Programmed")
		return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == gateway.Generation
	})
	return gateway
}

// says waits until the object has just these problems.
func (w world) says(name string, object client.Object, reasons ...string) {
	w.T.Helper()
	w.Eventually(fmt.Sprintf("%s has the problems %q", name, reasons), func() error {
		w.Get(w.Name, name, object)
		_, isRoute := object.(*gwv1.HTTPRoute)
		problems := gatewayapi.Problems(object)
		hasReason := func(p plan.Problem, reason string) bool { return p.Reason == reason }
		if isRoute && !gatewayapi.HasOurParent(object) || !slices.EqualFunc(problems, reasons, hasReason) {
			return fmt.Errorf("it has %v", problems)
		}
		return nil
	})
}

func TestAGatewayFollowsItsRoutesAndSecretsAndThenRests(t *testing.T) {
	w := newWorld(t)
	w.gateway(plain, secured)
	w.route("late")
	gateway := w.programmed()
	if address := w.Nodes()[0].Addresses[0].String(); gateway.Status.Addresses[0].Value != address {
		t.Errorf("the addresses are %v, and the node has %s", gateway.Status.Addresses, address)
	}
	w.says("shared", &gwv1.Gateway{}, "InvalidCertificateRef")
	w.says("web", &gwv1.HTTPRoute{}, "BackendNotFound")
	var report bytes.Buffer
	_, err := doctor.Run(t.Context(), fixture.The.Server.Config(), &report, doctor.Options{Tailnet: w.Name})
	w.Must(err)
	for _, text := range []string{"HTTPRoute " + w.Name + "/web", "/late does not exist", "/tls does not exist"} {
		if !strings.Contains(report.String(), text) {
			t.Errorf("the doctor does not say %q:\n%s", text, &report)
		}
	}

	w.route("app")
	w.says("web", &gwv1.HTTPRoute{})
	for range 2 {
		leaf := w.TLSSecret("tls")
		w.Until("the node has the certificate", func() bool {
			files := &corev1.Secret{}
			w.Get(w.Name, w.node.FilesSecretName(), files)
			return strings.Contains(fmt.Sprintf("%s", files.Data), string(leaf.CertPEM))
		})
	}
	w.says("shared", &gwv1.Gateway{})
	w.Ready(w.node)
	w.Until("the name is published", func() bool {
		return strings.Contains(w.ConfigMapEntry(w.Name+"-hosts", "hosts"), " web."+w.Name+".")
	})
	w.Polls(3)
	writes := len(w.OwnWrites())
	w.Polls(3)
	if idle := w.OwnWrites()[writes:]; len(idle) > 0 {
		t.Errorf("while idle, it wrote %v", idle)
	}

	w.Must(w.Client.Delete(t.Context(), gateway))
	w.Gone(w.node)
	w.Until("the route has lost our status", func() bool {
		route := &gwv1.HTTPRoute{}
		return w.Get(w.Name, "web", route) && len(route.Status.Parents) == 0
	})
}

func TestARouteIsToldOfANameThatAnotherNodeHolds(t *testing.T) {
	w := newWorld(t)
	holder := w.Declare(w.Ingress("web"),
		`{allowFrom: ["group:staff"], exposes: [{name: db, port: 5432, backend: {service: app, port: 80}}]}`)
	w.Ready(holder)
	w.gateway(plain)
	w.route("app")
	w.programmed()
	w.says("web", &gwv1.HTTPRoute{}, "DNSNameConflict")
	if routes := w.Node.Envelope(w.node).Routes; len(routes) > 0 {
		t.Errorf("the Gateway has the routes %+v", routes)
	}
	w.Delete(holder)
	w.says("web", &gwv1.HTTPRoute{})
}

func TestAnIngressMovesFromItsOwnNodeToAGateway(t *testing.T) {
	w := newWorld(t)
	w.TLSSecret("tls")
	class := func(annotations string) {
		w.Apply(`{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $W, annotations: {` +
			annotations + `}},
  spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: $W}}}`)
	}
	class("")
	w.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {name: web, namespace: $W, annotations: {tsunaro.io/allow-from: "group:staff"}},
  spec: {ingressClassName: $W, tls: [{secretName: tls}], defaultBackend: {service: {name: app, port: {number: 80}}}}}`)
	own := w.Ingress("web")
	w.Ready(own)

	class("tsunaro.io/gateway: $W/shared")
	w.Condition(own, "Ready=False/Suspended")
	if nodes := w.Nodes(); len(nodes) != 1 {
		t.Fatalf("while the Gateway is missing, the nodes are %v", nodes)
	}
	w.gateway(plain, secured)
	address := w.programmed().Status.Addresses[0].Value
	w.Gone(own)
	w.Until("the Gateway serves the Ingress, which lists its address", func() bool {
		ingress := &networkingv1.Ingress{}
		w.Get(w.Name, "web", ingress)
		listed := ingress.Status.LoadBalancer.Ingress
		return len(listed) > 0 && listed[0].IP == address && len(w.Node.Envelope(w.node).Routes) > 0
	})
}
