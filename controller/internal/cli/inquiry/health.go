package inquiry

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

func (n *Node) condition(conditionType string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(n.Ingress.Status.Conditions, conditionType), &metav1.Condition{})
}

// agentProblem says why no agent serves the envelope. The trouble of one host or source does not count.
func (n *Node) agentProblem() plan.Problem {
	status := n.Ingress.Status
	ready := n.condition(v1alpha1.ConditionReady)
	partial := ready.Reason == n.condition(v1alpha1.ConditionPolicyGranted).Reason ||
		slices.ContainsFunc(status.Exposes, func(e v1alpha1.ExposeStatus) bool { return e.Reason == ready.Reason })
	switch {
	case ready.Reason == "":
		return condition.Because(v1alpha1.ReasonStarting, "the controller has not reported on it")
	case ready.Status == metav1.ConditionTrue,
		slices.ContainsFunc(status.Replicas, func(r v1alpha1.ReplicaStatus) bool { return r.Ready }),
		partial && n.condition(v1alpha1.ConditionControlConnected).Status == metav1.ConditionTrue:
		return plan.Problem{}
	}
	return condition.Because(ready.Reason, ready.Message)
}

// expose returns what was seen of the place's expose, which is nothing on a Gateway.
func (p place) expose() v1alpha1.ExposeStatus {
	for _, expose := range p.node.Ingress.Status.Exposes {
		byHost := plan.HasRouting(p.node.Ingress)
		if byHost && slices.Contains(p.route.Hosts, expose.DNSName) || !byHost && expose.Name == p.route.Target {
			return expose
		}
	}
	return v1alpha1.ExposeStatus{}
}

func (p place) certificateProblem() plan.Problem {
	expose := p.expose()
	if expose.TLSReady == nil || *expose.TLSReady {
		return plan.Problem{}
	}
	return condition.Becausef(expose.Reason, "%s has no usable certificate", expose.DNSName)
}

// A Backend is one port of a Service.
type Backend struct {
	types.NamespacedName
	Port int32
}

// backendOf reads an address that the plan has made.
func backendOf(b envelope.Backend) Backend {
	if s := b.Service; s != nil {
		return Backend{types.NamespacedName{Namespace: s.Namespace, Name: s.Name}, int32(s.Port)}
	}
	host, port, _ := net.SplitHostPort(b.Address)
	name, rest, _ := strings.Cut(host, ".")
	namespace, _, _ := strings.Cut(rest, ".")
	number, _ := strconv.ParseUint(port, 10, 16)
	return Backend{types.NamespacedName{Namespace: namespace, Name: name}, int32(number)}
}

func (b Backend) String() string { return fmt.Sprintf("%s.%s:%d", b.Name, b.Namespace, b.Port) }

// backends returns those that get some of the route's traffic.
func (p place) backends() (all []envelope.Backend) {
	known := p.node.envelope.Backends
	for _, ref := range p.route.Backends {
		i := slices.IndexFunc(known, func(b envelope.Backend) bool { return b.Name == ref.Name })
		if i >= 0 && (ref.Weight > 0 || len(p.route.Backends) == 1) {
			all = append(all, known[i])
		}
	}
	return all
}

// backendProblem is what the envelope and the agent's last probes have against the route's backends.
func (p place) backendProblem() plan.Problem {
	if p.route.Status != 0 || len(p.route.Backends) > 0 && len(p.backends()) == 0 {
		return condition.Becausef(v1alpha1.ReasonNotExpressible,
			"the route of %s has no backend that can be used; see its status and events", p.source())
	}
	probes := p.node.condition(v1alpha1.ConditionBackendsReachable)
	expose := p.expose()
	for _, b := range p.backends() {
		label := backendOf(b).String()
		// The condition names only the first backend that fails.
		named := strings.HasPrefix(probes.Message, "the backend "+label+" ") ||
			strings.HasPrefix(probes.Message, "the backend "+b.Name+": ")
		switch {
		case probes.Status == metav1.ConditionFalse && named:
			return condition.Because(probes.Reason, probes.Message)
		case expose.Reachable != nil && !*expose.Reachable && expose.Backend == label:
			return condition.Becausef(expose.Reason, "the agent can't reach the backend %s", label)
		}
	}
	return plan.Problem{}
}

// problem returns the first thing that keeps a published name from working.
func (n *Node) problem(name string, places []place) plan.Problem {
	problem := n.agentProblem()
	for _, expose := range n.exposesOf(name) {
		if expose.Reason != "" {
			problem = cmp.Or(problem, condition.Becausef(expose.Reason, "see the conditions of %s", n.ref().Title()))
		}
	}
	if len(places) == 0 {
		return cmp.Or(problem, condition.Because(v1alpha1.ReasonNotExpressible,
			"it has no route that admits anybody; see the events of its source"))
	}
	for _, p := range places {
		if p.own {
			problem = cmp.Or(problem, p.backendProblem())
		}
	}
	return problem
}

// A Service has no object if there is none of that name.
type Service struct {
	Object    *corev1.Service
	Endpoints []discoveryv1.EndpointSlice
}

// ReadService returns nil if the user may not read it.
func ReadService(ctx context.Context, cluster client.Reader, name types.NamespacedName) (*Service, error) {
	object := &corev1.Service{}
	endpoints := &discoveryv1.EndpointSliceList{}
	err := cluster.Get(ctx, name, object)
	if err == nil {
		ofService := client.MatchingLabels{discoveryv1.LabelServiceName: name.Name}
		err = cluster.List(ctx, endpoints, client.InNamespace(name.Namespace), ofService)
	}
	switch {
	case err == nil:
		return &Service{Object: object, Endpoints: endpoints.Items}, nil
	case apierrors.IsNotFound(err):
		return &Service{}, nil
	case apierrors.IsForbidden(err):
		return nil, nil
	}
	return nil, fmt.Errorf("reading the Service %s: %w", name, err)
}

// Fault says what keeps the Service from answering on a port, and what to do. It may be called on nil.
func (s *Service) Fault(b Backend) string {
	if s == nil {
		return ""
	}
	if s.Object == nil {
		return fmt.Sprintf("There is no Service %s. Create it, or correct the backend's `service` and `namespace`.",
			b.NamespacedName)
	}
	if s.Object.Spec.Type == corev1.ServiceTypeExternalName {
		return ""
	}
	var ports []int32
	for _, port := range s.Object.Spec.Ports {
		ports = append(ports, port.Port)
	}
	// A headless Service leads to its Pods on any port.
	if s.Object.Spec.ClusterIP != corev1.ClusterIPNone && !slices.Contains(ports, b.Port) {
		return fmt.Sprintf("The Service %s has no port %d. Set the backend's `port` to one of %v.",
			b.NamespacedName, b.Port, ports)
	}
	var endpoints []discoveryv1.Endpoint
	for _, slice := range s.Endpoints {
		endpoints = append(endpoints, slice.Endpoints...)
	}
	if len(endpoints) == 0 {
		return fmt.Sprintf("The Service %s leads to no Pod. Start the application, or correct the Service's selector.",
			b.NamespacedName)
	}
	ready := func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready }
	if !slices.ContainsFunc(endpoints, ready) {
		return fmt.Sprintf("No Pod of the Service %s is ready. Read their events and logs.", b.NamespacedName)
	}
	return ""
}
