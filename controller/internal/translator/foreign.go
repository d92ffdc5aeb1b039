package translator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// sortForeign returns the keys of other controllers' annotations that may keep callers out, and of those that
// merely have no effect. What is not known to be harmless is a guard, whatever its value: "false" may turn public
// access off, and "" may be an empty list of who is allowed.
func sortForeign(kind string, annotations map[string]string) (guards, ignored []string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		switch value := annotations[key]; {
		case !ofController(kind, key), harmless.has(key, value), understoodProtocol(key, value):
		case kind == plan.KindIngress && obeyed(key):
		case unobeyed.has(key, value) && kind == plan.KindIngress && hasObeyedTwin(key, annotations):
		case unobeyed.has(key, value):
			ignored = append(ignored, key)
		default:
			guards = append(guards, key)
		}
	}
	return guards, ignored
}

// hasObeyedTwin reports whether ingress-nginx is told the same. Charts say things to several controllers.
func hasObeyedTwin(key string, annotations map[string]string) bool {
	_, name := splitKey(key)
	_, given := annotations[nginxPrefix+name]
	return given && obeyed(nginxPrefix+name)
}

// checkForeign reports whether the source can do without the other controllers that it has annotations for. To
// pass over a guard would publish more than its author meant to.
func (d *draft) checkForeign() bool {
	annotations := d.source.GetAnnotations()
	guards, ignored := sortForeign(d.Source.Kind, annotations)
	if d.Source.Kind == plan.KindService {
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			if loadBalancerGuard.MatchString(key) {
				guards = append(guards, key)
			}
		}
	}
	if len(ignored) > 0 {
		d.warn(v1alpha1.ReasonAnnotationIgnored, "these annotations of other controllers are not obeyed: %s",
			strings.Join(ignored, ", "))
	}
	if len(guards) > 0 {
		d.problem(v1alpha1.ReasonNotExpressible, "nothing is published: %s may restrict access in another controller, "+
			"and would not be obeyed here; remove it, and say who may connect with %s",
			strings.Join(guards, ", "), annotationAllowFrom)
	}
	return len(guards) == 0
}

// hints are the annotations of others that are obeyed. The fields are exported to be digested.
type hints struct {
	BackendProtocol string
	Issuer          *v1alpha1.IssuerRef
	// Protocols are the annotations besides ingress-nginx's that say how to speak to backends.
	Protocols map[string]string `json:",omitempty"`
}

func readHints(annotations map[string]string) hints {
	const nginxProtocol = "nginx.ingress.kubernetes.io/backend-protocol"
	h := hints{BackendProtocol: annotations[nginxProtocol], Protocols: maps.Clone(annotations)}
	maps.DeleteFunc(h.Protocols, func(key, _ string) bool { return key == nginxProtocol || protocolReader(key) == nil })
	// Stored digests lack external issuers, and another digest would count as an edit.
	if issuer := certManagerIssuer(annotations); issuer != nil && issuer.Group == "" {
		h.Issuer = issuer
	}
	return h
}

// The annotations with which an Ingress asks cert-manager for its certificates.
const (
	annotationCertManagerIssuer        = "cert-manager.io/issuer"
	annotationCertManagerClusterIssuer = "cert-manager.io/cluster-issuer"
)

// certManagerIssuer returns the issuer that cert-manager's own annotations name, or nil.
func certManagerIssuer(annotations map[string]string) *v1alpha1.IssuerRef {
	group := annotations["cert-manager.io/issuer-group"]
	if group == v1alpha1.CertManagerGroup {
		group = ""
	}
	// cert-manager takes an external issuer, of either scope, only from cert-manager.io/issuer.
	if name := annotations[annotationCertManagerClusterIssuer]; name != "" && group == "" {
		return &v1alpha1.IssuerRef{Kind: "ClusterIssuer", Name: name}
	}
	name := annotations[annotationCertManagerIssuer]
	if name == "" {
		return nil
	}
	kind := cmp.Or(annotations["cert-manager.io/issuer-kind"], "Issuer")
	return &v1alpha1.IssuerRef{Group: group, Kind: kind, Name: name}
}
