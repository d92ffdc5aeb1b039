package standard

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

var (
	// otherController matches the annotations of the ingress controllers that charts are written for.
	otherController = regexp.MustCompile(`^([a-z.-]*ingress\.kubernetes\.io|nginx\.(org|com)|haproxy\.(org|com)|haproxy-ingress\.github\.io|` +
		`haproxy\.router\.openshift\.io|konghq\.com|k8s\.apisix\.apache\.org|ingress\.pomerium\.io|projectcontour\.io)/`)
	// guard matches those of them that keep callers from a backend, or from some of its paths.
	guard = regexp.MustCompile(`(^|[-_./])(auth|jwt|(white|black|allow|deny|block)-?list|allowed|policy|snippets?|middlewares|plugins|` +
		`inbound-cidrs|conditions|actions|rewrites?|modsecurity|passthrough)($|[-_.])`)
)

// refuseGuards reports whether the Ingress relies on another controller to keep callers out. To
// pass over such an annotation would publish more than its author meant to.
func (d *draft) refuseGuards() bool {
	var guards []string
	all := d.source.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(all)) {
		name := otherController.ReplaceAllString(key, "")
		if value := strings.TrimSpace(all[key]); name != key && guard.MatchString(name) && value != "" && value != "false" {
			guards = append(guards, key)
		}
	}
	if len(guards) > 0 {
		d.problem(v1alpha1.ReasonNotExpressible, "nothing is published: %s may restrict access in another controller, and would not be obeyed here; "+
			"remove it, and say who may connect with %s", strings.Join(guards, ", "), annotationAllowFrom)
	}
	return len(guards) > 0
}

// A dialect is how others say that a backend is to be spoken to.
type dialect struct{ http2, tls bool }

// dialects has the values of appProtocol, and of ingress-nginx's annotation, in lower case.
var dialects = map[string]dialect{
	"kubernetes.io/h2c": {http2: true}, "h2c": {http2: true}, "grpc": {http2: true}, "http2": {http2: true},
	"https": {tls: true}, "kubernetes.io/wss": {tls: true}, "grpcs": {http2: true, tls: true},
}

// hints are the annotations of others that are obeyed. The fields are exported to be digested.
type hints struct {
	BackendProtocol string
	Issuer          *v1alpha1.IssuerRef
}

func readHints(annotations map[string]string) hints {
	h := hints{BackendProtocol: annotations["nginx.ingress.kubernetes.io/backend-protocol"]}
	if group := annotations["cert-manager.io/issuer-group"]; group != "" && group != "cert-manager.io" {
		return h
	}
	if name := annotations["cert-manager.io/cluster-issuer"]; name != "" {
		h.Issuer = &v1alpha1.IssuerRef{Kind: "ClusterIssuer", Name: name}
	} else if name := annotations["cert-manager.io/issuer"]; name != "" {
		h.Issuer = &v1alpha1.IssuerRef{Kind: cmp.Or(annotations["cert-manager.io/issuer-kind"], "Issuer"), Name: name}
	}
	return h
}
