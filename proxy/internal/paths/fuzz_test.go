package paths_test

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/internal/paths"
)

// patterns are in order of precedence, and the last takes the rest.
var patterns = []paths.Pattern{
	paths.NewPattern(envelope.Match{Path: "/e", PathType: envelope.PathExact}),
	paths.NewPattern(envelope.Match{Path: "/a/b(/|$)", PathType: envelope.PathRegex}),
	paths.NewPattern(envelope.Match{Path: "/a/", PathType: envelope.PathPrefix}),
	{},
}

func match(p string) int {
	return slices.IndexFunc(patterns, func(pattern paths.Pattern) bool { return pattern.Fits(p) })
}

// routeOf is what patterns mean for a path that needs no reading.
func routeOf(p string) int {
	switch {
	case p == "/e":
		return 0
	case strings.HasPrefix(p+"/", "/a/b/"):
		return 1
	case strings.HasPrefix(p+"/", "/a/"):
		return 2
	}
	return 3
}

// The readings here are the standard library's, and share no code with the package's.
func FuzzNoSpellingOfAPathReachesAnotherRoute(f *testing.F) {
	for _, seed := range []string{
		"a", "ax", "a/b", "e/", "x/../a", "%61/b", "a%2fb", "a/%2e%2e/e", "/host/a", `x\..\a`, "a;x/b", "%2561",
		"a/b/%20",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		sent := "/" + rest
		if strings.ContainsFunc(sent, func(r rune) bool { return r <= ' ' || r == 0x7f || r == '?' }) {
			return // The proxy refuses it, or has cut it, before it looks for a route.
		}
		got := match(sent)
		if !paths.EveryReading(sent, func(reading string) bool { return match(reading) == got }) {
			if !strings.ContainsAny(sent, `%\;#.`) && !strings.Contains(sent, "//") {
				t.Fatalf("%q is plain, yet ambiguous", sent)
			}
			return
		}
		readings := []string{sent}
		if u, err := (&url.URL{Scheme: "https", Host: "host"}).Parse(sent); err == nil && u.Path != "" {
			readings = append(readings, u.Path)
		}
		for p := sent; strings.Contains(p, "%"); readings = append(readings, p) {
			var err error
			p, err = url.PathUnescape(p)
			if err != nil {
				break
			}
		}
		for _, p := range readings {
			cleaned := path.Clean(strings.ReplaceAll(p, `\`, "/"))
			if routeOf(p) != got || routeOf(cleaned) != got && routeOf(cleaned+"/") != got {
				t.Fatalf("%q goes to route %d, and can be read as %q or %q", sent, got, p, cleaned)
			}
		}
	})
}

func FuzzAPatternFitsWhatItsRegexMatches(f *testing.F) {
	for regex, path := range map[string]string{
		`/api/v[0-9]+/team-7/(a|b)`: "/api/v2/team-7/a",
		`(?i)/Shop/.*`:              "/sHOP/1",
		`(?i)/desks`:                "/de\u017f\u212as",
		`/a(/optional)?`:            "/a",
		`/a|/longer`:                "/a",
		`/(very-long)*(x)`:          "/x",
		`/\x{fffd}`:                 "/\xff",
	} {
		f.Add(regex, path)
	}
	f.Fuzz(func(t *testing.T, regex, path string) {
		m := envelope.Match{Path: regex, PathType: envelope.PathRegex}
		compiled, err := m.PathRegexp()
		if err != nil {
			return
		}
		if pattern := paths.NewPattern(m); pattern.Fits(path) != compiled.MatchString(path) {
			t.Errorf("%q and its pattern disagree on %q", regex, path)
		}
	})
}
