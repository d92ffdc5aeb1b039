package model_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// A step is something that a user or the world does, and the pause after it.
// It is drawn ahead of time, so a seed gives the same steps whatever the timing.
type step struct {
	what  string
	pause time.Duration
	do    func(*model)
}

// GoString is how rapid prints a step.
func (s step) GoString() string { return fmt.Sprintf("\n%s; wait %s", s.what, s.pause) }

type action func(*rapid.T) step

// actions are the kinds of step in a round.
var actions = slices.Concat(
	slices.Repeat([]action{declareIngress}, 8),
	slices.Repeat([]action{declareEgress, declareSite, deleteObject, failWrites, failHeadscale}, 2),
	[]action{editBackends, editSources, declareGrant, declareRouter, editBase, deletePods, deleteNode, crash, restart},
)

func drawRound(t *rapid.T) []step {
	var round []step
	for _, draw := range rapid.Permutation(actions).Draw(t, "order") {
		s := draw(t)
		s.pause = time.Duration(pick(t, 0, 20, 100, 250, 500)) * time.Millisecond
		round = append(round, s)
	}
	return round
}

func pick[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// A target picks one of a model's objects.
type target struct {
	kind  string
	index int
}

func drawTarget(t *rapid.T, kinds ...string) target {
	kind := pick(t, kinds...)
	count := map[string]int{"ingress": 6, "egress": 2, "site": 3, "grant": 2, "gateway": 1}[kind]
	return target{kind, rapid.IntRange(0, 59).Draw(t, "index") % count}
}

func (o target) in(m *model) plan.Ref {
	name := fmt.Sprint(o.kind, "-", o.index)
	return map[string]plan.Ref{
		"ingress": m.ingresses[o.index],
		"egress":  m.Egress(name),
		"site":    m.Site(name),
		"grant":   m.Grant(name),
		"gateway": m.Router("gw"),
	}[o.kind]
}

// touch returns the object, which is about to be changed.
func (o target) touch(m *model) *unstructured.Unstructured {
	ref, object := o.in(m), &unstructured.Unstructured{}
	delete(m.untouched, ref)
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(ref.Kind))
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	return object
}

// declare creates or edits. $N in the spec becomes a number higher than any before.
func declare(o target, spec string) step {
	return step{what: fmt.Sprint("declare ", o, " ", spec), do: func(m *model) {
		m.specs++
		m.Declare(refOf(o.touch(m)), strings.ReplaceAll(spec, "$N", fmt.Sprint(m.specs)))
	}}
}

func (m *model) merge(object client.Object, patch string) {
	m.Must(client.IgnoreNotFound(m.Client.Patch(m.T.Context(), object,
		client.RawPatch(types.MergePatchType, []byte(patch)))))
}

func declareIngress(t *rapid.T) step {
	web := func(fields, backend string) string {
		return `tls: {secretName: tls}, exposes: [{name: web, port: 443, mode: http, ` + fields +
			`backend: {service: spec-$N, port: 80` + backend + `}}]`
	}
	o, replicas := drawTarget(t, "ingress"), 1
	// A further replica of a blocked ingress would have names that are free.
	if o.index < unblocked {
		replicas = pick(t, 2, 1, 1, 3)
	}
	return declare(o, fmt.Sprintf(`{replicas: %d, allowFrom: ["group:staff"], `, replicas)+
		pick(t, "", `tag: "tag:ingress-shared", `, "hostname: shared, ", "", `tag: "tag:ingress-$W-a", `,
			`tag: "tag:fabric", `)+
		pick(t,
			web("", ""), web("alias: true, dnsLabel: shared, ", ""),
			`exposes: [{name: db, port: 5432, backend: {service: spec-$N, port: 5432}}]`,
			web("", ", tls: {serverName: web.internal, caConfigMapRef: {name: backend-ca, key: ca.crt}}"),
		)+"}")
}

// editBackends retires each HTTP agent that runs, and must cost nobody a claim or a node.
func editBackends(*rapid.T) step {
	return step{what: "give every ingress another backend", do: func(m *model) {
		m.specs++
		patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/exposes/0/backend/service", "value": "spec-%d"}]`,
			m.specs)
		for _, in := range m.all(&v1alpha1.TailnetIngressList{}) {
			m.Must(client.IgnoreNotFound(m.Client.Patch(m.T.Context(), in,
				client.RawPatch(types.JSONPatchType, patch))))
		}
	}}
}

// editSources restarts nothing. Some sources are denied, or not in the policy.
func editSources(t *rapid.T) step {
	o := drawTarget(t, "ingress")
	source := pick(t, "group:admins", "*", "group:unknown")
	return step{what: fmt.Sprint("let ", source, " into ", o), do: func(m *model) {
		m.merge(o.touch(m), fmt.Sprintf(`{"spec": {"allowFrom": ["group:staff", %q]}}`, source))
	}}
}

func declareEgress(t *rapid.T) step {
	o := drawTarget(t, "egress")
	return declare(o, fmt.Sprintf(
		`{replicas: %d, consumerNamespaces: [$W], %stargets: [{name: $W-%s, address: %s, port: $N, aliases: [%s]}]}`,
		pick(t, 1, 2), pick(t, "", `tag: "tag:egress-shared", `, "hostname: shared, "),
		pick(t, fmt.Sprint("target-", o.index), "taken"),
		pick(t, "10.1.0.5", "10.7.0.5", "router"), pick(t, "", "shared."+fixture.Zone)))
}

// sitePrefixes overlap each other.
var sitePrefixes = []string{"10.1.0.0/24", "10.1.0.0/16", "10.2.0.0/24", "10.1.0.128/25", "10.3.0.0/24"}

