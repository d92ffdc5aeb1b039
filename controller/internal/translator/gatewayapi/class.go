package gatewayapi

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// supported has all features but static addresses. Headscale chooses a node's address, and any other would need
// a route, which no tenant must get.
var supported = []features.FeatureName{
	features.SupportGateway,
	features.SupportGatewayAddressEmpty,
	features.SupportGatewayBackendClientCertificate,
	features.SupportGatewayFrontendClientCertificateValidation,
	features.SupportGatewayFrontendClientCertificateValidationInsecureFallback,
	features.SupportGatewayHTTPListenerIsolation,
	features.SupportGatewayHTTPSListenerDetectMisdirectedRequests,
	features.SupportGatewayInfrastructure,
	features.SupportGatewayPort8080,
	features.SupportListenerSet,
	features.SupportReferenceGrant,
	features.SupportBackendTLSPolicy,
	features.SupportBackendTLSPolicySANValidation,
	features.SupportGRPCRoute,
	features.SupportGRPCRouteNamedRouteRule,
	features.SupportTLSRoute,
	features.SupportTLSRouteModeMixed,
	features.SupportTLSRouteModeTerminate,
	features.SupportTCPRoute,
	features.SupportUDPRoute,
	features.SupportHTTPRoute,
	features.SupportHTTPRoute303RedirectStatusCode,
	features.SupportHTTPRoute307RedirectStatusCode,
	features.SupportHTTPRoute308RedirectStatusCode,
	features.SupportHTTPRouteBackendProtocolH2C,
	features.SupportHTTPRouteBackendProtocolWebSocket,
	features.SupportHTTPRouteBackendRequestHeaderModification,
	features.SupportHTTPRouteBackendTimeout,
	features.SupportHTTPRouteCORS,
	features.SupportHTTPRouteDestinationPortMatching,
	features.SupportHTTPRouteHostRewrite,
	features.SupportHTTPRouteMethodMatching,
	features.SupportHTTPRouteNamedRouteRule,
	features.SupportHTTPRouteParentRefPort,
	features.SupportHTTPRoutePathRedirect,
	features.SupportHTTPRoutePathRewrite,
	features.SupportHTTPRoutePortRedirect,
	features.SupportHTTPRouteQueryParamMatching,
	features.SupportHTTPRouteRequestMirror,
	features.SupportHTTPRouteRequestMultipleMirrors,
	features.SupportHTTPRouteRequestPercentageMirror,
	features.SupportHTTPRouteRequestTimeout,
	features.SupportHTTPRouteResponseHeaderModification,
	features.SupportHTTPRouteRetry,
	features.SupportHTTPRouteRetryBackendTimeout,
	features.SupportHTTPRouteRetryConnectionError,
	features.SupportHTTPRouteSchemeRedirect,
}

func supportedFeatures() (all []gwv1.SupportedFeature) {
	for _, name := range slices.Sorted(slices.Values(supported)) {
		all = append(all, gwv1.SupportedFeature{Name: gwv1.FeatureName(name)})
	}
	return all
}

// TailnetOf returns the name in a class's parametersRef, or "" if that is not a Tailnet's.
func TailnetOf(class *gwv1.GatewayClass) string {
	if to := class.Spec.ParametersRef; to != nil && to.Group == v1alpha1.Group && to.Kind == v1alpha1.KindTailnet {
		return to.Name
	}
	return ""
}

// AcceptClass gives one of our classes its status.
func (t *Translator) AcceptClass(class *gwv1.GatewayClass, tailnetExists bool) {
	var why plan.Problem
	if name := TailnetOf(class); name == "" {
		why = problemf(gwv1.GatewayClassReasonInvalidParameters,
			"spec.parametersRef must be {group: %s, kind: %s, name: <a Tailnet>}", v1alpha1.Group, v1alpha1.KindTailnet)
	} else if !tailnetExists {
		why = problemf(gwv1.GatewayClassReasonInvalidParameters,
			"there is no Tailnet %q; create it, or correct spec.parametersRef", name)
	}
	t.statusOf(class).Conditions = []metav1.Condition{unless(typeAccepted, why)}
}
