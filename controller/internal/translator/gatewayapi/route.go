package gatewayapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// The annotations that a route can have.
const (
	annotationAllowFrom = v1alpha1.Group + "/allow-from"
	annotationIdentity  = v1alpha1.Group + "/identity-headers"
)

// A route is one of any kind, written as an HTTPRoute.
type route struct {
	object     metav1.Object
	ref        plan.Ref
	parentRefs []gwv1.ParentReference
	hostnames  []gwv1.Hostname
	rules      []gwv1.HTTPRouteRule

	// allowFrom narrows the Gateway's list, unless it is nil.
	allowFrom       []string
	identityHeaders bool
	// refusal is why it admits nobody, if so.
	refusal plan.Problem
}

// newRoute returns nil for any other object.
func newRoute(object metav1.Object) *route {
	r := &route{object: object, ref: RefOf(object)}
	switch o := object.(type) {
	case *gwv1.HTTPRoute:
		r.parentRefs = o.Spec.ParentRefs
		r.hostnames = o.Spec.Hostnames
		r.rules = o.Spec.Rules
	case *gwv1.GRPCRoute:
		r.parentRefs = o.Spec.ParentRefs
		r.hostnames = o.Spec.Hostnames
		for _, rule := range o.Spec.Rules {
			r.rules = append(r.rules, fromGRPC(rule))
		}
	case *gwv1.TLSRoute:
		r.parentRefs = o.Spec.ParentRefs
		r.hostnames = o.Spec.Hostnames
		for _, rule := range o.Spec.Rules {
			r.addBackends(rule.BackendRefs)
		}
	case *gwv1.TCPRoute:
		r.parentRefs = o.Spec.ParentRefs
		for _, rule := range o.Spec.Rules {
			r.addBackends(rule.BackendRefs)
		}
	case *gwv1.UDPRoute:
		r.parentRefs = o.Spec.ParentRefs
		for _, rule := range o.Spec.Rules {
			r.addBackends(rule.BackendRefs)
		}
	default:
		return nil
	}
	if len(r.rules) == 0 {
		r.rules = []gwv1.HTTPRouteRule{{}}
	}
	return r
}

func (r *route) isHTTP() bool { return r.ref.Kind == KindHTTPRoute || r.ref.Kind == KindGRPCRoute }

// addBackends keeps to one rule, since nothing could choose among several.
func (r *route) addBackends(refs []gwv1.BackendRef) {
	if len(r.rules) == 0 {
		r.rules = []gwv1.HTTPRouteRule{{}}
	}
	for _, ref := range refs {
		r.rules[0].BackendRefs = append(r.rules[0].BackendRefs, gwv1.HTTPBackendRef{BackendRef: ref})
	}
}

// readAnnotations refuses everyone over one that is not understood, since it may be meant to keep someone out.
func (r *route) readAnnotations(options Options) {
	annotations := r.object.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		var err error
		switch {
		case key == annotationAllowFrom:
			r.allowFrom, err = options.ParseSources(annotations[key])
		case key == annotationIdentity && r.isHTTP():
			r.identityHeaders, err = strconv.ParseBool(strings.TrimSpace(annotations[key]))
			if err != nil {
				err = errors.New(`must be "true" or "false"`)
			}
		case options.MeantForUs(key):
			err = fmt.Errorf("is unknown on a %s; correct or remove it", r.ref.Kind)
		}
		if err != nil {
			r.refusal = problemf(gwv1.RouteReasonUnsupportedValue,
				"it refuses everyone: the annotation %s %v", key, err)
		}
	}
}

func fromGRPC(rule gwv1.GRPCRouteRule) gwv1.HTTPRouteRule {
	converted := gwv1.HTTPRouteRule{Filters: fromGRPCFilters(rule.Filters), SessionPersistence: rule.SessionPersistence}
	for _, ref := range rule.BackendRefs {
		converted.BackendRefs = append(converted.BackendRefs,
			gwv1.HTTPBackendRef{BackendRef: ref.BackendRef, Filters: fromGRPCFilters(ref.Filters)})
	}
	for _, match := range rule.Matches {
		m := gwv1.HTTPRouteMatch{Path: pathOfMethod(match.Method)}
		for _, header := range match.Headers {
			m.Headers = append(m.Headers, gwv1.HTTPHeaderMatch{
				Type:  (*gwv1.HeaderMatchType)(header.Type),
				Name:  gwv1.HTTPHeaderName(header.Name),
				Value: header.Value,
			})
		}
		converted.Matches = append(converted.Matches, m)
	}
	return converted
}

func fromGRPCFilters(filters []gwv1.GRPCRouteFilter) (converted []gwv1.HTTPRouteFilter) {
	for _, filter := range filters {
		converted = append(converted, gwv1.HTTPRouteFilter{
			Type:                   gwv1.HTTPRouteFilterType(filter.Type),
			RequestHeaderModifier:  filter.RequestHeaderModifier,
			ResponseHeaderModifier: filter.ResponseHeaderModifier,
			RequestMirror:          filter.RequestMirror,
		})
	}
	return converted
}

// pathOfMethod returns nil for any call. A call's path is /service/method.
func pathOfMethod(match *gwv1.GRPCMethodMatch) *gwv1.HTTPPathMatch {
	const anyName = "[^/]+"
	path := func(pathType gwv1.PathMatchType, value string) *gwv1.HTTPPathMatch {
		return &gwv1.HTTPPathMatch{Type: &pathType, Value: &value}
	}
	if match == nil {
		return nil
	}
	service := ptr.Deref(match.Service, "")
	method := ptr.Deref(match.Method, "")
	switch {
	case ptr.Deref(match.Type, "") == gwv1.GRPCMethodMatchRegularExpression:
		pattern := fmt.Sprintf("/(?:%s)/(?:%s)", cmp.Or(service, anyName), cmp.Or(method, anyName))
		return path(gwv1.PathMatchRegularExpression, pattern)
	case method == "":
		return path(gwv1.PathMatchPathPrefix, "/"+service)
	case service == "":
		return path(gwv1.PathMatchRegularExpression, "/"+anyName+"/"+regexp.QuoteMeta(method))
	}
	return path(gwv1.PathMatchExact, "/"+service+"/"+method)
}
