package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// shortForm writes the exposes of a spec as the targets of an envelope.
func shortForm(object *v1alpha1.TailnetIngress, dns v1alpha1.TailnetDNS, clusterDomain string) envelope.Envelope {
	exposes := sortedExposes(object)
	// One HTTP expose under the ingress's own name needs no names, which keeps
	// it below version 3. A second one always has a dnsLabel or hosts.
	named := slices.ContainsFunc(exposes, func(e v1alpha1.Expose) bool {
		return isHTTP(e) && (e.DNSLabel != "" || e.Alias || e.KubernetesAPI || len(e.Hosts) > 0)
	})
	e := envelope.Envelope{RedirectHTTP: object.Spec.RedirectHTTP}
	for _, expose := range exposes {
		target := exposeTarget(expose, object.Namespace, clusterDomain)
		if isHTTP(expose) {
			e.TLS = &envelope.TLS{
				CertFile: dirTLS + "/" + corev1.TLSCertKey,
				KeyFile:  dirTLS + "/" + corev1.TLSPrivateKeyKey,
			}
		}
		if isHTTP(expose) && named {
			names := exposeNames(object, expose, dns)
			target.DNSName = names.DNSName
			target.DNSAliases = names.DNSAliases
			covered := slices.Concat(e.CertificateDNSNames, []string{names.DNSName}, names.DNSAliases)
			e.CertificateDNSNames = sorted(covered)
		}
		e.Targets = append(e.Targets, target)
	}
	return e
}

// TimeoutsOf returns those that an expose sets.
func TimeoutsOf(expose v1alpha1.Expose) envelope.Timeouts {
	if expose.Timeouts == nil {
		return envelope.Timeouts{}
	}
	return envelope.Timeouts{
		Request:        duration(expose.Timeouts.Request),
		BackendRequest: duration(expose.Timeouts.BackendRequest),
	}
}

// duration is nil for one that is absent. Admission has refused a bad one.
func duration(d v1alpha1.Duration) *envelope.Duration {
	parsed, err := d.Parse(0)
	if d == "" || err != nil {
		return nil
	}
	return new(envelope.Duration(parsed))
}

// exposeTarget returns an expose's target, without its names.
func exposeTarget(expose v1alpha1.Expose, namespace, clusterDomain string) envelope.Target {
	target := envelope.Target{
		Name:            expose.Name,
		Mode:            envelope.ModeTCP,
		Port:            uint16(expose.Port),
		Timeouts:        TimeoutsOf(expose),
		RoutesOnly:      expose.Backend.Service == "",
		ProxyProtocol:   expose.ProxyProtocol,
		IdentityHeaders: expose.IdentityHeaders,
		// The spec decides, not what is left of it: a host whose sources are all refused admits nobody.
		Restricted: len(expose.AllowFrom) > 0,
	}
	switch {
	case isHTTP(expose):
		target.Mode = envelope.ModeHTTP
	case expose.Protocol == v1alpha1.ProtocolUDP:
		target.Mode = envelope.ModeUDP
	}
	var backends []envelope.Backend
	for _, b := range backendsOf(expose) {
		backend := NewBackend(namespace, b.Backend, "", nil, clusterDomain).Backend
		if backend.TLS != nil {
			backend.TLS.CAFile = dirBackendCA + "/" + b.caFile
		}
		backends = append(backends, backend)
	}
	if !target.RoutesOnly {
		target.Backend = backends[0]
		backends = backends[1:]
	}
	for i, route := range sortedRoutes(expose) {
		path := pathOf(route)
		path.Backend = backends[i]
		target.Routes = append(target.Routes, path)
	}
	return target
}

// LongStatus returns an agent's status as if its envelope had the long form. It may be nil.
func (w *Workload) LongStatus(status *envelope.Status) *envelope.Status {
	if status == nil || len(w.Envelope.Targets) == 0 {
		return status
	}
	long := *status
	if status.Certificate != nil {
		long.Certificates = []envelope.CertificateStatus{*status.Certificate}
		long.Certificates[0].Name = envelope.ShortFormCertificate
	}
	add := func(name string, probed envelope.TargetStatus) {
		long.Backends = append(long.Backends,
			envelope.BackendStatus{Name: name, Probe: probed.Probe, Message: probed.Message, CABundle: probed.CABundle})
	}
	for _, target := range w.Envelope.Targets {
		i := slices.IndexFunc(status.Targets, func(t envelope.TargetStatus) bool { return t.Name == target.Name })
		if i < 0 {
			continue
		}
		add(target.Name, status.Targets[i])
		for j, probed := range status.Targets[i].Routes[:min(len(status.Targets[i].Routes), len(target.Routes))] {
			add(target.RouteName(target.Routes[j]), probed)
		}
	}
	return &long
}
