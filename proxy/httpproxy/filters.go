package httpproxy

import (
	"errors"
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
	redirect          *envelope.Redirect
	rewrite           envelope.Rewrite
	request, response headerFilter
	maxBodyBytes      int64
	cors              *cors
}

func newFilters(spec envelope.Filters) filters {
	f := filters{redirect: spec.Redirect, rewrite: spec.Rewrite, maxBodyBytes: int64(spec.MaxBodyBytes)}
	f.request = newHeaderFilter(spec.RequestHeaders)
	f.response = newHeaderFilter(spec.ResponseHeaders)
	if spec.CORS != nil {
		f.cors = newCORS(spec.CORS)
	}
	return f
}

// filter returns the request target for the backend, or answers an admitted request itself.
func (x *exchange) filter(r *route, target string) (rewritten string, answered bool) {
	f := &r.filters
	x.filters = f
	switch {
	case f.cors != nil && isPreflight(x.in):
		x.begin(http.StatusNoContent)
	case r.status != 0:
		x.answerFixed(r.status)
	case target == "*" && (f.redirect != nil || f.rewrite.Path != "" || f.rewrite.Prefix != ""):
		x.refuse(http.StatusBadRequest, errBadTarget)
	case f.redirect != nil:
		x.redirect(r, target)
	case f.maxBodyBytes > 0 && x.in.ContentLength > f.maxBodyBytes:
		x.refuse(http.StatusRequestEntityTooLarge, errBodyTooLarge)
	case f.rewrite.Prefix != "":
		path := r.path.ReplacePrefix(x.path, f.rewrite.Prefix)
		if !paths.MayHaveDotSegment(path) {
			return path + target[len(x.path):], false
		}
		x.refuse(http.StatusBadRequest, errDotSegment)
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

// The status codes of gRPC.
const (
	grpcUnimplemented = "12"
	grpcUnavailable   = "14"
)

// answerFixed answers with the status of a route, or of a share of it.
func (x *exchange) answerFixed(status int) {
	cause := errFixedStatus
	code := ""
	if status == http.StatusNotFound {
		cause = errNoRoute
		code = grpcUnimplemented
	} else if status >= http.StatusInternalServerError {
		code = grpcUnavailable // By itself, a gRPC client takes a 500 for UNKNOWN.
	}
	if code == "" || !isGRPC(x.in) {
		x.refuse(status, cause)
		return
	}
	header := x.w.Header()
	header.Set("Content-Type", "application/grpc")
	header.Set("Grpc-Status", code)
	header.Set("Grpc-Message", http.StatusText(status))
	x.begin(http.StatusOK)
	x.record.Status = status
	x.record.Err = cause
}

func isGRPC(in *http.Request) bool {
	rest, ok := strings.CutPrefix(in.Header.Get("Content-Type"), "application/grpc")
	return ok && in.ProtoMajor == 2 && (rest == "" || rest[0] == '+' || rest[0] == ';')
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
