package httpproxy

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/internal/paths"
)

var (
	errAmbiguousPath  = errors.New("the path can be read as that of more than one route")
	errAmbiguousField = errors.New("a header, cookie or parameter that chooses the route has several readings")
)

func (r *route) fits(in *http.Request, path string) bool {
	fails := func(c condition) bool { return c.test(in) == unmet }
	return r.path.Fits(path) && (r.method == "" || r.method == in.Method) && !slices.ContainsFunc(r.conditions, fails)
}

// checkMatch fails if a backend could take the request for one of another route than r.
func (s *site) checkMatch(r *route, in *http.Request, path string) error {
	if slices.ContainsFunc(r.conditions, func(c condition) bool { return c.test(in) == ambiguous }) {
		return errAmbiguousField
	}
	if s.hasPaths && !paths.EveryReading(path, func(reading string) bool { return s.match(in, reading) == r }) {
		return errAmbiguousPath
	}
	return nil
}

// condition is a header, a cookie or a query parameter that a route asks for.
type condition struct {
	// name is in canonical form if it is a header's.
	name, value string
	place       place
	// regexp, if set, takes the place of value.
	regexp *regexp.Regexp
}

// place is where in a request a condition looks.
type place int

const (
	inHeader place = iota
	inCookie
	inParameter
)

type verdict int

const (
	unmet verdict = iota
	met
	// ambiguous means that some servers would find the condition met, and others not.
	ambiguous
)

func newConditions(m envelope.Match) []condition {
	var conditions []condition
	add := func(where place, specs []envelope.ValueMatch) {
		for _, spec := range specs {
			c := condition{name: spec.Name, value: spec.Value, place: where}
			if where == inHeader {
				c.name = http.CanonicalHeaderKey(c.name)
			}
			if spec.Regex {
				c.regexp = regexp.MustCompile(spec.Value)
			}
			conditions = append(conditions, c)
		}
	}
	add(inHeader, m.Headers)
	add(inCookie, m.Cookies)
	add(inParameter, m.Query)
	return conditions
}

func (c condition) test(in *http.Request) verdict {
	var fitting, doubtful bool
	see := func(value string, plainly bool) {
		fits := c.regexp == nil && value == c.value || c.regexp != nil && c.regexp.MatchString(value)
		fitting = fitting || fits
		doubtful = doubtful || !fits || !plainly
	}
	switch c.place {
	case inParameter:
		eachParameter(in.URL.RawQuery, c.name, see)
	case inCookie:
		for _, cookie := range in.CookiesNamed(c.name) {
			see(cookie.Value, true)
		}
		doubtful = doubtful || isHopByHop("Cookie", in.Header["Connection"])
	case inHeader:
		for name, values := range in.Header {
			for i := 0; i < len(values) && sameToCGI(name, c.name); i++ {
				see(values[i], name == c.name && !isHopByHop(name, in.Header["Connection"]))
			}
		}
	}
	switch {
	case !fitting:
		return unmet
	case doubtful:
		return ambiguous
	}
	return met
}

// eachParameter calls see with each value of the named parameter. A value is not plain if it
// is malformed, or if only a server that also splits at semicolons would find it.
func eachParameter(query, name string, see func(value string, plainly bool)) {
	look := func(pair string, plainly bool) {
		key, escaped, _ := strings.Cut(pair, "=")
		if key, err := url.QueryUnescape(key); err == nil && key == name {
			value, err := url.QueryUnescape(escaped)
			see(value, plainly && err == nil)
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		look(pair, true)
		if _, rest, ok := strings.Cut(pair, ";"); ok {
			for hidden := range strings.SplitSeq(rest, ";") {
				look(hidden, false)
			}
		}
	}
}

var cgiSeparators = strings.NewReplacer("_", "-", ".", "-")

// sameToCGI reports whether two header names are one to a server that reads X_Name as X-Name.
func sameToCGI(a, b string) bool {
	return len(a) == len(b) && (a == b || strings.EqualFold(cgiSeparators.Replace(a), cgiSeparators.Replace(b)))
}
