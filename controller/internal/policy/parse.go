package policy

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// maxSize is twice what Headscale takes in one request, which leaves room for indentation.
	maxSize  = 8 << 20
	maxDepth = 64
	// maxValues bounds memory, since two bytes of text become 200 in the tree.
	maxValues = 500_000
)

// SyntaxError says where a policy is malformed. Lines and columns count from 1, and columns are in characters.
type SyntaxError struct {
	Line, Column int
	Message      string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Message)
}

// ParseLive is Parse for what Headscale has stored, where no text means allow-all.
func ParseLive(text string) (*Document, error) {
	if strings.TrimSpace(text) == "" {
		text = "{}"
	}
	return Parse([]byte(text))
}

// Parse reads a policy in HuJSON: JSON with comments and trailing commas. A byte order mark and
// CRLF make no difference, and keys are matched as Headscale matches them. Every error is a
// *SyntaxError. Text with no value in it is an error; "null" is an Open policy.
func Parse(text []byte) (*Document, error) {
	p := parser{text: envelope.DecodeText(text)}
	if err := p.checkText(); err != nil {
		return nil, err
	}
	// The newline ends a comment on the last line.
	tree, err := hujson.Parse(slices.Concat(p.text, []byte("\n")))
	if err != nil {
		return nil, p.translate(err)
	}
	if tree.Value.Kind() == 'n' {
		return newDocument(objectOf(nil)), nil
	}
	root, err := p.read(tree, policyShape, "")
	if err != nil {
		return nil, err
	}
	return newDocument(root), nil
}

type parser struct{ text []byte }

func (p parser) errorAt(offset int, format string, args ...any) *SyntaxError {
	before := p.text[:min(offset, len(p.text))]
	return &SyntaxError{
		Line:    1 + bytes.Count(before, []byte("\n")),
		Column:  1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]),
		Message: fmt.Sprintf(format, args...),
	}
}

// checkText refuses what must not reach hujson, whose recursion has no bound.
func (p parser) checkText() error {
	if len(p.text) > maxSize {
		return p.errorAt(0, "the policy is larger than %d MiB", maxSize>>20)
	}
	for i := 0; i < len(p.text); {
		r, size := utf8.DecodeRune(p.text[i:])
		if r == utf8.RuneError && size == 1 {
			return p.errorAt(i, "the policy is not UTF-8 text; save it as UTF-8")
		}
		i += size
	}
	depth := 0
	values := 0
	empty := true
	for i := 0; i < len(p.text); i++ {
		switch rest := p.text[i:]; {
		case bytes.HasPrefix(rest, []byte("//")):
			comment := rest[:lengthThrough(rest, "\n")]
			// An editor shows what follows a lone CR as a new line, yet it would be part of the comment.
			if cr := bytes.IndexByte(bytes.TrimSpace(comment), '\r'); cr >= 0 {
				return p.errorAt(i+cr,
					"a carriage return alone does not end a comment; save the policy with LF or CRLF line ends")
			}
			i += len(comment) - 1
		case bytes.HasPrefix(rest, []byte("/*")):
			i += 1 + lengthThrough(rest[2:], "*/")
		case rest[0] > ' ':
			empty = false
			switch rest[0] {
			case '"':
				i += stringLength(rest) - 1
			case '[', '{':
				depth++
				if depth > maxDepth {
					return p.errorAt(i, "the policy is nested more than %d levels deep", maxDepth)
				}
			case ']', '}':
				depth--
			case ',':
				values++
				if values > maxValues {
					return p.errorAt(i, "the policy has more than %d values", maxValues)
				}
			}
		}
	}
	if empty {
		return p.errorAt(0, "there is no policy here, only space or comments")
	}
	return nil
}

// lengthThrough is the length of text up to and with the first end, or all of it.
func lengthThrough(text []byte, end string) int {
	if i := bytes.Index(text, []byte(end)); i >= 0 {
		return i + len(end)
	}
	return len(text)
}

// stringLength is the length of the quoted string with which text starts.
func stringLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// translate recovers the position, which hujson gives only in the text of its error, and in bytes.
func (p parser) translate(err error) *SyntaxError {
	var line, column int
	cause := errors.Unwrap(err)
	_, scanErr := fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column)
	if scanErr != nil || cause == nil {
		return p.errorAt(0, "%v", err)
	}
	offset := 0
	for range line - 1 {
		offset += lengthThrough(p.text[offset:], "\n")
	}
	// hujson quotes a bad literal whole, and an unclosed string may span lines.
	message, _, _ := bytes.Cut([]byte(cause.Error()), []byte("\n"))
	return p.errorAt(offset+column-1, "%.200s", bytes.TrimSpace(message))
}

