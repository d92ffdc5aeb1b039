package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

func (p *planner) buildIngresses(images map[Ref]imageChoice) {
	byWildcard := p.namesByWildcard()
	for _, in := range p.ingresses {
		if !in.Problem.Exists() {
			p.buildIngress(in, images, in.excludedHosts(byWildcard))
		}
		if in.Problem.Exists() {
			in.KeptLeaves = p.keptLeaves(in)
		}
	}
}

func (p *planner) buildIngress(in *ingress, images map[Ref]imageChoice, excluded []string) {
	certificates := p.certificatesOf(in)
	config := agentConfig{envelope: in.envelope(certificates), pod: in.mountingEach(p.tailnet)}
	if in.Gateway == nil {
		config.envelope.ExcludedHosts = excluded
	}
	if slices.ContainsFunc(in.Replicas, func(r *Replica) bool { return images[r.Ref].unguarded }) {
		short := shortForm(in.object, p.tailnet.Spec.DNS, p.settings.ClusterDomain)
		config.unguarded = &agentConfig{envelope: short, pod: config.pod}
	}
	in.Live = in.live()
	if in.Live {
		config.pod = agentPod{resources: in.object.Spec.Resources}
	}
	hasFiles := in.Live || in.Markers.TLSSource == builtInSource
	if hasFiles {
		config.pod.mount("files", dirFiles, secretFiles(in.Ref.FilesSecretName()))
	}
	if g := in.Gateway; g != nil {
		config.pod.meta = metav1.ObjectMeta{Labels: g.Labels, Annotations: g.Annotations}
	}
	p.buildWorkloads(&in.Agent, config, images, nil)
	if in.Workload() == nil {
		return
	}
	in.Certificates = certificates
	in.Backends = in.backends
	in.Issuance = in.issuance()
	in.SliceAccess = in.sliceAccess()
	if hasFiles {
		in.Files = in.EmptyFiles()
	}
	for i := range in.Exposes {
		if in.Gateway == nil {
			in.describe(&in.Exposes[i])
		}
	}
}

// envelope returns the ingress's own part of its envelope, without access.
func (in *ingress) envelope(certificates []Certificate) envelope.Envelope {
	e := envelope.Envelope{Listeners: slices.Clone(in.listeners), Backends: in.envelopeBackends()}
	for _, route := range in.routes {
		e.Routes = append(e.Routes, route.Route)
	}
	if g := in.Gateway; g != nil {
		e.Certificates = g.Certificates
		e.Holders = g.Holders
		e.TrustedNamespace = in.Ref.Namespace
		return e
	}
	var names []string
	for _, c := range certificates {
		e.Certificates = append(e.Certificates, c.Certificate)
		names = append(names, c.Name)
	}
	for i, listener := range e.Listeners {
		if listener.Protocol == envelope.ProtocolHTTPS || len(listener.Certificates) > 0 {
			e.Listeners[i].Certificates = names
		}
	}
	return e
}

func (t *table) envelopeBackends() (all []envelope.Backend) {
	for _, b := range t.backends {
		all = append(all, b.Backend)
	}
	return all
}

// describe lists the certificates and the backends that an expose needs.
func (in *ingress) describe(expose *Expose) {
	for _, c := range in.Certificates {
		further := c.BuiltIn && in.nodeNames[c.Names[0]].further
		if expose.NeedsCertificate && slices.ContainsFunc(c.Names, expose.serves) && !further {
			expose.Certificates = append(expose.Certificates, c.Name)
		}
	}
	for _, route := range in.routes {
		if !in.isRouteOf(expose, route) {
			continue
		}
		for _, ref := range route.Backends {
			expose.Backends = append(expose.Backends, ref.Name)
		}
	}
	expose.Backends = sorted(expose.Backends)
	if HasRouting(in.object) && len(expose.Backends) == 1 {
		expose.Backend = in.Backend(expose.Backends[0]).Label
	}
}

func (in *ingress) isRouteOf(expose *Expose, route Route) bool {
	if HasRouting(in.object) {
		return route.Hosts[0] == expose.DNSName
	}
	return route.Target == expose.Name
}

func (e *Expose) serves(name string) bool {
	return name == e.DNSName || slices.Contains(e.DNSAliases, name)
}

// mountingEach returns a Pod that mounts the TLS Secret and each CA bundle itself. The bundles are
// optional, so that a deleted one vanishes from the Pod and fails closed; the kubelet would keep the
// last content of a required one.
func (in *ingress) mountingEach(tailnet *v1alpha1.Tailnet) agentPod {
	pod := agentPod{resources: in.object.Spec.Resources}
	secret, _ := certificateSource(in.object, tailnet)
	if secret != "" && slices.ContainsFunc(in.object.Spec.Exposes, isHTTP) {
		pod.mount("tls", dirTLS, secretFiles(secret, corev1.TLSCertKey, corev1.TLSPrivateKeyKey))
	}
	bundles := map[string]corev1.VolumeProjection{}
	for _, expose := range in.object.Spec.Exposes {
		for _, b := range backendsOf(expose) {
			if b.TLS == nil {
				continue
			}
			ref := b.TLS.CAConfigMapRef
			// The order is part of the template, and a change of that restarts the agent.
			order := strings.ReplaceAll(strings.TrimSuffix(b.caFile, ".pem"), ".", "/")
			bundles[order] = corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name},
				Items:                []corev1.KeyToPath{{Key: ref.Key, Path: b.caFile}},
				Optional:             new(true),
			}}
		}
	}
	var files []corev1.VolumeProjection
	for _, order := range slices.Sorted(maps.Keys(bundles)) {
		files = append(files, bundles[order])
	}
	if len(files) > 0 {
		pod.mount("backend-ca", dirBackendCA, files...)
	}
	return pod
}

// KindIngressBackends is the owner's kind in the labels of what an ingress has in the namespaces of its
// routes. LabelOwnerNamespace has the ingress's own.
const (
	KindIngressBackends = "TailnetIngressBackends"
	LabelOwnerNamespace = v1alpha1.Group + "/owner-namespace"
)

// SliceAccessLabels are those of [Ingress.SliceAccess].
func (r Ref) SliceAccessLabels() map[string]string {
	labels := Ref{Kind: KindIngressBackends, Name: r.Name}.Labels()
	labels[LabelOwnerNamespace] = r.Namespace
	return labels
}

var readSlices = rbacv1.PolicyRule{
	APIGroups: []string{discoveryv1.GroupName},
	Resources: []string{"endpointslices"},
	Verbs:     []string{"list", "watch"},
}

func (in *ingress) sliceAccess() (all []Object) {
	var namespaces, accounts []string
	for _, b := range in.backends {
		if b.Service != nil && b.Service.Namespace != in.Ref.Namespace {
			namespaces = append(namespaces, b.Service.Namespace)
		}
	}
	for _, replica := range in.Replicas {
		accounts = append(accounts, replica.Ref.WorkloadName())
	}
	for _, namespace := range sorted(namespaces) {
		name := "tailmoor-" + in.Ref.Namespace + "." + in.Ref.WorkloadName()
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: in.Ref.SliceAccessLabels()}
		role, binding := grantRule(meta, readSlices, in.Ref.Namespace, accounts...)
		all = append(all, role, binding)
	}
	return all
}
