package router_test

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestASuspendedGatewayCreatesNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, `{dns: {image: "coredns:1"}}`)
	s.Condition(s.gw, "Ready=False/Suspended")
	s.told("DNSImageIgnored", "spec.dns.image")
	s.poke()
	s.holdsOnly()
	gw := s.object()
	equal(t, "keys, routes in the policy, claims and finalizers",
		[]any{s.mints(), strings.Contains(s.LivePolicy().Text(), "10.50.0.0"), gw.Status.Tailnet, len(gw.Finalizers)},
		[]any{0, false, "", 0})
}

func TestAGatewayIsCreatedInOrderAndThenRests(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, balanced, `{dns: {address: 192.0.2.53}}`)
	s.start()
	s.Condition(s.gw, "Ready=False/LoadBalancerPending")
	s.assign("192.0.2.131")
	s.Says(s.gw, "ServiceReady=False/AddressMismatch", "192.0.2.131")
	s.becomeReady()
	for _, condition := range []string{"Registered", "RoutesInSync", "DNSReady", "WorkloadCurrent", "ServiceReady"} {
		s.Condition(s.gw, condition+"=True")
	}
	var created []string
	for _, write := range s.childWrites() {
		if strings.HasPrefix(write, http.MethodPost) {
			created = append(created, path.Base(write))
		}
	}
	equal(t, "the order", strings.Join(created, " "),
		"secrets secrets serviceaccounts roles rolebindings poddisruptionbudgets services services configmaps "+
			"configmaps statefulsets configmaps")

	gw := s.object()
	node := s.Nodes()[0]
	keys := s.Keys()
	routes := []string{"10.50.0.0/24", "192.0.2.53/32", "192.0.2.128/28"}
	status, own := gw.Status, []string{node.Addresses[0].String(), node.Addresses[1].String()}
	equal(t, "status",
		[]any{status.NodeID, status.IPv4, status.ServiceIP, status.RoutesAdvertised, status.RoutesApproved},
		[]any{node.ID, own[0], "192.0.2.130", routes, routes})
	s.Until("the status has the DNS addresses", func() bool {
		want := append([]string{"192.0.2.53", "192.0.2.130"}, own...)
		return fmt.Sprint(s.object().Status.DNSAddresses) == fmt.Sprint(want)
	})
	if len(keys) != 1 || keys[0].Reusable || keys[0].Ephemeral || strings.Contains(jsonOf(t, gw), keys[0].Prefix) {
		t.Errorf("want one single-use key, of which the router shows nothing; have %v and %s",
			keys, jsonOf(t, gw.Status))
	}
	for name, object := range s.objects() {
		if object.GetLabels()[plan.LabelRouterUID] != string(gw.UID) || len(object.GetOwnerReferences()) > 0 {
			t.Errorf("%s has the labels %v and the owners %v", name, object.GetLabels(), object.GetOwnerReferences())
		}
	}
	equal(t, "Pods that may be evicted", child[policyv1.PodDisruptionBudget](s, "").Spec.MaxUnavailable.IntValue(), 1)
	equal(t, "sysctls", child[corev1.Pod](s, "-0").Spec.SecurityContext.Sysctls, []corev1.Sysctl{
		{Name: "net.ipv4.ping_group_range", Value: "65532 65532"},
	})
	s.hasTheGoldenReceipt()
	s.staysIdle()
}

func (s *scenario) hasTheGoldenReceipt() {
	golden, err := os.ReadFile("testdata/receipt-3.json")
	s.Must(err)
	gw := s.object()
	stored := child[corev1.ConfigMap](s, "-fresh")
	pairs := []string{
		string(gw.UID), "uid of the gateway", s.Headscale.URL, "https://headscale.example.com", s.Name, "corp",
		jsonOf(s.T, gw.Status.MintedKey.ExpiresAt), `"2030-01-02T03:04:05.678000Z"`, gw.Status.MintedKey.Fingerprint,
		"sha256:fingerprint",
	}
	for name, uid := range s.uids() {
		pairs = append(pairs, string(uid), "uid of "+name)
	}
	equal(s.T, "the receipt", strings.NewReplacer(pairs...).Replace(stored.Data["receipt.json"]), string(golden))
	equal(s.T, "immutable", stored.Immutable, new(true))
}