// read checks the value at path against its shape, and returns it in canonical order and spelling.
func (p parser) read(v hujson.Value, s *shape, path string) (*value, error) {
	if !s.admits(v.Value.Kind()) {
		return nil, p.errorAt(v.StartOffset, "%s must be %s", describe(path), s.expectation())
	}
	switch content := v.Value.(type) {
	case *hujson.Object:
		return p.readObject(content, s, path)
	case *hujson.Array:
		return p.readList(content, s, path)
	case hujson.Literal:
		switch {
		case s.form == formSet: // null, where a map holds lists
			return setOf(nil), nil
		case content.Kind() != '"':
			return &value{kind: kindLiteral, text: string(content)}, nil
		}
		text := content.String()
		if s.form == formAddress {
			if _, ok := parseNetwork(text); !ok {
				return nil, p.errorAt(v.StartOffset, "%s must be %s", path, s.expectation())
			}
		}
		return &value{kind: kindString, text: text}, nil
	}
	return nil, p.errorAt(v.StartOffset, "%s is not JSON", describe(path))
}

func (p parser) readList(list *hujson.Array, s *shape, path string) (*value, error) {
	items := make([]*value, len(list.Elements))
	for i, element := range list.Elements {
		var err error
		if s.form == formAny {
			items[i], err = p.read(element, s, path)
		} else {
			items[i], err = p.read(element, s.element, fmt.Sprintf("%s[%d]", path, i))
		}
		if err != nil {
			return nil, err
		}
	}
	if s.form == formSet {
		return setOf(items), nil
	}
	return &value{kind: kindList, items: items}, nil
}

func (p parser) readObject(object *hujson.Object, s *shape, path string) (*value, error) {
	var members []member
	seen := make(map[string]hujson.Value, len(object.Members))
	for _, m := range object.Members {
		k, ok := s.key(nameOf(m.Name), path)
		if !ok {
			return nil, p.errorAt(m.Name.StartOffset,
				"%s: %q is not a prefix such as 10.0.0.0/24", path, nameOf(m.Name))
		}
		if first, repeated := seen[k.identity]; repeated {
			return nil, p.errorAt(m.Name.StartOffset, "duplicate key %q in %s: line %d has %q already",
				nameOf(m.Name), describe(path), p.errorAt(first.StartOffset, "").Line, nameOf(first))
		}
		seen[k.identity] = m.Name
		if k.known && m.Value.Value.Kind() == 'n' {
			continue // To Headscale, a field that is null is absent.
		}
		content, err := p.read(m.Value, k.shape, k.path)
		if err != nil {
			return nil, err
		}
		members = append(members, member{k.name, content})
	}
	return s.recordOf(members), nil
}

func nameOf(name hujson.Value) string {
	literal, _ := name.Value.(hujson.Literal)
	return literal.String()
}

// key is what one key of an object stands for.
type key struct {
	name     string // as we write it
	identity string // equal for keys that Headscale takes for duplicates
	path     string
	shape    *shape
	known    bool // a field of a record
}

// key interprets a key of an object of this shape. It fails for a route that is no prefix.
func (s *shape) key(name, path string) (key, bool) {
	k := key{name: name, identity: name, path: path, shape: anyShape}
	switch {
	case s.form == formRoutes:
		prefix, err := netip.ParsePrefix(name)
		if err != nil {
			return k, false
		}
		k.name = prefix.String()
		k.identity = prefix.String()
		fallthrough
	case s.form == formMap:
		k.shape = s.element
		k.path = fmt.Sprintf("%s[%.256q]", path, name)
	case s.form == formRecord && !s.isRemark(name):
		k.identity = fold(name)
		k.path = fmt.Sprintf("%q", name)
		if i := slices.IndexFunc(s.fields, func(f field) bool { return fold(f.name) == k.identity }); i >= 0 {
			k.name = s.fields[i].name
			k.shape = s.fields[i].shape
			k.known = true
			k.path = name
		}
		if path != "" {
			k.path = path + "." + k.path
		}
	}
	return k, true
}

func describe(path string) string {
	if path == "" {
		return "the policy"
	}
	return path
}

func (s *shape) admits(k hujson.Kind) bool {
	switch s.form {
	case formString, formAddress:
		return k == '"'
	case formProtocol:
		return k == '"' || k == '0'
	case formBool:
		return k == 't' || k == 'f'
	case formSet, formSequence:
		return k == '[' || k == 'n'
	case formMap, formRoutes, formRecord:
		return k == '{'
	default:
		return true
	}
}

func (s *shape) expectation() string {
	switch s.form {
	case formString:
		return "a string"
	case formAddress:
		return "an IP address or a prefix"
	case formProtocol:
		return "the name or number of a protocol"
	case formBool:
		return "true or false"
	case formSet, formSequence:
		return "a list"
	default:
		return "an object"
	}
}
