// Package router_test runs the controller's router lifecycle on a real API server.
package router_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestMain(m *testing.M) { fixture.Main(m, fixture.Options{}) }

const (
	ns       = fixture.Namespace
	balanced = `{service: {loadBalancerIP: 192.0.2.130, tailnetLBCIDR: 192.0.2.128/28, poolLabels: {pool: tailnet}}}`
)

// A scenario is a router, at first suspended, and its World.
type scenario struct {
	*fixture.World
	gw   plan.Ref
	name string
}

// newScenario merges each of specs into the router's.
func newScenario(t *testing.T, options fixture.WorldOptions, specs ...string) *scenario {
	t.Helper()
	return scenarioIn(fixture.NewWorld(t, options), "gw", specs...)
}

func scenarioIn(w *fixture.World, name string, specs ...string) *scenario {
	w.T.Helper()
	s := &scenario{World: w, gw: w.Router(name), name: w.Router(name).Name}
	s.declare(specs...)
	// A retained router's stand-in agent would run until the last test has.
	w.T.Cleanup(func() {
		if !w.T.Failed() {
			w.Must(client.IgnoreNotFound(s.Client.Delete(context.Background(),
				&appsv1.StatefulSet{ObjectMeta: s.meta("")})))
		}
	})
	return s
}

func (s *scenario) declare(specs ...string) {
	s.T.Helper()
	s.Declare(s.gw, `{hostname: router, routes: {lan: [10.50.0.0/24]}, dns: {zone: `+fixture.Zone+
		`, allowFrom: ["group:staff"]}}`)
	for _, spec := range specs {
		s.Patch(s.gw, spec)
	}
}

// running returns a scenario whose router is ready.
func running(t *testing.T, specs ...string) *scenario {
	t.Helper()
	s := newScenario(t, fixture.WorldOptions{}, specs...)
	s.start()
	s.becomeReady()
	return s
}

func (s *scenario) start() { s.Patch(s.gw, `{suspend: false}`) }

// becomeReady plays the load balancer, if there is need of one.
func (s *scenario) becomeReady() {
	s.T.Helper()
	if service := s.object().Spec.Service; service != nil {
		s.assign(service.LoadBalancerIP)
	}
	s.Condition(s.gw, "Ready=True/FreshRuntimeReady")
}

func (s *scenario) assign(address string) {
	s.T.Helper()
	s.Eventually("the load balancer has given its address", func() error {
		patch := fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":[{"ip":%q}]}}}`, address)
		return s.Client.Status().Patch(s.T.Context(), &corev1.Service{ObjectMeta: s.meta("")},
			client.RawPatch(types.MergePatchType, patch))
	})
}

func (s *scenario) meta(suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ns, Name: s.name + suffix}
}

func (s *scenario) object() *v1alpha1.TailnetGateway {
	s.T.Helper()
	gw := &v1alpha1.TailnetGateway{}
	s.Must(s.Client.Get(s.T.Context(), client.ObjectKey{Name: s.name}, gw))
	return gw
}

// child reads the object whose name is the router's with a suffix.
func child[T any, P interface {
	*T
	client.Object
}](s *scenario, suffix string) P {
	s.T.Helper()
	object := P(new(T))
	s.Must(s.Client.Get(s.T.Context(), client.ObjectKey{Namespace: ns, Name: s.name + suffix}, object))
	return object
}