func declareSite(t *rapid.T) step {
	o := drawTarget(t, "site")
	prefixes := rapid.SliceOfNDistinct(rapid.SampledFrom(sitePrefixes), 1, 2, rapid.ID).Draw(t, "prefixes")
	return declare(o, fmt.Sprintf(`{owner: netops, prefixes: [%s], advertisedBy: {tags: ["tag:site-%d"]}}`,
		strings.Join(prefixes, ", "), o.index))
}

func declareGrant(t *rapid.T) step {
	return declare(drawTarget(t, "grant"),
		`{sources: ["demo@"], ports: [$N], target: `+
			pick(t, `{tag: "tag:ingress-$W-a"}`, `{prefixes: [10.1.0.5/32]}`, `{tag: "tag:ingress-shared"}`)+"}")
}

// declareRouter consents ahead of time to finishing a creation that a fault cuts short.
func declareRouter(t *rapid.T) step {
	o := drawTarget(t, "gateway")
	declared := declare(o, fmt.Sprintf(routerSpec,
		pick(t, "10.50.0.0/24", "10.51.0.0/24", "10.50.0.0/24, 10.52.0.0/24")))
	return step{what: declared.what, do: func(m *model) {
		declared.do(m)
		if gw := o.touch(m); m.Get("", gw.GetName(), gw) {
			m.merge(gw, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`,
				v1alpha1.AnnotationResumeCreation, gw.GetUID()))
		}
	}}
}

func deleteObject(t *rapid.T) step {
	o := drawTarget(t, "ingress", "site", "egress", "ingress", "gateway", "grant")
	return step{
		what: fmt.Sprint("delete ", o),
		do:   func(m *model) { m.Must(client.IgnoreNotFound(m.Client.Delete(m.T.Context(), o.touch(m)))) },
	}
}

// editBase may leave one that allows everything, a broken one, or none.
func editBase(t *rapid.T) step {
	text := pick(t, "{}", basePolicy(`{"src": ["group:admins"], "dst": ["tag:fabric"], "ip": ["22"]}`), `{"grants": [`,
		"", basePolicy(""))
	return step{what: fmt.Sprintf("make the base %q", text), do: func(m *model) {
		if text != "" {
			m.SetBase(text)
			return
		}
		base := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: m.Name + "-base"}}
		m.Must(client.IgnoreNotFound(m.Client.Delete(m.T.Context(), base)))
	}}
}

func deletePods(t *rapid.T) step {
	o := drawTarget(t, "ingress", "egress")
	return step{what: fmt.Sprint("delete the Pods of ", o), do: func(m *model) {
		ref := o.in(m)
		m.Must(m.Client.DeleteAllOf(m.T.Context(), &corev1.Pod{}, client.InNamespace(ref.Namespace),
			client.MatchingLabels(ref.Labels())))
	}}
}

func deleteNode(t *rapid.T) step {
	o := drawTarget(t, "ingress")
	return step{what: fmt.Sprint("delete the node of ", o), do: func(m *model) {
		ref, in := refOf(o.touch(m)), &v1alpha1.TailnetIngress{}
		if m.Get(ref.Namespace, ref.Name, in) && in.Status.NodeID != "" {
			m.Must(m.Headscale.Client.DeleteNode(m.T.Context(), in.Status.NodeID))
		}
	}}
}

// intercept lets some of the controller's writes to Kubernetes pass, and gives the next ones a fate.
func intercept(what string, pass, count int, fate fixture.Fate) step {
	return step{what: fmt.Sprintf("after %d writes, %s", pass, what), do: func(m *model) {
		seen := 0
		m.lifts = append(m.lifts, m.Intercept(func(fixture.Write) fixture.Fate {
			seen++
			if seen <= pass || seen > pass+count {
				return fixture.Pass
			}
			m.failed.Add(1)
			if fate == fixture.CrashBefore || fate == fixture.CrashAfter {
				m.crashed.Store(true)
			}
			return fate
		}))
	}}
}

func failWrites(t *rapid.T) step {
	pass := rapid.IntRange(0, 20).Draw(t, "pass")
	count := rapid.IntRange(1, 8).Draw(t, "count")
	if rapid.Bool().Draw(t, "lost") {
		return intercept(fmt.Sprintf("lose the answers to %d", count), pass, count, fixture.LoseAnswer)
	}
	return intercept(fmt.Sprintf("fail %d", count), pass, count, fixture.Fail)
}

func crash(t *rapid.T) step {
	pass := rapid.IntRange(0, 20).Draw(t, "pass")
	if rapid.Bool().Draw(t, "after") {
		return intercept("crash after the next", pass, 1, fixture.CrashAfter)
	}
	return intercept("crash before the next", pass, 1, fixture.CrashBefore)
}

func restart(*rapid.T) step {
	return step{what: "restart the controller", do: func(m *model) { m.crashed.Store(true) }}
}

func failHeadscale(t *rapid.T) step {
	fault := tailnet.Fault{
		Method:      pick(t, http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodGet),
		Status:      http.StatusInternalServerError,
		Body:        `{"code":2,"message":"disk I/O error","details":[]}`,
		AfterEffect: rapid.Bool().Draw(t, "lost"),
		Times:       rapid.IntRange(1, 3).Draw(t, "times"),
	}
	what := fmt.Sprintf("fail %d %ss to Headscale, after their effect: %t",
		fault.Times, fault.Method, fault.AfterEffect)
	return step{what: what, do: func(m *model) {
		m.lifts = append(m.lifts, m.Headscale.Inject(fault))
	}}
}
