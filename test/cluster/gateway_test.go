//go:build e2e

package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
)

const gatewayName = "shared"

func TestOneConformanceTestOfEachRouteKind(t *testing.T) {
	t.Parallel()
	tests := []string{
		"HTTPRouteSimpleSameNamespace", "GRPCExactMethodMatching", "TLSRouteSimpleSameNamespace",
		"TCPRouteParentRefAttachAll", "UDPRouteParentRefAttachAllListeners",
	}
	// No test uses the last two, but the suite waits for a Pod in each of its namespaces.
	base := []string{
		"same-namespace", "infra-backend-v1", "grpc-infra-backend-v1", "grpc-infra-backend-v2", "tcp-backend",
		"app-backend-v1", "web-backend",
	}
	c := cluster.For(t)
	c.Conformance(t, c.Tailnet(t, cluster.TailnetOptions{}), cluster.ConformanceOptions{
		WithoutCoreDNS: true,
		Args: []string{
			"-run", "^(" + strings.Join(tests, "|") + ")$",
			"-base", strings.Join(base, ","),
			"-patience", cluster.Patience.String(),
		},
	})
}

// A gateway is a site whose namespace has a Gateway for the routes of all namespaces.
type gateway struct {
	*site
	// ingress is the one that the Gateway has generated.
	ingress v1alpha1.TailnetIngress
}

// newGateway returns once every replica has an address. The listener is the inside of a YAML mapping.
func newGateway(t *testing.T, replicas int, listener string) *gateway {
	t.Helper()
	g := &gateway{site: newSite(t)}
	g.GatewayClass(t, g.tn)
	g.TLSSecret(t, g.namespace, "own-tls", g.ca.Issue("*."+ownDomain))
	g.Apply(t, g.namespace, fmt.Sprintf(`
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: %s
  annotations: {tsunaro.io/replicas: "%d", tsunaro.io/allow-from: "group:staff,group:admins"}
spec:
  gatewayClassName: %s
  listeners: [{name: web, allowedRoutes: {namespaces: {from: All}}, %s}]
`, gatewayName, replicas, g.tn.Name, listener))
	g.Kubectl(t, "-n", g.namespace, "wait", "--for=condition=Programmed", "--timeout", cluster.Patience.String(),
		"gateways.gateway.networking.k8s.io/"+gatewayName)
	cluster.Eventually(t, "the Gateway's replicas", func(ctx context.Context) error {
		var list v1alpha1.TailnetIngressList
		if err := g.Client.List(ctx, &list, client.InNamespace(g.namespace)); err != nil {
			return err
		}
		if len(list.Items) != 1 {
			return fmt.Errorf("there are %d TailnetIngresses", len(list.Items))
		}
		g.ingress = list.Items[0]
		ready := meta.IsStatusConditionTrue(g.ingress.Status.Conditions, v1alpha1.ConditionReady)
		if !ready || len(g.addresses()) != replicas {
			return fmt.Errorf("the status is %+v", g.ingress.Status)
		}
		return nil
	})
	return g
}

// addresses has the IPv4 address of each replica.
func (g *gateway) addresses() []string {
	all := slices.Clone(g.ingress.Status.TailnetIPs)
	for _, replica := range g.ingress.Status.Replicas {
		all = append(all, replica.TailnetIPs...)
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(address string) bool { return strings.Contains(address, ":") })
}

// agents returns the agents' Pods in the Gateway's namespace and in the others, in a fixed order.
func (g *gateway) agents(t *testing.T, others ...string) (pods []corev1.Pod) {
	t.Helper()
	for _, namespace := range append([]string{g.namespace}, others...) {
		var list corev1.PodList
		check(t, g.Client.List(t.Context(), &list, client.InNamespace(namespace), client.HasLabels{ownerLabel}))
		pods = append(pods, list.Items...)
	}
	return pods
}

