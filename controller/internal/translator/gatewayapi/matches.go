package gatewayapi

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/envelope"
)

// rank is what the specification compares matches by. More comes first.
type rank struct{ path, method, headers, query int }

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(other.path, r.path), cmp.Compare(other.method, r.method),
		cmp.Compare(other.headers, r.headers), cmp.Compare(other.query, r.query))
}

// rankOf puts a pattern among the prefixes, by the text that it starts with. So none hides a narrower prefix,
// which may admit fewer people.
func rankOf(m envelope.Match) rank {
	r := rank{method: min(len(m.Method), 1), headers: len(m.Headers), query: len(m.Query)}
	switch m.PathType {
	case envelope.PathExact:
		r.path = math.MaxInt - 1
	case envelope.PathRegex:
		r.path = 2*len(strings.TrimSuffix(literalStart(m.Path), "/")) + 1
	default:
		r.path = 2 * len(strings.TrimSuffix(m.Path, "/"))
	}
	return r
}

// literalStart returns the plain text that a pattern starts with, in whatever case.
func literalStart(pattern string) (start string) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return ""
	}
	for rest := []*syntax.Regexp{parsed}; len(rest) > 0; rest = slices.Concat(rest[0].Sub, rest[1:]) {
		switch rest[0].Op {
		case syntax.OpLiteral:
			start += string(rest[0].Rune)
		case syntax.OpConcat, syntax.OpCapture, syntax.OpBeginText, syntax.OpBeginLine, syntax.OpEmptyMatch:
		default:
			return start
		}
	}
	return start
}

func matchOf(match gwv1.HTTPRouteMatch) envelope.Match {
	m := pathMatchOf(ptr.Deref(match.Path, gwv1.HTTPPathMatch{}))
	m.Method = string(ptr.Deref(match.Method, ""))
	for _, header := range match.Headers {
		isRegex := ptr.Deref(header.Type, "") == gwv1.HeaderMatchRegularExpression
		m.Headers = appendValue(m.Headers, strings.ToLower(string(header.Name)), header.Value, isRegex)
	}
	for _, parameter := range match.QueryParams {
		isRegex := ptr.Deref(parameter.Type, "") == gwv1.QueryParamMatchRegularExpression
		m.Query = appendValue(m.Query, string(parameter.Name), parameter.Value, isRegex)
	}
	return m
}

// appendValue keeps only the first match of each name, as the specification says.
func appendValue(matches []envelope.ValueMatch, name, value string, isRegex bool) []envelope.ValueMatch {
	if slices.ContainsFunc(matches, func(m envelope.ValueMatch) bool { return m.Name == name }) {
		return matches
	}
	if closed := whole(value); isRegex && closed != value {
		value = "^" + closed
	}
	return append(matches, envelope.ValueMatch{Name: name, Value: value, Regex: isRegex})
}

// whole makes a pattern match to the end. One that is malformed stays so.
func whole(pattern string) string {
	if _, err := regexp.Compile(pattern); err != nil {
		return pattern
	}
	return "(?:" + pattern + ")$"
}

func pathMatchOf(path gwv1.HTTPPathMatch) envelope.Match {
	text := ptr.Deref(path.Value, "/")
	m := envelope.Match{Path: text, PathType: envelope.PathExact}
	literal := regexp.QuoteMeta(text) + "$"
	switch ptr.Deref(path.Type, gwv1.PathMatchPathPrefix) {
	case gwv1.PathMatchExact:
	case gwv1.PathMatchPathPrefix:
		text = strings.TrimSuffix(text, "/")
		m = envelope.Match{Path: cmp.Or(text, "/"), PathType: envelope.PathPrefix}
		literal = regexp.QuoteMeta(text) + "(?:/|$)"
	case gwv1.PathMatchRegularExpression:
		return envelope.Match{Path: whole(text), PathType: envelope.PathRegex}
	default:
		return envelope.Match{Path: text, PathType: envelope.PathType(*path.Type)}
	}
	// Only a pattern can have an escape or a semicolon.
	if strings.ContainsAny(text, "%;") {
		return envelope.Match{Path: literal, PathType: envelope.PathRegex}
	}
	return m
}

var plainStart = regexp.MustCompile(`^(?:\^|\(\?i\))*((?:/[-A-Za-z0-9_~.]{1,100}){1,8})`)

// widened returns a valid match that takes at least what a malformed one was meant to.
func widened(match gwv1.HTTPRouteMatch) envelope.Match {
	path := ptr.Deref(match.Path, gwv1.HTTPPathMatch{})
	if m := pathMatchOf(path); validate(envelope.Route{Match: m, Status: http.StatusInternalServerError}) == nil {
		return m
	}
	start := "/"
	if found := plainStart.FindStringSubmatch(ptr.Deref(path.Value, "")); found != nil {
		start = strings.TrimSuffix(found[1], ".")
	}
	return envelope.Match{Path: "(?i)" + regexp.QuoteMeta(start), PathType: envelope.PathRegex}
}
