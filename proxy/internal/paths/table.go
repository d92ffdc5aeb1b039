package paths

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
)

// None is the match of a path that has no route.
const None = -1

// These bound the work for one path. An honest one has a handful of readings.
const (
	maxReadings     = 128
	maxReadingBytes = 256 << 10
)

// errAmbiguous means that servers could disagree about a path's route.
var errAmbiguous = errors.New("the path can be read as that of more than one route")

// Table is a list of routes, in the order in which they are tried.
type Table []rule

type rule struct {
	// path has no trailing slash if it is a prefix.
	path  string
	exact bool
	index int
}

// NewTable takes the routes of a valid envelope.
func NewTable(routes []envelope.PathRoute) Table {
	var exact, prefixes Table
	for i, route := range routes {
		if route.PathType == envelope.PathExact {
			exact = append(exact, rule{path: route.Path, exact: true, index: i})
		} else {
			prefixes = append(prefixes, rule{path: strings.TrimSuffix(route.Path, "/"), index: i})
		}
	}
	slices.SortFunc(prefixes, func(a, b rule) int { return cmp.Compare(len(b.path), len(a.path)) })
	// No prefix of a path is longer than an exact match.
	return append(exact, prefixes...)
}

// Match returns the index of the route for path, which is as the client sent it
// and has no query, or None.
func (t Table) Match(path string) (int, error) {
	match := t.literal(path)
	if len(t) == 0 || isPlain(path) {
		return match, nil
	}
	// A request may pass through several servers, so the rewrites are tried in
	// every order, and again on their results.
	readings := []string{path}
	size := len(path)
	for i := 0; i < len(readings); i++ {
		for _, rewrite := range rewrites {
			reading := rewrite(readings[i])
			if slices.Contains(readings, reading) {
				continue
			}
			readings = append(readings, reading)
			size += len(reading)
			if t.literal(reading) != match || len(readings) > maxReadings || size > maxReadingBytes {
				return None, errAmbiguous
			}
		}
	}
	return match, nil
}

func (t Table) literal(path string) int {
	for _, r := range t {
		if rest, ok := strings.CutPrefix(path, r.path); ok && (rest == "" || !r.exact && rest[0] == '/') {
			return r.index
		}
	}
	return None
}