// route creates or changes an HTTPRoute. The annotations and the backend are the insides of YAML mappings.
func (g *gateway) route(t *testing.T, namespace, name, annotations, host, path, backend string) {
	t.Helper()
	g.Apply(t, namespace, fmt.Sprintf(`
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: %s, annotations: {%s}}
spec:
  parentRefs: [{namespace: %s, name: %s}]
  hostnames: [%s]
  rules: [{matches: [{path: {value: %s}}], backendRefs: [{port: 8080, %s}]}]
`, name, annotations, g.namespace, gatewayName, host, path, backend))
}

// awaitVerdict waits for a route to have the condition Accepted, and returns it.
func (g *gateway) awaitVerdict(t *testing.T, namespace, name string) (accepted *metav1.Condition) {
	t.Helper()
	cluster.Eventually(t, "the status of the route "+name, func(ctx context.Context) error {
		var route gatewayv1.HTTPRoute
		if err := g.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &route); err != nil {
			return err
		}
		for _, parent := range route.Status.Parents {
			accepted = meta.FindStatusCondition(parent.Conditions, string(gatewayv1.RouteConditionAccepted))
		}
		if accepted == nil || accepted.Status == metav1.ConditionUnknown {
			return fmt.Errorf("it is %+v", route.Status)
		}
		return nil
	})
	return accepted
}

// awaitAll waits for every replica to give the answer.
func (g *gateway) awaitAll(t *testing.T, url, want string) {
	t.Helper()
	for _, address := range g.addresses() {
		awaitAnswer(t, g.browserAt(address), url, want)
	}
}

// wantStreamsCut opens a stream through every replica, and waits for the change to end them.
func (g *gateway) wantStreamsCut(t *testing.T, host string, change func()) {
	t.Helper()
	var streams []*stream
	for _, address := range g.addresses() {
		streams = append(streams, openStream(t, g.browserAt(address), host))
	}
	change()
	for _, open := range streams {
		select {
		case <-open.ended:
		case <-time.After(cluster.Patience):
			t.Fatalf("the stream from %s goes on", host)
		}
	}
}

// awaitNames waits for the hosts file to have each name at every replica's address.
func (g *gateway) awaitNames(t *testing.T, hosts ...string) {
	t.Helper()
	cluster.Eventually(t, "the names in the hosts file", func(ctx context.Context) error {
		var file corev1.ConfigMap
		key := client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: g.tn.Name + "-hosts"}
		if err := g.Client.Get(ctx, key, &file); err != nil {
			return err
		}
		names := map[string][]string{}
		for line := range strings.Lines(file.Data["hosts"]) {
			if fields := strings.Fields(line); len(fields) > 1 {
				names[fields[0]] = append(names[fields[0]], fields[1:]...)
			}
		}
		for _, address := range g.addresses() {
			for _, host := range hosts {
				if !slices.Contains(names[address], host) {
					return fmt.Errorf("%s is not at %s:\n%s", host, address, file.Data["hosts"])
				}
			}
		}
		return nil
	})
}

const (
	blueHost  = "blue." + ownDomain
	greenHost = "green." + ownDomain
)

func TestTwoNamespacesShareAGateway(t *testing.T) {
	t.Parallel()
	g := newGateway(t, 2, fmt.Sprintf(
		`protocol: HTTPS, port: 443, hostname: "*.%s", tls: {certificateRefs: [{name: own-tls}]}`, ownDomain))
	before := g.agents(t)
	blue := g.Namespace(t)
	green := g.Namespace(t)
	g.Backend(t, blue, "blue", nil)
	g.Backend(t, green, "green", nil)
	g.route(t, blue, "web", "", blueHost, "/", "name: blue")
	g.route(t, green, "web", `tsunaro.io/allow-from: "group:staff"`, greenHost, "/", "name: green")
	g.awaitAll(t, "https://"+blueHost, "200 blue")
	g.awaitAll(t, "https://"+greenHost, "200 green")
	g.awaitNames(t, blueHost, greenHost)
	browser := g.browserAt(g.addresses()[0])
	bystander := openStream(t, browser, blueHost)

	g.wantHostKept(t, green)
	g.wantGrantNeeded(t, green)
	g.wantIngressServed(t, blue)

	g.wantStreamsCut(t, greenHost, func() {
		g.route(t, green, "web", `tsunaro.io/allow-from: "group:admins"`, greenHost, "/", "name: green")
	})
	g.awaitAll(t, "https://"+greenHost, "403")
	g.wantOutsiderAdmitted(t)

	bystander.wantFlowing(t)
	after := g.agents(t, blue, green)
	if len(before) != 2 || len(after) != 2 {
		t.Fatalf("there were %d agents and there are %d, want 2", len(before), len(after))
	}
	for i := range before {
		wantSamePod(t, before[i], after[i])
	}
}

