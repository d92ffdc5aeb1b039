//go:build e2e

package cluster_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
)

const (
	crowdNamespaces = 100
	routesInEach    = 20
	furtherRoutes   = 21
	routeEdits      = 200
	loadClients     = 4

	// finePoll is the resolution of the times that are measured here.
	finePoll = 10 * time.Millisecond
	// kubeletRest keeps a change from waiting for the last one. The kubelet updates a Pod at most once a second.
	kubeletRest = 1500 * time.Millisecond
	// idleTime lets the agent's runtime give back what a burst of work took.
	idleTime = 30 * time.Second
)

// A crowd is a Gateway with the routes of many namespaces, which all lead to one Pod.
type crowd struct {
	*gateway
	namespaces []string
	browser    *http.Client
}

func TestAGatewayWithThousandsOfRoutes(t *testing.T) {
	if os.Getenv("SOAK") != "full" {
		t.Skip("it takes minutes: set SOAK=full")
	}
	c := &crowd{gateway: newGateway(t, 1, "protocol: HTTP, port: 80")}
	c.browser = c.browserAt(c.addresses()[0])
	c.browser.Transport.(*http.Transport).DisableKeepAlives = false
	defer c.browser.CloseIdleConnections()
	before := c.agents(t)[0]

	began := time.Now()
	c.populate(t)
	measured(t, "creating 2,000 routes", time.Since(began))
	for _, namespace := range c.namespaces[crowdNamespaces-4:] {
		awaitAnswer(t, c.browser, c.urlOf(namespace, routesInEach-1), "200")
	}
	measured(t, "creating 2,000 routes and an answer from the last", time.Since(began))
	idleAfter := func(what string) {
		time.Sleep(idleTime)
		t.Logf("measured: the agent's resident memory, %s after %s: %.1f MiB", idleTime, what, residentMiB(t, before))
	}
	idleAfter("the routes came")
	c.awaitEveryRoute(t)
	c.browser.CloseIdleConnections()
	idleAfter("each has answered")

	c.addRoutes(t)
	c.editUnderLoad(t)
	c.overfill(t)
	wantSamePod(t, before, c.agents(t)[0])
}

func (c *crowd) urlOf(namespace string, n int) string {
	return "http://" + c.tn.Host(namespace, "r"+strconv.Itoa(n)) + "/"
}

func (c *crowd) newRoute(namespace string, n int) *gatewayv1.HTTPRoute {
	name := "r" + strconv.Itoa(n)
	backend := gatewayv1.BackendObjectReference{Name: "app", Port: new(gatewayv1.PortNumber(80))}
	return &gatewayv1.HTTPRoute{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: gatewayv1.HTTPRouteSpec{
			CommonRouteSpec: gatewayv1.CommonRouteSpec{ParentRefs: []gatewayv1.ParentReference{
				{Namespace: new(gatewayv1.Namespace(c.namespace)), Name: gatewayName},
			}},
			Hostnames: []gatewayv1.Hostname{gatewayv1.Hostname(c.tn.Host(namespace, name))},
			Rules: []gatewayv1.HTTPRouteRule{{
				BackendRefs: []gatewayv1.HTTPBackendRef{
					{BackendRef: gatewayv1.BackendRef{BackendObjectReference: backend}},
				},
			}},
		},
	}
}

// populate makes the namespaces itself, because a failure would print each one that the cluster knows.
func (c *crowd) populate(t *testing.T) {
	t.Helper()
	t.Cleanup(func() { c.Kubectl(t, "delete", "namespaces", "--wait=false", "--selector", "crowd="+c.tn.Name) })
	var group errgroup.Group
	group.SetLimit(4)
	for i := range crowdNamespaces {
		namespace := fmt.Sprintf("%s-team-%d", c.tn.Name, i)
		c.namespaces = append(c.namespaces, namespace)
		group.Go(func() error {
			for _, object := range c.objectsOf(namespace) {
				if err := c.Client.Create(t.Context(), object); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, group.Wait())
}

func (c *crowd) objectsOf(namespace string) []client.Object {
	objects := []client.Object{
		&corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"crowd": c.tn.Name}},
		},
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "app"},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
		},
		&discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace,
				Name:      "app",
				Labels:    map[string]string{discoveryv1.LabelServiceName: "app"},
			},
			AddressType: discoveryv1.AddressTypeIPv4,
			Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(echo.HTTPPort))}},
			Endpoints: []discoveryv1.Endpoint{
				{Addresses: []string{c.backend.PodIP}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}},
			},
		},
	}
	for n := range routesInEach {
		objects = append(objects, c.newRoute(namespace, n))
	}
	return objects
}

