package router_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// networkPolicy is nil if there is none.
func (s *scenario) networkPolicy() *networkingv1.NetworkPolicy {
	policy := &networkingv1.NetworkPolicy{}
	if !s.Get(ns, "gateway-"+s.name, policy) {
		return nil
	}
	return policy
}

func (s *scenario) nodePorts() (open int) {
	for _, port := range child[corev1.Service](s, "").Spec.Ports {
		if port.NodePort != 0 {
			open++
		}
	}
	return open
}

func TestARouterIsOpenOnlyToWireGuardDNSAndTheController(t *testing.T) {
	t.Parallel()
	s := running(t, balanced, `{replicas: 2}`)
	policy := s.networkPolicy()
	var rules []string
	for _, rule := range policy.Spec.Ingress {
		text := fmt.Sprint(*rule.Ports[0].Protocol, " ", rule.Ports[0].Port)
		for _, peer := range rule.From {
			text += " from " + peer.PodSelector.MatchLabels["app.kubernetes.io/component"]
		}
		rules = append(rules, text)
	}
	equal(t, "rules", strings.Join(rules, ", "), "UDP <nil>, TCP 9080 from controller, TCP 5353")
	selector := labels.SelectorFromSet(policy.Spec.PodSelector.MatchLabels)
	for _, pod := range []string{"-0", "--2-0"} {
		selected := selector.Matches(labels.Set(child[corev1.Pod](s, pod).Labels))
		equal(t, "the policy selects the Pod "+pod, selected, true)
	}
	equal(t, "node ports", s.nodePorts(), 0)
	s.tearDown()
	equal(t, "the policy of a deleted router", s.networkPolicy(), nil)
}

func TestAnExistingRouterIsClosedWithoutARestart(t *testing.T) {
	t.Parallel()
	s := running(t, balanced)
	s.Patch(s.gw, `{suspend: true}`)
	s.Condition(s.gw, "Ready=False/Suspended")
	s.remove(s.networkPolicy())
	s.merge(child[corev1.Service](s, ""), `{"spec":{"allocateLoadBalancerNodePorts":true}}`)
	setMode := func(mode string) {
		patch := fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.130","ipMode":%q}]}}}`, mode)
		service := child[corev1.Service](s, "")
		s.Must(s.Client.Status().Patch(t.Context(), service, client.RawPatch(types.MergePatchType, patch)))
	}
	setMode("Proxy")
	identity := func() []any {
		receipt := child[corev1.ConfigMap](s, "-fresh").Data
		return []any{s.uids(), child[corev1.Pod](s, "-0").UID, s.object().Status.NodeID, receipt}
	}
	before := identity()

	s.start()
	s.Until("the router has a policy", func() bool { return s.networkPolicy() != nil })
	s.Ready(s.gw)
	s.Says(s.gw, "ServiceReady=True", "has node ports", "patch service")
	equal(t, "node ports behind a proxy", s.nodePorts(), 2)

	setMode("VIP")
	s.Until("the node ports are closed", func() bool { return s.nodePorts() == 0 })
	s.Ready(s.gw)
	equal(t, "objects, Pod, node and receipt", identity(), before)
}

func TestAForeignNetworkPolicyStopsTheCreationBeforeItBegins(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{})
	foreign := &networkingv1.NetworkPolicy{ObjectMeta: s.meta("")}
	foreign.Name = "gateway-" + s.name
	s.Must(s.Client.Create(t.Context(), foreign))
	s.start()
	s.Says(s.gw, "Ready=False/FreshBlocked", "NetworkPolicy "+foreign.Name)
	s.holdsOnly()
	s.tearDown()
	s.remove(foreign)
}
