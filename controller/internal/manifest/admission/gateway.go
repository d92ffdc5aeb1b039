package admission

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"
)

var gatewayVersion = regexp.MustCompile(`^` + regexp.QuoteMeta(gwv1.GroupName) + `/v1(beta1|alpha[23])$`)

// gatewayKind checks only the fields' names and types. The translation refuses the values that it can't serve.
func gatewayKind[T any, P pointerTo[T]](name string, namespaced bool) *kind {
	k := coreKind(name, "", func(object P) field.ErrorList {
		return validateMetadata(object, namespaced, metavalidation.NameIsDNSSubdomain)
	})
	k.apiVersion = gwv1.GroupVersion.String()
	k.namespaced = namespaced
	return k
}

// namespaceKind is read for its labels, which a Gateway's listeners may select by.
func namespaceKind() *kind {
	k := coreKind("Namespace", "", func(namespace *corev1.Namespace) field.ErrorList {
		return validateMetadata(namespace, false, metavalidation.ValidateNamespaceName)
	})
	k.namespaced = false
	return k
}