func (c *crowd) awaitEveryRoute(t *testing.T) {
	t.Helper()
	for _, namespace := range c.namespaces {
		for n := range routesInEach {
			awaitAnswer(t, c.browser, c.urlOf(namespace, n), "200")
		}
	}
}

// timeUntilServed returns the time from the start of a change to a 200 that has the header X-Edit as given.
func (c *crowd) timeUntilServed(t *testing.T, url, edit string, change func() error) time.Duration {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	check(t, err)
	began := time.Now()
	check(t, change())
	for ; ; time.Sleep(finePoll) {
		response, err := c.browser.Do(request)
		check(t, err)
		_, err = io.Copy(io.Discard, response.Body)
		check(t, errors.Join(err, response.Body.Close()))
		if response.StatusCode == http.StatusOK && response.Header.Get("X-Edit") == edit {
			return time.Since(began)
		}
	}
}

func measuredSpread(t *testing.T, what string, times []time.Duration) {
	t.Helper()
	slices.Sort(times)
	t.Logf("measured: %s: the median of %d is %d ms, and the slowest %d ms", what, len(times),
		times[len(times)/2].Milliseconds(), slices.Max(times).Milliseconds())
}

func (c *crowd) addRoutes(t *testing.T) {
	t.Helper()
	var times []time.Duration
	for _, namespace := range c.namespaces[:furtherRoutes] {
		time.Sleep(kubeletRest)
		times = append(times, c.timeUntilServed(t, c.urlOf(namespace, routesInEach), "", func() error {
			return c.Client.Create(t.Context(), c.newRoute(namespace, routesInEach))
		}))
	}
	measuredSpread(t, "from a further route to its first 200", times)
}

// editUnderLoad waits for each edit to be served, so that no two reach the agent as one.
func (c *crowd) editUnderLoad(t *testing.T) {
	t.Helper()
	const patch = `[{"op": "add", "path": "/spec/rules/0/filters", "value": [{"type": "ResponseHeaderModifier",
		"responseHeaderModifier": {"set": [{"name": "X-Edit", "value": "%d"}]}}]}]`
	route := c.newRoute(c.namespaces[0], 0)
	url := c.urlOf(c.namespaces[0], 0)
	for range loadClients {
		defer wantOnlyAnswers(t, c.browser, url)()
		defer wantOnlyAnswers(t, c.browserAt(c.addresses()[0]), c.urlOf(c.namespaces[1], 0))()
	}
	var times []time.Duration
	for edit := range routeEdits {
		change := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, patch, edit))
		times = append(times, c.timeUntilServed(t, url, strconv.Itoa(edit), func() error {
			return c.Client.Patch(t.Context(), route, change)
		}))
	}
	measuredSpread(t, "from an edit under load to its first answer", times)
}

// overfill adds large routes until one is refused.
func (c *crowd) overfill(t *testing.T) {
	t.Helper()
	const padding = 4000
	defer wantOnlyAnswers(t, c.browser, c.urlOf(c.namespaces[0], 0))()
	// Twice the envelope's size is too much even if the random text is compressed.
	for i := range 2 * envelope.MaxSize / padding {
		namespace := c.namespaces[i%crowdNamespaces]
		n := 1000 + i
		route := c.newRoute(namespace, n)
		var text strings.Builder
		for text.Len() < padding {
			text.WriteString(rand.Text())
		}
		route.Spec.Rules[0].Filters = []gatewayv1.HTTPRouteFilter{{
			Type: gatewayv1.HTTPRouteFilterResponseHeaderModifier,
			ResponseHeaderModifier: &gatewayv1.HTTPHeaderFilter{
				Set: []gatewayv1.HTTPHeader{{Name: "X-Padding", Value: text.String()}},
			},
		}}
		check(t, c.Client.Create(t.Context(), route))
		verdict := c.awaitVerdict(t, namespace, route.Name)
		if verdict.Status == metav1.ConditionTrue {
			continue
		}
		t.Logf("measured: %d further routes of %d bytes fit; then %s: %s", i, padding, verdict.Reason, verdict.Message)
		if i == 0 {
			t.Fatal("the first large route was refused, so the envelope's size may not be the cause")
		}
		awaitAnswer(t, c.browser, c.urlOf(c.namespaces[(i-1)%crowdNamespaces], n-1), "200")
		awaitAnswer(t, c.browser, c.urlOf(namespace, n), "404")
		c.awaitEveryRoute(t)
		return
	}
	t.Error("no route was refused")
}

func residentMiB(t *testing.T, pod corev1.Pod) float64 {
	t.Helper()
	url := fmt.Sprintf("http://%s:%d/metrics", pod.Status.PodIP, envelope.StatusPort)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	check(t, err)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, "process_resident_memory_bytes "); found {
			size, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			check(t, err)
			return size / (1 << 20)
		}
	}
	t.Fatal("the agent does not report its resident memory")
	return 0
}
