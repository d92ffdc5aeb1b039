package translator_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/manifest"
)

const (
	balanced  = "type: LoadBalancer, loadBalancerClass: tsunaro.io/ingress, allocateLoadBalancerNodePorts: false, "
	tcpPort   = "ports: [{port: 5432, targetPort: 1}]"
	tcpSketch = "tcp-5432@5432 db:5432"
)

func TestWhatAServiceComesTo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ annotations, spec, generated, said string }{
		"one port": {staff, balanced + tcpPort, tcpSketch, ""},
		"three protocols": {staff + `, tsunaro.io/proxy-protocol: "true"`,
			balanced +
				"ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}, {name: c, port: 9, protocol: SCTP}]",
			"a@53 db:53; b@53UDP db:53", "NotExpressible: port 9"},
		"all sources": {staff, balanced + "loadBalancerSourceRanges: [0.0.0.0/0], " + tcpPort, tcpSketch, ""},
		"some sources": {
			staff, balanced + "loadBalancerSourceRanges: [10.0.0.0/8], " + tcpPort, "", "NotExpressible: 10.0.0.0/8",
		},
		"some, annotated": {
			staff + ", service.beta.kubernetes.io/load-balancer-source-ranges: 10.0.0.0/8",
			balanced + tcpPort,
			"",
			"NotExpressible: source ranges",
		},
		"node ports": {
			staff,
			strings.Replace(balanced, "false", "true", 1) + tcpPort,
			tcpSketch,
			"NodePortsOpen: allocateLoadBalancerNodePorts",
		},
		"a firewall": {
			staff + ", service.beta.kubernetes.io/azure-allowed-service-tags: a",
			balanced + tcpPort,
			"",
			"NotExpressible: allowed-service-tags",
		},
		"a controller's guard": {
			staff + ", haproxy.org/allow-list: 10.0.0.0/8", balanced + tcpPort, "", "NotExpressible: allow-list",
		},
		"a cloud's setting": {
			staff + ", service.beta.kubernetes.io/aws-load-balancer-type: nlb", balanced + tcpPort, tcpSketch, "",
		},
		"an address": {
			staff, balanced + "loadBalancerIP: 192.0.2.1, " + tcpPort, tcpSketch, "NotExpressible: loadBalancerIP",
		},
		"nobody": {"", balanced + tcpPort, "", "InvalidAnnotation: allow-from"},
		"an Ingress's": {
			staff + `, tsunaro.io/identity-headers: "true"`, balanced + tcpPort, "", "InvalidAnnotation: is unknown",
		},
		"another Tailnet": {staff + ", tsunaro.io/tailnet: lab", balanced + tcpPort, "", `NoTailnet: "lab"`},
		"no class":        {staff, "type: LoadBalancer, " + tcpPort, "", "NotClaimed: restricts nobody"},
		"a misspelt class": {
			"", "type: LoadBalancer, loadBalancerClass: tailmoor, " + tcpPort, "", "NotClaimed: tsunaro.io/ingress",
		},
		"another's": {
			staff,
			"type: LoadBalancer, loadBalancerClass: example.com/lb, " + tcpPort,
			"",
			"NotClaimed: restricts nobody",
		},
		"an egress's own":    {"tsunaro.io/applied: digest", tcpPort, "", ""},
		"a Service of no LB": {"", tcpPort, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			objects := read(t, service(c.annotations, c.spec), tailnet("corp"))
			expect(t, only(t, objects), c.generated, c.said)
		})
	}
}

func TestAServiceStaysInItsTailnet(t *testing.T) {
	t.Parallel()
	db := service(staff, balanced+tcpPort)
	expect(t, only(t, read(t, db, tailnet("corp"), tailnet("lab"))), "", "InvalidAnnotation: corp, lab")
	generated := []manifest.Object{only(t, read(t, db, tailnet("corp"))).Generated}
	for tailnets, said := range map[string]string{
		tailnet("corp") + tailnet("lab"): "",
		tailnet("lab"):                   "NoTailnet: corp",
	} {
		got := only(t, slices.Concat(generated, read(t, db, tailnets)))
		expect(t, got, tcpSketch, said)
		if got.Generated != nil && got.Generated.Spec.TailnetRef.Name != "corp" {
			t.Errorf("it moved to %s", got.Generated.Spec.TailnetRef.Name)
		}
	}
}
