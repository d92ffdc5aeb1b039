package httpproxy

import (
	"maps"
	"net/http"
	"slices"

	"github.com/tailmoor/tailmoor/envelope"
)

// headerFilter is an [envelope.HeaderFilter] as a list of steps: remove, set, and then add.
type headerFilter []headerEdit

type headerEdit struct {
	// name is in canonical form.
	name string
	// values is nil for a removal. All messages share it, so it must never be changed.
	values []string
	// keeps is set if the values go after those that there are.
	keeps bool
}

func newHeaderFilter(spec envelope.HeaderFilter) headerFilter {
	var f headerFilter
	for _, name := range spec.Remove {
		f = append(f, headerEdit{name: http.CanonicalHeaderKey(name)})
	}
	for i, header := range slices.Concat(spec.Set, spec.Add) {
		name := http.CanonicalHeaderKey(header.Name)
		f = append(f, headerEdit{name: name, values: []string{header.Value}, keeps: i >= len(spec.Set)})
	}
	return f
}

// editRequest also drops the client's other spellings of each name that it sets or removes.
func (f headerFilter) editRequest(header http.Header) {
	for _, edit := range f {
		if edit.keeps {
			header[edit.name] = slices.Concat(header[edit.name], edit.values)
			continue
		}
		maps.DeleteFunc(header, func(sent string, _ []string) bool { return sameToCGI(sent, edit.name) })
		if edit.values != nil {
			header[edit.name] = edit.values
		}
	}
}

// editResponse leaves a removed name without a value, which keeps net/http from making one up.
func (f headerFilter) editResponse(header http.Header) {
	for _, edit := range f {
		if edit.keeps {
			header[edit.name] = slices.Concat(header[edit.name], edit.values)
		} else {
			header[edit.name] = edit.values
		}
	}
}
