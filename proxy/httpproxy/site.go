package httpproxy

import (
	"net/http"
	"sync"
)

// indexFrom is the number of routes from which looking a path up beats trying each.
const indexFrom = 8

// site is the routes of one host, in order of precedence.
type site struct {
	routes []*route
	// hasPaths is set if the path plays a part in choosing among them.
	hasPaths bool
	// hasHostless is set if one of them lists no hosts.
	hasHostless bool
	// index is nil while there are few routes.
	index *pathIndex
	// views has the *site that is left under each viewKey that a request has needed.
	views sync.Map
}

// pathIndex has positions in a site's routes, each list in rising order.
type pathIndex struct {
	byLiteral map[string][]int
	// longest is the length of the longest key, which bounds the work for a long path.
	longest int
	// others are the routes with a regex or without a path.
	others []int
}

func (s *site) add(r *route) {
	s.routes = append(s.routes, r)
	s.hasPaths = s.hasPaths || r.hasPath
	s.hasHostless = s.hasHostless || r.hostless
	if s.index != nil {
		s.index.add(len(s.routes)-1, r)
	} else if len(s.routes) == indexFrom {
		s.index = &pathIndex{byLiteral: map[string][]int{}}
		for position, r := range s.routes {
			s.index.add(position, r)
		}
	}
}

func (i *pathIndex) add(position int, r *route) {
	literal, ok := r.path.Literal()
	if !ok {
		i.others = append(i.others, position)
		return
	}
	i.byLiteral[literal] = append(i.byLiteral[literal], position)
	i.longest = max(i.longest, len(literal))
}

// match returns the first route that fits a request with this path, or nil. s may be nil.
func (s *site) match(in *http.Request, path string) *route {
	if s == nil {
		return nil
	}
	if s.index != nil {
		return s.lookUp(in, path)
	}
	for _, r := range s.routes {
		if r.fits(in, path) {
			return r
		}
	}
	return nil
}

func (s *site) lookUp(in *http.Request, path string) *route {
	best := len(s.routes)
	try := func(positions []int) {
		for _, position := range positions {
			if position >= best {
				return
			}
			if s.routes[position].fits(in, path) {
				best = position
			}
		}
	}
	for end := min(len(path), s.index.longest); end >= 0; end-- {
		if end == len(path) || path[end] == '/' {
			try(s.index.byLiteral[path[:end]])
		}
	}
	try(s.index.others)
	if best == len(s.routes) {
		return nil
	}
	return s.routes[best]
}
