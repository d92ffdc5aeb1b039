package envelope

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"regexp/syntax"
	"strings"
)

const (
	// maxTextLength bounds a value in a match or a filter.
	maxTextLength = 4096
	// maxRegexpSize bounds the instructions of an expression, and so its cost for each byte of a request.
	maxRegexpSize = 2000
)

var (
	tokenPattern  = regexp.MustCompile("^[-A-Za-z0-9!#$%&'*+.^_`|~]{1,256}$")
	originPattern = regexp.MustCompile(`^[a-z][-a-z0-9+.]*://((\*\.)?[-a-z0-9_.]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?$`)
	// gatewayOriginPattern also has upper case, and a star for the whole host.
	gatewayOriginPattern = regexp.MustCompile(`^https?://((\*\.)?[-A-Za-z0-9_.]+|\*)(:[0-9]{1,5})?$`)
	// escapedPattern is a path and a query as they are written in a request.
	escapedPattern = regexp.MustCompile(`^([-A-Za-z0-9._~!$&'()*+,;=:@/?\[\]]|%[0-9A-Fa-f]{2})*$`)
)

// isVisible reports whether text is of bounded length, and all ASCII without spaces or controls.
func isVisible(text string) bool {
	return len(text) <= maxTextLength && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (p *problems) token(path, value string) {
	if !tokenPattern.MatchString(value) {
		p.add(path, "%q is not a name that HTTP allows", value)
	}
}

func (p *problems) tokens(path string, values []string) {
	for i, value := range values {
		p.token(fmt.Sprintf("%s[%d]", path, i), value)
	}
}

func (p *problems) headerName(path, name string) {
	p.token(path, name)
	if ReservedHeader(name) {
		p.add(path, "%s is a header that the agent sets or drops itself", name)
	}
}

func (p *problems) headerValue(path, value string) {
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	if len(value) > maxTextLength || strings.ContainsFunc(value, isControl) {
		p.add(path, "has a control character, or more than %d bytes", maxTextLength)
	}
}

// regexp reports whether the expression is fit to use.
func (p *problems) regexp(path, expression string) bool {
	if len(expression) > maxTextLength {
		p.add(path, "has more than %d bytes", maxTextLength)
		return false
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		p.add(path, "is not an RE2 expression: %v", err)
		return false
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxRegexpSize {
		p.add(path, "the expression is too complex")
		return false
	}
	return true
}

func (p *problems) match(path string, m Match) {
	switch {
	case m.Path == "" && m.PathType == "":
	case m.PathType == PathExact || m.PathType == PathPrefix:
		p.literalPath(path+".path", m.Path)
	case m.PathType != PathRegex:
		p.add(path+".pathType", "%q is none of prefix, exact and regex", m.PathType)
	case m.Path == "":
		p.add(path+".path", "is required")
	case p.regexp(path+".path", m.Path):
		if _, err := m.PathRegexp(); err != nil {
			p.add(path+".path", "is not a complete RE2 expression: %v", err)
		}
	}
	for i, header := range m.Headers {
		path := fmt.Sprintf("%s.headers[%d]", path, i)
		p.headerName(path+".name", header.Name)
		p.matchedValue(path+".value", header)
	}
	for i, cookie := range m.Cookies {
		path := fmt.Sprintf("%s.cookies[%d]", path, i)
		p.token(path+".name", cookie.Name)
		p.matchedValue(path+".value", cookie)
	}
	for i, parameter := range m.Query {
		path := fmt.Sprintf("%s.query[%d]", path, i)
		p.name(path+".name", parameter.Name)
		p.matchedValue(path+".value", parameter)
	}
	if m.Method != "" {
		p.token(path+".method", m.Method)
	}
}

func (p *problems) matchedValue(path string, m ValueMatch) {
	if m.Regex {
		p.regexp(path, m.Value)
	} else {
		p.headerValue(path, m.Value)
	}
}

func (p *problems) filters(path string, f Filters, m Match) {
	if f.Redirect != nil {
		p.redirect(path+".redirect", *f.Redirect)
		p.newPrefix(path+".redirect.prefix", f.Redirect.Prefix, f.Redirect.Path, m)
	}
	p.newPrefix(path+".rewrite.prefix", f.Rewrite.Prefix, f.Rewrite.Path, m)
	if host := f.Rewrite.Host; host != "" {
		if name, hasPort := splitAddress(host); hasPort {
			host = name
		}
		if !isHost(strings.ToLower(host)) {
			p.add(path+".rewrite.host", "%q is not a host with an optional port", f.Rewrite.Host)
		}
	}
	if !isVisible(f.Rewrite.Path) || !escapedPattern.MatchString(f.Rewrite.Path) {
		p.add(path+".rewrite.path", "%q is not an escaped path with an optional query", f.Rewrite.Path)
	}
	if f.MaxBodyBytes > math.MaxInt64 {
		p.add(path+".maxBodyBytes", "is more than %d", int64(math.MaxInt64))
	}
	p.headerFilter(path+".requestHeaders", f.RequestHeaders)
	p.headerFilter(path+".responseHeaders", f.ResponseHeaders)
	for i, mirror := range f.Mirrors {
		path := fmt.Sprintf("%s.mirrors[%d]", path, i)
		p.name(path+".backend", mirror.Backend)
		if mirror.PerMillion == 0 || mirror.PerMillion > 1_000_000 {
			p.add(path+".perMillion", "%d is outside 1 to 1000000", mirror.PerMillion)
		}
	}
	if f.CORS != nil {
		p.cors(path+".cors", *f.CORS)
	}
}

func (f HeaderFilter) size() int { return len(f.Set) + len(f.Add) + len(f.Remove) }

// headerFilter is for responses too, since the reserved headers include those that frame a message.
func (p *problems) headerFilter(path string, f HeaderFilter) {
	names := map[string]string{}
	for i, header := range f.Set {
		path := fmt.Sprintf("%s.set[%d]", path, i)
		p.headerName(path+".name", header.Name)
		p.unique(names, path+".name", strings.ToLower(header.Name))
		p.headerValue(path+".value", header.Value)
	}
	for i, header := range f.Add {
		path := fmt.Sprintf("%s.add[%d]", path, i)
		p.headerName(path+".name", header.Name)
		p.headerValue(path+".value", header.Value)
	}
	for i, name := range f.Remove {
		p.headerName(fmt.Sprintf("%s.remove[%d]", path, i), name)
	}
}

func (p *problems) newPrefix(path, prefix, wholePath string, m Match) {
	if prefix == "" {
		return
	}
	p.escapedPath(path, prefix)
	if wholePath != "" || m.PathType != PathPrefix && m.PathType != "" {
		p.add(path, "needs a prefix match, and no path beside it")
	}
}

func (p *problems) escapedPath(path, value string) {
	isPath := strings.HasPrefix(value, "/") && !strings.Contains(value, "?")
	if !isPath || !isVisible(value) || !escapedPattern.MatchString(value) {
		p.add(path, "%q is not an escaped path such as /app", value)
	}
}

func (p *problems) redirect(path string, r Redirect) {
	if r.Status != 0 && (r.Status < http.StatusMultipleChoices || r.Status > http.StatusPermanentRedirect) {
		p.add(path+".status", "%d is outside 300 to 308", r.Status)
	}
	if r.URL != "" && r != (Redirect{Status: r.Status, URL: r.URL}) {
		p.add(path, "needs either url or the parts to replace, and not both")
	}
	if r.URL != "" && !isLocation(r.URL) {
		p.add(path+".url", "%q is neither an http or https URL nor a path", r.URL)
	}
	if r.Scheme != "" && r.Scheme != "http" && r.Scheme != "https" {
		p.add(path+".scheme", "%q is neither http nor https", r.Scheme)
	}
	if r.Host != "" {
		p.dnsName(path+".host", r.Host)
	}
	if r.Path != "" {
		p.escapedPath(path+".path", r.Path)
	}
}

func isLocation(location string) bool {
	u, err := url.Parse(location)
	switch {
	case err != nil || !isVisible(location) || strings.Contains(location, `\`):
		return false
	case u.Scheme == "":
		return strings.HasPrefix(location, "/") && !strings.HasPrefix(location, "//")
	}
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

func (p *problems) cors(path string, c CORS) {
	pattern := originPattern
	if c.GatewayRules {
		pattern = gatewayOriginPattern
	} else if len(c.AllowOrigins) == 0 {
		p.add(path+".allowOrigins", "is required")
	}
	for i, origin := range c.AllowOrigins {
		if origin != "*" && !pattern.MatchString(origin) {
			path := fmt.Sprintf("%s.allowOrigins[%d]", path, i)
			p.add(path, "%q is neither * nor a lower-case origin such as https://*.example.com", origin)
		}
	}
	p.tokens(path+".allowMethods", c.AllowMethods)
	p.tokens(path+".allowHeaders", c.AllowHeaders)
	p.tokens(path+".exposeHeaders", c.ExposeHeaders)
}
