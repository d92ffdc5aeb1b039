package gatewayapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/envelope"
)

const million = 1_000_000

func (a *attachment) filtersOf(specs []gwv1.HTTPRouteFilter) (envelope.Filters, error) {
	var f envelope.Filters
	for _, spec := range specs {
		switch {
		case spec.RequestHeaderModifier != nil:
			f.RequestHeaders = headersOf(spec.RequestHeaderModifier)
		case spec.ResponseHeaderModifier != nil:
			f.ResponseHeaders = headersOf(spec.ResponseHeaderModifier)
		case spec.RequestRedirect != nil:
			f.Redirect = redirectOf(spec.RequestRedirect)
		case spec.URLRewrite != nil:
			f.Rewrite.Host = string(ptr.Deref(spec.URLRewrite.Hostname, ""))
			f.Rewrite.Path, f.Rewrite.Prefix = replacementOf(spec.URLRewrite.Path)
		case spec.CORS != nil:
			f.CORS = corsOf(spec.CORS)
		case spec.RequestMirror != nil:
			f.Mirrors = append(f.Mirrors, a.mirrorOf(spec.RequestMirror)...)
		default:
			return f, fmt.Errorf("has a filter of the type %.40s, which is not supported", spec.Type)
		}
	}
	return f, nil
}

func replacesPrefix(f envelope.Filters) bool {
	return f.Rewrite.Prefix != "" || f.Redirect != nil && f.Redirect.Prefix != ""
}

func headersOf(spec *gwv1.HTTPHeaderFilter) envelope.HeaderFilter {
	// Of names that differ only in case, the first counts.
	convert := func(headers []gwv1.HTTPHeader) (converted []envelope.Header) {
		for _, header := range headers {
			same := func(h envelope.Header) bool { return strings.EqualFold(h.Name, string(header.Name)) }
			if !slices.ContainsFunc(converted, same) {
				converted = append(converted, envelope.Header{Name: string(header.Name), Value: header.Value})
			}
		}
		return converted
	}
	return envelope.HeaderFilter{Set: convert(spec.Set), Add: convert(spec.Add), Remove: spec.Remove}
}

func redirectOf(spec *gwv1.HTTPRequestRedirectFilter) *envelope.Redirect {
	redirect := &envelope.Redirect{
		Status: uint16(ptr.Deref(spec.StatusCode, http.StatusFound)),
		Scheme: ptr.Deref(spec.Scheme, ""),
		Host:   string(ptr.Deref(spec.Hostname, "")),
		Port:   uint16(ptr.Deref(spec.Port, 0)),
	}
	redirect.Path, redirect.Prefix = replacementOf(spec.Path)
	return redirect
}

// inPath keeps what means something to the envelope's rewrites plain text.
var inPath = strings.NewReplacer("$", "%24", "?", "%3F", "#", "%23", " ", "%20")

// replacementOf returns at most one of a whole path and a prefix.
func replacementOf(spec *gwv1.HTTPPathModifier) (path, prefix string) {
	absolute := func(text string) string { return "/" + strings.TrimPrefix(inPath.Replace(text), "/") }
	switch {
	case spec == nil:
		return "", ""
	case spec.ReplaceFullPath != nil:
		return absolute(*spec.ReplaceFullPath), ""
	}
	return "", absolute(ptr.Deref(spec.ReplacePrefixMatch, ""))
}

func corsOf(spec *gwv1.HTTPCORSFilter) *envelope.CORS {
	if len(spec.AllowOrigins) == 0 {
		return nil
	}
	const defaultMaxAge = 5
	cors := &envelope.CORS{
		AllowOrigins:     asText(spec.AllowOrigins),
		AllowMethods:     asText(spec.AllowMethods),
		AllowHeaders:     asText(spec.AllowHeaders),
		ExposeHeaders:    asText(spec.ExposeHeaders),
		AllowCredentials: ptr.Deref(spec.AllowCredentials, false),
		MaxAge:           envelope.Duration(time.Duration(max(cmp.Or(spec.MaxAge, defaultMaxAge), 0)) * time.Second),
		GatewayRules:     true,
	}
	for i, origin := range cors.AllowOrigins {
		cors.AllowOrigins[i] = strings.ToLower(origin)
	}
	return cors
}

func asText[T ~string](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}

// mirrorOf returns none if its backend is invalid, or its share is nothing.
func (a *attachment) mirrorOf(spec *gwv1.HTTPRequestMirrorFilter) []envelope.Mirror {
	share := int64(ptr.Deref(spec.Percent, 100)) * million / 100
	if fraction := spec.Fraction; fraction != nil {
		share = int64(fraction.Numerator) * million / int64(max(ptr.Deref(fraction.Denominator, 100), 1))
	}
	name := a.backendOf(spec.BackendRef, nil)
	if name == "" || share <= 0 {
		return nil
	}
	return []envelope.Mirror{{Backend: name, PerMillion: uint32(min(share, million))}}
}
