package admission

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/tailmoor/tailmoor/envelope/yamlhint"
)

// document is one top-level value of a file, or one item of a list.
type document struct {
	value any        // in the types of unstructured content
	node  *yaml.Node // the same with its lines, and with any repeated keys
}

// parse splits a file into its documents, leaving out the empty ones.
func parse(text []byte) ([]document, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseYAML(text)
	}
	documents, jsonErr := parseJSON(text)
	if jsonErr == nil {
		return documents, nil
	}
	// A brace may also open YAML in flow style, or JSON documents with --- between them.
	if documents, err := parseYAML(text); err == nil {
		return documents, nil
	}
	return nil, jsonErr
}

// parseYAML runs two parsers in step. Values come from the one that kubectl uses, for which yes and
// off are booleans. Only the other one knows lines.
func parseYAML(text []byte) ([]document, error) {
	values := yamlv2.NewDecoder(bytes.NewReader(text))
	nodes := yaml.NewDecoder(bytes.NewReader(text))
	var documents []document
	for {
		var value any
		var node yaml.Node
		err := values.Decode(&value)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			err = nodes.Decode(&node)
		}
		if err != nil {
			return nil, yamlError(err, text)
		}
		if value == nil || len(node.Content) == 0 {
			continue
		}
		value, err = jsonValue(value)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", node.Content[0].Line, err)
		}
		documents = append(documents, document{value, node.Content[0]})
	}
}

// yamlError adds the likely cause to the parser's words.
func yamlError(err error, text []byte) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.HasPrefix(cause, "invalid map key"):
		// The parser would quote the key, which may be a part of a Secret.
		cause = "a key is a list or a mapping: quote any value that starts with {, and render templates first"
	case bytes.HasPrefix(text, []byte("```")):
		cause = "line 1: remove the Markdown fence around the manifest"
	case bytes.HasPrefix(text, []byte("//")) || bytes.HasPrefix(text, []byte("/*")):
		cause = "line 1: JSON has no comments, and those of YAML start with #"
	default:
		cause += yamlhint.For(err, text)
	}
	return fmt.Errorf("not valid YAML: %s", cause)
}

// jsonValue converts a YAML value to what the API server would get after kubectl sent it as JSON.
func jsonValue(value any) (_ any, err error) {
	switch v := value.(type) {
	case map[any]any:
		fields := make(map[string]any, len(v))
		for key, child := range v {
			fields[fmt.Sprint(key)], err = jsonValue(child)
			if err != nil {
				return nil, err
			}
		}
		return fields, nil
	case []any:
		items := make([]any, len(v))
		for i, child := range v {
			items[i], err = jsonValue(child)
			if err != nil {
				return nil, err
			}
		}
		return items, nil
	case int:
		return int64(v), nil
	case uint64:
		return float64(v), nil
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return nil, fmt.Errorf("this document has the number %v, which Kubernetes cannot store: quote it", v)
		}
		return number(v), nil
	case nil, bool, string, int64:
		return v, nil
	default:
		return fmt.Sprint(v), nil
	}
}

// number makes 80.0 the integer that it is once kubectl has encoded it again.
func number(f float64) any {
	if f == math.Trunc(f) && math.Abs(f) < math.MaxInt64 {
		return int64(f)
	}
	return f
}
