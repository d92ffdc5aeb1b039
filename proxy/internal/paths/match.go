package paths

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
)

// These bound the work for one path. An honest one has a handful of readings.
const (
	maxReadings     = 128
	maxReadingBytes = 256 << 10
)

// Pattern is the path of a route's match. The zero value fits every request.
type Pattern struct {
	kind envelope.PathType
	// path has no trailing slash if it is a prefix.
	path   string
	regexp *regexp.Regexp
	needle needle
}

// NewPattern takes the match of a valid route.
func NewPattern(m envelope.Match) Pattern {
	p := Pattern{kind: m.PathType, path: m.Path}
	switch m.PathType {
	case envelope.PathPrefix:
		p.path = strings.TrimSuffix(m.Path, "/")
	case envelope.PathRegex:
		p.regexp, _ = m.PathRegexp() // Validation has compiled it.
		p.needle = needleOf(p.regexp)
	case envelope.PathExact:
	}
	return p
}

// Fits takes a path without its query.
func (p *Pattern) Fits(path string) bool {
	switch p.kind {
	case envelope.PathExact:
		return path == p.path
	case envelope.PathPrefix:
		rest, ok := strings.CutPrefix(path, p.path)
		return ok && (rest == "" || rest[0] == '/')
	case envelope.PathRegex:
		return p.needle.mayBeIn(path) && p.regexp.MatchString(path)
	}
	return true
}

// Literal returns an exact path or a prefix without its trailing slash. Only a path that
// begins with these whole segments can fit.
func (p *Pattern) Literal() (path string, ok bool) {
	return strings.TrimSuffix(p.path, "/"), p.kind == envelope.PathExact || p.kind == envelope.PathPrefix
}

// ReplacePrefix puts replacement in the place of what a prefix has matched in path.
func (p *Pattern) ReplacePrefix(path, replacement string) string {
	// Some servers would read //a/b as the path /b at the host a.
	return "/" + strings.TrimLeft(strings.TrimSuffix(replacement, "/")+strings.TrimPrefix(path, p.path), "/")
}

// Groups returns what a regex has matched in path, by the numbers of its groups.
func (p *Pattern) Groups(path string) []string {
	if p.regexp == nil {
		return nil
	}
	return p.regexp.FindStringSubmatch(path)
}

// EveryReading reports whether holds is true of each other way in which a server
// might read path. It is false if there are too many to try.
func EveryReading(path string, holds func(reading string) bool) bool {
	if isPlain(path) {
		return true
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
			if len(readings) > maxReadings || size > maxReadingBytes || !holds(reading) {
				return false
			}
		}
	}
	return true
}

// MayHaveDotSegment reports whether some server might find a . or .. segment in path.
func MayHaveDotSegment(path string) bool {
	hasNone := func(reading string) bool {
		return !strings.Contains(reading+"/", "/../") && !strings.Contains(reading+"/", "/./")
	}
	return !hasNone(path) || !EveryReading(path, hasNone)
}
