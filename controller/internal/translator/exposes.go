package translator

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

const httpsPort = 443

// everything is the route that an expose's own backend stands for.
var everything = v1alpha1.Route{Path: "/", PathType: v1alpha1.PathTypePrefix}

// exposes returns one expose for each label, or none if no route works. A host in which nothing works is left out,
// unless the generated ingress has it already: then it keeps its names.
func (d *draft) exposes(hosts []*host, fallback *networkingv1.IngressBackend) []v1alpha1.Expose {
	var exposes []v1alpha1.Expose
	// A label's two names share an expose, so the fault of one is the other's too.
	faulty := map[string]bool{}
	for _, h := range hosts {
		expose, err := d.expose(h, fallback)
		i := slices.IndexFunc(exposes, func(e v1alpha1.Expose) bool { return e.Name == h.label })
		if i < 0 {
			exposes = append(exposes, expose)
		} else {
			exposes[i].Alias = true
		}
		if err == nil && i >= 0 && !faulty[h.label] && !sameBackends(expose, exposes[i]) {
			err = fmt.Errorf("%s are two names of one host; give them the same paths",
				strings.Join(d.namesOf(exposes[i]), " and "))
		}
		if err != nil {
			faulty[h.label] = true
			d.problem(v1alpha1.ReasonNotExpressible, "the host %s is not published: %v", h.name, err)
		}
	}
	for i, expose := range exposes {
		if faulty[expose.Name] {
			exposes[i] = failing(expose)
		}
	}
	if !slices.ContainsFunc(exposes, works) {
		return nil
	}
	return slices.DeleteFunc(exposes, func(e v1alpha1.Expose) bool { return !works(e) && d.liveExpose(e.Name) == nil })
}

func sameBackends(a, b v1alpha1.Expose) bool {
	return reflect.DeepEqual(a.Backend, b.Backend) && reflect.DeepEqual(a.Routes, b.Routes)
}

// failing returns an expose that has the same names, and serves nothing.
func failing(expose v1alpha1.Expose) v1alpha1.Expose {
	expose.Backend = noBackend
	expose.Routes = nil
	return expose
}

func works(expose v1alpha1.Expose) bool {
	return expose.Backend.Service != "" && expose.Backend != noBackend ||
		slices.ContainsFunc(expose.Routes, func(r v1alpha1.Route) bool { return r.Backend != noBackend })
}

// expose fails if a path can't be expressed. There is no telling which requests that path was to get, so no other
// path of the host may get them.
func (d *draft) expose(h *host, fallback *networkingv1.IngressBackend) (v1alpha1.Expose, error) {
	expose := d.options.Expose
	expose.Name = h.label
	expose.DNSLabel = h.label
	expose.Mode = v1alpha1.ExposeModeHTTP
	expose.Port = httpsPort
	expose.Alias = expose.Alias || h.alias
	expose.AllowFrom = d.options.HostAllowFrom[h.label]
	if live := d.liveExpose(h.label); live != nil && d.options.leftOut[annotationAlias] {
		expose.Alias = expose.Alias || live.Alias
	}
	routes, err := d.routes(h)
	if err != nil {
		return expose, err
	}
	switch i := slices.IndexFunc(routes, func(r v1alpha1.Route) bool { return comparePaths(r, everything) == 0 }); {
	case i >= 0:
		expose.Backend = routes[i].Backend
		routes = slices.Delete(routes, i, i+1)
	case fallback != nil:
		expose.Backend = d.routeBackend(h, everything, *fallback)
	case len(routes) == 0:
		return expose, errors.New("it has no paths, and there is no defaultBackend")
	}
	if len(routes) == 0 {
		return expose, nil
	}
	expose.Routes = routes
	// The CRD has the rules for paths. It is asked about this host alone, so that its fault costs no other.
	for _, v := range violationsOf(v1alpha1.TailnetIngressSpec{}, expose) {
		if strings.Contains(v.Field, ".routes") && d.options.blame(v.Field) == "" {
			return expose, fmt.Errorf("among its paths: %s", v.Rule)
		}
	}
	return expose, nil
}

func comparePaths(a, b v1alpha1.Route) int {
	return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.PathType, b.PathType))
}

// routes returns the paths in order, and each once.
func (d *draft) routes(h *host) ([]v1alpha1.Route, error) {
	if len(h.paths) > maxPaths {
		return nil, fmt.Errorf("%d paths are too many for one host", len(h.paths))
	}
	var routes []v1alpha1.Route
	for _, path := range h.paths {
		route, err := matcher(path)
		if err != nil {
			return nil, err
		}
		route.Backend = d.routeBackend(h, route, path.Backend)
		i, repeated := slices.BinarySearchFunc(routes, route, comparePaths)
		if !repeated {
			routes = slices.Insert(routes, i, route)
		} else if routes[i].Backend != route.Backend {
			routes[i].Backend = noBackend
			d.problem(v1alpha1.ReasonNotExpressible, "requests for %s%s fail: the path has two backends; keep one",
				h.name, route.Path)
		}
	}
	return routes, nil
}

// routeBackend returns where a route leads, and tells of its fault.
func (d *draft) routeBackend(h *host, route v1alpha1.Route, from networkingv1.IngressBackend) v1alpha1.Backend {
	backend, err := d.backend(from, d.previousBackend(h.label, route))
	if err != nil {
		reason := v1alpha1.ReasonNotExpressible
		if errors.Is(err, errPortUnknown) {
			reason = v1alpha1.ReasonBackendPortUnknown
		}
		d.problem(reason, "requests for %s%s fail: %v", h.name, route.Path, err)
	}
	return backend
}

// previousBackend returns where the generated ingress leads a route, if it was made of this very spec.
func (d *draft) previousBackend(label string, route v1alpha1.Route) v1alpha1.Backend {
	live := d.liveExpose(label)
	if live == nil || !d.unchanged() {
		return v1alpha1.Backend{}
	}
	for _, r := range live.Routes {
		if comparePaths(r, route) == 0 {
			return r.Backend
		}
	}
	return live.Backend
}

// liveExpose returns nil unless the generated ingress exists and has that expose.
func (d *draft) liveExpose(name string) *v1alpha1.Expose {
	if d.live == nil {
		return nil
	}
	for i, expose := range d.live.Spec.Exposes {
		if expose.Name == name {
			return &d.live.Spec.Exposes[i]
		}
	}
	return nil
}

// matcher returns a route without its backend.
func matcher(path networkingv1.HTTPIngressPath) (v1alpha1.Route, error) {
	text := path.Path
	switch {
	case path.PathType != nil && *path.PathType == networkingv1.PathTypeExact:
		return v1alpha1.Route{Path: text, PathType: v1alpha1.PathTypeExact}, nil
	case path.PathType == nil || *path.PathType == networkingv1.PathTypeImplementationSpecific:
		// Charts spell "and all below" for the controller that their author had.
		for _, below := range []string{"/*", "/.*"} {
			text = strings.TrimSuffix(text, below)
		}
	}
	// Whatever the type, ingress-nginx can be told to read such a path as an expression.
	if strings.ContainsAny(text, `*()[]{}|^$?\`) {
		return v1alpha1.Route{}, fmt.Errorf("the path %q is a pattern; use a Prefix or Exact path, such as /api",
			path.Path)
	}
	return v1alpha1.Route{Path: cmp.Or(strings.TrimSuffix(text, "/"), "/"), PathType: v1alpha1.PathTypePrefix}, nil
}
