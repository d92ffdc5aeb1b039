package plan

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

type egress struct {
	*Egress
	object *v1alpha1.TailnetEgress
	// destinations has an entry for each of Targets.
	destinations []destination
	// aliases has the name of the target that each alias leads to.
	aliases map[string]string
}

func (p *planner) admitEgresses() {
	spec := p.tailnet.Spec
	for _, eg := range p.egresses {
		if eg.Ref.Namespace != p.settings.Namespace {
			eg.withdraw(problemf(v1alpha1.ReasonWrongNamespace,
				"an egress counts only in the controller's namespace, %s; create it there", p.settings.Namespace))
		}
		if eg.Withdrawn {
			continue
		}
		eg.identify(eg.object.Spec.Tag, spec.TagTemplate, eg.object.Spec.Hostname, spec.HostnameTemplate)
		if eg.Withdrawn {
			continue
		}
		status := eg.object.Status
		eg.Problem = cmp.Or(eg.checkHostname(p.held(status.Tailnet, status.Hostname)), eg.name())
		ownNodes := recordedNodes(status.NodeID, status.Replicas)
		// An admin may choose to share a tag with other nodes, such as another cluster's egress.
		if taken := p.takenTag(&eg.Agent, ownNodes); taken.Exists() && eg.object.Spec.Tag == "" {
			eg.withdraw(taken)
			continue
		}
		eg.Problem = cmp.Or(eg.Problem, p.yieldHostnames(&eg.Agent, ownNodes))
		eg.keepOutNewcomer(p.held(status.Tailnet, status.Tag))
	}
}

// name collects the aliases. One that two targets have would lead to either Service.
func (eg *egress) name() (problem Problem) {
	eg.aliases = map[string]string{}
	for _, target := range eg.object.Spec.Targets {
		for _, alias := range target.Aliases {
			if first, taken := eg.aliases[alias]; !taken {
				eg.aliases[alias] = target.Name
			} else if first != target.Name {
				problem = problemf(v1alpha1.ReasonDNSNameConflict,
					"the targets %s and %s both have the alias %s; remove it from one", first, target.Name, alias)
			}
		}
	}
	eg.Names = slices.Sorted(maps.Keys(eg.aliases))
	return problem
}

// The ports on which egresses listen. They are below those that Linux picks
// for outgoing connections.
const firstListenPort, listenPorts = 10000, 20000

