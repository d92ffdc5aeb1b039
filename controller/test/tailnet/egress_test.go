package tailnet_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
)

// targetDB leads to a device named db.
const targetDB = `{name: $W-db, address: db, port: 5432}`

func (w world) egress(name string, targets ...string) plan.Ref {
	w.T.Helper()
	return w.Declare(w.Egress(name), `{consumerNamespaces: [shop], targets: [`+strings.Join(targets, ", ")+`]}`)
}

func (w world) egressStatus(ref plan.Ref) v1alpha1.TailnetEgressStatus {
	var object v1alpha1.TailnetEgress
	w.Get(ref.Namespace, ref.Name, &object)
	return object.Status
}

func (w world) service(name string) *corev1.Service {
	service := &corev1.Service{}
	w.Get(fixture.Namespace, w.expand(name), service)
	return service
}

// listenPorts holds the status against the Services, the running agent and the
// NetworkPolicy, and returns each target's port.
func (w world) listenPorts(ref plan.Ref, consumers ...string) map[string]int32 {
	w.T.Helper()
	ports, listens := map[string]int32{}, map[string]string{}
	for _, target := range w.Node.Envelope(ref).Egress.Targets {
		listens[target.Name] = target.Listen
	}
	var numbers, admitted []int32
	for _, target := range w.egressStatus(ref).Targets {
		ports[target.Name] = target.ListenPort
		numbers = append(numbers, target.ListenPort)
		service := w.service(target.Name)
		equal(w, "the Service's target port", target.ListenPort, service.Spec.Ports[0].TargetPort.IntVal)
		equal(w, "the Service's selector", ref.Labels(), service.Spec.Selector)
		equal(w, "the agent's listener", fmt.Sprint(":", target.ListenPort), listens[target.Name])
	}
	equal(w, "listeners", len(ports), len(listens))
	var guard networkingv1.NetworkPolicy
	w.Get(ref.Namespace, ref.WorkloadName(), &guard)
	rule := guard.Spec.Ingress[len(guard.Spec.Ingress)-1]
	for _, port := range rule.Ports {
		admitted = append(admitted, port.Port.IntVal)
	}
	equal(w, "the ports that the NetworkPolicy admits", slices.Sorted(slices.Values(numbers)),
		slices.Sorted(slices.Values(admitted)))
	equal(w, "the namespaces that it admits", consumers, rule.From[0].NamespaceSelector.MatchExpressions[0].Values)
	return ports
}

func TestTargetsChangeInTheRunningPodAndKeepTheirPorts(t *testing.T) {
	w := start(t, options{})
	db := w.device("db", "tag:fabric")
	targetWeb := fmt.Sprintf(`{name: $W-web, address: %s, port: 443}`, db.IPv4)
	out := w.egress("out", targetDB, targetWeb)
	w.Ready(out)
	before := w.listenPorts(out, "shop")
	service := w.service("$W-db")
	equal(w, "the Service's port", 5432, service.Spec.Ports[0].Port)
	equal(w, "the envelope's version", 8, w.Node.Envelope(out).Version)

	w.Patch(out, `{consumerNamespaces: [bank, shop], targets: [{name: $W-a, address: db, port: 22}, `+targetWeb+`, `+
		targetDB+`]}`)
	w.Ready(out)
	after := w.listenPorts(out, "bank", "shop")
	delete(after, w.Name+"-a")
	equal(w, "the first two ports", before, after)

	w.Patch(out, `{consumerNamespaces: [bank], targets: [`+targetDB+`]}`)
	w.Ready(out)
	equal(w, "the port that is left", map[string]int32{service.Name: before[service.Name]}, w.listenPorts(out, "bank"))
	equal(w, "the removed target's Service", "", w.service("$W-web").UID)
	w.liveLacks("tcp:443")
	equal(w, "the ClusterIP", service.Spec.ClusterIP, w.service("$W-db").Spec.ClusterIP)
	equal(w, "Pods started", 1, len(w.Node.Starts(out)))
}

