package translator

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
)

// inPrecedence returns the paths of a host in the order in which requests try them. They are given with the node's
// own namespace first, and otherwise the oldest. Each namespace's paths come before those of later ones, so that no
// guest takes what another has. Only paths that start at the root come after all others.
func inPrecedence(paths []*path) []*path {
	var namespaces []string
	byNamespace := map[string][]*path{}
	for _, p := range paths {
		namespace := p.from.Source.Namespace
		if byNamespace[namespace] == nil {
			namespaces = append(namespaces, namespace)
		}
		byNamespace[namespace] = append(byNamespace[namespace], p)
	}
	var narrow, wide []*path
	for i, namespace := range namespaces {
		ranked := rank(byNamespace[namespace])
		// The first namespace keeps its order, so its last narrow path says where guests fit in.
		last := len(ranked) - 1
		for last >= 0 && ranked[last].startsAtRoot() {
			last--
		}
		for j, p := range ranked {
			if j > last || i > 0 && p.startsAtRoot() {
				wide = append(wide, p)
			} else {
				narrow = append(narrow, p)
			}
		}
	}
	return append(narrow, wide...)
}

// rank orders the paths of one namespace as ingress-nginx does: exact ones first, and then from the longest text.
// But no pattern hides a narrower path of another Ingress, which may admit fewer people.
func rank(paths []*path) []*path {
	mixed := slices.ContainsFunc(paths, func(p *path) bool { return !p.admitsLike(paths[0]) })
	byLength := slices.SortedStableFunc(slices.Values(paths), func(a, b *path) int {
		return cmp.Compare(b.weight(mixed), a.weight(mixed))
	})
	var ranked []*path
	for _, p := range byLength {
		i := slices.IndexFunc(ranked, func(earlier *path) bool {
			return earlier.pattern != nil && !earlier.guessed && earlier.from != p.from && earlier.covers(p)
		})
		if i < 0 {
			i = len(ranked)
		}
		ranked = slices.Insert(ranked, i, p)
	}
	return ranked
}

// weight is higher for a path that is tried earlier. mixed means that not all paths admit the same people. A
// request that was meant for a broken path must then rather fail than take another.
func (p *path) weight(mixed bool) int {
	length := len(strings.TrimPrefix(p.route.Match.Path, ignoreCase))
	switch {
	case p.blanket && mixed:
		return math.MaxInt
	case p.route.Match.PathType == envelope.PathExact:
		return math.MaxInt - 1
	case p.guessed && mixed:
		return 2*len(p.written) + 1
	case p.guessed:
		return 2*length + 1
	}
	return 2 * length
}

func (p *path) admitsLike(other *path) bool {
	return slices.Equal(p.route.AllowFrom, other.route.AllowFrom) &&
		slices.Equal(p.route.HostAllowFrom, other.route.HostAllowFrom)
}

// start is the text that all requests of the path begin with.
func (p *path) start() string {
	if p.pattern == nil || p.knownStart != "" {
		return cmp.Or(p.knownStart, p.route.Match.Path, "/")
	}
	p.knownStart = "/"
	if plain, err := regexp.Compile(strings.TrimPrefix(p.route.Match.Path, ignoreCase)); err == nil {
		literal, _ := plain.LiteralPrefix()
		p.knownStart = cmp.Or(literal, "/")
	}
	return p.knownStart
}

func (p *path) startsAtRoot() bool {
	return p.route.Match.PathType != envelope.PathExact && p.start() == "/"
}

func (p *path) takes(request string) bool {
	switch match := p.route.Match; match.PathType {
	case envelope.PathExact:
		return request == match.Path
	case envelope.PathRegex:
		return p.pattern.MatchString(request)
	default:
		return strings.HasPrefix(request+"/", strings.TrimSuffix(match.Path, "/")+"/")
	}
}

// covers reports whether the other path lies under this one, and is narrower.
func (p *path) covers(other *path) bool {
	if p.route.Match.PathType == envelope.PathExact || !p.takes(other.start()) {
		return false
	}
	return other.route.Match.PathType == envelope.PathExact || !other.takes(p.start())
}

// rivals reports whether two paths are meant for the same requests, however they are spelt.
func (p *path) rivals(other *path) bool {
	mine := p.route.Match
	theirs := other.route.Match
	switch {
	case p.blanket || other.blanket:
		return false
	case mine.Path == theirs.Path && mine.PathType == theirs.PathType:
		return true
	case p.from == other.from, p.guessed, other.guessed, p.pattern == nil && other.pattern == nil:
		return false
	case mine.PathType == envelope.PathExact, theirs.PathType == envelope.PathExact:
		return false
	}
	return p.written != "" && other.written != "" && p.takes(other.start()) && other.takes(p.start())
}
