package admission

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// crds are generated together with those in deploy/crds.
//
//go:embed crds/*.yaml
var crds embed.FS

// definition is one CRD, compiled.
type definition struct {
	namespaced bool
	structure  *schema.Structural
	openAPI    validation.SchemaValidator
	rules      *cel.Validator
}

func customKind[T any, P pointerTo[T]](name, plural string, namespaced bool) *kind {
	// Compiling is slow, and most inputs have only some of the kinds.
	compiled := sync.OnceValues(func() (*definition, error) { return compile(plural, namespaced) })
	admit := func(u *unstructured.Unstructured) (Object, []Violation, error) {
		d, err := compiled()
		if err != nil {
			return nil, nil, fmt.Errorf("load the built-in CRD of %s: %w", name, err)
		}
		if violations := d.admit(u); len(violations) > 0 {
			return nil, violations, nil
		}
		object := P(new(T))
		violations, _ := decode(u.Object, object)
		object.SetGeneration(max(object.GetGeneration(), 1))
		return object, violations, nil
	}
	return &kind{apiVersion: v1alpha1.GroupVersion.String(), name: name, namespaced: namespaced, admit: admit}
}

// AdmitIngress returns a TailnetIngress as the API server would store it, or why it would refuse it.
func AdmitIngress(ingress *v1alpha1.TailnetIngress) (*v1alpha1.TailnetIngress, []Violation) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(ingress)
	if err != nil {
		return nil, violation("", "%v", err)
	}
	u := &unstructured.Unstructured{Object: fields}
	u.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.KindTailnetIngress))
	admitted, violations, err := tailnetIngressKind.admit(u)
	if err != nil {
		return nil, violation("", "%v", err)
	}
	if len(violations) > 0 {
		slices.SortFunc(violations, compareViolations)
		return nil, violations
	}
	return admitted.(*v1alpha1.TailnetIngress), nil
}

func compile(plural string, namespaced bool) (*definition, error) {
	text, err := crds.ReadFile("crds/" + v1alpha1.Group + "_" + plural + ".yaml")
	if err != nil {
		return nil, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return nil, err
	}
	var props apiextensions.JSONSchemaProps
	err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(
		crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil)
	if err != nil {
		return nil, err
	}
	d := &definition{namespaced: namespaced}
	d.structure, err = schema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	d.openAPI, _, err = validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	d.rules = cel.NewValidator(d.structure, true, celconfig.PerCallLimit)
	return d, nil
}

// admit takes the steps of a create, in the API server's order, and leaves u with its defaults.
func (d *definition) admit(u *unstructured.Unstructured) []Violation {
	var meta metav1.PartialObjectMetadata
	violations, ok := decode(map[string]any{"metadata": u.Object["metadata"]}, &meta)
	if !ok {
		return violations
	}
	unknown := pruning.PruneWithOptions(u.Object, d.structure, true,
		schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	violations = append(violations, unknownFields(unknown)...)
	defaulting.PruneNonNullableNullsWithoutDefaults(u.Object, d.structure)
	defaulting.Default(u.Object, d.structure)

	// A create does not check the status. It is kept all the same, because claims are recorded there.
	if status, ok := u.Object["status"]; ok {
		delete(u.Object, "status")
		defer func() { u.Object["status"] = status }()
	}
	errs := validateMetadata(&meta, d.namespaced, metavalidation.NameIsDNSSubdomain)
	errs = append(errs, validation.ValidateCustomResource(nil, u.Object, d.openAPI)...)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, d.structure, u.Object)...)
	if !slices.ContainsFunc(errs, blocksRules) {
		ruleErrs, _ := d.rules.Validate(context.Background(), nil, d.structure, u.Object, nil,
			celconfig.RuntimeCELCostBudget)
		errs = append(errs, ruleErrs...)
	}
	return append(violations, fromFieldErrors(errs)...)
}

// blocksRules reports whether an object with this fault is too far from its schema for CEL, whose
// rules take types, required fields and bounds for granted.
func blocksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany,
		field.ErrorTypeTypeInvalid,
	}, err.Type)
}
