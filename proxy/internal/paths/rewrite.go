package paths

import (
	"path"
	"strconv"
	"strings"
)

// rewrites are what some server does to a path before it looks at it. Each takes
// and returns a path that starts with a slash.
var rewrites = []func(string) string{
	func(p string) string { return unescape(p, "") },
	func(p string) string { return unescape(p, `/`) },
	func(p string) string { return unescape(p, `/\;?#%`) },
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	func(p string) string { return cutAt(p, "#?\x00") },
	func(p string) string { return cutAt(p, ";") },
	func(p string) string { return eachSegment(p, func(s string) string { return cutAt(s, ";") }) },
	func(p string) string { return eachSegment(p, trimBlanks) },
	mergeSlashes,
	resolveDots,
	clean,
	dropAuthority,
}

// isPlain reports whether no rewrite needs to be tried on p.
func isPlain(p string) bool {
	return !strings.ContainsAny(p, `%\;#`) && !strings.Contains(p, "//") && !strings.Contains(p, "/.")
}

// unescape decodes the well-formed escapes, but for those of the bytes in keep.
func unescape(p, keep string) string {
	if !strings.Contains(p, "%") {
		return p
	}
	out := make([]byte, 0, len(p))
	for i := 0; i < len(p); i++ {
		c := p[i]
		if c == '%' && i+2 < len(p) {
			if n, err := strconv.ParseUint(p[i+1:i+3], 16, 8); err == nil && strings.IndexByte(keep, byte(n)) < 0 {
				c = byte(n)
				i += 2
			}
		}
		out = append(out, c)
	}
	return string(out)
}

func cutAt(s, chars string) string {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return s[:i]
	}
	return s
}

func eachSegment(p string, change func(string) string) string {
	segments := strings.Split(p, "/")
	for i, segment := range segments {
		segments[i] = change(segment)
	}
	return strings.Join(segments, "/")
}

func mergeSlashes(p string) string {
	for strings.Contains(p, "//") {
		p = strings.ReplaceAll(p, "//", "/")
	}
	return p
}

// resolveDots follows RFC 3986, for which an empty segment is a segment.
func resolveDots(p string) string {
	segments := strings.Split(p[1:], "/")
	var kept []string
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// clean reads p as the name of a file. A trailing slash alone is no other
// spelling: it makes another path.
func clean(p string) string {
	if cleaned := path.Clean(p); cleaned+"/" != p {
		return cleaned
	}
	return p
}

// dropAuthority reads //host/path as a URL parser does.
func dropAuthority(p string) string {
	if !strings.HasPrefix(p, "//") {
		return p
	}
	_, rest, _ := strings.Cut(strings.TrimLeft(p, "/"), "/")
	return "/" + rest
}

func trimBlanks(segment string) string {
	return strings.TrimFunc(segment, func(r rune) bool { return r <= ' ' })
}
