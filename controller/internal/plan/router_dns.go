package plan

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// The entries of a router's DNS data, and of a Tailnet's hosts ConfigMap.
const (
	KeyHosts      = "hosts"
	KeyLocalHosts = "local-hosts"
)

const (
	dirDNS = "/etc/tailmoor/dns"
	// dnsListenPort is one that needs no privilege. The Services have port 53.
	dnsListenPort = 5353
	// dnsHandover is how long a stopping replica goes on answering. kube-proxy keeps a resolver's UDP flow
	// on a terminating Pod until its readiness probe has failed, which takes 6 seconds.
	dnsHandover = 10 * time.Second
)

// DNSData returns the entries of a router's DNS data.
func (r *Result) DNSData() map[string]string {
	return map[string]string{KeyHosts: r.Hosts.String(), KeyLocalHosts: r.LocalHosts.String()}
}

// DNSHash returns the digest of a router's DNS data.
func DNSHash(data map[string]string) string { return envelope.Digest([]byte(jsonText(data))) }

func dnsService(meta metav1.ObjectMeta) *corev1.Service {
	target := intstr.FromInt32(dnsListenPort)
	return &corev1.Service{TypeMeta: coreKind("Service"), ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, Selector: maps.Clone(meta.Labels),
		Ports: []corev1.ServicePort{
			{Name: "dns", Protocol: corev1.ProtocolUDP, Port: 53, TargetPort: target},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Port: 53, TargetPort: target},
		},
	}}
}

func loadBalancer(meta metav1.ObjectMeta, spec *v1alpha1.GatewayService) *corev1.Service {
	service := dnsService(meta)
	service.Spec.Type = corev1.ServiceTypeLoadBalancer
	service.Spec.LoadBalancerIP = spec.LoadBalancerIP
	// A node port would answer whoever reaches any machine of the cluster.
	service.Spec.AllocateLoadBalancerNodePorts = new(false)
	if spec.LoadBalancerClass != "" {
		service.Spec.LoadBalancerClass = new(spec.LoadBalancerClass)
	}
	var pool []string
	for _, key := range slices.Sorted(maps.Keys(spec.PoolLabels)) {
		if _, ours := service.Labels[key]; !ours {
			service.Labels[key] = spec.PoolLabels[key]
			pool = append(pool, key)
		}
	}
	service.Annotations = map[string]string{AnnotationPoolLabels: strings.Join(pool, ",")}
	return service
}

func (rt *router) dns(names v1alpha1.TailnetDNS) *envelope.DNS {
	spec := rt.object.Spec.DNS
	dns := &envelope.DNS{
		Zone:           spec.Zone,
		Listen:         ":" + strconv.Itoa(dnsListenPort),
		Addresses:      rt.fixedDNSAddresses(),
		AliasZones:     spec.AliasZones,
		Domains:        DomainNames(names),
		HostsFile:      dirDNS + "/" + KeyHosts,
		LocalHostsFile: dirDNS + "/" + KeyLocalHosts,
	}
	// An address that is absent stays the zero value.
	dns.WildcardAddress, _ = netip.ParseAddr(spec.WildcardAddress)
	dns.Records = rt.staticRecords()
	for _, zone := range spec.ExtraZones {
		dns.ExtraZones = append(dns.ExtraZones, envelope.ExtraZone{Zone: zone.Zone, Upstreams: zone.Upstreams})
	}
	return dns
}

// staticRecords returns the spec's records, with their names written in full.
func (rt *router) staticRecords() []envelope.Record {
	spec := rt.object.Spec.DNS
	var records []envelope.Record
	for _, written := range spec.StaticRecords {
		addr, _ := netip.ParseAddr(written.Address) // A CNAME has none.
		record := envelope.Record{Name: written.Name, Address: addr, Target: written.Target}
		records = append(records, record.InZone(spec.Zone))
	}
	return records
}
