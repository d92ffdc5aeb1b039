package admission

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func networkingKind[T any, P pointerTo[T]](name string, namespaced bool, finish func(P) field.ErrorList) *kind {
	k := coreKind(name, "", finish)
	k.apiVersion = networkingv1.SchemeGroupVersion.String()
	k.namespaced = namespaced
	return k
}

func admitIngressClass(class *networkingv1.IngressClass) field.ErrorList {
	errs := validateMetadata(class, false, metavalidation.NameIsDNSSubdomain)
	return append(errs, validation.IsDomainPrefixedPath(field.NewPath("spec", "controller"), class.Spec.Controller)...)
}

var pathTypes = []networkingv1.PathType{
	networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix,
}

func admitIngress(ingress *networkingv1.Ingress) field.ErrorList {
	errs := validateMetadata(ingress, true, metavalidation.NameIsDNSSubdomain)
	spec := field.NewPath("spec")
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		errs = append(errs, validateBackend(spec.Child("defaultBackend"), *backend)...)
	} else if len(ingress.Spec.Rules) == 0 {
		errs = append(errs, field.Required(spec, "either defaultBackend or rules must be given"))
	}
	for i, rule := range ingress.Spec.Rules {
		at := spec.Child("rules").Index(i)
		if rule.Host != "" && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(rule.Host, "*."))) > 0 {
			errs = append(errs, field.Invalid(at.Child("host"), rule.Host,
				"must be a lower-case DNS name, with no port or trailing dot"))
		}
		for j := 0; rule.HTTP != nil && j < len(rule.HTTP.Paths); j++ {
			errs = append(errs, validatePath(at.Child("http", "paths").Index(j), rule.HTTP.Paths[j])...)
		}
	}
	return errs
}

func validatePath(at *field.Path, path networkingv1.HTTPIngressPath) field.ErrorList {
	errs := validateBackend(at.Child("backend"), path.Backend)
	switch {
	case path.PathType == nil:
		return append(errs, field.Required(at.Child("pathType"), "Prefix, Exact or ImplementationSpecific"))
	case !slices.Contains(pathTypes, *path.PathType):
		return append(errs, field.NotSupported(at.Child("pathType"), string(*path.PathType), pathTypes))
	case !strings.HasPrefix(path.Path, "/") &&
		(path.Path != "" || *path.PathType != networkingv1.PathTypeImplementationSpecific):
		return append(errs, field.Invalid(at.Child("path"), path.Path, "must start with /"))
	}
	return errs
}

func validateBackend(at *field.Path, backend networkingv1.IngressBackend) field.ErrorList {
	switch service := backend.Service; {
	case (service == nil) == (backend.Resource == nil):
		return field.ErrorList{field.Required(at, "either service or resource must be given")}
	case service == nil:
	case len(validation.IsDNS1123Label(service.Name)) > 0:
		return field.ErrorList{
			field.Invalid(at.Child("service", "name"), service.Name, "must be the name of a Service"),
		}
	case (service.Port.Name == "") == (service.Port.Number == 0):
		return field.ErrorList{field.Required(at.Child("service", "port"), "either name or number must be given")}
	case service.Port.Name == "" && len(validation.IsValidPortNum(int(service.Port.Number))) > 0:
		return field.ErrorList{
			field.Invalid(at.Child("service", "port", "number"), service.Port.Number, "must be between 1 and 65535"),
		}
	}
	return nil
}
