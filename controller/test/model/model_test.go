package model_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// TestModel plays random rounds, and lets the controller become idle after
// each. A failure prints the steps, and the -rapid.seed that draws them again.
func TestModel(t *testing.T) {
	rounds := 2
	settings := map[string]string{
		"rapid.seed":       "8",
		"rapid.checks":     "1",
		"rapid.shrinktime": "1ns",
		"rapid.nofailfile": "true",
	}
	if full {
		rounds = 4
		settings["rapid.seed"] = cmp.Or(os.Getenv("SEED"), "0")
		settings["rapid.checks"] = "3"
	}
	flag.Visit(func(given *flag.Flag) { delete(settings, given.Name) })
	for name, value := range settings {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(rt *rapid.T) {
		script := rapid.SliceOfN(rapid.Custom(drawRound), rounds, rounds).Draw(rt, "script")
		passed := t.Run("script", func(t *testing.T) {
			m := newModel(t)
			for _, round := range script {
				m.play(round)
				m.check()
			}
			t.Logf("%d steps, %d writes to Kubernetes of which %d failed, %d crashes, "+
				"%d states of Kubernetes and %d of Headscale",
				rounds*len(script[0]), len(m.OwnWrites()), m.failed.Load(), m.crashes, len(m.history()),
				len(m.witness.sightings))
		})
		if !passed {
			rt.Fatal("the controller has broken a promise")
		}
	})
}

// A model is a world with objects that contend with each other, and with foreign ones.
type model struct {
	world
	history   func() []watch.Event
	witness   *witness
	ingresses []plan.Ref
	// foreign are objects that are not the controller's, as they were made.
	// blocked are those that they stand in the way of.
	foreign []client.Object
	blocked []plan.Ref

	// specs counts those of ingresses.
	specs int
	// untouched are the winners of the last idle state that nobody has changed since,
	// each with its node, if that lasts.
	untouched map[plan.Ref]string
	// lifts end the faults.
	lifts   []func()
	failed  atomic.Int32
	crashed atomic.Bool
	crashes int
}

func newModel(t *testing.T) *model {
	t.Helper()
	m := &model{world: newWorld(t)}
	t.Cleanup(m.endFaults)
	m.history = m.Record(&appsv1.DeploymentList{}, &corev1.PodList{}, &corev1.ConfigMapList{}, &corev1.SecretList{},
		&corev1.ServiceList{})
	m.TLSSecret("tls")
	other := m.addTenant("b")
	for _, namespace := range []string{m.Name, other} {
		m.SetConfigMap(namespace, "backend-ca", "ca.crt", string(m.CA.PEM()))
		for _, name := range []string{"a", "b", "c"} {
			m.ingresses = append(m.ingresses, plan.Ref{
				Kind:      v1alpha1.KindTailnetIngress,
				Namespace: namespace,
				Name:      name,
			})
		}
	}
	m.addForeign(other)
	m.witness = m.addWitness()
	// So that the first round finds agents to retire.
	for _, ref := range m.ingresses[unblocked-2 : unblocked] {
		m.Declare(ref, fleetSpec)
	}
	m.Ready(m.ingresses[unblocked-2 : unblocked]...)
	return m
}

// unblocked counts the first ingresses, in whose way nothing foreign stands.
const unblocked = 4

// addForeign takes names that the controller will want.
func (m *model) addForeign(namespace string) {
	m.T.Helper()
	m.SetSecret(namespace, "ingress-b-state", map[string]string{"password": "theirs"})
	m.SetConfigMap(namespace, "ingress-c", plan.KeyEnvelope, "theirs")
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: m.Name + "-taken"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
	m.Must(m.Client.Create(m.T.Context(), service))
	m.blocked = append(slices.Clone(m.ingresses[unblocked:]), plan.Ref{
		Kind:      "Service",
		Namespace: service.Namespace,
		Name:      service.Name,
	})
	m.foreign = slices.DeleteFunc(m.all(&corev1.SecretList{}, &corev1.ConfigMapList{}, &corev1.ServiceList{}),
		func(object client.Object) bool {
			return object.GetLabels()[plan.LabelManagedBy] != "" || object.GetName() == m.Name+"-base"
		})

	byHand := netip.MustParsePrefix("10.99.0.0/24")
	for i, hostname := range []string{"shared", m.Name + "-a", "router"} {
		router := m.addRouter(hostname, []string{"tag:fabric", fmt.Sprint("tag:site-", i)},
			append([]string{byHand.String()}, sitePrefixes...)...)
		_, err := m.Headscale.Client.ApproveRoutes(m.T.Context(), router.ID, []netip.Prefix{byHand})
		m.Must(err)
	}
	_, err := m.Headscale.TaggedKey(m.T.Context(), "tag:ingress-shared")
	m.Must(err)
}

func (m *model) play(round []step) {
	for _, s := range round {
		m.reviveController()
		s.do(m)
		time.Sleep(s.pause)
	}
	m.endFaults()
}

func (m *model) reviveController() {
	if m.crashed.Swap(false) {
		m.crashes++
		// A controller that is cut off while it starts ends with an error, as it should.
		_ = m.ReplaceController()
	}
}

func (m *model) endFaults() {
	for _, lift := range m.lifts {
		lift()
	}
	m.lifts = nil
	m.reviveController()
}

// check waits until the controller is idle, and then holds all that has happened to the invariants.
func (m *model) check() {
	m.T.Helper()
	s := m.awaitIdle(m.blocked...)
	h := history(m.history())
	addresses, err := m.witness.check(h.keyOwners())
	m.Must(err)
	m.Must(errors.Join(h.hasOneOwnerPerName(addresses), h.hasNoPredecessorReturn()))
	for _, was := range m.foreign {
		if is := s.objects[refOf(was)]; is == nil || is.GetResourceVersion() != was.GetResourceVersion() {
			m.T.Fatalf("the foreign %s was changed or deleted", refOf(was))
		}
	}
	winners := s.winners()
	for ref, node := range m.untouched {
		if now, won := winners[ref]; !won || now != node {
			m.T.Fatalf("nobody has changed %s, but it has lost its claims or its node %s", ref, node)
		}
	}
	m.untouched = winners
}

// winners returns those that hold their claims, with the id of an ingress's node.
func (s snapshot) winners() map[plan.Ref]string {
	winners := map[plan.Ref]string{}
	for _, status := range s.plan.Statuses() {
		// An egress whose Service's name is taken keeps its claims.
		won := status.Accepted || status.Reason == v1alpha1.ReasonServiceConflict
		if won && status.Kind != v1alpha1.KindTailnetGrant && status.Kind != v1alpha1.KindTailnet {
			winners[status.Ref] = ""
			if in, ok := s.objects[status.Ref].(*v1alpha1.TailnetIngress); ok {
				winners[status.Ref] = fmt.Sprint(in.Status.NodeID, in.Status.Replicas)
			}
		}
	}
	return winners
}
