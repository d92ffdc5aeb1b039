package admission

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"
)

// decode fills an object strictly: case matters, and an unknown field is a violation. It reports
// whether the object was filled, as it is in spite of unknown fields.
func decode(fields map[string]any, into Object) ([]Violation, bool) {
	text, err := json.Marshal(fields)
	if err != nil {
		return violation("", "%v", err), false
	}
	strictErrs, err := kjson.UnmarshalStrict(text, into, kjson.DisallowUnknownFields)
	if err != nil {
		return decodeViolation(err), false
	}
	var unknown []string
	for _, err := range strictErrs {
		var at kjson.FieldError
		if errors.As(err, &at) {
			unknown = append(unknown, at.FieldPath())
		}
	}
	return unknownFields(unknown), true
}

func decodeViolation(err error) []Violation {
	if bad, ok := errors.AsType[*time.ParseError](err); ok {
		return violation("", "a time must look like 2024-05-31T12:00:00Z (got %.80q)", bad.Value)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return violation("", "%v", err)
	}
	// After the sort of value may come the value itself, which could be a secret.
	got, _, _ := strings.Cut(mismatch.Value, " ")
	want := mismatch.Type.Kind().String()
	switch mismatch.Type.Kind() {
	case reflect.Struct, reflect.Map:
		want = "object"
	case reflect.Slice:
		want = "array"
		if mismatch.Type.Elem().Kind() == reflect.Uint8 {
			want = "base64 string"
		}
	case reflect.String:
		if got == "number" || got == "bool" {
			return violation(mismatch.Field, "has a %s where a string belongs: quote it", got)
		}
	}
	return violation(mismatch.Field, "has a value of type %s where one of type %s belongs", got, want)
}

func validateMetadata(object metav1.Object, namespaced bool, name validation.ValidateNameFunc) field.ErrorList {
	path := field.NewPath("metadata")
	if object.GetName() == "" {
		return field.ErrorList{field.Required(path.Child("name"), "a manifest cannot be applied without a name")}
	}
	return validation.ValidateObjectMetaAccessor(object, namespaced, name, path)
}
