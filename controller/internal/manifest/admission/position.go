package admission

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func resolve(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

// pairs yields the keys and values of a mapping, and nothing for another node.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// child returns the line of a mapping's key and its value, or nil. Of repeated keys the last counts.
func child(node *yaml.Node, name string) (line int, value *yaml.Node) {
	for k, v := range pairs(node) {
		if k.Value == name {
			line = k.Line
			value = resolve(v)
		}
	}
	return line, value
}

// lineOf returns the line of a field such as spec.exposes[0].port, or of its nearest parent that the
// input has.
func lineOf(node *yaml.Node, path string) int {
	line := node.Line
	for path != "" {
		// A key may have dots in it, so the longest run of steps that names a child is the next step.
		var next *yaml.Node
		for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
			var at int
			at, next = step(node, path[:end])
			if next != nil {
				line = at
				path = strings.TrimPrefix(path[end:], ".")
				break
			}
		}
		if next == nil {
			break
		}
		node = next
	}
	return line
}

func step(node *yaml.Node, name string) (int, *yaml.Node) {
	if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		name = name[1 : len(name)-1]
	}
	if i, err := strconv.Atoi(name); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
		return node.Content[i].Line, resolve(node.Content[i])
	}
	return child(node, name)
}

// repeatedKey returns the line on which a mapping has that key for the second time, or 0.
func repeatedKey(node *yaml.Node, name string) int {
	seen := false
	for key := range pairs(node) {
		if key.Value == name {
			if seen {
				return key.Line
			}
			seen = true
		}
	}
	return 0
}

// repeatedFields finds the keys that a mapping has twice, at any depth.
func repeatedFields(node *yaml.Node, path *field.Path) []Violation {
	var violations []Violation
	if node.Kind == yaml.SequenceNode {
		for i, item := range node.Content {
			violations = append(violations, repeatedFields(item, path.Index(i))...)
		}
	}
	first := map[string]int{}
	for key, value := range pairs(node) {
		at := path.Child(key.Value)
		if line, ok := first[key.Value]; !ok {
			first[key.Value] = key.Line
		} else if key.Tag != "!!merge" {
			violations = append(violations, Violation{
				Field: at.String(),
				Line:  key.Line,
				Rule:  fmt.Sprintf("duplicate field: it is also on line %d", line),
			})
		}
		violations = append(violations, repeatedFields(value, at)...)
	}
	return violations
}