// listenPorts gives each target a port that stays put: the one that its
// Service has, or else one that follows from its name.
func (p *planner) listenPorts(eg *egress) map[string]int32 {
	ports := map[string]int32{}
	used := map[int32]bool{p.tailnet.Spec.Proxy.WireGuardPort: true}
	for _, target := range eg.object.Spec.Targets {
		ports[target.Name] = 0
	}
	for _, name := range slices.Sorted(maps.Keys(p.observed.Services)) {
		service := p.observed.Services[name]
		port := service.TargetPort
		if service.Owner == eg.Ref && !used[port] && port >= firstListenPort && port < firstListenPort+listenPorts {
			// The port of a target that has gone is not reused while its Service leads there.
			ports[name] = port
			used[port] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		hash := fnv.New32a()
		hash.Write([]byte(name))
		for offset := hash.Sum32() % listenPorts; ports[name] == 0; offset = (offset + 1) % listenPorts {
			if port := firstListenPort + int32(offset); !used[port] {
				ports[name] = port
				used[port] = true
			}
		}
	}
	return ports
}

func (p *planner) buildEgresses(images map[Ref]imageChoice) {
	owners := map[string]Ref{}
	for name, service := range p.observed.Services {
		owners[name] = service.Owner
	}
	for _, eg := range p.egresses {
		if !eg.Problem.Exists() {
			p.buildEgress(eg, owners, images)
		}
		if eg.Problem.Exists() {
			p.guard(eg)
		}
	}
}

// buildEgress adds the Services that it claims to owners.
func (p *planner) buildEgress(eg *egress, owners map[string]Ref, images map[Ref]imageChoice) {
	e := envelope.Envelope{Node: envelope.Node{Ephemeral: true}, Egress: &envelope.Egress{}}
	for _, i := range eg.targetsByName() {
		target := &eg.Targets[i]
		spec := eg.object.Spec.Targets[i]
		e.Egress.Targets = append(e.Egress.Targets, p.egressTarget(spec, target.ListenPort, eg.destinations[i]))
		if owner, taken := owners[target.Name]; taken && owner != eg.Ref {
			target.Conflict = fmt.Sprintf("the Service %s belongs to %s; rename the target", target.Name, owner)
			continue
		}
		owners[target.Name] = eg.Ref
		target.Service = eg.service(spec, target.ListenPort)
	}
	config := agentConfig{envelope: e, pod: agentPod{resources: eg.object.Spec.Resources}}
	p.buildWorkloads(&eg.Agent, config, images, eg.consumers())
}

// consumers admits the consumer namespaces to the targets' ports. For "*" it names
// no peer: masqueraded traffic comes from a node, which no selector matches.
func (eg *egress) consumers() []networkingv1.NetworkPolicyIngressRule {
	var rule networkingv1.NetworkPolicyIngressRule
	if !slices.Contains(eg.object.Spec.ConsumerNamespaces, v1alpha1.AnyConsumer) {
		rule.From = []networkingv1.NetworkPolicyPeer{{
			NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
				Key:      corev1.LabelMetadataName,
				Operator: metav1.LabelSelectorOpIn,
				Values:   ConsumerNamespaces(eg.object.Spec),
			}}},
		}}
	}
	for _, i := range eg.targetsByName() {
		rule.Ports = append(rule.Ports, networkPort(eg.object.Spec.Targets[i].Protocol, eg.Targets[i].ListenPort))
	}
	return []networkingv1.NetworkPolicyIngressRule{rule}
}

func (p *planner) guard(eg *egress) {
	for _, r := range eg.Replicas {
		r.Guard = p.networkPolicy(r.Ref.ChildMeta(eg.UID, r.Ref.Namespace, r.Ref.WorkloadName()), eg.consumers())
	}
}

// targetsByName returns the targets' indexes in an order that the spec's does not change.
func (eg *egress) targetsByName() []int {
	index := map[string]int{}
	for i, target := range eg.Targets {
		index[target.Name] = i
	}
	var order []int
	for _, name := range slices.Sorted(maps.Keys(index)) {
		order = append(order, index[name])
	}
	return order
}

func (p *planner) egressTarget(spec v1alpha1.Target, listenPort int32, to destination) envelope.EgressTarget {
	target := envelope.EgressTarget{
		Name:    spec.Name,
		Listen:  fmt.Sprintf(":%d", listenPort),
		Address: spec.Address,
		Port:    uint16(spec.Port),
	}
	target.UDP = spec.Protocol == v1alpha1.ProtocolUDP
	switch {
	case to.literal.IsValid():
		target.Address = to.literal.String()
	case to.tag != "":
		target.Tag = to.tag
	default:
		// The envelope's globs have no ?, and denying more is the safe side.
		for _, glob := range p.ingressTagGlobs("*") {
			target.DenyTags = append(target.DenyTags, strings.ReplaceAll(glob, "?", "*"))
		}
		target.DenyTags = sorted(target.DenyTags)
	}
	return target
}

func (eg *egress) service(target v1alpha1.Target, listenPort int32) *corev1.Service {
	protocol := kubeProtocol(target.Protocol)
	return &corev1.Service{
		TypeMeta: coreKind("Service"), ObjectMeta: eg.childMeta(target.Name),
		Spec: corev1.ServiceSpec{
			Selector: eg.Ref.Labels(),
			Ports: []corev1.ServicePort{{
				Name:       strings.ToLower(string(protocol)),
				Protocol:   protocol,
				Port:       target.Port,
				TargetPort: intstr.FromInt32(listenPort),
			}},
		},
	}
}
