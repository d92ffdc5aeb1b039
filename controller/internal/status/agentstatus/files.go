package agentstatus

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// maxFilesSize leaves a Secret's 1 MiB some room for the names of its entries.
const maxFilesSize = 1_000_000

// Files are the state of an ingress's certificates and CA bundles. The zero value means that they were
// not looked at.
type Files struct {
	// Data is what the agents are to have, by the entries of [plan.Ingress.Files].
	Data map[string][]byte
	// Problem is the first thing that is wrong with any of them but a leaf of the built-in CA, which may have to
	// wait for the agent.
	Problem plan.Problem
	// NotAfter is when the first certificate runs out, and nil without one.
	NotAfter *metav1.Time
	// NextChange is how long it is until another runs out, or zero.
	NextChange time.Duration

	// certificates and bundles go by the names of the envelope's certificates and backends.
	certificates, bundles map[string]file
	// usable are the certificates from Secrets that the agent loads.
	usable []*x509.Certificate
	size   int
}

type file struct {
	problem plan.Problem
	digest  string
}

// Referenced has the objects that exist of those that an ingress refers to.
type Referenced struct {
	Secrets    map[string]*corev1.Secret
	ConfigMaps map[plan.CABundle]*corev1.ConfigMap
	// NotIssued is why cert-manager could not be asked for [plan.Ingress.Issuance].
	NotIssued plan.Problem
	// Leaves are those of the built-in CA, by the name of each certificate.
	Leaves map[string]Leaf
}

// Inspect refuses what an agent would, so that no working agent is replaced by one that can't load its files.
func Inspect(in *plan.Ingress, found Referenced, now time.Time) Files {
	f := Files{Data: map[string][]byte{}, certificates: map[string]file{}, bundles: map[string]file{}}
	if in.Gateway != nil {
		f.addOfGateway(in)
	}
	pairs := map[string]pair{}
	for _, c := range in.Certificates {
		if c.BuiltIn {
			f.certificates[c.Name] = f.addLeaf(in, c, found.Leaves[c.Name], now)
			continue
		}
		entry, _ := c.Entries()
		if _, known := pairs[entry]; !known {
			pairs[entry] = f.addPair(in, c, found, now)
		}
		state := file{digest: envelope.Digest(f.Data[entry]), problem: pairs[entry].problemFor(in, c, now)}
		f.certificates[c.Name] = state
		if !state.problem.Exists() {
			f.usable = append(f.usable, pairs[entry].leaf)
		}
		f.Problem = cmp.Or(f.Problem, state.problem)
	}
	// The bundles of other namespaces get only the room that is left.
	foreignLast := func(a, b plan.Backend) int {
		return cmp.Compare(foreignness(in, a), foreignness(in, b))
	}
	bundles := map[plan.CABundle]file{}
	for _, b := range slices.SortedStableFunc(slices.Values(in.Backends), foreignLast) {
		if b.CA.Name == "" {
			continue
		}
		if _, known := bundles[b.CA]; !known {
			bundles[b.CA] = f.addBundle(in, b.CA, found.ConfigMaps[b.CA])
		}
		f.bundles[b.Name] = bundles[b.CA]
		f.Problem = cmp.Or(f.Problem, bundles[b.CA].problem)
	}
	return f
}

// addOfGateway takes the files that the translation of a Gateway has checked.
func (f *Files) addOfGateway(in *plan.Ingress) {
	f.NotAfter = in.Gateway.NotAfter
	for entry, content := range in.Gateway.Files {
		f.Data[entry] = content
		f.size += len(content)
	}
	at := func(name string) file { return file{digest: envelope.Digest(f.Data[path.Base(name)])} }
	for _, c := range in.Gateway.Certificates {
		f.certificates[c.Name] = at(c.CertFile)
	}
	for _, b := range in.Backends {
		if b.TLS != nil && b.TLS.CAFile != "" && b.CA.Name == "" {
			f.bundles[b.Name] = at(b.TLS.CAFile)
		}
	}
}

func foreignness(in *plan.Ingress, b plan.Backend) int {
	if b.CA.Namespace == in.Ref.Namespace {
		return 0
	}
	return 1
}

// reserve reports whether so many bytes more fit in the Secret, if there is one.
func (f *Files) reserve(in *plan.Ingress, size int) bool {
	if in.Files != nil && f.size+size > maxFilesSize {
		return false
	}
	f.size += size
	return true
}

// addBundle copies nothing but certificates, since it may copy them to another namespace.
func (f *Files) addBundle(in *plan.Ingress, ref plan.CABundle, stored *corev1.ConfigMap) file {
	var content []byte
	if stored != nil {
		content = []byte(stored.Data[ref.Key])
		if len(content) == 0 {
			content = stored.BinaryData[ref.Key]
		}
	}
	err := checkBundle(content)
	if err == nil && in.Live && !f.reserve(in, len(content)) {
		err = errors.New("does not fit in 1 MiB with the node's other certificates")
	}
	if err != nil {
		return file{problem: condition.Becausef(v1alpha1.ReasonBackendCAInvalid,
			"the ConfigMap %s, key %s, %v; put the backend's CA there, as PEM", ref.Name, ref.Key, err)}
	}
	f.Data[ref.Entry()] = content
	return file{digest: envelope.Digest(content)}
}

func checkBundle(content []byte) error {
	if len(bytes.TrimSpace(pemfile.Text(content))) == 0 {
		return errors.New("is missing or empty")
	}
	if _, err := pemfile.Bundle(content); err != nil {
		return fmt.Errorf("is not well-formed: %w", err)
	}
	return nil
}

// Digest identifies the content of all the files.
func (f Files) Digest() string {
	var digests []string
	for _, entry := range slices.Sorted(maps.Keys(f.Data)) {
		digests = append(digests, entry, envelope.Digest(f.Data[entry]))
	}
	return strings.Join(digests, " ")
}

// Lags reports whether an agent has not seen the files yet.
func (f Files) Lags(agent *envelope.Status) bool {
	for _, has := range agent.Certificates {
		wanted, planned := f.certificates[has.Name]
		if planned && !wanted.problem.Exists() && !condition.Sees(&has.FileStatus, wanted.digest) {
			return true
		}
	}
	for _, backend := range agent.Backends {
		wanted, planned := f.bundles[backend.Name]
		has := backend.CABundle
		invalid := wanted.problem.Exists()
		if planned && has != nil && (invalid && has.Error == "" || !invalid && !condition.Sees(has, wanted.digest)) {
			return true
		}
	}
	return false
}
