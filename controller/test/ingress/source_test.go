package ingress_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

const (
	allowStaff = `tsunaro.io/allow-from: "group:staff"`
	ownHost    = "web.$W." + fixture.Zone

	ingressClass = `{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $W},
  spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: $W}}}`
)

// applyIngress applies the Ingress named web, which leads each host to the port named http.
func (w world) applyIngress(class, annotations string, hosts ...string) {
	w.T.Helper()
	var rules []string
	for _, host := range hosts {
		rules = append(rules,
			`{host: `+host+`, http: {paths: [{path: /app, pathType: ImplementationSpecific, `+
				`backend: {service: {name: app, port: {name: http}}}}]}}`)
	}
	w.Apply(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {name: web, namespace: $W, annotations: {%s}},
  spec: {ingressClassName: %s, tls: [{secretName: tls}], rules: [%s]}}`, annotations, class, strings.Join(rules, ", ")))
}

func (w world) appService() {
	w.T.Helper()
	w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: app, namespace: $W},
  spec: {ports: [{name: http, port: 8080}]}}`)
}

func (w world) loadBalancer(annotations string) {
	w.T.Helper()
	w.Apply(`{apiVersion: v1, kind: Service,
  metadata: {name: db, namespace: $W, annotations: {tsunaro.io/tailnet: $W, ` + annotations + `}},
  spec: {type: LoadBalancer, loadBalancerClass: tsunaro.io/ingress, allocateLoadBalancerNodePorts: false,
    ports: [{port: 5432}]}}`)
}

// told waits for an event of the world's Ingress or Service.
func (w world) told(kind, reason, text string) {
	w.T.Helper()
	w.toldIn(w.Name, kind, reason, text)
}

func (w world) toldIn(namespace, kind, reason, text string) {
	w.T.Helper()
	w.Until(fmt.Sprintf("the %s has the event %s, saying %q", kind, reason, text), func() bool {
		var events eventsv1.EventList
		w.Must(w.Client.List(w.T.Context(), &events, client.InNamespace(namespace)))
		return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool {
			return e.Regarding.Kind == kind && e.Reason == reason && strings.Contains(e.Note, w.expand(text))
		})
	})
}

// lists waits until the Ingress's status has just these addresses.
func (w world) lists(addresses ...string) {
	w.T.Helper()
	w.Until(fmt.Sprintf("the Ingress lists %q", addresses), func() bool {
		return slices.EqualFunc(read(w, "web", &networkingv1.Ingress{}).Status.LoadBalancer.Ingress, addresses,
			func(entry networkingv1.IngressLoadBalancerIngress, address string) bool { return entry.IP == address })
	})
}

func TestAnIngressIsPublishedAndNeverWiderThanItSays(t *testing.T) {
	w := parallel(t, "")
	generated := w.Ingress("web")
	w.applyIngress("$W", allowStaff, ownHost, "web.example.org")
	w.told("Ingress", "NotClaimed", `no IngressClass "$W"`)
	w.Apply(ingressClass)
	w.told("Ingress", "BackendPortUnknown", "Service app")
	w.told("Ingress", "HostOutsideTemplates", ownHost+" or web."+fixture.Zone+" would work")
	w.appService()
	w.Ready(generated)
	w.lists(w.status(generated).TailnetIPs...)
	w.told("Ingress", "Ready", "a running agent")
	source := read(w, "web", &networkingv1.Ingress{})
	made := read(w, "web", &v1alpha1.TailnetIngress{})
	equal(w, "the generated ingress is owned", metav1.IsControlledBy(made, source), true)
	equal(w, "the generation of the Ingress", source.Generation, 1)
	e := w.Node.Envelope(generated)
	equal(w, "what is served", fmt.Sprint(e.Routes[0].Hosts, e.Routes[0].Match.Path, *e.Backends[0].Service),
		w.expand("["+ownHost+"]/app{$W app http 8080}"))

	w.Patch(generated, `{allowFrom: ["group:admins", "group:staff"], redirectHTTP: true}`)
	w.Until("an edit of the generated ingress is undone", func() bool {
		spec := read(w, "web", &v1alpha1.TailnetIngress{}).Spec
		return len(spec.AllowFrom) == 1 && !spec.RedirectHTTP
	})

	w.remove(&corev1.Service{ObjectMeta: w.meta("app")})
	w.Ready(generated)
	w.look()
	writes := len(w.OwnWrites())
	w.look(generated)
	equal(w, "the writes while idle", len(w.OwnWrites())-writes, 0)
	equal(w, "the generated ingress while its Service is away",
		read(w, "web", &v1alpha1.TailnetIngress{}).UID, made.UID)
	w.appService()

	w.Apply(`{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $W-other}, ` +
		`spec: {controller: example.com/other}}`)
	w.applyIngress("$W-other", "", ownHost)
	w.Gone(generated)
	w.lists()
	w.inHeadscale(0)
}

func TestALoadBalancerWaitsForItsNameAndFollowsItsService(t *testing.T) {
	w := parallel(t, "")
	foreign := w.declare("db", `tag: "tag:fabric", `, tcp)
	w.loadBalancer(allowStaff)
	w.told("Service", "NameTaken", "the TailnetIngress db was not made for this Service")
	kept := read(w, "db", &v1alpha1.TailnetIngress{})
	if kept.Generation != 1 || len(kept.OwnerReferences)+len(kept.Annotations) > 0 {
		t.Errorf("the foreign TailnetIngress became %+v", kept.ObjectMeta)
	}
	w.Delete(foreign)
	w.told("Service", "Ready", "a running agent")
	w.Until("the Service has the node's address, which kube-proxy leaves alone", func() bool {
		listed := read(w, "db", &corev1.Service{}).Status.LoadBalancer.Ingress
		return len(listed) > 0 && listed[0].IP == w.status(foreign).TailnetIPs[0] &&
			*listed[0].IPMode == corev1.LoadBalancerIPModeProxy
	})

	w.loadBalancer(`tsunaro.io/allow-from: "group:admins", tsunaro.io/name: renamed, tsunaro.io/replicas: "2"`)
	w.told("Service", "InvalidAnnotation", "the TailnetIngress db keeps its name")
	w.Until("the Service has both addresses of each replica", func() bool {
		return len(read(w, "db", &corev1.Service{}).Status.LoadBalancer.Ingress) == 4
	})
	w.remove(&corev1.Service{ObjectMeta: w.meta("db")})
	w.Gone(foreign)
	w.inHeadscale(0)
}
