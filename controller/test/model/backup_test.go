package model_test

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// TestRestoringABackup follows docs/operate/backup.md.
func TestRestoringABackup(t *testing.T) {
	w := newWorld(t)
	router := w.Router("gw")
	rivals := w.populate()
	before := w.awaitIdle()
	// The second restore is of what the first has left, once its advice was followed.
	for _, withStatus := range []bool{false, true} {
		w.StopController(t)
		backup := slices.Collect(maps.Values(before.objects))
		w.lose(backup)
		w.Headscale.ResetCalls()
		w.restore(backup, rivals, withStatus)
		writes := len(w.OwnWrites())
		w.StartController()
		after := w.awaitIdle(router)

		for ref, object := range after.objects {
			if object.GetLabels()[plan.LabelRole] == plan.RoleTags {
				continue // Its content moves to a name with the new Tailnet's UID.
			}
			if was := before.objects[ref]; was == nil || was.GetUID() == object.GetUID() {
				t.Errorf("%s did not come from the backup", ref)
			}
		}
		if diff := cmp.Diff(before.identities(), after.identities()); diff != "" {
			t.Errorf("with statuses: %t; names, identities or the policy have changed (-before +after):\n%s",
				withStatus, diff)
		}
		for _, call := range w.Headscale.Calls() {
			if call.Method != http.MethodGet && call.Path != "/api/v1/policy/check" {
				t.Errorf("with statuses: %t; the controller has called %v", withStatus, call)
			}
		}
		w.leavesRouterServing(before, w.OwnWrites()[writes:])
		w.followAdvice(router, after)
		before = w.awaitIdle()
	}
}

// populate declares one of each kind, and then ingresses that want what the first holds.
func (w world) populate() (rivals []plan.Ref) {
	w.T.Helper()
	w.TLSSecret("tls")
	w.addRouter("router", []string{"tag:fabric"}, "10.1.0.0/24")
	const web = `allowFrom: ["group:staff"], tls: {secretName: tls}, ` +
		`exposes: [{name: web, port: 443, mode: http, dnsLabel: %s, backend: {service: web, port: 80}}]`
	w.Ready(
		w.Declare(w.Ingress("shop"), fmt.Sprintf("{replicas: 2, "+web+"}", "www")),
		w.Declare(w.Egress("out"), `{consumerNamespaces: [$W], `+
			`targets: [{name: $W-db, address: 10.1.0.5, port: 5432, aliases: [db.example.com]}]}`),
		w.Declare(w.Site("depot"), `{owner: netops, prefixes: [10.1.0.0/24]}`),
		w.Declare(w.Grant("ann"), `{sources: ["demo@"], ports: [443], target: {tag: "tag:ingress-$W-shop"}}`),
		w.Declare(w.Router("gw"), fmt.Sprintf(routerSpec, "10.50.0.0/24")),
	)
	return []plan.Ref{
		w.Declare(w.Ingress("name"), fmt.Sprintf("{"+web+"}", "www")),
		w.Declare(w.Ingress("tag"), fmt.Sprintf(`{tag: "tag:ingress-$W-shop", `+web+"}", "tag")),
		w.Declare(w.Ingress("hostname"), fmt.Sprintf(`{hostname: $W-shop, `+web+"}", "hostname")),
	}
}

// lose leaves nothing of the world in the cluster. Headscale stays.
func (w world) lose(objects []client.Object) {
	w.T.Helper()
	w.Lose(objects...)
	w.Until("the Pods have gone", func() bool { return len(w.all(&corev1.PodList{})) == 0 })
}

// restore makes the objects anew, as a backup tool does, with the rivals as the oldest.
func (w world) restore(backup []client.Object, rivals []plan.Ref, withStatus bool) {
	w.T.Helper()
	stage := func(object client.Object) int {
		switch object.(type) {
		case *appsv1.Deployment, *appsv1.StatefulSet:
			return 2
		}
		if slices.Contains(rivals, refOf(object)) {
			return 0
		}
		return 1
	}
	slices.SortFunc(backup, func(a, b client.Object) int { return stage(a) - stage(b) })
	for i, saved := range backup {
		if i == len(rivals) {
			time.Sleep(time.Second) // Ages are in whole seconds.
		}
		if withStatus {
			saved = saved.DeepCopyObject().(client.Object)
			saved.SetOwnerReferences(nil)
		}
		w.Must(w.Restore(saved, withStatus))
	}
}

