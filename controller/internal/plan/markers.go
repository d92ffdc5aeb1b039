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
	shape := ingressEnvelope(in.object, anyNames, "")
	in.Markers = envelope.Markers{ConfigProtocol: configProtocol(Access{}.Guard(shape))}
	in.unguardedProtocol = configProtocol(shape)
	if shape.TLS == nil {
		return
	}
	in.Markers.HTTPConfig = httpConfigDigest(in.object)
	if secret, issuer := certificateSource(in.object, tailnet); issuer != nil {
		in.Markers.TLSSource = issuerText(issuer)
	} else if secret != "" {
		in.Markers.TLSSource = "Secret/" + secret
	}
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
// lacks only the check of its callers is upgraded in its turn, and not retired, unless it has to
// refuse everyone now.
func (a *Agent) PresentMarkers(annotations map[string]string) envelope.Markers {
	markers := MarkersOf(annotations)
	if markers.ConfigProtocol == a.unguardedProtocol && !a.refusesAll {
		markers.ConfigProtocol = a.Markers.ConfigProtocol
	}
	return markers
}

// certificateSource returns the Secret that holds the certificate, if there is
// a source, and the issuer that fills it, if any.
func certificateSource(object *v1alpha1.TailnetIngress, tailnet *v1alpha1.Tailnet) (string, *v1alpha1.IssuerRef) {
	switch own := object.Spec.TLS; {
	case own != nil && own.SecretName != "":
		return own.SecretName, nil
	case own != nil && own.IssuerRef != nil:
		return CertificateName(object.Name), own.IssuerRef
	case tailnet != nil && tailnet.Spec.Defaults.TLS.IssuerRef != nil:
		return CertificateName(object.Name), tailnet.Spec.Defaults.TLS.IssuerRef
	}
	return "", nil
}

// CertificateName names an ingress's cert-manager Certificate, and its Secret.
func CertificateName(ingress string) string { return ingress + "-tls" }

func issuerText(issuer *v1alpha1.IssuerRef) string {
	return cmp.Or(issuer.Kind, "Issuer") + "/" + issuer.Name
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
	l.flag(at+"alias", expose.Alias)
	l.flag(at+"udp", expose.Protocol == v1alpha1.ProtocolUDP)
	l.flag(at+"proxyProtocol", expose.ProxyProtocol)
	l.flag(at+"identityHeaders", expose.IdentityHeaders)
	l.flag(at+"restricted", len(expose.AllowFrom) > 0)
	l.backend(at+"backend", expose.Backend, namespace)
	for _, route := range expose.Routes {
		l.backend(fmt.Sprintf("%sroutes.%s.%q.backend", at, pathType(route), route.Path), route.Backend, namespace)
	}
	timeouts := exposeTimeouts(expose)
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
