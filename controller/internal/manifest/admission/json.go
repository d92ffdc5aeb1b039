package admission

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// maxDepth is where the YAML parsers and the API server give up too.
const maxDepth = 10000

// jsonParser reads a stream of JSON values token by token, to keep lines and repeated keys. A YAML
// parser would not do: it refuses some JSON, such as escaped surrogate pairs.
type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	counted int64 // the offset up to which line is counted
	line    int
}

func parseJSON(text []byte) ([]document, error) {
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	var documents []document
	for len(bytes.TrimLeft(text[p.counted:], " \t\r\n")) > 0 {
		doc, err := p.value(0)
		if err != nil {
			return nil, fmt.Errorf("not valid JSON: line %d: %w", p.line, err)
		}
		if doc.value != nil {
			documents = append(documents, doc)
		}
	}
	return documents, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	offset := p.decoder.InputOffset()
	p.line += bytes.Count(p.text[p.counted:offset], []byte("\n"))
	p.counted = offset
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return token, err
}

func (p *jsonParser) value(depth int) (document, error) {
	token, err := p.token()
	if err != nil {
		return document{}, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch t := token.(type) {
	case json.Delim:
		return p.container(t, node, depth+1)
	case json.Number:
		if i, err := t.Int64(); err == nil {
			return document{i, node}, nil
		}
		f, err := t.Float64()
		return document{number(f), node}, err
	case string:
		node.Value = t
	}
	return document{token, node}, nil
}

// container reads the rest of an object or array. The decoder sees to it that an object's tokens
// come as pairs of a string and a value.
func (p *jsonParser) container(open json.Delim, node *yaml.Node, depth int) (document, error) {
	if depth > maxDepth {
		return document{}, errors.New("nested too deeply")
	}
	values := []any{}
	for p.decoder.More() {
		child, err := p.value(depth)
		if err != nil {
			return document{}, err
		}
		values = append(values, child.value)
		node.Content = append(node.Content, child.node)
	}
	if _, err := p.token(); err != nil {
		return document{}, err
	}
	if open == '[' {
		node.Kind = yaml.SequenceNode
		return document{values, node}, nil
	}
	node.Kind = yaml.MappingNode
	fields := make(map[string]any, len(values)/2)
	for i := 0; i+1 < len(values); i += 2 {
		fields[node.Content[i].Value] = values[i+1]
	}
	return document{fields, node}, nil
}
