package ingress_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// resolves waits until the hosts file has just these replicas under the ingress's name.
func (w world) resolves(ref plan.Ref, numbers ...int) {
	w.T.Helper()
	w.Eventually(fmt.Sprintf("%s resolves to the replicas %v", ref.Name, numbers), func() error {
		status := w.status(ref)
		hosts := w.ConfigMapEntry("$W-hosts", "hosts")
		listed := strings.Count(hosts, " "+status.DNSName+"\n") == len(numbers)
		for _, number := range numbers {
			addresses := status.TailnetIPs
			if number > 1 {
				addresses = status.Replicas[number-1].TailnetIPs
			}
			listed = listed && strings.Contains(hosts, addresses[0]+" "+status.DNSName+"\n")
		}
		if !listed {
			return fmt.Errorf("the hosts are %q", hosts)
		}
		return nil
	})
}

func (w world) replicaNodes(ref plan.Ref) (ids []string) {
	for _, replica := range w.status(ref).Replicas {
		ids = append(ids, replica.NodeID)
	}
	return ids
}

// mostDown returns the most replicas that were without a ready Pod at one time, once all had had one.
func (h *history) mostDown(ref plan.Ref, replicas int) (most int) {
	ready, started := map[string]bool{}, false
	for _, event := range h.of(ref) {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			continue
		}
		delete(ready, pod.Name)
		statuses := pod.Status.ContainerStatuses
		if event.Type != watch.Deleted && len(statuses) > 0 && statuses[0].Ready {
			ready[pod.Name] = true
		}
		started = started || len(ready) == replicas
		if started {
			most = max(most, replicas-len(ready))
		}
	}
	return most
}

func TestReplicasAreAddedRolledAndRemoved(t *testing.T) {
	w := parallel(t, `proxy: {tcpWindowKiB: 8192}`)
	h := w.recordHistory()
	db := w.declare("db", tcp)
	namesake := w.declare("db-2", tcp)
	w.Ready(db, namesake)
	first := w.node(db)
	other := w.node(namesake)

	w.Patch(db, "replicas: 3")
	w.Ready(db)
	w.started(db, 1)
	w.resolves(db, 1, 2, 3)
	nodes := w.replicaNodes(db)
	w.inHeadscale(4, first.ID, other.ID, nodes[1], nodes[2])
	equal(w, "the ready replicas", w.status(db).ReadyReplicas, "3/3")
	equal(w, "the budget", read(w, "ingress-db", &policyv1.PodDisruptionBudget{}).Spec.MinAvailable.IntVal, 2)

	w.Node.EditStatus(db, func(s *envelope.Status) {
		s.Ready = false
		s.NotReady = "tired"
	})
	w.Says(db, "Ready=False/Starting", "the replica $W-db:", "tired")
	equal(w, "the ready replicas", w.status(db).ReadyReplicas, "2/3")
	w.resolves(db, 2, 3)

	// The others wait with their restart for the first, and take what needs none meanwhile.
	w.Patch(w.Tailnet(), `proxy: {tcpWindowKiB: null}`)
	w.Patch(db, `exposes: [{name: db, port: 5433, backend: {service: db, port: 5432}}]`)
	w.Until("the second replica has the new port, with the old window", func() bool {
		e := w.Node.Envelope(db.Nth(2))
		return e != nil && e.Listeners[0].Port == 5433 && e.Node.TCPWindowKiB == 8192
	})
	w.Node.EditStatus(db, nil)
	w.Ready(db, namesake)
	equal(w, "its window after the update", w.Node.Envelope(db.Nth(2)).Node.TCPWindowKiB, 0)
	equal(w, "the most replicas down during the update", h.mostDown(db, 3), 1)
	equal(w, "the nodes after it", w.replicaNodes(db), nodes)

	w.Must(w.Headscale.Client.DeleteNode(t.Context(), nodes[1]))
	w.Until("the second replica has a new node", func() bool {
		return !slices.Contains([]string{"", nodes[1]}, w.replicaNodes(db)[1])
	})
	w.Ready(db)
	second := w.replicaNodes(db)[1]
	w.inHeadscale(4, first.ID, other.ID, second, nodes[2])

	// The third stops slowly, and is out of DNS while it still has its node.
	pod := w.pod(db.Nth(3))
	// Only a Pod on a machine gets its grace period.
	w.Must(w.Client.SubResource("binding").Create(t.Context(), pod, &corev1.Binding{
		Target: corev1.ObjectReference{Name: "machine"},
	}))
	w.Patch(db, "replicas: 2")
	w.Ready(db)
	w.resolves(db, 1, 2)
	w.look(db)
	w.inHeadscale(4, first.ID, other.ID, second, nodes[2])
	read(w, "ingress-db.3-state", &corev1.Secret{})
	w.Must(w.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
	w.bare(db.Nth(3))
	w.inHeadscale(3, first.ID, other.ID, second)

	w.Patch(db, "replicas: null")
	w.bare(db.Nth(2))
	w.Ready(db)
	w.started(db, 2)
	w.inHeadscale(2, first.ID, other.ID)
	equal(w, "the replicas in the status", w.status(db).Replicas, nil)
	equal(w, "a budget for one", w.Get(w.Name, "ingress-db", &policyv1.PodDisruptionBudget{}), false)
}

func TestARetirementTakesAllReplicasDownFirst(t *testing.T) {
	w := parallel(t, "")
	web := w.serve("web", "replicas: 3, ", ownTLS, plaintext)
	old := w.markers(web)
	second, releaseSecond := w.stick(web.Nth(2))
	third, releaseThird := w.stick(web.Nth(3))
	w.Patch(web, spec("replicas: 2, ", verified))
	staysDown := func(pod string) {
		t.Helper()
		w.Says(web, "Ready=False/HTTPTransitionBlocked", pod)
		w.look(web)
		for _, replica := range []plan.Ref{web, web.Nth(2)} {
			equal(w, "the replicas of "+replica.String(), *w.deployment(replica).Spec.Replicas, 0)
			equal(w, "its markers", w.markers(replica), old)
		}
	}
	staysDown(second)
	equal(w, "a budget of three replicas, which two can't meet",
		w.Get(w.Name, "ingress-web", &policyv1.PodDisruptionBudget{}), false)
	releaseSecond()
	// One that is surplus is a predecessor too.
	staysDown(third)
	equal(w, "a third Deployment", w.Get(w.Name, "ingress-web.3", &appsv1.Deployment{}), false)
	releaseThird()
	w.Ready(web)
	equal(w, "the new budget", read(w, "ingress-web", &policyv1.PodDisruptionBudget{}).Spec.MinAvailable.IntVal, 1)
	for _, replica := range []plan.Ref{web, web.Nth(2)} {
		equal(w, "the backend's name", w.Node.Envelope(replica).Backends[0].TLS.ServerName, "web.internal")
	}

	w.Delete(web)
	w.Gone(web)
	for number := 1; number <= 3; number++ {
		w.bare(web.Nth(number))
	}
	w.inHeadscale(0)
	equal(w, "the budget", w.Get(w.Name, "ingress-web", &policyv1.PodDisruptionBudget{}), false)
}