// staysIdle causes many reconciliations, which must write nothing and ask Headscale nothing.
func (s *scenario) staysIdle() {
	s.settle()
	writes := len(s.OwnWrites())
	s.Headscale.ResetCalls()
	for i := range 30 {
		s.annotate("example.com/round", fmt.Sprint(i))
	}
	s.Polls(2)
	equal(s.T, "writes while idle", fmt.Sprint(s.OwnWrites()[writes:]), "[]")
	// Each poll reads the nodes and the policy once.
	nodes := s.Headscale.CountCalls("", "/api/v1/node")
	polls := s.Headscale.CountCalls("", "/api/v1/policy")
	if nodes > polls+1 ||
		s.Headscale.CountCalls("", "/api/v1/preauthkey") > 0 {
		s.T.Errorf("calls while idle: %v", s.Headscale.Calls())
	}
}

func TestNothingForeignIsAdopted(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, balanced)
	// The labels are those of an earlier router with the same name.
	earlier := s.meta("-state")
	earlier.Labels = s.gw.Labels()
	earlier.Labels[plan.LabelRouterUID] = "earlier"
	strangers := []client.Object{
		&corev1.Secret{ObjectMeta: earlier}, &corev1.ServiceAccount{ObjectMeta: s.meta("")},
		&policyv1.PodDisruptionBudget{ObjectMeta: s.meta("")},
		&corev1.Service{ObjectMeta: s.meta("-dns"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}}},
		&corev1.ConfigMap{ObjectMeta: s.meta("-coredns")},
	}
	receipt := &corev1.ConfigMap{ObjectMeta: s.meta("-fresh")}
	for _, stranger := range append(strangers, receipt) {
		s.Must(s.Client.Create(t.Context(), stranger))
	}
	key, err := s.Headscale.TaggedKey(t.Context(), "tag:fabric")
	s.Must(err)
	namesake, err := s.Headscale.Register(t.Context(), tailnet.DeviceOptions{AuthKey: key, Hostname: "router"})
	s.Must(err)
	s.start()
	s.Says(s.gw, "Ready=False/FreshBlocked", "ConfigMap $W-gw-fresh")
	s.remove(receipt)
	s.resume()
	s.Says(s.gw, "Ready=False/FreshBlocked", "Secret $W-gw-state", "ServiceAccount $W-gw", "PodDisruptionBudget $W-gw",
		"Service $W-gw-dns",
		"ConfigMap $W-gw-coredns", "Headscale node "+namesake.ID)
	for _, stranger := range strangers {
		s.remove(stranger)
	}
	s.poke()
	s.Says(s.gw, "Ready=False/FreshBlocked", "it: Headscale node "+namesake.ID)
	equal(t, "writes and keys", []any{s.childWrites(), s.mints()}, []any{[]string(nil), 0})

	s.Must(s.Headscale.Client.DeleteNode(t.Context(), namesake.ID))
	s.becomeReady()
}

func TestWhatWouldBeRefusedStopsACreationBeforeItBegins(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, `{dns: {serviceClusterIP: "fd00::53"}}`)
	s.start()
	s.Says(s.gw, "Ready=False/WorkloadBlocked", "Service $W-gw-dns", "fd00::53")
	s.holdsOnly()
	equal(t, "keys", s.mints(), 0)
	s.Patch(s.gw, `{hostname: renamed, dns: {serviceClusterIP: 10.96.0.53}}`)
	s.becomeReady()
	equal(t, "what was made", []string{child[corev1.Service](s, "-dns").Spec.ClusterIP, s.Nodes()[0].Name},
		[]string{"10.96.0.53", "renamed"})
}

func TestAGatewayWaitsForItsTagToBeDeclared(t *testing.T) {
	t.Parallel()
	s := newScenario(t,
		fixture.WorldOptions{Headscale: tailnet.Options{Policy: fixture.BasePolicy}, Spec: `{policy: {mode: DryRun}}`},
		`{tags: ["tag:router"]}`)
	s.start()
	s.Says(s.gw, "Ready=False/TagUnknown", "tag:router")
	s.holdsOnly()
	s.Must(s.Headscale.SetPolicy(t.Context(), strings.Replace(fixture.BasePolicy, "tag:fabric", "tag:router", 1)))
	s.Says(s.gw, "Ready=False/NotApproved", "10.50.0.0/24")
	node := s.Nodes()[0]
	_, err := s.Headscale.Client.ApproveRoutes(t.Context(), node.ID, node.AvailableRoutes)
	s.Must(err)
	s.becomeReady()
	equal(t, "strategy", child[appsv1.StatefulSet](s, "").Spec.UpdateStrategy.Type,
		appsv1.OnDeleteStatefulSetStrategyType)
}
