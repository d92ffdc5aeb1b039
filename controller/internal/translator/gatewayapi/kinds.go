package gatewayapi

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// The kinds of Gateway API.
const (
	KindClass       = "GatewayClass"
	KindGateway     = plan.KindGateway
	KindListenerSet = "ListenerSet"
	KindHTTPRoute   = "HTTPRoute"
	KindGRPCRoute   = "GRPCRoute"
	KindTLSRoute    = "TLSRoute"
	KindTCPRoute    = "TCPRoute"
	KindUDPRoute    = "UDPRoute"
	KindGrant       = "ReferenceGrant"
	KindPolicy      = "BackendTLSPolicy"
)

// A Kind makes empty values of one.
type Kind struct {
	Object func() client.Object
	List   func() client.ObjectList
}

func kindOf[O, L any, PO interface {
	*O
	client.Object
}, PL interface {
	*L
	client.ObjectList
}]() Kind {
	return Kind{func() client.Object { return PO(new(O)) }, func() client.ObjectList { return PL(new(L)) }}
}

// Kinds has all that are read, by name.
var Kinds = map[string]Kind{
	KindClass:       kindOf[gwv1.GatewayClass, gwv1.GatewayClassList](),
	KindGateway:     kindOf[gwv1.Gateway, gwv1.GatewayList](),
	KindListenerSet: kindOf[gwv1.ListenerSet, gwv1.ListenerSetList](),
	KindHTTPRoute:   kindOf[gwv1.HTTPRoute, gwv1.HTTPRouteList](),
	KindGRPCRoute:   kindOf[gwv1.GRPCRoute, gwv1.GRPCRouteList](),
	KindTLSRoute:    kindOf[gwv1.TLSRoute, gwv1.TLSRouteList](),
	KindTCPRoute:    kindOf[gwv1.TCPRoute, gwv1.TCPRouteList](),
	KindUDPRoute:    kindOf[gwv1.UDPRoute, gwv1.UDPRouteList](),
	KindGrant:       kindOf[gwv1.ReferenceGrant, gwv1.ReferenceGrantList](),
	KindPolicy:      kindOf[gwv1.BackendTLSPolicy, gwv1.BackendTLSPolicyList](),
}

// The other kinds that are referred to.
const (
	KindSecret    = "Secret"
	KindConfigMap = "ConfigMap"
)

// RefOf has no kind unless the object is of one of the Kinds that have a status.
func RefOf(object metav1.Object) plan.Ref {
	ref := plan.Ref{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch object.(type) {
	case *gwv1.GatewayClass:
		ref.Kind = KindClass
	case *gwv1.Gateway:
		ref.Kind = KindGateway
	case *gwv1.ListenerSet:
		ref.Kind = KindListenerSet
	case *gwv1.HTTPRoute:
		ref.Kind = KindHTTPRoute
	case *gwv1.GRPCRoute:
		ref.Kind = KindGRPCRoute
	case *gwv1.TLSRoute:
		ref.Kind = KindTLSRoute
	case *gwv1.TCPRoute:
		ref.Kind = KindTCPRoute
	case *gwv1.UDPRoute:
		ref.Kind = KindUDPRoute
	case *gwv1.BackendTLSPolicy:
		ref.Kind = KindPolicy
	}
	return ref
}