func TestAServiceOfSomeoneElseIsLeftAloneAndHoldsUpNoOtherTarget(t *testing.T) {
	w := start(t, options{})
	w.device("db", "tag:fabric")
	foreign := &corev1.Service{
		ObjectMeta: w.own("$W-taken"),
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
	w.Must(w.Client.Create(t.Context(), foreign))
	first := w.egress("first", `{name: $W-taken, address: db, port: 80}`, targetDB)
	w.Says(first, "Ready=False/ServiceConflict", "$W-taken")
	w.Condition(first, "ServiceConflict=True")
	equal(w, "the other target's selector", first.Labels(), w.service("$W-db").Spec.Selector)
	equal(w, "the foreign Service's version", foreign.ResourceVersion, w.service("$W-taken").ResourceVersion)

	second := w.egress("second", targetDB)
	w.Says(second, "ServiceConflict=True/ServiceConflict", first.String())
	equal(w, "the contested selector", first.Labels(), w.service("$W-db").Spec.Selector)
	w.Delete(first)
	w.Ready(second)
	equal(w, "the selector after the handover", second.Labels(), w.service("$W-db").Spec.Selector)
	equal(w, "the foreign Service's version", foreign.ResourceVersion, w.service("$W-taken").ResourceVersion)
}

func TestEachTargetHasItsOwnDiagnosis(t *testing.T) {
	w := start(t, options{})
	w.device("router", "tag:fabric", "10.20.0.0/24", "10.31.0.0/24")
	w.approve(w.device("exit", "tag:fabric", "0.0.0.0/0", "::/0"), "0.0.0.0/0")
	w.site("a", "10.20.0.0/24")
	route := netip.MustParsePrefix("10.20.0.0/24")
	says := map[string]envelope.TargetStatus{
		"up":         {Probe: envelope.ProbeReachable, Route: route},
		"down":       {Probe: envelope.ProbeUnreachable, Route: route},
		"nowhere":    {Probe: envelope.ProbeNoRoute},
		"unapproved": {Probe: envelope.ProbeNoRoute},
		"unknown":    {Probe: envelope.ProbeNameUnresolved},
		"split":      {Probe: envelope.ProbeUnreachable, Route: route, Resolved: netip.MustParseAddr("10.20.0.9")},
	}
	w.Node.EditStatus(w.Egress("out"), func(status *envelope.Status) {
		for i, target := range status.Targets {
			status.Targets[i] = says[strings.TrimPrefix(target.Name, w.Name+"-")]
			status.Targets[i].Name = target.Name
		}
	})
	const up, down = `{name: $W-up, address: 10.20.0.5, port: 80}`, `{name: $W-down, address: 10.20.0.6, port: 80}`
	const split = `{name: $W-split, address: erp.corp.example, port: 80}`
	out := w.egress("out", up, down, split, `{name: $W-nowhere, address: 10.30.0.5, port: 80}`,
		`{name: $W-unapproved, address: 10.31.0.5, port: 80}`,
		`{name: $W-unknown, address: typo.corp.example, port: 80}`)
	w.Eventually("each target is diagnosed", func() error {
		var got []string
		for _, target := range w.egressStatus(out).Targets {
			if target.Present != nil && target.Reachable != nil {
				got = append(got, fmt.Sprintf("%s present=%t reachable=%t %s",
					target.Route, *target.Present, *target.Reachable, target.Reason))
			}
		}
		return differs([]string{
			"10.20.0.0/24 present=true reachable=true ",
			"10.20.0.0/24 present=true reachable=false Unreachable",
			"10.20.0.0/24 present=true reachable=false NoGrant",
			" present=false reachable=false NotAdvertised",
			"10.31.0.0/24 present=false reachable=false NotApproved",
			" present=false reachable=false NameUnresolved",
		}, got)
	})
	w.Says(out, "RoutesGranted=False/NoGrant", "$W-split", "10.20.0.9", "tcp:80")

	w.Patch(out, `{targets: [`+up+`, `+down+`]}`)
	w.Says(out, "Ready=False/Unreachable", "$W-down")
	w.Condition(out, "RoutesGranted=True")
	w.Condition(out, "TargetsReachable=False/Unreachable")
	w.Patch(out, `{targets: [`+up+`]}`)
	w.Condition(out, "TargetsReachable=True")
	w.Ready(out)
}

var renewalTime = regexp.MustCompile(`"renew": "[^"]*"`)

// ageAuthKey makes an egress's key due, in the controller's record of it.
func (w world) ageAuthKey(ref plan.Ref) error {
	var all corev1.ConfigMapList
	w.Must(w.Client.List(w.T.Context(), &all, client.InNamespace(fixture.Namespace)))
	for _, stored := range all.Items {
		record := stored.Data["record.json"]
		if strings.Contains(stored.Name, ref.WorkloadName()) && renewalTime.MatchString(record) {
			stored.Data["record.json"] = renewalTime.ReplaceAllString(record, `"renew": "2001-01-01T00:00:00Z"`)
			return w.Client.Update(w.T.Context(), &stored)
		}
	}
	return fmt.Errorf("%s has no record of a key", ref)
}

func TestAnEgressKeyIsRenewedAtHalfLifeWithoutARestart(t *testing.T) {
	w := start(t, options{})
	w.device("db", "tag:fabric")
	out := w.egress("out", targetDB)
	w.Ready(out)
	key := func() string { return fmt.Sprint(w.secret(out.WorkloadName() + "-key").Data) }
	first := key()
	node := w.egressStatus(out).NodeID
	pods := len(w.Node.Starts(out))
	w.Eventually("the key is past its half-life", func() error { return w.ageAuthKey(out) })
	w.Until("the key is renewed", func() bool { return key() != first })
	keys, err := w.Headscale.Client.PreAuthKeys(t.Context())
	w.Must(err)
	if newest := keys[len(keys)-1]; !newest.Reusable || !newest.Ephemeral {
		t.Errorf("the new key is %+v, want a reusable and ephemeral one", newest)
	}
	w.Polls(2)
	w.Ready(out)
	equal(w, "the node", node, w.egressStatus(out).NodeID)
	equal(w, "Pods started", pods, len(w.Node.Starts(out)))
}

func TestAnEgressRecoversFromALostNode(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(w world, id string) error{
		"deleted": func(w world, id string) error { return w.Headscale.Client.DeleteNode(w.T.Context(), id) },
		"expired": func(w world, id string) error { return w.Headscale.ExpireNode(w.T.Context(), id) },
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, options{})
			w.device("db", "tag:fabric")
			out := w.egress("out", targetDB)
			w.Ready(out)
			lost := w.egressStatus(out).NodeID
			w.Must(lose(w, lost))
			w.Until("it has a new node", func() bool {
				return !slices.Contains([]string{"", lost}, w.egressStatus(out).NodeID)
			})
			w.Ready(out)
			equal(w, "nodes, with the target's", 2, len(w.Nodes()))
		})
	}
}

