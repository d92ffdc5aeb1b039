package tailnet_test

import (
	"slices"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

func (w world) networkRules(replica plan.Ref) []networkingv1.NetworkPolicyIngressRule {
	var guard networkingv1.NetworkPolicy
	w.Get(replica.Namespace, replica.WorkloadName(), &guard)
	return guard.Spec.Ingress
}

func TestTheReplicasOfAnEgressShareItsServicesAndItsGuard(t *testing.T) {
	const udp = `{name: $W-dns, address: db, port: 53, protocol: UDP}`
	w := start(t, options{})
	w.device("db", "tag:fabric")
	out := w.Declare(w.Egress("out"),
		`{replicas: 2, consumerNamespaces: [bank, shop], targets: [`+targetDB+`, `+udp+`]}`)
	w.Ready(out)
	replicas := []plan.Ref{out, out.Nth(2)}
	for _, replica := range replicas {
		pod := w.Node.Starts(replica)[0].Pod
		equal(w, "the Service leads to "+pod.Name, true,
			labels.SelectorFromSet(w.service("$W-db").Spec.Selector).Matches(labels.Set(pod.Labels)))
	}
	equal(w, "nodes, with the target's", 3, len(w.Nodes()))

	// UDP is opened to all only once no replica listens for consumers on it.
	udpIsOpen := func() bool { return w.networkRules(out)[0].Ports[0].Port == nil }
	w.Node.EditStatus(out.Nth(2), func(s *envelope.Status) { s.Envelope.Digest = "behind" })
	w.Patch(out, `targets: [`+targetDB+`]`)
	w.Says(out, "Ready=False/Starting", "--2", "has not loaded")
	equal(w, "UDP is open while a replica lags", false, udpIsOpen())
	w.Node.EditStatus(out.Nth(2), nil)
	w.Until("UDP is open", udpIsOpen)
	w.Patch(out, `targets: [`+targetDB+`, `+udp+`]`)
	w.Ready(out)
	equal(w, "UDP is open with the target back", false, udpIsOpen())
	equal(w, "the ports with it", 2, len(w.listenPorts(out, "bank", "shop")))

	// A mistake elsewhere in the spec does not keep a consumer in.
	w.Patch(out, `{consumerNamespaces: [bank], targets: [
  {name: $W-db, address: db, port: 5432, aliases: [a.example.com]},
  {name: $W-b, address: db, port: 1, aliases: [a.example.com]}]}`)
	w.Condition(out, "Ready=False/DNSNameConflict")
	for _, replica := range replicas {
		rules := w.networkRules(replica)
		equal(w, "the consumers", []string{"bank"},
			rules[len(rules)-1].From[0].NamespaceSelector.MatchExpressions[0].Values)
	}
	equal(w, "UDP is open while the old envelope runs", false, udpIsOpen())
	equal(w, "the budget stays", true, w.Get(out.Namespace, out.WorkloadName(), &policyv1.PodDisruptionBudget{}))

	w.Patch(out, `{replicas: 1, targets: [`+targetDB+`]}`)
	w.Ready(out)
	w.Until("the second replica has gone", func() bool {
		return len(w.Nodes()) == 2 && len(w.networkRules(out.Nth(2))) == 0 &&
			len(slices.DeleteFunc(w.Keys(), func(key headscale.PreAuthKey) bool { return !key.Reusable })) == 1
	})
	equal(w, "the first replica's Pods", 1, len(w.Node.Starts(out)))
}
