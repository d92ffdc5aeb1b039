package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Rejection is an object that admission refuses.
type Rejection struct {
	// File is the path as it was found, or <stdin>. Line is where the object starts.
	File string
	Line int
	// Kind, Namespace and Name are as far as the input tells them.
	Kind, Namespace, Name string
	// Violations has at least one entry, in the order of their lines.
	Violations []Violation
}

// Violation is one rule that an object breaks.
type Violation struct {
	// Field is a path such as spec.exposes[0].port. It is empty if the rule is on the whole object.
	Field string
	// Rule says what is wrong. It never quotes a Secret's data.
	Rule string
	// Line is the field's line, or that of its nearest parent if the field is missing.
	Line int
}

// Message gives the file, line, field and rule of each violation, on one line.
func (r Rejection) Message() string {
	parts := make([]string, len(r.Violations))
	for i, v := range r.Violations {
		parts[i] = fmt.Sprintf("%s:%d: ", printable(r.File), v.Line)
		if v.Field != "" {
			parts[i] += printable(v.Field) + ": "
		}
		parts[i] += printable(v.Rule)
	}
	return strings.Join(parts, "; ")
}

// String names the object, followed by the Message.
func (r Rejection) String() string {
	name := cmp.Or(r.Name, "(no name)")
	if r.Namespace != "" {
		name = r.Namespace + "/" + name
	}
	return fmt.Sprintf("%s %s: %s", printable(r.Kind), printable(name), r.Message())
}

func reject(file string, node *yaml.Node, id identity, violations []Violation) Rejection {
	for i, v := range violations {
		if v.Line == 0 {
			violations[i].Line = lineOf(node, v.Field)
		}
	}
	slices.SortFunc(violations, compareViolations)
	return Rejection{
		File:       file,
		Line:       node.Line,
		Kind:       id.kind,
		Namespace:  id.namespace,
		Name:       id.name,
		Violations: slices.Compact(violations),
	}
}

func compareViolations(a, b Violation) int {
	return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Rule, b.Rule))
}

// printable keeps the user's text from starting a line of its own or steering a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func unknownFields(paths []string) []Violation {
	var violations []Violation
	for _, path := range paths {
		violations = append(violations, Violation{Field: path, Rule: "unknown field"})
	}
	return violations
}

func fromFieldErrors(errs field.ErrorList) []Violation {
	var violations []Violation
	for _, err := range errs {
		path := strings.TrimPrefix(err.Field, "<nil>")
		// The schema validator repeats a field's failure as one of the whole object.
		if path == "" && slices.ContainsFunc(errs, func(other *field.Error) bool { return other.Field != err.Field }) {
			continue
		}
		violations = append(violations, Violation{Field: path, Rule: rule(err)})
	}
	return violations
}

// rule is the API server's wording, without its repetition of the field and of whole objects.
func rule(err *field.Error) string {
	detail := strings.TrimPrefix(err.Detail, err.Field+" in body ")
	switch err.Type {
	case field.ErrorTypeTypeInvalid:
		if strings.HasPrefix(detail, `must be of type string: "`) &&
			slices.Contains([]any{"boolean", "integer", "number"}, err.BadValue) {
			return detail + " was given, so quote it"
		}
		return detail
	case field.ErrorTypeInvalid:
		// For a rule on a list or a mapping, the value is only the name of its type. A URL with a user
		// in it may have a password too.
		text, ok := err.BadValue.(string)
		if !ok || text == "array" || text == "object" ||
			(strings.Contains(text, "://") && strings.Contains(text, "@")) {
			return detail
		}
		return fmt.Sprintf("%s (got %.80q)", detail, text)
	default:
		return err.ErrorBody()
	}
}
