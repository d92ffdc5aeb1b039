package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// crowd adds copies of the world's first ingress to a namespace, each younger than all before it.
func (w *world) crowd(namespace string, count int, shape func(*v1alpha1.TailnetIngress)) {
	for i := range count {
		in := w.Ingresses[0].DeepCopy()
		in.Namespace = namespace
		in.Name = fmt.Sprint(namespace, "-", len(w.Ingresses), "-", i)
		in.Status = v1alpha1.TailnetIngressStatus{}
		in.CreationTimestamp.Time = planned.Add(time.Duration(len(w.Ingresses)) * time.Second)
		shape(in)
		w.Ingresses = append(w.Ingresses, in)
	}
}

func plain(*v1alpha1.TailnetIngress) {}

// manySources gives an ingress 32 of the longest sources, that many times.
func manySources(times int) func(*v1alpha1.TailnetIngress) {
	return func(in *v1alpha1.TailnetIngress) {
		for i := range 32 * times {
			in.Spec.AllowFrom = append(in.Spec.AllowFrom, fmt.Sprintf("%0250d@", i))
		}
	}
}

func manyNames(hosts int) func(*v1alpha1.TailnetIngress) {
	return func(in *v1alpha1.TailnetIngress) {
		backend := in.Spec.Exposes[0].Backend
		in.Spec.Exposes = nil
		for i := range hosts {
			in.Spec.Exposes = append(in.Spec.Exposes, v1alpha1.Expose{
				Name: fmt.Sprint("h", i), Mode: v1alpha1.ExposeModeHTTP, Port: 443, Backend: backend, Alias: true,
				DNSLabel: fmt.Sprintf("%s-%040d", in.Name, i),
			})
		}
	}
}

const anyUser = `policy: {baseConfigMap: base, mode: Apply, tagOwners: ["group:admins"], routeApprovers: ` +
	`["tag:fabric"], ingressSourceAllowlist: ["group:*", "*@"]}`

// admitted counts the ingresses of each namespace that are within the quota.
func admitted(t *testing.T, r *plan.Result) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, in := range r.Ingresses {
		if !in.Problem.Exists() {
			counts[in.Ref.Namespace]++
			continue
		}
		equal(t, "the reason", in.Problem.Reason, v1alpha1.ReasonNoRoom)
		mentions(t, in.Problem.Message, "1 MiB", in.Ref.Namespace)
		if !in.Stopped {
			withdrawnWhole(t, r, &in.Agent)
		}
	}
	return counts
}

// fills checks that a document is within 1 MiB, and that the quota was not wasted.
func fills(t *testing.T, what string, size int) {
	t.Helper()
	if size > 1<<20 || size < 3<<18 {
		t.Errorf("%s has %d bytes, want between 768 KiB and 1 MiB", what, size)
	}
}

func policyRequest(t *testing.T, r *plan.Result) int {
	t.Helper()
	body, err := json.Marshal(map[string]string{"policy": r.Policy.Document.Text()})
	if err != nil {
		t.Fatal(err)
	}
	return len(body)
}

func TestOneNamespaceCannotUseUpThePolicy(t *testing.T) {
	t.Parallel()
	w := load(t, tailnet(anyUser), ingress("shop/db"), site("depot", "10.1.0.0/24"), egress("out"), router("gw"))
	w.crowd("hog", 30, manySources(5))
	r := w.plan()
	alone := admitted(t, r)["hog"]
	fills(t, "the request", policyRequest(t, r))
	w.record(r)

	w.crowd("late", 5, manySources(5))
	w.crowd("small", 20, plain)
	r = w.plan()
	counts := admitted(t, r)
	equal(t, "the others' ingresses", []int{counts["shop"], counts["late"], counts["small"]}, []int{1, 5, 20})
	if counts["hog"] >= alone || counts["hog"] < alone-6 {
		t.Errorf("the hog had %d ingresses and keeps %d, but should give up only what the others need", alone,
			counts["hog"])
	}
	fills(t, "the request", policyRequest(t, r))
	w.record(r)
	equal(t, "the statuses once they are on record", reasons(w.plan()), reasons(r))
}

func TestANewcomerOrAnOversizedIngressGivesWayInItsNamespace(t *testing.T) {
	t.Parallel()
	w := load(t, tailnet(anyUser), ingress("shop/db"))
	w.crowd("shop", 3, manySources(32))
	w.record(w.plan())
	w.crowd("shop", 1, manySources(31))
	equal(t, "with a newcomer", reasons(w.plan()), list("Accepted", "Accepted", "Accepted", "Accepted", "NoRoom"))

	w.Ingresses = w.Ingresses[:4]
	manySources(50)(w.Ingresses[0])
	equal(t, "once the oldest has grown", reasons(w.plan()), list("NoRoom", "Accepted", "Accepted", "Accepted"))
}

func TestALargeBaseLeavesIngressesASmallerQuota(t *testing.T) {
	t.Parallel()
	w := load(t, tailnet(anyUser), ingress("shop/db"))
	w.crowd("hog", 30, manySources(5))
	base := func(kib int) string {
		return fmt.Sprintf(`{%s, "grants": [], "hosts": {%q: "10.0.0.1"}}`, declarations, strings.Repeat("h", kib<<10))
	}
	fills(t, "the request", policyRequest(t, w.base(base(500)).plan()))
	equal(t, "the small ingress beside a base that fills the policy", admitted(t, w.base(base(1020)).plan())["shop"], 1)
}

func TestOneNamespaceCannotUseUpTheHosts(t *testing.T) {
	t.Parallel()
	zone := strings.Repeat(strings.Repeat("z", 58)+".", 3) + "com"
	w := load(t,
		tailnet(policyOff,
			fmt.Sprintf(`dns: {hostsConfigMap: hosts, ingressNameTemplate: "{name}.{namespace}.%s", `+
				`ingressAliasTemplate: "{name}.%[1]s"}`, zone)), ingress("shop/db"))
	w.crowd("hog", 45, manyNames(50))
	w.crowd("late", 2, manyNames(50))
	for _, in := range w.Ingresses {
		w.enroll(ingressRef(in.Namespace+"/"+in.Name), "tag:ingress-"+in.Name, "ingress-"+in.Name, "100.127.255.255")
	}
	r := w.plan()
	counts := admitted(t, r)
	equal(t, "the others' ingresses", []int{counts["shop"], counts["late"]}, []int{1, 2})
	equal(t, "the last of the hog's keeps its node", r.Ingresses[45].Stopped && !r.Ingresses[45].Withdrawn, true)
	fills(t, "the hosts file", len(r.HostsConfigMap.Data["hosts"]))
	fills(t, "a gateway's names", len(r.DNSData()[plan.KeyHosts]))

	w.Tailnets[0].Spec.DNS.HostsConfigMap = ""
	if slices.Contains(reasons(w.plan()), v1alpha1.ReasonNoRoom) {
		t.Error("a size quota is enforced on a hosts file that is written nowhere")
	}
}
