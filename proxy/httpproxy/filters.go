package httpproxy

import (
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/internal/paths"
)

var (
	errBodyTooLarge = errors.New("the request body is larger than the route allows")
	errFixedStatus  = errors.New("the route answers every request with this status")
	errDotSegment   = errors.New("the rewritten path has a dot segment")
)

// filters are an [envelope.Filters], ready for requests.
type filters struct {
	redirect     *envelope.Redirect
	rewrite      envelope.Rewrite
	headers      http.Header
	maxBodyBytes int64
	cors         *cors
}

func newFilters(spec envelope.Filters) filters {
	f := filters{redirect: spec.Redirect, rewrite: spec.Rewrite, maxBodyBytes: int64(spec.MaxBodyBytes)}
	if set := spec.RequestHeaders.Set; len(set) > 0 {
		f.headers = http.Header{}
		for _, header := range set {
			f.headers.Set(header.Name, header.Value)
		}
	}
	if spec.CORS != nil {
		f.cors = newCORS(spec.CORS)
	}
	return f
}

// filter returns the request target for the backend, or answers an admitted request itself.
func (x *exchange) filter(r *route, target string) (rewritten string, answered bool) {
	f := &r.filters
	x.cors = f.cors
	switch {
	case f.cors != nil && isPreflight(x.in):
		x.begin(http.StatusNoContent)
	case r.status == http.StatusNotFound:
		x.refuse(r.status, errNoRoute)
	case r.status != 0:
		x.refuse(r.status, errFixedStatus)
	case target == "*" && (f.redirect != nil || f.rewrite.Path != ""):
		x.refuse(http.StatusBadRequest, errBadTarget)
	case f.redirect != nil:
		x.redirect(f.redirect, target)
	case f.maxBodyBytes > 0 && x.in.ContentLength > f.maxBodyBytes:
		x.refuse(http.StatusRequestEntityTooLarge, errBodyTooLarge)
	case f.rewrite.Path == "":
		return target, false
	default:
		rewritten, err := rewriteTarget(f.rewrite.Path, r.path.Groups(x.path), target)
		if err == nil {
			return rewritten, false
		}
		x.refuse(http.StatusBadRequest, err)
	}
	return "", true
}

// setHeaders also drops the client's other spellings of each name.
func (f *filters) setHeaders(out http.Header) {
	for name, values := range f.headers {
		maps.DeleteFunc(out, func(sent string, _ []string) bool { return sameToCGI(sent, name) })
		out[name] = values
	}
}

// inQuery keeps a piece of a path one value when it moves into a query.
var inQuery = strings.NewReplacer("&", "%26", "=", "%3D", "+", "%2B", ";", "%3B", "#", "%23")

// rewriteTarget follows [envelope.Rewrite].
func rewriteTarget(template string, groups []string, target string) (string, error) {
	template, dropsQuery := strings.CutSuffix(template, "?")
	pathTemplate, queryTemplate, _ := strings.Cut(template, "?")
	// Some servers would read //a/b as the path /b at the host a.
	path := "/" + strings.TrimLeft(expand(pathTemplate, groups, func(s string) string { return s }), "/")
	if paths.MayHaveDotSegment(path) {
		return "", errDotSegment
	}
	query := expand(queryTemplate, groups, inQuery.Replace)
	if _, sent, _ := strings.Cut(target, "?"); sent != "" && !dropsQuery {
		if query != "" {
			query += "&"
		}
		query += sent
	}
	if query == "" {
		return path, nil
	}
	return path + "?" + query, nil
}

// expand replaces $1 to $9 in one pass, so that what the client sent is never read as a template.
func expand(template string, groups []string, escape func(string) string) string {
	var out strings.Builder
	for i := 0; i < len(template); i++ {
		if template[i] != '$' || i+1 == len(template) || template[i+1] < '1' || template[i+1] > '9' {
			out.WriteByte(template[i])
			continue
		}
		i++
		if number := int(template[i] - '0'); number < len(groups) {
			out.WriteString(escape(groups[number]))
		}
	}
	return out.String()
}
