package plan

import (
	"iter"
	"maps"
	"net/netip"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// The marks on a router's objects.
const (
	// LabelRouterUID says for which router, of all that have had its name, an object was made.
	LabelRouterUID = v1alpha1.Group + "/gateway-uid"
	// AnnotationAgentNode, on a router's Pod, is the node section of the envelope that it reads.
	AnnotationAgentNode = v1alpha1.Group + "/agent-node"
	// AnnotationPoolLabels lists those labels of a Service that come from poolLabels.
	AnnotationPoolLabels = v1alpha1.Group + "/pool-labels"
	// AnnotationDNSSerial counts the writes of a router's DNS data, and AnnotationDNSHash is its [DNSHash].
	AnnotationDNSSerial = v1alpha1.Group + "/dns-serial"
	AnnotationDNSHash   = v1alpha1.Group + "/dns-hash"
)

// RouterWorkload is what runs a router's replica. Nothing in it has an owner
// reference, since a deleted router goes on serving.
type RouterWorkload struct {
	Envelope envelope.Envelope
	// KeySecret is given the pre-auth key under KeyAuthKey, until the node has joined.
	StateSecret, KeySecret *corev1.Secret
	// Support never changes once it is created, but for Budget.
	Support []Object
	// Budget is one of Support. Only the first replica has it, the Services and DNSData.
	Budget *policyv1.PodDisruptionBudget
	// NetworkPolicy guards the Pods of all replicas, and only the first has it. It is
	// applied and repaired like an ingress's, so it is not among Objects or in the receipt.
	NetworkPolicy *networkingv1.NetworkPolicy
	// LoadBalancer is nil unless the spec asks for one.
	LoadBalancer, DNSService *corev1.Service
	// Config has the envelope under its [RouterEnvelopeKey].
	Config, DNSData *corev1.ConfigMap
	StatefulSet     *appsv1.StatefulSet
	// Further has the replicas after the first, by number.
	Further []*RouterWorkload
	// Problem is why a further replica may not be created.
	Problem Problem
}

// Replica returns the workload of the replica with this number, or nil.
func (w *RouterWorkload) Replica(number int32) *RouterWorkload {
	switch {
	case w == nil || number == 1:
		return w
	case number < 1 || int(number) > len(w.Further)+1:
		return nil
	}
	return w.Further[number-2]
}

// Objects returns all of this replica's, in the order of creation.
func (w *RouterWorkload) Objects() []Object {
	all := append([]Object{w.StateSecret, w.KeySecret}, w.Support...)
	if w.DNSService == nil {
		return append(all, w.Config, w.StatefulSet)
	}
	if w.LoadBalancer != nil {
		all = append(all, w.LoadBalancer)
	}
	return append(all, w.DNSService, w.Config, w.DNSData, w.StatefulSet)
}

// runnable yields each replica that may be created, with its number. A nil workload has none.
func (w *RouterWorkload) runnable() iter.Seq2[int, *RouterWorkload] {
	return func(yield func(int, *RouterWorkload) bool) {
		for number := int32(1); w.Replica(number) != nil; number++ {
			if replica := w.Replica(number); !replica.Problem.Exists() && !yield(int(number), replica) {
				return
			}
		}
	}
}

// RouterEnvelopeKey returns the entry that a Pod with this AnnotationAgentNode
// reads its envelope from. An agent refuses a new node section and a router's
// Pod is never restarted, so the Pod and its template may each need their own.
func RouterEnvelopeKey(node string) string {
	return "envelope-" + strings.TrimPrefix(envelope.Digest([]byte(node)), "sha256:")[:10] + ".json"
}

func (p *planner) buildRouters() {
	for _, rt := range p.routers {
		if rt.serving() {
			rt.Workload, rt.Problem = p.routerWorkload(rt)
		}
	}
}

func (p *planner) routerWorkload(rt *router) (*RouterWorkload, Problem) {
	if problem := p.imageProblem(rt); problem.Exists() {
		return nil, problem
	}
	w, problem := p.replicaWorkload(rt, 1)
	for number := int32(2); number <= rt.object.Spec.Replicas && !problem.Exists(); number++ {
		var further *RouterWorkload
		further, problem = p.replicaWorkload(rt, number)
		w.Further = append(w.Further, further)
	}
	if problem.Exists() {
		return nil, problem
	}
	spec := rt.object.Spec
	names := NamesOf(rt.object)
	meta := func(name string) metav1.ObjectMeta { return p.routerMeta(rt, 1, name) }
	w.Budget = routerBudget(meta(names.Workload), int(spec.Replicas))
	w.Support = append(w.Support, w.Budget)
	// All of UDP is admitted: DNS, and WireGuard on a port that a running Pod may have from an earlier template.
	dnsOverTCP := networkingv1.NetworkPolicyIngressRule{
		Ports: []networkingv1.NetworkPolicyPort{networkPort(v1alpha1.ProtocolTCP, dnsListenPort)},
	}
	w.NetworkPolicy = p.networkPolicy(meta(names.NetworkPolicy), []networkingv1.NetworkPolicyIngressRule{dnsOverTCP})
	w.DNSService = dnsService(meta(names.DNSService))
	w.DNSData = configMap(meta(names.DNSData), p.result.DNSData())
	w.DNSData.Annotations = map[string]string{AnnotationDNSSerial: "1", AnnotationDNSHash: DNSHash(w.DNSData.Data)}
	if addr, err := netip.ParseAddr(spec.DNS.ServiceClusterIP); err == nil {
		w.DNSService.Spec.ClusterIP = addr.String()
	}
	if spec.Service != nil {
		w.LoadBalancer = loadBalancer(meta(names.LoadBalancer), spec.Service)
	}
	return w, Problem{}
}

// replicaWorkload returns what each replica has for itself.
func (p *planner) replicaWorkload(rt *router, number int32) (*RouterWorkload, Problem) {
	names := NamesOfReplica(rt.object, number)
	own := rt.object.Spec.AuthKeySecretRef
	if names.StateSecret == names.KeySecret ||
		own != nil && (own.Name == names.StateSecret || own.Name == names.KeySecret) {
		return nil, problemf(v1alpha1.ReasonInvalidSpec,
			"spec.stateSecretRef and spec.authKeySecretRef must name different Secrets, and neither may be %s",
			names.KeySecret)
	}
	e := envelope.Envelope{
		Node:    envelope.Node{Hostname: rt.hostnameOf(number), State: envelope.State{Secret: names.StateSecret}},
		Gateway: &envelope.Gateway{Routes: rt.Routes, DNS: rt.dns(p.tailnet.Spec.DNS)},
	}
	if rt.object.Spec.Replicas > 1 {
		e.Leave.Drain = envelope.Duration(dnsHandover)
	}
	files, problem := p.configFiles(&e)
	if problem.Exists() {
		return nil, problem
	}
	files[RouterEnvelopeKey(jsonText(e.Node))] = files[KeyEnvelope]
	delete(files, KeyEnvelope)

	meta := func(name string) metav1.ObjectMeta { return p.routerMeta(rt, number, name) }
	role, binding := stateAccess(meta(names.Workload), names.StateSecret)
	return &RouterWorkload{
		Envelope: e, StateSecret: emptySecret(meta(names.StateSecret)), KeySecret: emptySecret(meta(names.KeySecret)),
		Support: []Object{serviceAccount(meta(names.Workload)), role, binding},
		Config:  configMap(meta(names.Config), files), Problem: rt.unnamed[number],
		StatefulSet: &appsv1.StatefulSet{
			TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "StatefulSet"},
			ObjectMeta: meta(names.Workload),
			Spec: appsv1.StatefulSetSpec{
				// The first's selector matches every replica's Pod. A StatefulSet claims only those with its name.
				Replicas:       new(int32(1)),
				ServiceName:    names.DNSService,
				Selector:       &metav1.LabelSelector{MatchLabels: rt.labels(number)},
				UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
				Template:       p.routerPod(rt, number, e),
			},
		},
	}, Problem{}
}

