package gatewayapi

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// The node's files are in one Secret of 1 MiB. The rest of it is for the CA bundles of Ingresses.
const (
	maxFilesSize       = 800 << 10
	maxTenantFilesSize = 64 << 10
)

// A reference names a Secret or a ConfigMap as the API's several types do.
type reference struct {
	group gwv1.Group
	plan.Ref
}

func secretReference(namespace string, ref gwv1.SecretObjectReference) reference {
	return reference{group: ptr.Deref(ref.Group, ""), Ref: plan.Ref{
		Kind:      string(ptr.Deref(ref.Kind, KindSecret)),
		Namespace: string(ptr.Deref(ref.Namespace, gwv1.Namespace(namespace))),
		Name:      string(ref.Name),
	}}
}

// The ways in which a reference can fail. Each kind of object has its own reasons for them.
var (
	errKind         = errors.New("is of a kind that is not supported")
	errNotPermitted = errors.New("is in another namespace, and no ReferenceGrant there allows that")
	errMissing      = errors.New("does not exist")
	errNoRoom       = errors.New("does not fit beside the Gateway's other certificates")
)

// explain returns the problem of a reference. reasons has those for a bad kind, and for all else.
func explain(to reference, err error, badKind, other string) plan.Problem {
	reason := other
	switch {
	case errors.Is(err, errKind):
		reason = badKind
	case errors.Is(err, errNotPermitted):
		reason = string(gwv1.ListenerReasonRefNotPermitted)
	}
	return problemf(reason, "the %s %s/%s %v", to.Kind, to.Namespace, to.Name, err)
}

// lookFor checks a reference, and notes that its object is needed.
func (g *gateway) lookFor(from plan.Ref, to reference, kind string) error {
	switch {
	case to.group != "" || to.Kind != kind:
		return errKind
	case !g.permits(from, to.Ref):
		return errNotPermitted
	case len(validation.IsDNS1123Subdomain(to.Name))+len(validation.IsDNS1123Label(to.Namespace)) > 0:
		return errMissing
	}
	g.Files[to.Ref] = true
	return nil
}

// keyPair puts the pair of a TLS Secret among the node's files, and returns their paths.
func (g *gateway) keyPair(from plan.Ref, to reference) (envelope.TLS, error) {
	if err := g.lookFor(from, to, KindSecret); err != nil {
		return envelope.TLS{}, err
	}
	name := "tls-" + digest(to.Namespace, to.Name)
	paths := envelope.TLS{CertFile: plan.FilePath(name + ".crt"), KeyFile: plan.FilePath(name + ".key")}
	secret := g.secrets[keyOfRef(to.Ref)]
	switch {
	case secret == nil && g.AllFiles:
		return paths, errMissing
	case secret == nil || g.routing.Files[name+".crt"] != nil:
		return paths, nil
	}
	chain := secret.Data[corev1.TLSCertKey]
	key := secret.Data[corev1.TLSPrivateKeyKey]
	pair, err := tls.X509KeyPair(pemfile.Text(chain), pemfile.Text(key))
	if err != nil {
		return paths, fmt.Errorf("has no usable tls.crt and tls.key: %w", err)
	}
	if !g.filesSize.take(from.Namespace, len(chain)+len(key)) {
		return paths, errNoRoom
	}
	g.routing.Files[name+".crt"] = chain
	g.routing.Files[name+".key"] = key
	if ends := pair.Leaf.NotAfter; g.routing.NotAfter == nil || ends.Before(g.routing.NotAfter.Time) {
		g.routing.NotAfter = &metav1.Time{Time: ends}
	}
	return paths, nil
}

// certificate is keyPair for a listener. It returns the certificate's name in the envelope.
func (g *gateway) certificate(from plan.Ref, to reference) (string, error) {
	paths, err := g.keyPair(from, to)
	if err != nil {
		return "", err
	}
	name := to.Namespace + "/" + to.Name
	g.certificates[name] = envelope.Certificate{Name: name, CertFile: paths.CertFile, KeyFile: paths.KeyFile}
	return name, nil
}

// bundle joins the CAs of some ConfigMaps in one file, and returns its path. That is empty if none is usable.
// The problem is that of the first that is not.
func (g *gateway) bundle(from plan.Ref, refs []reference, badKind string) (path string, problem plan.Problem) {
	var content []byte
	var names []string
	for _, to := range refs {
		one, err := g.authorities(from, to)
		if err != nil {
			problem = cmp.Or(problem, explain(to, err, badKind, string(gwv1.ListenerReasonInvalidCACertificateRef)))
			continue
		}
		content = slices.Concat(content, one, []byte("\n"))
		names = append(names, to.String())
	}
	if len(names) == 0 {
		return "", problem
	}
	name := "ca-" + digest(names...) + ".pem"
	if g.routing.Files[name] == nil && !g.filesSize.take(from.Namespace, len(content)) {
		return "", explain(refs[0], errNoRoom, badKind, string(gwv1.ListenerReasonInvalidCACertificateRef))
	}
	g.routing.Files[name] = content
	return plan.FilePath(name), problem
}

// authorities returns nothing but certificates, since they may be copied to another namespace.
func (g *gateway) authorities(from plan.Ref, to reference) ([]byte, error) {
	const key = "ca.crt"
	if err := g.lookFor(from, to, KindConfigMap); err != nil {
		return nil, err
	}
	stored := g.configMaps[keyOfRef(to.Ref)]
	switch {
	case stored == nil && g.AllFiles:
		return nil, errMissing
	case stored == nil:
		return nil, nil
	}
	content := pemfile.Text(append([]byte(stored.Data[key]), stored.BinaryData[key]...))
	if _, err := pemfile.Bundle(content); err != nil {
		return nil, fmt.Errorf("has no usable %s: %w", key, err)
	}
	return content, nil
}

// A budget is so many bytes, of which any namespace but the trusted one gets only a part.
type budget struct {
	left, perTenant int
	trusted         string
	used            map[string]int
}

// take reports whether the bytes fit.
func (b *budget) take(namespace string, size int) bool {
	if size > b.left || namespace != b.trusted && b.used[namespace]+size > b.perTenant {
		return false
	}
	b.left -= size
	b.used[namespace] += size
	return true
}
