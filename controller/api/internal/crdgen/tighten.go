package main

import apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

type schema = apiextensionsv1.JSONSchemaProps

// The stock schemas of these two types admit text that Go then fails to decode (1e1.5, a time with
// a lower-case z) or takes minutes over (1e999999999). One such object would break every list.
const (
	quantityPattern = `^([0-9]{1,19}(\.[0-9]{1,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`
	timePattern     = `^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?` +
		`(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$`
)

// declareName lets rules report metadata.name as their field, and bounds their cost.
func declareName(root *schema) {
	root.Properties["metadata"] = schema{
		Type:       "object",
		Properties: map[string]schema{"name": {Type: "string", MaxLength: new(int64(253))}},
	}
}

// explainTimes checks the times of a spec, which people write, by a rule that has an example. The format and the
// pattern would be reported in its place.
func explainTimes(spec map[string]schema) {
	for name, field := range spec {
		if field.Format != "date-time" {
			continue
		}
		field.Format = ""
		field.Pattern = ""
		field.MaxLength = new(int64(64))
		field.XValidations = apiextensionsv1.ValidationRules{{
			// timestamp fails for a day that does not exist.
			Rule:    "self.matches(r'" + timePattern + "') && type(timestamp(self)) == google.protobuf.Timestamp",
			Message: "must be a date and time with a zone, such as 2030-01-02T15:04:05Z or 2030-01-02T17:04:05+02:00",
		}}
		spec[name] = field
	}
}

// tighten narrows s, the schema of the field called name, and everything below it.
func tighten(name string, s *schema) {
	switch name {
	case "resources":
		// An agent's Pod declares no resource claims that its container could refer to.
		delete(s.Properties, "claims")
	case "limits", "requests":
		s.MaxProperties = new(int64(16))
		s.AdditionalProperties.Schema.Pattern = quantityPattern
		s.AdditionalProperties.Schema.Minimum = new(0.0)
	case "nodeSelector", "podLabels", "poolLabels":
		// Without a bound on the values, the rule on them is over the cost budget.
		s.AdditionalProperties.Schema.MaxLength = new(int64(63))
	}
	if s.Format == "date-time" {
		s.Pattern = timePattern
	}
	for field, child := range s.Properties {
		tighten(field, &child)
		s.Properties[field] = child
	}
	if s.Items != nil {
		tighten("", s.Items.Schema)
	}
}