func (s *scenario) merge(object client.Object, patch string) {
	s.T.Helper()
	s.Must(s.Client.Patch(s.T.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (s *scenario) remove(object client.Object) {
	s.T.Helper()
	s.Must(s.Client.Delete(s.T.Context(), object))
}

// objects returns all whose names start with the router's, by "Kind suffix".
func (s *scenario) objects() map[string]client.Object {
	s.T.Helper()
	found := map[string]client.Object{}
	for kind, list := range map[string]client.ObjectList{
		"Secret": &corev1.SecretList{}, "ServiceAccount": &corev1.ServiceAccountList{}, "Role": &rbacv1.RoleList{},
		"RoleBinding": &rbacv1.RoleBindingList{}, "PodDisruptionBudget": &policyv1.PodDisruptionBudgetList{},
		"Service":     &corev1.ServiceList{},
		"ConfigMap":   &corev1.ConfigMapList{},
		"StatefulSet": &appsv1.StatefulSetList{},
	} {
		s.Must(s.Client.List(s.T.Context(), list, client.InNamespace(ns)))
		s.Must(meta.EachListItem(list, func(item runtime.Object) error {
			if suffix, ours := strings.CutPrefix(item.(client.Object).GetName(), s.name); ours {
				found[strings.TrimSpace(kind+" "+suffix)] = item.(client.Object)
			}
			return nil
		}))
	}
	return found
}

func (s *scenario) uids() map[string]types.UID {
	s.T.Helper()
	uids := map[string]types.UID{}
	for name, object := range s.objects() {
		uids[name] = object.GetUID()
	}
	return uids
}

func (s *scenario) holdsOnly(want ...string) {
	s.T.Helper()
	var have []string
	for name := range s.objects() {
		have = append(have, name)
	}
	equal(s.T, "objects", slices.Sorted(slices.Values(have)), slices.Sorted(slices.Values(want)))
}

// childWrites returns the controller's real writes to the router's objects and Pod.
func (s *scenario) childWrites() []string {
	var writes []string
	for _, write := range s.Writes() {
		if s.isChildWrite(write) {
			writes = append(writes, write.String())
		}
	}
	return writes
}

func (s *scenario) isChildWrite(write fixture.Write) bool {
	if !strings.Contains(write.Path, "/namespaces/"+ns+"/") || write.DryRun {
		return false
	}
	return strings.Contains(write.Path, "/"+s.name) ||
		write.Method == http.MethodPost && write.Mentions(plan.LabelRouterUID) && write.Mentions(s.name)
}

var pokes atomic.Int32

// poke has the controller reconcile the router, and gives it the time for that.
func (s *scenario) poke() {
	s.T.Helper()
	s.annotate("example.com/poke", fmt.Sprint(pokes.Add(1)))
	s.Polls(2)
}

// settle waits until the controller has stopped writing to the router's objects.
func (s *scenario) settle() {
	s.T.Helper()
	s.Until("the controller is idle", func() bool {
		before := len(s.childWrites())
		s.Polls(2)
		return len(s.childWrites()) == before
	})
}

func (s *scenario) annotate(key, value string) {
	s.T.Helper()
	s.merge(s.object(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func (s *scenario) resume() { s.annotate(v1alpha1.AnnotationResumeCreation, string(s.object().UID)) }

func (s *scenario) tearDown() {
	s.T.Helper()
	s.Patch(s.gw, `{deletionPolicy: Delete}`)
	s.Delete(s.gw)
	s.Gone(s.gw)
}

func (s *scenario) mints() int { return s.Headscale.CountCalls(http.MethodPost, "/api/v1/preauthkey") }

// restartPod deletes the Pod, and waits for its successor.
func (s *scenario) restartPod() {
	s.T.Helper()
	starts := len(s.Node.Starts(s.gw))
	s.remove(&corev1.Pod{ObjectMeta: s.meta("-0")})
	s.Until("a new Pod has started", func() bool { return len(s.Node.Starts(s.gw)) > starts })
}

// runs waits until the agent's envelope meets a check.
func (s *scenario) runs(what string, check func(*envelope.Envelope) bool) {
	s.T.Helper()
	s.Until("the agent has "+what, func() bool {
		e := s.Node.Envelope(s.gw)
		return e != nil && check(e)
	})
}

func (s *scenario) routes(want string) {
	s.T.Helper()
	s.runs("the routes "+want, func(e *envelope.Envelope) bool { return fmt.Sprint(e.Gateway.Routes) == want })
}

// told waits for an event of the router that has all the texts.
func (s *scenario) told(reason string, texts ...string) {
	s.T.Helper()
	s.Eventually("there is the event "+reason, func() error {
		var events eventsv1.EventList
		s.Must(s.Client.List(s.T.Context(), &events, client.MatchingFields{"regarding.name": s.name, "reason": reason}))
		var notes []string
		for _, event := range events.Items {
			notes = append(notes, event.Note)
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event.Note, text) }) {
				return nil
			}
		}
		return fmt.Errorf("none of %q has %q", notes, texts)
	})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func jsonOf[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
