package admission

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// kind is a kind that Read returns.
type kind struct {
	apiVersion, name string
	namespaced       bool
	// admit may change its argument. Its error is a fault of ours, never of the input.
	admit func(*unstructured.Unstructured) (Object, []Violation, error)
}

var tailnetIngressKind = customKind[v1alpha1.TailnetIngress](v1alpha1.KindTailnetIngress, "tailnetingresses", true)

var kinds = []*kind{
	customKind[v1alpha1.Tailnet](v1alpha1.KindTailnet, "tailnets", false),
	tailnetIngressKind,
	customKind[v1alpha1.TailnetEgress](v1alpha1.KindTailnetEgress, "tailnetegresses", true),
	customKind[v1alpha1.TailnetSite](v1alpha1.KindTailnetSite, "tailnetsites", false),
	customKind[v1alpha1.TailnetGateway](v1alpha1.KindTailnetGateway, "tailnetgateways", false),
	customKind[v1alpha1.TailnetGrant](v1alpha1.KindTailnetGrant, "tailnetgrants", false),
	coreKind[corev1.ConfigMap]("ConfigMap", "binaryData", admitConfigMap),
	coreKind[corev1.Secret]("Secret", "data", admitSecret),
	coreKind[corev1.Service]("Service", "", admitService),
	networkingKind[networkingv1.Ingress]("Ingress", true, admitIngress),
	networkingKind[networkingv1.IngressClass]("IngressClass", false, admitIngressClass),
	namespaceKind(),
	gatewayKind[gwv1.GatewayClass]("GatewayClass", false),
	gatewayKind[gwv1.Gateway]("Gateway", true),
	gatewayKind[gwv1.ListenerSet]("ListenerSet", true),
	gatewayKind[gwv1.HTTPRoute]("HTTPRoute", true),
	gatewayKind[gwv1.GRPCRoute]("GRPCRoute", true),
	gatewayKind[gwv1.TLSRoute]("TLSRoute", true),
	gatewayKind[gwv1.TCPRoute]("TCPRoute", true),
	gatewayKind[gwv1.UDPRoute]("UDPRoute", true),
	gatewayKind[gwv1.ReferenceGrant]("ReferenceGrant", true),
	gatewayKind[gwv1.BackendTLSPolicy]("BackendTLSPolicy", true),
}

// pointerTo constrains a type parameter to the pointer that makes T an Object.
type pointerTo[T any] interface {
	*T
	Object
}

// place gives an object the namespace that it would be stored in. One that is not text stays, to be
// refused.
func (k *kind) place(e entry, fallback string) {
	namespace, _, err := unstructured.NestedFieldNoCopy(e.Object, "metadata", "namespace")
	_, isText := namespace.(string)
	switch {
	case err != nil:
	case !k.namespaced && isText:
		e.SetNamespace("")
	case k.namespaced && (namespace == nil || namespace == ""):
		e.SetNamespace(fallback)
	}
}

// classify returns the kind, or why no cluster would know it, or neither for a kind to skip.
func classify(apiVersion, name string) (*kind, []Violation) {
	var known *kind
	var ours []string
	for _, k := range kinds {
		if strings.EqualFold(k.name, name) {
			known = k
		}
		if k.apiVersion == v1alpha1.GroupVersion.String() {
			ours = append(ours, k.name)
		}
	}
	group, _, hasGroup := strings.Cut(strings.ToLower(apiVersion), "/")
	switch {
	case group == v1alpha1.LegacyGroup:
		return nil, violation("apiVersion",
			"%s is the legacy group, which is not read: move the object to %s", group, v1alpha1.GroupVersion)
	case known == nil && group == v1alpha1.Group:
		return nil, violation("kind", "%s has no kind %q: its kinds are %s", group, name, strings.Join(ours, ", "))
	case known == nil && apiVersion == gwv1.GroupVersion.String():
		return nil, violation("kind", "%s has no kind %q", apiVersion, name)
	case known == nil:
		return nil, nil
	case known.apiVersion == apiVersion && known.name == name,
		// The earlier versions of these kinds have the same fields.
		known.apiVersion == gwv1.GroupVersion.String() && known.name == name && gatewayVersion.MatchString(apiVersion):
		return known, nil
	case known.apiVersion == apiVersion:
		return nil, violation("kind", "must be spelt %s (got %q)", known.name, name)
	// Other projects have kinds called Tailnet or Service, in groups of their own.
	case !hasGroup || group == "core" || group == gwv1.GroupName ||
		(group == networkingv1.GroupName || group == "extensions") && known.name != v1alpha1.KindTailnet ||
		strings.Contains(group, "tsunaro") || strings.Contains(group, "tailmoor") ||
		(known.name != v1alpha1.KindTailnet && known.apiVersion == v1alpha1.GroupVersion.String()):
		return nil, violation("apiVersion", "must be %s for a %s (got %q)", known.apiVersion, known.name, apiVersion)
	}
	return nil, nil
}

func violation(path, format string, args ...any) []Violation {
	return []Violation{{Field: path, Rule: fmt.Sprintf(format, args...)}}
}
