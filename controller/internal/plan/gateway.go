package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// GatewayRouting is what a Gateway has besides routes and backends. Its translation has read the files, and has
// decided which namespace has which name.
type GatewayRouting struct {
	Listeners    []envelope.Listener
	Certificates []envelope.Certificate
	// Files has the content of the certificates, keys and CA bundles, by their names.
	Files map[string][]byte `json:"-"`
	// NotAfter is when the first certificate runs out, and nil without one.
	NotAfter *metav1.Time
	// Hosts are the names that namespaces hold on it, in order.
	Hosts   []string
	Holders []envelope.Holder
	// Labels and Annotations are for its Pods and their ServiceAccounts.
	Labels, Annotations map[string]string
}

// IsGateway reports whether an ingress is the node of a Gateway.
func IsGateway(object *v1alpha1.TailnetIngress) bool {
	return HasRouting(object) && object.Spec.Exposes[0].RoutesFrom == KindGateway
}

// FilePath returns where an agent has an entry of [Ingress.Files].
func FilePath(entry string) string { return dirFiles + "/" + entry }

// SizeOf bounds what a route takes of a large envelope, without its backends and callers.
func SizeOf(route Route) int {
	route.Access = &envelope.Access{Allow: []string{listName("")}, RestrictedTo: route.HostAllowFrom}
	return len(jsonText(route.Route)) + len(",")
}

// gatewayTable serves nothing, but is valid, for a Gateway that has no listeners just now.
func gatewayTable(routing *Routing) (table, *GatewayRouting) {
	if routing.Gateway == nil || len(routing.Gateway.Listeners) == 0 {
		return attachedTable(&Routing{}), &GatewayRouting{}
	}
	return table{
		listeners: routing.Gateway.Listeners,
		routes:    slices.Clone(routing.Routes),
		backends:  slices.Clone(routing.Backends),
	}, routing.Gateway
}

// dropLostHosts takes the names that other nodes hold from a Gateway's routes, and lists its listeners as exposes.
func (in *ingress) dropLostHosts() {
	for _, listener := range in.Gateway.Listeners {
		status := v1alpha1.ExposeStatus{Name: listener.Name, ListenPort: int32(listener.Port)}
		in.Exposes = append(in.Exposes, Expose{ExposeStatus: status})
	}
	if len(in.lost) == 0 {
		return
	}
	// Without hosts, a route would take every request.
	emptied := map[string]bool{}
	for i, route := range in.routes {
		for _, host := range route.Hosts {
			if in.hasLost(host) {
				in.tell(route.Source, in.lost[host])
				in.routes[i].Hosts = slices.DeleteFunc(slices.Clone(route.Hosts), in.hasLost)
				emptied[route.ID] = len(in.routes[i].Hosts) == 0
			}
		}
	}
	in.keepRoutes(func(route Route) bool { return !emptied[route.ID] })
}

// tellUnresolved names to each route of a Gateway the sources of its own list that stand for nobody.
func (in *ingress) tellUnresolved(resolver *Resolver) {
	byList := map[string]Problem{}
	for _, route := range in.routes {
		list := strings.Join(route.HostAllowFrom, " ")
		if _, known := byList[list]; !known {
			byList[list] = unresolved(resolver, route.HostAllowFrom)
		}
		if byList[list].Exists() {
			in.tell(route.Source, byList[list])
		}
	}
}

// decorate gives an object the labels and annotations that it does not have yet.
func decorate(meta metav1.ObjectMeta, extra metav1.ObjectMeta) metav1.ObjectMeta {
	if len(extra.Labels) > 0 {
		meta.Labels = labels.Merge(extra.Labels, meta.Labels)
	}
	if len(extra.Annotations) > 0 {
		meta.Annotations = labels.Merge(extra.Annotations, meta.Annotations)
	}
	return meta
}