// children counts what was made for an egress.
func (w world) children(ref plan.Ref) (count int) {
	w.T.Helper()
	for _, list := range []client.ObjectList{
		&appsv1.DeploymentList{}, &corev1.ServiceList{}, &corev1.ConfigMapList{},
		&corev1.SecretList{}, &corev1.ServiceAccountList{}, &networkingv1.NetworkPolicyList{},
	} {
		w.Must(w.Client.List(w.T.Context(), list, client.MatchingLabels(ref.Labels())))
		count += meta.LenList(list)
	}
	return count
}

func TestAnEgressInATenantsNamespaceGetsNothing(t *testing.T) {
	w := start(t, options{})
	stray := w.Egress("out")
	stray.Namespace = w.Name
	w.Declare(stray, `{consumerNamespaces: [shop], targets: [{name: $W-db, address: 10.20.0.5, port: 5432, `+
		`aliases: [db.example.com]}]}`)
	w.Says(stray, "Ready=False/WrongNamespace", fixture.Namespace)
	w.settle()
	equal(w, "children", 0, w.children(stray))
	equal(w, "pre-auth keys", 0, len(w.Keys()))
	equal(w, "the live policy", w.hashOf(fixture.BasePolicy), w.LivePolicy().Hash())
	w.Delete(stray)
	w.Gone(stray)
}

func TestDeletingAnEgressLeavesNothingOfIt(t *testing.T) {
	w := start(t, options{})
	db := w.device("db", "tag:fabric")
	out := w.egress("out", `{name: $W-db, address: db, port: 5432, aliases: [db.example.com]}`)
	w.Ready(out)
	w.hostsHave("db.example.com")
	equal(w, "children", 6, w.children(out))
	w.Delete(out)
	w.Gone(out)
	equal(w, "children", 0, w.children(out))
	w.hostsHave()
	w.liveLacks("tag:egress")
	if nodes := w.Nodes(); len(nodes) != 1 || nodes[0].ID != db.ID {
		t.Errorf("the nodes are %v, want only the target's", nodes)
	}
	for _, key := range w.Keys() {
		equal(w, "the tags of a live pre-auth key", []string{"tag:fabric"}, key.Tags)
	}
}