func (p *planner) routerMeta(rt *router, number int32, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: p.settings.Namespace, Name: name, Labels: rt.labels(number)}
}

func (rt *router) labels(number int32) map[string]string {
	labels := rt.Ref.Nth(int(number)).Labels()
	if rt.UID != "" {
		labels[LabelRouterUID] = string(rt.UID)
	}
	return labels
}

func (p *planner) routerPod(rt *router, number int32, e envelope.Envelope) corev1.PodTemplateSpec {
	names := NamesOfReplica(rt.object, number)
	node := jsonText(e.Node)
	config := configMapFiles(names.Config)
	config.ConfigMap.Items = []corev1.KeyToPath{{Key: RouterEnvelopeKey(node), Path: KeyEnvelope}}
	if e.Node.CAFile != "" {
		config.ConfigMap.Items = append(config.ConfigMap.Items, corev1.KeyToPath{Key: keyServerCA, Path: keyServerCA})
	}
	pod := agentPod{image: p.routerImage(rt)}
	pod.defaults = p.defaultResources()
	pod.mount("config", dirConfig, config)
	pod.mount(volumeKey, dirKey, secretFiles(names.KeySecret, KeyAuthKey))
	pod.mount("dns", dirDNS, configMapFiles(names.DNSData))

	template := p.podTemplate(rt.Ref, names.Workload, e, pod)
	maps.Copy(template.Labels, rt.labels(number))
	template.Spec.SecurityContext.Sysctls = []corev1.Sysctl{p.pingSysctl()}
	agent := &template.Spec.Containers[0]
	agent.Ports = append(agent.Ports,
		corev1.ContainerPort{Name: "dns", ContainerPort: dnsListenPort, Protocol: corev1.ProtocolUDP},
		corev1.ContainerPort{Name: "dns-tcp", ContainerPort: dnsListenPort, Protocol: corev1.ProtocolTCP})
	template.Annotations[AnnotationAgentNode] = node
	template.Annotations[AnnotationAgentTemplate] = envelope.Digest([]byte(jsonText(template)))
	// This is left out of the digest: it is nothing to restart a running Pod for.
	if rt.object.Spec.Replicas > 1 {
		template.Spec.Affinity = spreading(rt.Ref)
	}
	return template
}

// routerBudget lets one Pod go, even the only one: else no node that runs it
// could ever be drained.
func routerBudget(meta metav1.ObjectMeta, replicas int) *policyv1.PodDisruptionBudget {
	budget := replicaBudget(meta, replicas)
	if replicas <= 1 {
		budget.Spec.MinAvailable = nil
		budget.Spec.MaxUnavailable = new(intstr.FromInt32(1))
	}
	return budget
}