// TestRestoringABackupWhileTheControllerRuns has the kinds come back one after
// another, in an order and in its reverse.
func TestRestoringABackupWhileTheControllerRuns(t *testing.T) {
	stage := func(object client.Object) int {
		switch ref := refOf(object); {
		case ref.Kind == v1alpha1.KindTailnet:
			return 0
		case object.GetObjectKind().GroupVersionKind().Group == v1alpha1.Group:
			return 1
		case object.GetLabels()[plan.LabelRole] == "node-record":
			return 3
		case ref.Namespace == fixture.Namespace:
			return 2
		}
		return 4
	}
	w := newWorld(t)
	router := w.Router("gw")
	w.populate()
	before := w.awaitIdle()
	for _, order := range [][]int{{0, 1, 2, 3, 4}, {4, 3, 2, 1, 0}} {
		w.StopController(t)
		backup := slices.Collect(maps.Values(before.objects))
		w.lose(backup)
		w.Headscale.ResetCalls()
		w.StartController()
		for _, due := range order {
			for _, saved := range backup {
				if stage(saved) == due {
					w.Must(client.IgnoreAlreadyExists(w.Restore(saved, false)))
				}
			}
			// Without its Tailnet the controller does nothing that could be waited for.
			time.Sleep(2 * fixture.PollInterval)
		}
		after := w.awaitIdle(router)
		if diff := cmp.Diff(before.identities(), after.identities()); diff != "" {
			t.Errorf("in the order %v names, identities or the policy have changed (-before +after):\n%s", order, diff)
		}
		if deleted := w.Headscale.CountCalls(http.MethodDelete, "/api/v1/node/*"); deleted > 0 {
			t.Errorf("in the order %v, %d nodes were deleted", order, deleted)
		}
		w.Says(router, "Ready=False/FreshBlocked", "restore from backup")
		before = after
	}
}

// identities returns what a restore must leave as it was.
func (s snapshot) identities() map[string]string {
	// A Service that the controller makes again before it is restored has another cluster IP.
	hosts := regexp.MustCompile(`10\.96\.\S+`).ReplaceAllString(s.plan.HostsConfigMap.Data[plan.KeyHosts], "cluster-ip")
	kept := map[string]string{"policy": s.observed.Headscale.Policy.Text(), "hosts": hosts}
	for _, status := range s.plan.Statuses() {
		kept[status.String()] = status.Reason
		if in, ok := s.objects[status.Ref].(*v1alpha1.TailnetIngress); ok {
			kept[status.String()] += fmt.Sprint(" ", in.Status.Tag, in.Status.Hostname, in.Status.Hosts,
				in.Status.NodeID, in.Status.TailnetIPs, in.Status.Replicas)
		}
	}
	return kept
}

// leavesRouterServing checks that its agent is the node that it was, and that nothing of it was written.
func (w world) leavesRouterServing(before snapshot, writes []fixture.Write) {
	w.T.Helper()
	router := before.plan.Routers[0]
	w.Until("the gateway's Pod is ready", func() bool {
		pod := &corev1.Pod{}
		return w.Get(fixture.Namespace, router.Ref.Name+"-0", pod) && len(pod.Status.ContainerStatuses) > 0 &&
			pod.Status.ContainerStatuses[0].Ready
	})
	node, err := w.Headscale.Client.Node(w.T.Context(),
		before.objects[router.Ref].(*v1alpha1.TailnetGateway).Status.NodeID)
	w.Must(err)
	routes := w.Node.Envelope(router.Ref).Gateway.Routes
	if !slices.Equal(routes, router.Routes) || !slices.Equal(node.ApprovedRoutes, routes) {
		w.T.Errorf("the gateway has the routes %v and approvals of %v, want %v",
			routes, node.ApprovedRoutes, router.Routes)
	}
	for _, write := range writes {
		if write.Mentions("/namespaces/"+fixture.Namespace+"/") && write.Mentions(router.Ref.Name) {
			w.T.Errorf("the gateway's objects are to be left alone, but there was a %s", write)
		}
	}
}

var advice = regexp.MustCompile("delete the router, run `kubectl -n " + fixture.Namespace +
	" delete \\S+ -l (\\S+)`, delete the node (\\S+) in Headscale.*apply the router again")

// followAdvice does what a restored router says, and waits until it is ready.
func (w world) followAdvice(router plan.Ref, s snapshot) {
	w.T.Helper()
	w.Says(router, "Ready=False/FreshBlocked", "restore from backup")
	message := w.Condition(router, "Ready=False").Message
	told := advice.FindStringSubmatch(message)
	if told == nil {
		w.T.Fatalf("the gateway does not say what to do: %s", message)
	}
	selector, err := labels.Parse(told[1])
	w.Must(err)
	w.Delete(router)
	w.Gone(router)
	for _, object := range s.objects {
		if selector.Matches(labels.Set(object.GetLabels())) {
			w.Must(w.Client.Delete(w.T.Context(), object))
		}
	}
	for _, node := range w.Nodes() {
		if node.Name == told[2] {
			w.Must(w.Headscale.Client.DeleteNode(w.T.Context(), node.ID))
		}
	}
	w.Ready(w.Declare(router, fmt.Sprintf(routerSpec, "10.50.0.0/24")))
}
