package admission

import (
	"cmp"
	"encoding/base64"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The API server's code for built-in kinds cannot be imported. This file repeats the part of it
// that bears on what the controller reads.

func coreKind[T any, P pointerTo[T]](name, binaryField string, finish func(P) field.ErrorList) *kind {
	admit := func(u *unstructured.Unstructured) (Object, []Violation, error) {
		if violations := checkBase64(u, binaryField); violations != nil {
			return nil, violations, nil
		}
		object := P(new(T))
		violations, ok := decode(u.Object, object)
		if ok {
			violations = append(violations, fromFieldErrors(finish(object))...)
		}
		return object, violations, nil
	}
	return &kind{apiVersion: corev1.SchemeGroupVersion.String(), name: name, namespaced: true, admit: admit}
}

// checkBase64 names the keys at fault, which the decoder would not.
func checkBase64(u *unstructured.Unstructured, name string) []Violation {
	var violations []Violation
	data, _ := u.Object[name].(map[string]any)
	for key, value := range data {
		text, _ := value.(string)
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			violations = append(violations, Violation{
				Field: field.NewPath(name).Key(key).String(),
				Rule:  "must be base64",
			})
		}
	}
	return violations
}

func admitConfigMap(c *corev1.ConfigMap) field.ErrorList {
	errs := validateMetadata(c, true, metavalidation.NameIsDNSSubdomain)
	textSize, textErrs := validateData("data", c.Data)
	binarySize, binaryErrs := validateData("binaryData", c.BinaryData)
	errs = append(append(errs, textErrs...), binaryErrs...)
	for key := range c.BinaryData {
		if _, ok := c.Data[key]; ok {
			errs = append(errs, field.Invalid(field.NewPath("binaryData").Key(key), key, "is also a key of data"))
		}
	}
	return append(errs, validateSize(textSize+binarySize)...)
}

func admitSecret(s *corev1.Secret) field.ErrorList {
	for key, text := range s.StringData {
		if s.Data == nil {
			s.Data = map[string][]byte{}
		}
		s.Data[key] = []byte(text)
	}
	s.StringData = nil
	s.Type = cmp.Or(s.Type, corev1.SecretTypeOpaque)

	size, errs := validateData("data", s.Data)
	errs = append(errs, validateMetadata(s, true, metavalidation.NameIsDNSSubdomain)...)
	if s.Type == corev1.SecretTypeTLS {
		for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
			if _, ok := s.Data[key]; !ok {
				errs = append(errs, field.Required(field.NewPath("data").Key(key), "a TLS Secret needs it"))
			}
		}
	}
	return append(errs, validateSize(size)...)
}

func admitService(s *corev1.Service) field.ErrorList {
	s.Spec.Type = cmp.Or(s.Spec.Type, corev1.ServiceTypeClusterIP)
	errs := validateMetadata(s, true, metavalidation.NameIsDNSLabel)
	for i := range s.Spec.Ports {
		port := &s.Spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		for _, fault := range validation.IsValidPortNum(int(port.Port)) {
			errs = append(errs, field.Invalid(field.NewPath("spec", "ports").Index(i).Child("port"), port.Port, fault))
		}
	}
	return errs
}

func validateData[V string | []byte](name string, data map[string]V) (size int, errs field.ErrorList) {
	for key, value := range data {
		size += len(value)
		if faults := validation.IsConfigMapKey(key); len(faults) > 0 {
			errs = append(errs, field.Invalid(field.NewPath(name).Key(key), key, strings.Join(faults, "; ")))
		}
	}
	return size, errs
}

func validateSize(size int) field.ErrorList {
	if size > corev1.MaxSecretSize {
		return field.ErrorList{field.TooLong(field.NewPath("data"), "", corev1.MaxSecretSize)}
	}
	return nil
}
