package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// CertificateKind is cert-manager's Certificate.
var CertificateKind = schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}

func (p *planner) buildIngresses(images map[Ref]imageChoice) {
	for _, in := range p.ingresses {
		if in.Problem.Exists() {
			continue
		}
		e := ingressEnvelope(in.object, p.tailnet.Spec.DNS, cmp.Or(p.settings.ClusterDomain, "cluster.local"))
		pod := agentPod{resources: in.object.Spec.Resources}
		var tls *IngressTLS
		if e.TLS != nil {
			tls = p.ingressTLS(in)
			pod.mount("tls", dirTLS, secretFiles(tls.SecretName, corev1.TLSCertKey, corev1.TLSPrivateKeyKey))
		}
		if bundles := in.caBundles(); len(bundles) > 0 {
			pod.mount("backend-ca", dirBackendCA, bundles...)
		}
		p.buildWorkloads(&in.Agent, e, pod, images, nil)
		if in.Workload() != nil {
			in.TLS = tls
		}
	}
}

// ingressEnvelope returns the ingress's own part of its envelope.
func ingressEnvelope(object *v1alpha1.TailnetIngress, dns v1alpha1.TailnetDNS, clusterDomain string) envelope.Envelope {
	exposes := slices.SortedFunc(slices.Values(object.Spec.Exposes), func(a, b v1alpha1.Expose) int {
		return cmp.Compare(a.Name, b.Name)
	})
	// One HTTP expose under the ingress's own name needs no names, which keeps
	// it below version 3. A second one always has a dnsLabel.
	named := slices.ContainsFunc(exposes, func(e v1alpha1.Expose) bool { return e.DNSLabel != "" || e.Alias })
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

func exposeTimeouts(expose v1alpha1.Expose) envelope.Timeouts {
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

// caBundles fills in CABundles, and returns the files that project them. They
// are optional, so that a deleted bundle vanishes from the Pod and fails
// closed; the kubelet would keep the last content of a required one.
func (in *ingress) caBundles() []corev1.VolumeProjection {
	in.CABundles = map[string]v1alpha1.KeyRef{}
	for _, expose := range in.object.Spec.Exposes {
		if expose.Backend.TLS != nil {
			in.CABundles[expose.Name] = expose.Backend.TLS.CAConfigMapRef
		}
		for i, route := range sortedRoutes(expose) {
			if route.Backend.TLS != nil {
				in.CABundles[RouteKey(expose.Name, i)] = route.Backend.TLS.CAConfigMapRef
			}
		}
	}
	var files []corev1.VolumeProjection
	for _, key := range slices.Sorted(maps.Keys(in.CABundles)) {
		ref := in.CABundles[key]
		files = append(files, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name},
			Items:                []corev1.KeyToPath{{Key: ref.Key, Path: caFileName(key)}},
			Optional:             new(true),
		}})
	}
	return files
}

func (p *planner) ingressTLS(in *ingress) *IngressTLS {
	tls := &IngressTLS{}
	tls.SecretName, tls.Issuer = certificateSource(in.object, p.tailnet)
	for i, expose := range in.Exposes {
		if isHTTP(in.object.Spec.Exposes[i]) {
			tls.Names = sorted(slices.Concat(tls.Names, []string{expose.DNSName}, expose.DNSAliases))
		}
	}
	if tls.Issuer == nil {
		return tls
	}
	// cert-manager's types are not worth a dependency, and unstructured
	// content has to be untyped.
	var names []any
	for _, name := range tls.Names {
		names = append(names, name)
	}
	tls.Certificate = &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
		"secretName": tls.SecretName,
		"dnsNames":   names,
		"issuerRef": map[string]any{
			"name":  tls.Issuer.Name,
			"kind":  cmp.Or(tls.Issuer.Kind, "Issuer"),
			"group": CertificateKind.Group,
		},
	}}}
	meta := in.childMeta(tls.SecretName)
	tls.Certificate.SetGroupVersionKind(CertificateKind)
	tls.Certificate.SetName(meta.Name)
	tls.Certificate.SetNamespace(meta.Namespace)
	tls.Certificate.SetLabels(meta.Labels)
	tls.Certificate.SetOwnerReferences(meta.OwnerReferences)
	return tls
}
