package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// Ingress is the plan for a TailnetIngress.
type Ingress struct {
	Agent
	// DNSName is the ingress's main name, if it has any.
	DNSName string
	// OptionalNames are MagicDNS names that it serves only if a certificate from another source covers them.
	OptionalNames []string
	// Live means that edits are swapped in while the agents serve.
	Live bool
	// Exposes has the spec's order. With a Routing it has an entry for each host, or each listener of a Gateway.
	Exposes []Expose
	// LostHost is why it is not reached under one of the names that it asks for.
	LostHost Problem
	// SourceProblems say why the Ingresses and routes that use it do not get all that they ask for.
	SourceProblems []SourceProblem

	// KeptLeaves are set while a Problem leaves the agents as they are. They are those that the built-in CA
	// may renew, if the agents have them.
	KeptLeaves []Certificate

	// Gateway is set for the node of one.
	Gateway *GatewayRouting

	// The rest is empty without a workload.

	// Certificates and Backends are those of the envelope.
	Certificates []Certificate
	Backends     []Backend
	// Issuance asks cert-manager for the Secret of the Certificates that have an Issuer.
	Issuance *unstructured.Unstructured
	// Files is the Secret that the agents mount in place of each TLS Secret and CA bundle, so that a new
	// one restarts nothing. Without Live it is set only for the built-in CA's leaves. It has no data yet.
	Files *corev1.Secret
	// SliceAccess lets the agents follow the backends of routes from other namespaces.
	SliceAccess []Object
}

// SourceProblem is a problem of one Ingress or route on a node.
type SourceProblem struct {
	Source Ref
	Problem
}

// Expose is what is planned for one expose, or for one host of a Routing.
type Expose struct {
	// ExposeStatus has the fields that need no observation, and a Reason if the host was lost.
	v1alpha1.ExposeStatus
	NeedsCertificate bool
	// Uncovered is why one of its names has no certificate.
	Uncovered Problem
	// Certificates and Backends are the names of those that it uses.
	Certificates, Backends []string
}

// Certificate is a certificate of the envelope, with where it comes from.
type Certificate struct {
	envelope.Certificate
	Secret TLSSecret
	// Names are those that it must cover.
	Names []string
	// Issuer is set if [Ingress.Issuance] asks for it.
	Issuer *v1alpha1.IssuerRef
	// BuiltIn means that it has no Secret, and the built-in CA signs it for its one name.
	BuiltIn bool
	// Unconfirmed means that this is a MagicDNS name which Headscale is not known to give to the node just now.
	// A leaf that exists is kept, and none is signed.
	Unconfirmed bool
}

// Entries are where [Ingress.Files] has the chain and the key. They change with the source, so that an
// agent does not go on with the last good pair of another.
func (c Certificate) Entries() (chain, key string) {
	source := c.Secret.Name
	if c.Issuer != nil {
		source += "/" + issuerText(c.Issuer)
	}
	if c.BuiltIn {
		source = builtInSource + "/" + c.Names[0]
	}
	name := "tls-" + shortDigest(source)
	return name + ".crt", name + ".key"
}

// TLSSecretName names the Secret of the Issuance, or else that of the first certificate that has one.
func (in *Ingress) TLSSecretName() string {
	if in.Issuance != nil {
		return in.Issuance.GetName()
	}
	for _, c := range in.Certificates {
		if !c.BuiltIn {
			return c.Secret.Name
		}
	}
	return ""
}

// HostsOf returns the names under which a route of the envelope is reached, but for the
// OptionalNames. It may have none.
func (in *Ingress) HostsOf(route envelope.Route) []string {
	i := slices.IndexFunc(in.Exposes, func(e Expose) bool { return e.Name == route.Target && e.DNSName != "" })
	if len(route.Hosts) > 0 || i < 0 {
		optional := func(host string) bool { return slices.Contains(in.OptionalNames, host) }
		return slices.DeleteFunc(slices.Clone(route.Hosts), optional)
	}
	return slices.Concat([]string{in.Exposes[i].DNSName}, in.Exposes[i].DNSAliases)
}

// Backend returns the one of that name, which a route of the envelope has.
func (in *Ingress) Backend(name string) Backend {
	return in.Backends[slices.IndexFunc(in.Backends, func(b Backend) bool { return b.Name == name })]
}

// FilesSecretName names [Ingress.Files].
func (r Ref) FilesSecretName() string { return r.Object().WorkloadName() + "-files" }

// EmptyFiles returns the Secret of files with no data, whether or not [Ingress.Files] plans it.
func (in *Ingress) EmptyFiles() *corev1.Secret {
	return emptySecret(in.childMeta(in.Ref.FilesSecretName()))
}

func (in *Ingress) objects() []Object {
	var all []Object
	if in.Issuance != nil {
		all = append(all, in.Issuance)
	}
	if in.Files != nil {
		all = append(all, in.Files)
	}
	return append(all, in.SliceAccess...)
}

// Status sums the ingress up, in the terms of its source if it has one.
func (in *Ingress) Status() Status {
	status := in.Part.Status()
	if in.Source.Kind != "" {
		status.Message = InSourceTerms(status.Message)
	}
	return status
}

// ProblemsOf returns the SourceProblems of one Ingress or route.
func (in *Ingress) ProblemsOf(source Ref) (problems []Problem) {
	for _, p := range in.SourceProblems {
		if p.Source == source {
			problems = append(problems, p.Problem)
		}
	}
	return problems
}

func (in *Ingress) tell(source envelope.Source, problem Problem) {
	told := SourceProblem{Ref{Kind: source.Kind, Namespace: source.Namespace, Name: source.Name}, problem}
	if !slices.Contains(in.SourceProblems, told) {
		in.SourceProblems = append(in.SourceProblems, told)
	}
}
