package plan

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

const (
	httpPort  = 80
	httpsPort = 443
)

func policyPort(protocol v1alpha1.Protocol, port int32) policy.Port {
	return policy.Port{Proto: strings.ToLower(string(kubeProtocol(protocol))), Number: uint16(port)}
}

func kubeProtocol(protocol v1alpha1.Protocol) corev1.Protocol {
	return corev1.Protocol(cmp.Or(protocol, v1alpha1.ProtocolTCP))
}

func networkPort(protocol v1alpha1.Protocol, port int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: new(kubeProtocol(protocol)), Port: new(intstr.FromInt32(port))}
}

// wireGuardPorts are the UDP ports that anyone may send to. That is all of
// them, unless one of the other rules guards a UDP port: rules only add up, so
// this one must then leave out the ports on which egresses listen.
func (p *planner) wireGuardPorts(others []networkingv1.NetworkPolicyIngressRule) []networkingv1.NetworkPolicyPort {
	for _, rule := range others {
		for _, port := range rule.Ports {
			if *port.Protocol != corev1.ProtocolUDP {
				continue
			}
			if fixed := p.tailnet.Spec.Proxy.WireGuardPort; fixed != 0 {
				return []networkingv1.NetworkPolicyPort{networkPort(v1alpha1.ProtocolUDP, fixed)}
			}
			ephemeral := networkPort(v1alpha1.ProtocolUDP, firstListenPort+listenPorts)
			ephemeral.EndPort = new(int32(65535))
			return []networkingv1.NetworkPolicyPort{ephemeral}
		}
	}
	return []networkingv1.NetworkPolicyPort{{Protocol: new(corev1.ProtocolUDP)}}
}
