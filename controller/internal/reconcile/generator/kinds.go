package generator

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A kind is what differs between an Ingress, a Service and a Gateway.
type kind struct {
	name   string
	object func() client.Object
	list   func() client.ObjectList
	// setAddresses sets those of status.loadBalancer. It is nil for a Gateway, whose status is written as a whole.
	setAddresses func(client.Object, []string)
}

var ingressKind = kind{
	name:   plan.KindIngress,
	object: func() client.Object { return &networkingv1.Ingress{} },
	list:   func() client.ObjectList { return &networkingv1.IngressList{} },
	setAddresses: func(o client.Object, addresses []string) {
		status := &o.(*networkingv1.Ingress).Status.LoadBalancer
		status.Ingress = nil
		for _, address := range addresses {
			status.Ingress = append(status.Ingress, networkingv1.IngressLoadBalancerIngress{
				IP: address, Ports: []networkingv1.IngressPortStatus{{Port: 443, Protocol: corev1.ProtocolTCP}},
			})
		}
	},
}

var serviceKind = kind{
	name:   plan.KindService,
	object: func() client.Object { return &corev1.Service{} },
	list:   func() client.ObjectList { return &corev1.ServiceList{} },
	setAddresses: func(o client.Object, addresses []string) {
		status := &o.(*corev1.Service).Status.LoadBalancer
		status.Ingress = nil
		for _, address := range addresses {
			// In any other mode kube-proxy would answer at the address itself, past the tailnet's policy.
			status.Ingress = append(status.Ingress, corev1.LoadBalancerIngress{
				IP:     address,
				IPMode: new(corev1.LoadBalancerIPModeProxy),
			})
		}
	},
}

var gatewayKind = kind{
	name:   plan.KindGateway,
	object: func() client.Object { return &gwv1.Gateway{} },
	list:   func() client.ObjectList { return &gwv1.GatewayList{} },
}

var kinds = map[string]kind{
	plan.KindIngress: ingressKind,
	plan.KindService: serviceKind,
	plan.KindGateway: gatewayKind,
}
