package envelope

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tailmoor/tailmoor/envelope/yamlhint"
)

// MaxSize bounds an envelope, in bytes. It is what a ConfigMap holds.
const MaxSize = 1 << 20

// maxValues bounds what YAML aliases may expand to.
const maxValues = 200_000

var errTooLarge = errors.New("the envelope is larger than 1 MiB")

// Decode reads an envelope in JSON or YAML and validates it. The error names
// the field at fault.
func Decode(data []byte) (*Envelope, error) {
	return decode(data, Latest)
}

func decode(data []byte, latest int) (*Envelope, error) {
	e := decodeEncoded(data, latest)
	if e == nil {
		var err error
		if e, err = decodeStrictly(data, latest); err != nil {
			return nil, fmt.Errorf("%w%s", err, yamlhint.For(err, DecodeText(data)))
		}
	}
	e.completeRecords()
	if err := e.validate(); err != nil {
		return nil, err
	}
	return e, nil
}

// decodeEncoded reads a long form just as [Encode] writes it, in a fraction of the time and
// memory that the YAML parser takes, and returns nil for anything else. Package json overlooks
// unknown, repeated and misspelled fields, but then its result does not encode to the same text.
func decodeEncoded(data []byte, latest int) *Envelope {
	var e Envelope
	if len(data) > MaxSize || json.Unmarshal(data, &e) != nil || len(e.Listeners) == 0 {
		return nil
	}
	if e.Version > latest || e.Version < Latest && e.Version < e.LowestVersion() {
		return nil
	}
	var compact bytes.Buffer
	again, err := json.Marshal(&e)
	if err != nil || json.Compact(&compact, data) != nil || !bytes.Equal(again, compact.Bytes()) {
		return nil
	}
	return &e
}

func decodeStrictly(data []byte, latest int) (*Envelope, error) {
	root, err := parse(data)
	if err != nil {
		return nil, err
	}
	// The version goes first: to an old reader, the fields of a newer version
	// would otherwise look like typing mistakes.
	version, err := declaredVersion(root, latest)
	if err != nil {
		return nil, err
	}
	var e Envelope
	d := decoder{version: version}
	if err := d.value(root, reflect.ValueOf(&e).Elem(), ""); err != nil {
		return nil, err
	}
	return &e, nil
}

// jsonToYAML rewrites the two things in valid JSON that the YAML parser
// refuses: tabs between values, and escaped slashes.
var jsonToYAML = strings.NewReplacer("\t", " ", `\\`, `\\`, `\/`, `/`)

// parse returns the one document in data that is not empty.
func parse(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	data = DecodeText(data)
	if json.Valid(data) {
		data = []byte(jsonToYAML.Replace(string(data)))
	}
	var root *yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := stream.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the envelope is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("the envelope is neither JSON nor YAML: %w", err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document; a file holds one envelope", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

func declaredVersion(root *yaml.Node, latest int) (int, error) {
	if root.Kind != yaml.MappingNode {
		return 0, fmt.Errorf("line %d: an envelope is a mapping that starts with version", root.Line)
	}
	for i := 0; i < len(root.Content); i += 2 {
		if root.Content[i].Value != "version" {
			continue
		}
		node := root.Content[i+1]
		version, err := strconv.Atoi(node.Value)
		switch {
		case err != nil || version < 1:
			return 0, at(node, "version", "must be a whole number from 1 to %d", latest)
		case version > latest:
			return 0, at(
				node,
				"version",
				"%d is newer than this agent, which reads 1 to %d; use a newer agent",
				version,
				latest,
			)
		}
		return version, nil
	}
	return 0, fmt.Errorf("version: is required (1 to %d)", latest)
}

// decoder fills a value from YAML nodes. The libraries' own strict modes know
// nothing of versions, and do not give the path of a field.
type decoder struct {
	version int
	values  int
}

func (d *decoder) value(node *yaml.Node, into reflect.Value, path string) error {
	d.values++
	if d.values > maxValues {
		return at(node, path, "the envelope has more than %d values", maxValues)
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if isNull(node) {
		isBlock := into.Kind() == reflect.Pointer && into.Type().Elem().Kind() == reflect.Struct
		if isBlock || into.Type() == reflect.TypeFor[time.Time]() {
			// A `tls:` whose lines were lost must not quietly mean plaintext, nor an `until:` for ever.
			return at(node, path, "is empty; fill it in or remove it")
		}
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	_, isText := into.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case !isText && into.Kind() == reflect.Struct:
		return d.fields(node, into, path)
	case !isText && into.Kind() == reflect.Slice:
		return d.list(node, into, path)
	case node.Kind != yaml.ScalarNode:
		return at(node, path, "must be a single value")
	}
	if err := scalar(node, into); err != nil {
		return at(node, path, "%v", err)
	}
	if needs := sinceValue(into); needs > d.version {
		return at(node, path, "%s needs version %d, and the envelope declares version %d", node.Value, needs, d.version)
	}
	return nil
}

func (d *decoder) fields(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.MappingNode {
		return at(node, path, "must be a mapping")
	}
	seen := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		fieldPath := strings.TrimPrefix(path+"."+printable(key.Value), ".")
		field, name := fieldNamed(into.Type(), key.Value)
		switch {
		case name == "":
			return at(key, fieldPath, "unknown field")
		case name != key.Value:
			return at(key, fieldPath, "unknown field; did you mean %s?", name)
		case seen[name]:
			return at(key, fieldPath, "is given twice")
		case since(field) > d.version:
			return at(key, fieldPath, "needs version %d, and the envelope declares version %d", since(field), d.version)
		}
		seen[name] = true
		if err := d.value(node.Content[i+1], into.FieldByIndex(field.Index), fieldPath); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) list(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.SequenceNode {
		return at(node, path, "must be a list")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := d.value(item, into.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func scalar(node *yaml.Node, into reflect.Value) error {
	if into.Type() == reflect.TypeFor[time.Time]() {
		t, err := parseTime(node.Value)
		into.Set(reflect.ValueOf(t))
		return err
	}
	if text, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return text.UnmarshalText([]byte(node.Value))
	}
	switch into.Kind() {
	case reflect.String:
		into.SetString(node.Value)
	case reflect.Bool:
		if node.Decode(into.Addr().Interface()) != nil {
			return fmt.Errorf("%q is neither true nor false", node.Value)
		}
	default:
		// Always decimal: YAML would read the port 0443 as octal.
		limit := uint64(math.MaxUint16)
		switch into.Kind() {
		case reflect.Uint32:
			limit = math.MaxUint32
		case reflect.Uint64:
			limit = math.MaxInt64
		}
		n, err := strconv.ParseUint(node.Value, 10, 64)
		if err != nil || n > limit {
			return fmt.Errorf("%q is not a whole number up to %d", node.Value, limit)
		}
		into.Set(reflect.ValueOf(n).Convert(into.Type()))
	}
	return nil
}

// fieldNamed finds a field by its name in any letter case, and returns the
// right spelling.
func fieldNamed(t reflect.Type, key string) (reflect.StructField, string) {
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); strings.EqualFold(name, key) {
			return field, name
		}
	}
	return reflect.StructField{}, ""
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// printable quotes a key that would not read as one in a message.
func printable(key string) string {
	if quoted := strconv.Quote(key); key == "" || quoted[1:len(quoted)-1] != key {
		return quoted
	}
	return key
}

func at(node *yaml.Node, path, format string, args ...any) error {
	return fmt.Errorf("%s: %s (line %d)", path, fmt.Sprintf(format, args...), node.Line)
}
