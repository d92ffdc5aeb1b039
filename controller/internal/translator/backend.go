package translator

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// backend returns where a path leads. If it leads nowhere, that is told, and the path fails. like is the
// Ingress whose annotations say how to speak to it, unless the path's own has such.
func (d *draft) backend(h *host, p *path, like *draft) (plan.Backend, bool) {
	fail := func(status uint16, reason, format string, args ...any) (plan.Backend, bool) {
		p.fail(status)
		d.problem(reason, "requests for %s%s fail: %s", h.written, cmp.Or(p.written, "/"), fmt.Sprintf(format, args...))
		return plan.Backend{}, false
	}
	from := p.to.Service
	if from == nil {
		return fail(http.StatusInternalServerError, v1alpha1.ReasonNotExpressible, "its backend is no Service")
	}
	service := d.cluster.services[types.NamespacedName{Namespace: d.Source.Namespace, Name: from.Name}]
	port, err := d.portOf(service, *from)
	if err != nil {
		return fail(http.StatusServiceUnavailable, v1alpha1.ReasonBackendPortUnknown, "%v", err)
	}
	spec, err := d.speakingTo(target{service: from.Name, port: port}, cmp.Or(service, &corev1.Service{}), like)
	if err != nil {
		return fail(http.StatusInternalServerError, v1alpha1.ReasonNotExpressible, "%v", err)
	}
	if service != nil && service.Spec.Type == corev1.ServiceTypeExternalName && h.node.belongsToAnother(d) {
		return fail(http.StatusInternalServerError, v1alpha1.ReasonNotExpressible,
			"the Service %s is an ExternalName, which a node that others share does not dial", from.Name)
	}
	backend := plan.NewBackend(d.Source.Namespace, spec, corev1.ProtocolTCP, service, d.cluster.ClusterDomain)
	backend.Name = fmt.Sprintf("%s/%s/%s:%d", d.Source.Namespace, d.Source.Name, from.Name, port.Port)
	if like != d {
		backend.Name += "/" + like.Source.Name
	}
	if (d.nginx.serviceUpstream || like.nginx.serviceUpstream) && service != nil &&
		service.Spec.ClusterIP != corev1.ClusterIPNone {
		backend.Service = nil
	}
	if affinity := cmp.Or(d.nginx.affinity, like.nginx.affinity); affinity != nil && backend.Service != nil {
		backend.Affinity = new(*affinity)
		// As in ingress-nginx, each path has a cookie of its own, so that its backend's does not replace another's.
		if affinity.Path == "" && p.route.Match.PathType != envelope.PathRegex {
			backend.Affinity.Path = p.route.Match.Path
			backend.Name += brief(p.route.Match.Path)
		}
	}
	if err := withoutField(backend.Validate()); err != nil {
		return fail(http.StatusInternalServerError, v1alpha1.ReasonNotExpressible, "its backend %v", err)
	}
	return backend, true
}

// portOf returns the TCP port that an Ingress means. The Service is nil if it is not among the objects.
func (d *draft) portOf(service *corev1.Service, wanted networkingv1.IngressServiceBackend) (corev1.ServicePort, error) {
	byNumber := corev1.ServicePort{Port: wanted.Port.Number}
	switch {
	case service != nil:
	case d.cluster.WholeCluster:
		return byNumber, fmt.Errorf("there is no Service %s; create it, or correct the name", wanted.Name)
	case byNumber.Port != 0:
		return byNumber, nil
	default:
		service = &corev1.Service{}
	}
	for _, port := range service.Spec.Ports {
		named := wanted.Port.Name != "" && port.Name == wanted.Port.Name
		if port.Protocol == corev1.ProtocolTCP && (named || port.Port == wanted.Port.Number) {
			return port, nil
		}
	}
	if byNumber.Port == 0 {
		return byNumber, fmt.Errorf("there is no Service %s with a TCP port named %q; correct the name, "+
			"or give the port's number", wanted.Name, wanted.Port.Name)
	}
	// The name of such a Service leads to its hosts, on any port.
	if service.Spec.ClusterIP == corev1.ClusterIPNone || service.Spec.Type == corev1.ServiceTypeExternalName {
		return byNumber, nil
	}
	return byNumber, fmt.Errorf("the Service %s has no TCP port %d; correct the number", wanted.Name, byNumber.Port)
}

// speakingTo returns a backend with its protocol, or why requests must not go there.
func (d *draft) speakingTo(t target, service *corev1.Service, like *draft) (v1alpha1.Backend, error) {
	backend := d.options.Backend
	backend.Service = t.service
	backend.Port = t.port.Port
	backend.Protocol = cmp.Or(backend.Protocol, like.options.Backend.Protocol)
	if tls := cmp.Or(backend.TLS, like.options.Backend.TLS); tls != nil {
		backend.TLS = new(*tls)
		backend.TLS.ServerName = cmp.Or(tls.ServerName, t.service+"."+d.Source.Namespace+".svc")
	}
	seen := signsOf(t, d.source.GetAnnotations(), like.source.GetAnnotations(), service.Annotations)
	if d.options.leftOut[annotationProtocol] {
		// A value such as "https" is not ours, but is unambiguous.
		spoken, _ := readProtocol(d.options.given[annotationProtocol], t)
		seen.add(spoken, "the annotation "+annotationProtocol+" says so")
	}
	if seen.http2 {
		backend.Protocol = cmp.Or(backend.Protocol, v1alpha1.BackendHTTP2)
	}
	if guards, _ := sortForeign(plan.KindService, service.Annotations); len(guards) > 0 {
		return backend, fmt.Errorf("the Service %s has %s, which may restrict access in another controller, and "+
			"would not be obeyed here; remove it, or lead to a Service without it",
			t.service, strings.Join(guards, ", "))
	}
	if seen.tls != "" && backend.TLS == nil && !d.options.plaintext && !like.options.plaintext {
		return backend, fmt.Errorf("the Service %s seems to speak TLS (%s), and a backend's certificate is always "+
			"verified; name a ConfigMap with its CA in the annotation %s, or set %s: http1 if it speaks plain HTTP",
			t.service, seen.tls, annotationBackendCA, annotationProtocol)
	}
	return backend, nil
}
