package httpproxy

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/internal/paths"
)

var (
	errAmbiguousPath  = errors.New("the path can be read as that of more than one route")
	errAmbiguousField = errors.New("a header or cookie that chooses the route can be read in more than one way")
)

// match returns the first route that fits a request with this path, or nil. s may be nil.
func (s *site) match(in *http.Request, path string) *route {
	if s == nil {
		return nil
	}
	fails := func(c condition) bool { return c.test(in) == unmet }
	for _, r := range s.routes {
		if r.path.Fits(path) && !slices.ContainsFunc(r.conditions, fails) {
			return r
		}
	}
	return nil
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

// condition is a header or a cookie that a route asks for.
type condition struct {
	// name is in canonical form if it is a header's.
	name, value string
	cookie      bool
	// regexp, if set, takes the place of value.
	regexp *regexp.Regexp
}

type verdict int

const (
	unmet verdict = iota
	met
	// ambiguous means that some servers would find the condition met, and others not.
	ambiguous
)

func newConditions(m envelope.Match) []condition {
	var conditions []condition
	for i, spec := range slices.Concat(m.Headers, m.Cookies) {
		c := condition{name: spec.Name, value: spec.Value, cookie: i >= len(m.Headers)}
		if !c.cookie {
			c.name = http.CanonicalHeaderKey(c.name)
		}
		if spec.Regex {
			c.regexp = regexp.MustCompile(spec.Value)
		}
		conditions = append(conditions, c)
	}
	return conditions
}

func (c condition) test(in *http.Request) verdict {
	var fitting, doubtful bool
	see := func(value string, plainly bool) {
		fits := c.regexp == nil && value == c.value || c.regexp != nil && c.regexp.MatchString(value)
		fitting = fitting || fits
		doubtful = doubtful || !fits || !plainly
	}
	if c.cookie {
		for _, cookie := range in.CookiesNamed(c.name) {
			see(cookie.Value, true)
		}
		doubtful = doubtful || isHopByHop("Cookie", in.Header["Connection"])
	} else {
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

var cgiSeparators = strings.NewReplacer("_", "-", ".", "-")

// sameToCGI reports whether two header names are one to a server that reads X_Name as X-Name.
func sameToCGI(a, b string) bool {
	return len(a) == len(b) && (a == b || strings.EqualFold(cgiSeparators.Replace(a), cgiSeparators.Replace(b)))
}
