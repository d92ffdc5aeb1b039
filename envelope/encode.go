package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
)

// maxIndented is the size from which a long form is left compact. Nobody reads such a file, and each edit copies it.
const maxIndented = 128 << 10

// Encode validates e and writes it as JSON in the lowest version that can say
// all of it, whatever e.Version holds. Only a large long form is not indented.
func Encode(e Envelope) ([]byte, error) {
	e.Version = e.LowestVersion()
	if err := e.validate(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(e)
	if err == nil && (len(data) < maxIndented || len(e.Listeners) == 0) {
		data, err = json.MarshalIndent(e, "", "  ")
	}
	if err != nil {
		return nil, fmt.Errorf("encoding the envelope: %w", err)
	}
	if len(data) >= MaxSize {
		return nil, errTooLarge
	}
	return append(data, '\n'), nil
}

// LowestVersion returns the oldest version that has every field that e uses.
func (e *Envelope) LowestVersion() int {
	return newestField(reflect.ValueOf(e))
}

func newestField(v reflect.Value) int {
	newest := 1
	switch v.Kind() {
	case reflect.String:
		return sinceValue(v)
	case reflect.Pointer:
		return newestField(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			newest = max(newest, newestField(v.Index(i)))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			value := v.Field(i)
			if value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0 {
				continue
			}
			if field := v.Type().Field(i); field.IsExported() {
				newest = max(newest, since(field), newestField(value))
			}
		}
	}
	return newest
}

// since returns the version that introduced a field.
func since(field reflect.StructField) int {
	tag, tagged := field.Tag.Lookup("since")
	if !tagged {
		return 1
	}
	version, _ := strconv.Atoi(tag)
	return max(version, 1)
}

// sinceValue returns the version that introduced a value of an older field.
func sinceValue(v reflect.Value) int {
	if mode, ok := reflect.TypeAssert[Mode](v); ok {
		return mode.since()
	}
	return 1
}

// Digest identifies the exact bytes of an envelope, certificate, CA bundle or
// hosts file in a Status.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return "sha256:" + hex.EncodeToString(sum[:])
}
