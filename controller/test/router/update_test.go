package router_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestSuspendingLaterFreezesAllAndLeavesThePodAlone(t *testing.T) {
	t.Parallel()
	s := running(t)
	s.settle()
	writes := s.childWrites()
	pod := child[corev1.Pod](s, "-0").UID
	s.Patch(s.gw, `{suspend: true, image: "agent:2", routes: {lan: [10.51.0.0/24]}}`)
	s.Says(s.gw, "Ready=False/Suspended", "keeps running")
	s.Condition(s.gw, "Registered=True")
	s.Condition(s.gw, "RoutesInSync=False")
	s.poke()
	equal(t, "writes", s.childWrites(), writes)
	equal(t, "the Pod and the claims", []any{child[corev1.Pod](s, "-0").UID, s.object().Status.Tags},
		[]any{pod, []string{"tag:fabric"}})
	s.start()
	s.routes("[10.51.0.0/24]")
}

func TestANewImageChangesTheTemplateAndNotThePod(t *testing.T) {
	t.Parallel()
	s := running(t)
	node := s.object().Status.NodeID
	s.Patch(s.gw, `{image: "agent:2"}`)
	s.Says(s.gw, "WorkloadCurrent=False/PodTemplateStale", "delete pod $W-gw-0")
	s.Ready(s.gw)
	equal(t, "images",
		[]string{
			child[appsv1.StatefulSet](s, "").Spec.Template.Spec.Containers[0].Image,
			child[corev1.Pod](s, "-0").Spec.Containers[0].Image,
		},
		[]string{"agent:2", fixture.AgentImage})
	s.restartPod()
	s.Condition(s.gw, "WorkloadCurrent=True")
	s.Ready(s.gw)
	equal(t, "image, node, Pods",
		[]any{child[corev1.Pod](s, "-0").Spec.Containers[0].Image, s.object().Status.NodeID, len(s.Node.Starts(s.gw))},
		[]any{"agent:2", node, 2})
}

func TestAStalePodStillGetsItsRoutes(t *testing.T) {
	t.Parallel()
	s := running(t)
	entries := func() int { return len(child[corev1.ConfigMap](s, "-envelope").Data) }
	for i, mtu := range []int{1300, 1400} {
		s.Patch(s.Tailnet(), fmt.Sprintf(`{proxy: {mtu: %d}}`, mtu))
		s.Until("the template has the MTU", func() bool {
			annotations := child[appsv1.StatefulSet](s, "").Spec.Template.Annotations
			return strings.Contains(annotations[plan.AnnotationAgentNode], fmt.Sprint(`"mtu":`, mtu))
		})
		s.Patch(s.gw, fmt.Sprintf(`{routes: {lan: [10.6%d.0.0/24]}}`, i))
		s.routes(fmt.Sprintf("[10.6%d.0.0/24]", i))
		s.Ready(s.gw)
		s.Condition(s.gw, "WorkloadCurrent=False/PodTemplateStale")
		equal(t, "entries: the CA, and an envelope each for the Pod and the template", entries(), 3)
	}
	s.restartPod()
	s.runs("the new MTU and routes", func(e *envelope.Envelope) bool {
		return e.Node.MTU == 1400 && fmt.Sprint(e.Gateway.Routes) == "[10.61.0.0/24]"
	})
	s.Condition(s.gw, "WorkloadCurrent=True")
	s.Until("the old envelope has gone", func() bool { return entries() == 2 })
}

func TestPoolLabelsAreSetAndRemovedInPlace(t *testing.T) {
	t.Parallel()
	s := running(t, balanced)
	before := child[corev1.Service](s, "")
	s.merge(before, `{"metadata":{"labels":{"team":"net"}}}`)
	s.Patch(s.gw, `{service: {poolLabels: {pool: null, zone: a, tsunaro.io/gateway-uid: other}}}`)
	s.Ready(s.gw)
	want := maps.Clone(before.Labels)
	after := child[corev1.Service](s, "")
	delete(want, "pool")
	want["zone"] = "a"
	equal(t, "the Service",
		[]any{after.UID, after.Labels, after.Spec, before.Labels["pool"]},
		[]any{before.UID, want, before.Spec, "tailnet"})
}

func TestAnEgressTargetBehindAnotherRouterIsNeverAdvertised(t *testing.T) {
	s := running(t, `{routes: {advertiseEgressTargets: true}}`)
	key, err := s.Headscale.TaggedKey(t.Context(), "tag:fabric")
	s.Must(err)
	_, err = s.Headscale.Register(t.Context(), tailnet.DeviceOptions{
		AuthKey:  key,
		Hostname: "depot",
		Routes:   []netip.Prefix{netip.MustParsePrefix("10.9.0.0/24")},
	})
	s.Must(err)
	s.Polls(2)
	s.Declare(s.Egress("out"), `{consumerNamespaces: [a], targets: [{name: $W-a, address: 10.9.0.1, port: 1}, `+
		`{name: $W-b, address: 10.8.0.1, port: 1}]}`)
	const routes = "[10.8.0.1/32 10.50.0.0/24]"
	s.routes(routes)

	// A controller that has not seen the nodes cannot tell the two targets apart.
	lift := s.Headscale.Inject(tailnet.Fault{Path: "/api/v1/node", Status: http.StatusInternalServerError})
	s.RestartController(t)
	s.Patch(s.gw, `{dns: {wildcardAddress: 10.50.0.80}}`)
	s.runs("the wildcard", func(e *envelope.Envelope) bool { return e.Gateway.DNS.WildcardAddress.IsValid() })
	equal(t, "routes", fmt.Sprint(s.Node.Envelope(s.gw).Gateway.Routes), routes)
	s.Condition(s.gw, "RoutesInSync=Unknown/NotObserved")
	s.Ready(s.gw)
	lift()
	s.Condition(s.gw, "RoutesInSync=True")

	s.settle()
	writes := len(s.Writes())
	s.RestartController(t)
	s.poke()
	equal(t, "writes after a restart",
		fmt.Sprint(slices.DeleteFunc(s.Writes()[writes:], func(w fixture.Write) bool { return !w.Mentions(s.name) })),
		"[]")
}

func TestWhatTheAgentSeesOfSplitDNSIsReported(t *testing.T) {
	t.Parallel()
	s := running(t, `{dns: {address: 192.0.2.53}}`)
	s.Says(s.gw, "SplitDNSObserved=False/NotConfigured", "{ts.example.com: [192.0.2.53]}", "nothing grants port 53")
	s.Node.EditStatus(s.gw, func(status *envelope.Status) {
		status.Gateway.SplitDNS = []netip.Addr{netip.MustParseAddr("192.0.2.53")}
		status.Gateway.DNSGranted = true
		status.Gateway.EchoError = "no ping socket"
	})
	s.Condition(s.gw, "SplitDNSObserved=True")
	s.Says(s.gw, "RoutesInSync=True", "ping is not routed: no ping socket")
}

func TestAnImageThatRefusesTheEnvelopeIsNamed(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, `{image: "`+fixture.ImageReadingUpTo+`4"}`)
	s.start()
	s.Says(s.gw, "Ready=False/EnvelopeRejected", fixture.ImageReadingUpTo+"4")
}

func TestWithoutItsTailnetAGatewayIsFrozen(t *testing.T) {
	t.Parallel()
	s := running(t)
	s.settle()
	writes := s.childWrites()
	s.Delete(s.Tailnet())
	s.Gone(s.Tailnet())
	s.Condition(s.gw, "Ready=False/NoTailnet")
	s.CreateTailnet("")
	s.Ready(s.gw)
	equal(t, "writes", s.childWrites(), writes)
}
