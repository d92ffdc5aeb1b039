package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// setMarkers sets the retirement markers. The Tailnet may be nil: only the default certificate
// source depends on it.
func (in *ingress) setMarkers(tailnet *v1alpha1.Tailnet) {
	// Whether there are names decides the version; what they are does not.
	anyNames := v1alpha1.TailnetDNS{IngressNameTemplate: "{name}.invalid", IngressAliasTemplate: "{name}.alias.invalid"}
	shape := shortForm(in.object, anyNames, "")
	markers := envelope.Markers{ConfigProtocol: configProtocol(shape)}
	kind := "l4"
	if shape.TLS != nil {
		kind = "http"
		markers.HTTPConfig = httpConfigDigest(in.object)
		if secret, issuer := certificateSource(in.object, tailnet); issuer != nil {
			markers.TLSSource = issuerText(issuer)
		} else if secret != "" {
			markers.TLSSource = "Secret/" + secret
		} else if tailnet != nil {
			markers.TLSSource = builtInSource
		}
	}
	in.unguardedMarkers = markers
	in.needsGuard = markers.TLSSource == builtInSource || slices.ContainsFunc(in.object.Spec.Exposes,
		func(e v1alpha1.Expose) bool { return len(e.Hosts) > 0 })
	if in.live() {
		kind = "live"
		markers = envelope.Markers{}
	}
	markers.ConfigProtocol = fmt.Sprintf("%s-v%d", kind, envelope.RoutesVersion)
	in.Markers = markers
}

// configProtocol goes by the ingress's own part of the envelope, so that no edit of the Tailnet
// retires every agent.
func configProtocol(e envelope.Envelope) string {
	switch version := e.LowestVersion(); {
	case e.TLS != nil:
		return fmt.Sprintf("http-v%d", version)
	case version > 1:
		return fmt.Sprintf("l4-v%d", version)
	}
	return ""
}

// PresentMarkers reads the markers of a Pod, for comparing with the planned ones. An agent that
// lacks only the check of its callers is upgraded in its turn, and not retired, unless the spec
// asks for what it can't do.
func (a *Agent) PresentMarkers(annotations map[string]string) envelope.Markers {
	markers := MarkersOf(annotations)
	switch {
	case a.needsGuard || markers.ConfigProtocol != a.unguardedMarkers.ConfigProtocol:
	case markers == a.unguardedMarkers && a.Markers.HTTPConfig == "":
		return a.Markers
	default:
		markers.ConfigProtocol = a.Markers.ConfigProtocol
	}
	return markers
}

// httpConfigDigest is frozen: another encoding would retire every agent. It
// has a line for each field that is set, so a new field leaves it alone until
// someone uses it. Order and spelling in the manifest do not count.
func httpConfigDigest(object *v1alpha1.TailnetIngress) string {
	var lines digestLines
	lines.add("tailnet", object.Spec.TailnetRef.Name)
	lines.flag("redirectHTTP", object.Spec.RedirectHTTP)
	if tls := object.Spec.TLS; tls != nil {
		lines.add("tls.secret", tls.SecretName)
		if tls.IssuerRef != nil {
			lines.add("tls.issuer", issuerText(tls.IssuerRef))
		}
	}
	for _, expose := range object.Spec.Exposes {
		lines.expose(expose, object.Namespace)
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "")))
	return hex.EncodeToString(sum[:])
}

type digestLines []string

func (l *digestLines) add(field, value string) {
	if value != "" {
		*l = append(*l, fmt.Sprintf("%s=%q\n", field, value))
	}
}

func (l *digestLines) flag(field string, set bool) {
	if set {
		l.add(field, "true")
	}
}

func (l *digestLines) expose(expose v1alpha1.Expose, namespace string) {
	at := "exposes." + expose.Name + "."
	l.add(at+"port", fmt.Sprint(expose.Port))
	l.add(at+"mode", string(expose.Mode))
	l.add(at+"dnsLabel", expose.DNSLabel)
	l.add(at+"hosts", strings.Join(sorted(expose.Hosts), " "))
	l.flag(at+"alias", expose.Alias)
	l.flag(at+"udp", expose.Protocol == v1alpha1.ProtocolUDP)
	l.flag(at+"proxyProtocol", expose.ProxyProtocol)
	l.flag(at+"identityHeaders", expose.IdentityHeaders)
	l.flag(at+"kubernetesAPI", expose.KubernetesAPI)
	l.flag(at+"restricted", len(expose.AllowFrom) > 0)
	l.backend(at+"backend", expose.Backend, namespace)
	for _, route := range expose.Routes {
		l.backend(fmt.Sprintf("%sroutes.%s.%q.backend", at, pathType(route), route.Path), route.Backend, namespace)
	}
	timeouts := TimeoutsOf(expose)
	if timeouts.Request != nil {
		l.add(at+"timeouts.request", fmt.Sprint(int64(*timeouts.Request)))
	}
	if timeouts.BackendRequest != nil {
		l.add(at+"timeouts.backendRequest", fmt.Sprint(int64(*timeouts.BackendRequest)))
	}
}

func (l *digestLines) backend(field string, backend v1alpha1.Backend, namespace string) {
	l.add(field, fmt.Sprintf("%s.%s:%d", backend.Service, cmp.Or(backend.Namespace, namespace), backend.Port))
	l.flag(field+".http2", backend.Protocol == v1alpha1.BackendHTTP2)
	if tls := backend.TLS; tls != nil {
		l.add(field+".tls.serverName", tls.ServerName)
		l.add(field+".tls.ca", tls.CAConfigMapRef.Name+"/"+tls.CAConfigMapRef.Key)
	}
}

// MarkersOf reads the retirement markers from a Pod's annotations.
func MarkersOf(annotations map[string]string) envelope.Markers {
	return envelope.Markers{
		ConfigProtocol: annotations[v1alpha1.AnnotationAgentConfigProtocol],
		HTTPConfig:     annotations[v1alpha1.AnnotationAgentHTTPConfig],
		TLSSource:      annotations[v1alpha1.AnnotationAgentTLSSource],
	}
}
