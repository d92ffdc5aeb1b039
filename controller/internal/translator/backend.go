package translator

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// noBackend is a Service that does not exist, so that requests for it fail with 502 in an agent of any version.
// A route that was left out instead would give its requests to another route's backend.
var noBackend = v1alpha1.Backend{Service: "tailmoor-no-backend", Port: 80}

var errPortUnknown = errors.New("correct the name, or give the port's number")

// backend returns noBackend with an error if requests must not go there. While the Service is missing, what an
// earlier translation learnt from it is in previous, if that is of the same spec.
func (d *draft) backend(from networkingv1.IngressBackend, previous v1alpha1.Backend) (v1alpha1.Backend, error) {
	if from.Service == nil {
		return noBackend, errors.New("its backend is no Service")
	}
	if from.Service.Name == noBackend.Service {
		return noBackend, fmt.Errorf("the name %s is reserved for routes that fail; name your own Service",
			noBackend.Service)
	}
	service, exists := d.cluster.services[types.NamespacedName{Namespace: d.Source.Namespace, Name: from.Service.Name}]
	if !exists {
		service = &corev1.Service{}
	}
	t := target{service: from.Service.Name, port: portOf(service, from.Service.Port)}
	backend := d.options.Backend
	backend.Service = t.service
	backend.Port = t.port.Port
	// The name of a headless Service leads straight to its Pods.
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		backend.Port = cmp.Or(t.port.TargetPort.IntVal, t.port.Port)
	}
	seen := signsOf(t, d.source.GetAnnotations(), service.Annotations)
	if d.options.leftOut[annotationProtocol] {
		// A value such as "https" is not ours, but is unambiguous.
		spoken, _ := readProtocol(d.options.given[annotationProtocol], t)
		seen.add(spoken, "the annotation "+annotationProtocol+" says so")
	}
	if seen.http2 {
		backend.Protocol = cmp.Or(backend.Protocol, v1alpha1.BackendHTTP2)
	}
	if guards, _ := sortForeign(KindService, service.Annotations); len(guards) > 0 {
		return noBackend, fmt.Errorf("the Service %s has %s, which may restrict access in another controller, and "+
			"would not be obeyed here; remove it, or lead to a Service without it",
			t.service, strings.Join(guards, ", "))
	}
	if seen.tls != "" && backend.TLS == nil && !d.options.plaintext {
		return noBackend, fmt.Errorf("the Service %s seems to speak TLS (%s), and a backend's certificate is always "+
			"verified; set the annotations %s and %s, or %s: http1 if it speaks plain HTTP",
			t.service, seen.tls, annotationServerName, annotationBackendCA, annotationProtocol)
	}
	var err error
	if backend.Port == 0 {
		err = fmt.Errorf("there is no Service %s with a TCP port named %q; %w", t.service, t.port.Name, errPortUnknown)
	}
	switch {
	case !exists && previous == noBackend:
		// Whatever was wrong with the Service may come back with it.
		return noBackend, cmp.Or(err, fmt.Errorf("the Service %s is missing; create it", t.service))
	case !exists && previous.Service == t.service:
		// The Service may be back in a moment, and a change would restart the agent twice.
		backend.Port = previous.Port
		backend.Protocol = previous.Protocol
	case err != nil:
		return noBackend, err
	}
	return backend, err
}

// portOf returns the TCP port that an Ingress means. If the Service has none, it is only what the Ingress says.
func portOf(service *corev1.Service, wanted networkingv1.ServiceBackendPort) corev1.ServicePort {
	for _, port := range service.Spec.Ports {
		named := wanted.Name != "" && port.Name == wanted.Name
		if port.Protocol == corev1.ProtocolTCP && (named || port.Port == wanted.Number) {
			return port
		}
	}
	return corev1.ServicePort{Name: wanted.Name, Port: wanted.Number}
}
