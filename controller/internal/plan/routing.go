package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// The listeners of an ingress that has its routes from others.
const (
	ListenerHTTPS = envelope.ShortFormHTTPS
	ListenerHTTP  = envelope.ShortFormHTTP
)

// Routing is what the Ingresses or the Gateway that use a generated ingress ask of it.
type Routing struct {
	// Routes are in order of precedence, and have a Source. Unless Gateway is set, each has one host and one listener.
	Routes   []Route
	Backends []Backend
	// Secrets has the certificate of each host that does not get it from the ingress's own source.
	Secrets map[string]TLSSecret
	// NamesSource has the hosts whose Ingresses name a source of certificates, even if none applies to the host.
	// The built-in CA does not sign for those.
	NamesSource map[string]bool
	// Reserved are names that its wildcards must not match, whoever holds them.
	Reserved []string
	// Gateway is set for the node of a Gateway, in place of Secrets and Reserved.
	Gateway *GatewayRouting
}

// ToHTTPS is the redirect of port 80.
var ToHTTPS = envelope.Redirect{Status: http.StatusPermanentRedirect, Scheme: "https"}

// TLSSecret names a Secret in the namespace of the ingress.
type TLSSecret struct {
	Name string
	// Awaited means that cert-manager has been asked for it by the Ingress's annotations.
	Awaited bool
	// Optional marks the long name of an alias, which nobody asked for. It has no certificate of its own, and
	// is served if that of the alias covers it.
	Optional bool
}

// Route is a route of the envelope, with who may use it in place of its Access.
type Route struct {
	envelope.Route
	// AllowFrom are the sources that it admits.
	AllowFrom []string
	// Exclusive means that grants, egresses and the base policy's rules admit nobody else to it.
	Exclusive bool
	// HostAllowFrom are the sources that a Restricted route is restricted to.
	HostAllowFrom []string
}

// Backend is a backend of the envelope, with what it comes from.
type Backend struct {
	envelope.Backend
	// Label is service.namespace:port.
	Label string
	// CA is set with TLS.
	CA CABundle
}

// CABundle names an entry of a ConfigMap.
type CABundle struct {
	Namespace string
	v1alpha1.KeyRef
}

// NewBackend returns the backend for a port of a Service. The Service is nil if it is not known, and
// its endpoints are followed only if it has the port. The CA is in the given namespace.
func NewBackend(
	namespace string, spec v1alpha1.Backend, protocol corev1.Protocol, service *corev1.Service, clusterDomain string,
) Backend {
	in := cmp.Or(spec.Namespace, namespace)
	b := Backend{Label: fmt.Sprintf("%s.%s:%d", spec.Service, in, spec.Port)}
	b.HTTP2 = spec.Protocol == v1alpha1.BackendHTTP2
	dialled := spec.Port
	if port := PortOf(service, spec.Port, protocol); port != nil {
		// The name of a headless Service leads straight to its Pods.
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			dialled = cmp.Or(port.TargetPort.IntVal, port.Port)
		}
		// The agent has no right to the slices of a namespace that has not asked for it, and only
		// kube-proxy gives a Service its session affinity.
		if in == namespace && service.Spec.SessionAffinity != corev1.ServiceAffinityClientIP {
			b.Service = &envelope.Service{
				Namespace: in,
				Name:      spec.Service,
				PortName:  port.Name,
				Port:      uint16(port.Port),
			}
		}
	}
	// The final dot keeps the Pod's search domains out of the lookup.
	b.Address = fmt.Sprintf("%s.%s.svc.%s.:%d", spec.Service, in, cmp.Or(clusterDomain, "cluster.local"), dialled)
	if spec.TLS != nil {
		b.CA = CABundle{Namespace: namespace, KeyRef: spec.TLS.CAConfigMapRef}
		b.TLS = &envelope.BackendTLS{ServerName: spec.TLS.ServerName, CAFile: FilePath(b.CA.Entry())}
	}
	return b
}

// PortOf returns nil unless the Service is known, and has that port.
func PortOf(service *corev1.Service, number int32, protocol corev1.Protocol) *corev1.ServicePort {
	if service == nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	for i, port := range service.Spec.Ports {
		if port.Port == number && cmp.Or(port.Protocol, corev1.ProtocolTCP) == protocol {
			return &service.Spec.Ports[i]
		}
	}
	return nil
}

// Entry is where [Ingress.Files] has the bundle.
func (b CABundle) Entry() string { return "ca-" + shortDigest(b.Namespace, b.Name, b.Key) + ".pem" }

func shortDigest(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(parts, "/"))))
}

// AnnotationSource names the object that a generated ingress was made for, as Kind/name. Unlike an
// owner reference it survives a restore from backup.
const AnnotationSource = v1alpha1.Group + "/translated-from"

// The kinds that ingresses are generated for.
const (
	KindIngress = "Ingress"
	KindService = "Service"
	KindGateway = "Gateway"
)

// SourceOf returns what an ingress was generated for, and false if it was written by hand.
func SourceOf(object *v1alpha1.TailnetIngress) (Ref, bool) {
	kind, name, _ := strings.Cut(object.Annotations[AnnotationSource], "/")
	if name == "" || kind != KindIngress && kind != KindService && kind != KindGateway {
		return Ref{}, false
	}
	return Ref{Kind: kind, Namespace: object.Namespace, Name: name}, true
}

// HasRouting reports whether an ingress has its routes from a [Routing].
func HasRouting(object *v1alpha1.TailnetIngress) bool {
	return len(object.Spec.Exposes) == 1 && object.Spec.Exposes[0].RoutesFrom != ""
}

var sourceTerms = strings.NewReplacer(
	"spec.allowFrom", "the annotation "+v1alpha1.Group+"/allow-from",
	"set another spec.tag", "set the annotation "+v1alpha1.Group+"/tag",
	"set another spec.hostname", "set the annotation "+v1alpha1.Group+"/hostname",
	"spec.tag", "the annotation "+v1alpha1.Group+"/tag",
	"spec.hostname", "the annotation "+v1alpha1.Group+"/hostname",
	"spec.tls.secretName", "spec.tls",
	"spec.tailnetRef.name", "the class or the annotation "+v1alpha1.Group+"/tailnet",
	"spec.image and ", "",
	"name or dnsLabel", "name",
)

// InSourceTerms rewords what is said of a generated ingress for whoever wrote its source.
func InSourceTerms(message string) string { return sourceTerms.Replace(message) }

// IsOfASource reports whether a reason is about one entry of a list of sources. On a node of several Ingresses,
// only the one that has that entry is told.
func IsOfASource(reason string) bool {
	return reason == v1alpha1.ReasonPolicyDenied || reason == v1alpha1.ReasonSourceGroupUnknown ||
		reason == v1alpha1.ReasonSourceTagUnknown
}
