package standard

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

const httpsPort = 443

var errPortUnknown = errors.New("correct the name, or give the port's number")

// exposes returns one expose for each label. A host with a fault is left out whole: without one of
// its paths, those requests would go to another of its backends.
func (d *draft) exposes(hosts []*host, said ingressSaid) []v1alpha1.Expose {
	var exposes []v1alpha1.Expose
	// A label's two names share an expose, so the fault of one is the other's too.
	faulty := map[string]bool{}
	for _, h := range hosts {
		expose, err := d.expose(h, said)
		i := slices.IndexFunc(exposes, func(e v1alpha1.Expose) bool { return e.Name == h.label })
		switch {
		case err != nil:
		case i < 0:
			exposes = append(exposes, expose)
		case reflect.DeepEqual(expose.Backend, exposes[i].Backend) && reflect.DeepEqual(expose.Routes, exposes[i].Routes):
			exposes[i].Alias = true
		default:
			err = fmt.Errorf("%s are two names of one host; give them the same paths", strings.Join(d.namesOf(v1alpha1.Expose{DNSLabel: h.label, Alias: true}), " and "))
		}
		if err != nil {
			reason := v1alpha1.ReasonNotExpressible
			if errors.Is(err, errPortUnknown) {
				reason = v1alpha1.ReasonBackendPortUnknown
			}
			faulty[h.label] = true
			d.problem(reason, "the host %s is not published: %v", h.name, err)
		}
	}
	return slices.DeleteFunc(exposes, func(e v1alpha1.Expose) bool { return faulty[e.Name] })
}

func (d *draft) expose(h *host, said ingressSaid) (v1alpha1.Expose, error) {
	expose := d.options.Expose
	expose.Name, expose.DNSLabel, expose.Mode, expose.Port = h.label, h.label, v1alpha1.ExposeModeHTTP, httpsPort
	expose.Alias, expose.AllowFrom = expose.Alias || h.alias, d.options.HostAllowFrom[h.label]
	routes, err := d.routes(h.paths, said.Hints)
	if err != nil {
		return expose, err
	}
	everything := func(r v1alpha1.Route) bool { return r.Path == "/" && r.PathType == v1alpha1.PathTypePrefix }
	switch i := slices.IndexFunc(routes, everything); {
	case i >= 0:
		expose.Backend = routes[i].Backend
		routes = slices.Delete(routes, i, i+1)
	case said.Spec.DefaultBackend != nil:
		if expose.Backend, err = d.backend(*said.Spec.DefaultBackend, said.Hints); err != nil {
			return expose, err
		}
	case len(routes) == 0:
		return expose, errors.New("it has no paths, and there is no defaultBackend")
	}
	if len(routes) == 0 {
		return expose, nil
	}
	expose.Routes = routes
	// The CRD has the rules for paths. It is asked about this host alone, so that its fault costs no other.
	_, violations := d.admit(v1alpha1.TailnetIngressSpec{AllowFrom: []string{"*"}, Exposes: []v1alpha1.Expose{expose}})
	for _, v := range violations {
		if strings.Contains(v.Field, ".routes") && d.options.blame(v.Field) == "" {
			return expose, fmt.Errorf("among its paths: %s", v.Rule)
		}
	}
	return expose, nil
}

// routes returns the paths in order, and each once.
func (d *draft) routes(paths []networkingv1.HTTPIngressPath, hints hints) ([]v1alpha1.Route, error) {
	if len(paths) > maxPaths {
		return nil, fmt.Errorf("%d paths are too many for one host", len(paths))
	}
	var routes []v1alpha1.Route
	for _, path := range paths {
		route, err := matcher(path)
		if err != nil {
			return nil, err
		}
		if route.Backend, err = d.backend(path.Backend, hints); err != nil {
			return nil, err
		}
		i, repeated := slices.BinarySearchFunc(routes, route, func(a, b v1alpha1.Route) int {
			return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.PathType, b.PathType))
		})
		if !repeated {
			routes = slices.Insert(routes, i, route)
		} else if routes[i].Backend != route.Backend {
			return nil, fmt.Errorf("the path %q has two backends; keep one", path.Path)
		}
	}
	return routes, nil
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
		return v1alpha1.Route{}, fmt.Errorf("the path %q is a pattern; use a Prefix or Exact path, such as /api", path.Path)
	}
	return v1alpha1.Route{Path: cmp.Or(strings.TrimSuffix(text, "/"), "/"), PathType: v1alpha1.PathTypePrefix}, nil
}

func (d *draft) backend(from networkingv1.IngressBackend, hints hints) (v1alpha1.Backend, error) {
	backend := d.options.Backend
	if from.Service == nil {
		return backend, errors.New("it has a backend that is no Service")
	}
	wanted := from.Service.Port
	backend.Service, backend.Port = from.Service.Name, wanted.Number
	service := d.cluster.services[types.NamespacedName{Namespace: d.Source.Namespace, Name: backend.Service}]
	if service == nil {
		d.incomplete, service = true, &corev1.Service{}
	}
	protocol := hints.BackendProtocol
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP || port.Port != wanted.Number && (wanted.Name == "" || port.Name != wanted.Name) {
			continue
		}
		backend.Port = port.Port
		// The name of a headless Service leads straight to its Pods.
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			backend.Port = cmp.Or(port.TargetPort.IntVal, port.Port)
		}
		if port.AppProtocol != nil {
			protocol = cmp.Or(protocol, *port.AppProtocol)
		}
	}
	spoken := dialects[strings.ToLower(protocol)]
	switch {
	case backend.Port == 0:
		return backend, fmt.Errorf("there is no Service %s with a TCP port named %q; %w", backend.Service, wanted.Name, errPortUnknown)
	case spoken.tls && backend.TLS == nil:
		return backend, fmt.Errorf("the Service %s speaks %s, and a backend's certificate is always verified; set the annotations %s and %s",
			backend.Service, protocol, annotationServerName, annotationBackendCA)
	case spoken.http2:
		backend.Protocol = cmp.Or(backend.Protocol, v1alpha1.BackendHTTP2)
	}
	return backend, nil
}