// wantHostKept has a namespace ask for a path on another's host.
func (g *gateway) wantHostKept(t *testing.T, rival string) {
	t.Helper()
	g.route(t, rival, "rival", "", blueHost, "/taken", "name: green")
	if verdict := g.awaitVerdict(t, rival, "rival"); verdict.Status != metav1.ConditionFalse {
		t.Errorf("a route on another namespace's host has %+v", verdict)
	}
	// Once a later route answers, the agents have a table that would have had the rival.
	g.route(t, rival, "later", "", "later."+ownDomain, "/", "name: green")
	g.awaitAll(t, "https://later."+ownDomain, "200 green")
	g.awaitAll(t, "https://"+blueHost+"/taken", "200 blue")
}

// wantGrantNeeded has a namespace use the backend in the Gateway's.
func (g *gateway) wantGrantNeeded(t *testing.T, namespace string) {
	t.Helper()
	const host = "borrowed." + ownDomain
	g.route(t, namespace, "borrowed", "", host, "/", "name: shop, namespace: "+g.namespace)
	g.awaitAll(t, "https://"+host, "500")
	g.Apply(t, g.namespace, fmt.Sprintf(`
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {name: shop}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: %s}]
  to: [{group: "", kind: Service, name: shop}]
`, namespace))
	g.awaitAll(t, "https://"+host, "200 shop")
	g.wantStreamsCut(t, host, func() { g.Kubectl(t, "-n", g.namespace, "delete", "referencegrant/shop") })
	g.awaitAll(t, "https://"+host, "500")
}

// wantIngressServed puts an Ingress on the Gateway by its class.
func (g *gateway) wantIngressServed(t *testing.T, namespace string) {
	t.Helper()
	const host = "chart." + ownDomain
	class := g.tn.Name + "-shared"
	t.Cleanup(func() { g.Kubectl(t, "delete", "--ignore-not-found", "ingressclass/"+class) })
	g.Apply(t, namespace, fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: %[1]s, annotations: {tsunaro.io/gateway: %[2]s/%[3]s}}
spec: {controller: tsunaro.io/ingress}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: chart}
spec: {ingressClassName: %[1]s, rules: [%[4]s]}
`, class, g.namespace, gatewayName, rule(host, "/ blue:http")))
	g.awaitAll(t, "https://"+host, "200 blue")
	g.awaitNames(t, host)
}

// wantOutsiderAdmitted grants the Gateway's tag, which opens no route that has sources of its own.
func (g *gateway) wantOutsiderAdmitted(t *testing.T) {
	t.Helper()
	peer := g.tn.Peer(t, cluster.Outsider)
	address := g.addresses()[0]
	check(t, g.unreachableFor(t.Context(), peer, address, 443))
	g.Apply(t, "default", fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata: {name: %[1]s-visit}
spec: {tailnetRef: {name: %[1]s}, sources: [%[2]q], target: {tag: %[3]q}, ports: [443]}
`, g.tn.Name, cluster.Outsider, g.ingress.Status.Tag))
	outsider := impatientClient(peer, address, g.ca.Pool())
	awaitAnswer(t, outsider, "https://"+blueHost, "200 blue")
	awaitAnswer(t, outsider, "https://"+greenHost, fmt.Sprint(http.StatusForbidden))
}
