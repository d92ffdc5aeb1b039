package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

// kubernetesTypes are the fields whose members Kubernetes documents.
var kubernetesTypes = map[string]string{
	"conditions":  "Condition",
	"resources":   "ResourceRequirements",
	"tolerations": "Toleration",
}

// prose keeps Markdown from reading a description's placeholders and globs as markup.
var prose = strings.NewReplacer("<", "&lt;", "*", `\*`)

// fields has a section for each CRD in a folder.
func fields(folder string) (string, error) {
	files, err := filepath.Glob(filepath.Join(folder, "tsunaro.io_*.yaml"))
	if err != nil || len(files) == 0 {
		return "", fmt.Errorf("there is no CRD in %s", folder)
	}
	sections := map[string]string{}
	for _, file := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		text, err := os.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(text, &crd)
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", file, err)
		}
		sections[crd.Spec.Names.Kind] = section(crd.Spec.Names.Kind, *crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
	}
	var b strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(sections)) {
		b.WriteString(sections[kind])
	}
	return b.String(), nil
}

func section(kind string, root schema) string {
	var b strings.Builder
	lowerRules(&root)
	fmt.Fprintf(&b, "\n## %s\n\n%s\n", kind, prose.Replace(root.Description))
	for _, rule := range root.Properties["metadata"].Properties["name"].XValidations {
		fmt.Fprintf(&b, "Its name %s.\n", rule.Message)
	}
	for _, rule := range slices.Concat(root.XValidations, root.Properties["spec"].XValidations) {
		fmt.Fprintf(&b, "\nA rule across fields: %s.\n", prose.Replace(rule.Message))
	}
	b.WriteString(header("Field of `spec`", "Type", "Default", "Meaning", "Rules"))
	for _, f := range flatten(nil, "", root.Properties["spec"]) {
		b.WriteString(row(f.label(), f.typeName(), f.defaultValue(), f.meaning(), f.rules()))
	}
	b.WriteString(header("Field of `status`", "Type", "Meaning"))
	for _, f := range flatten(nil, "", root.Properties["status"]) {
		b.WriteString(row(code(f.path), f.typeName(), f.meaning()))
	}
	return b.String()
}

// lowerRules moves each rule to the field that its message speaks of.
func lowerRules(s *schema) {
	if s.Items != nil {
		s = s.Items.Schema
	}
	s.XValidations = slices.DeleteFunc(slices.Clone(s.XValidations), func(rule apiextensionsv1.ValidationRule) bool {
		name, rest, _ := strings.Cut(strings.TrimPrefix(rule.FieldPath, "."), ".")
		member, found := s.Properties[name]
		if found {
			rule.FieldPath = rest
			member.XValidations = append(member.XValidations, rule)
			s.Properties[name] = member
		}
		return found
	})
	for name, member := range s.Properties {
		lowerRules(&member)
		s.Properties[name] = member
	}
}

type field struct {
	schema
	path, name string
	required   bool
	// like is the path of an earlier field of this name, whose members are not listed again.
	like string
}

// flatten appends the members of parent to listed, each followed by its own.
func flatten(listed []field, prefix string, parent schema) []field {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		f := field{
			schema:   parent.Properties[name],
			path:     prefix + name,
			name:     name,
			required: slices.Contains(parent.Required, name),
		}
		if i := slices.IndexFunc(listed, f.sameMembers); i >= 0 {
			f.like = listed[i].path
		}
		listed = append(listed, f)
		switch {
		case kubernetesTypes[name] != "" || f.like != "":
		case f.Items != nil:
			listed = flatten(listed, f.path+"[].", *f.Items.Schema)
		default:
			listed = flatten(listed, f.path+".", f.schema)
		}
	}
	return listed
}

func (f field) sameMembers(other field) bool {
	return f.name == other.name && len(f.Properties) > 0 &&
		slices.Equal(slices.Sorted(maps.Keys(f.Properties)), slices.Sorted(maps.Keys(other.Properties)))
}

func (f field) label() string {
	if f.required {
		return "**" + code(f.path) + "**"
	}
	return code(f.path)
}

func (f field) typeName() string {
	element := f.schema
	form := "%s"
	if f.Items != nil {
		element = *f.Items.Schema
		form = "list of %s"
	}
	switch {
	case f.like != "":
		return "as " + code(f.like)
	case kubernetesTypes[f.name] != "":
		return fmt.Sprintf(form, kubernetesTypes[f.name])
	case element.AdditionalProperties != nil:
		return fmt.Sprintf(form, "map")
	case element.Format == "date-time":
		return fmt.Sprintf(form, "time")
	}
	return fmt.Sprintf(form, element.Type)
}

func (f field) defaultValue() string {
	if f.Default == nil || string(f.Default.Raw) == "{}" {
		return ""
	}
	return code(strings.Trim(string(f.Default.Raw), `"`))
}

// meaning is the description, which as a Go comment starts with the field's name in capitals.
func (f field) meaning() string {
	text := prose.Replace(f.Description)
	if first, rest, _ := strings.Cut(text, " "); strings.EqualFold(first, f.name) {
		return code(f.name) + " " + rest
	}
	return text
}

func (f field) rules() string {
	rules := limits(f.schema)
	if f.Items != nil && kubernetesTypes[f.name] == "" {
		if each := limits(*f.Items.Schema); len(each) > 0 {
			rules = append(rules, "each: "+strings.Join(each, "; "))
		}
	}
	return strings.Join(rules, "; ")
}

func limits(s schema) []string {
	var all []string
	if len(s.Enum) > 0 {
		var values []string
		for _, value := range s.Enum {
			values = append(values, code(strings.Trim(string(value.Raw), `"`)))
		}
		all = append(all, strings.Join(values, " or "))
	}
	all = slices.Concat(all, span(s.Minimum, s.Maximum, ""), span(s.MinItems, s.MaxItems, " entries"),
		span(s.MinProperties, s.MaxProperties, " entries"), span(s.MinLength, s.MaxLength, " characters"))
	if len(s.XListMapKeys) > 0 {
		all = append(all, "unique by "+code(strings.Join(s.XListMapKeys, "`, `")))
	}
	for _, rule := range s.XValidations {
		all = append(all, prose.Replace(rule.Message))
	}
	return all
}

func span[N int64 | float64](least, most *N, unit string) []string {
	switch {
	case least != nil && most != nil:
		return []string{fmt.Sprintf("%d to %d%s", int64(*least), int64(*most), unit)}
	case least != nil:
		return []string{fmt.Sprintf("at least %d%s", int64(*least), unit)}
	case most != nil:
		return []string{fmt.Sprintf("up to %d%s", int64(*most), unit)}
	}
	return nil
}
