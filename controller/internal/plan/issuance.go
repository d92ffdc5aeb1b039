package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// CertificateKind is cert-manager's Certificate.
var CertificateKind = schema.GroupVersionKind{Group: v1alpha1.CertManagerGroup, Version: "v1", Kind: "Certificate"}

// maxCommonName is X.509's limit, which cert-manager enforces.
const maxCommonName = 64

// issuance returns one request for all the certificates that have an issuer, or nil.
func (in *ingress) issuance() *unstructured.Unstructured {
	var covered []string
	var issuer *v1alpha1.IssuerRef
	for _, c := range in.Certificates {
		if c.Issuer != nil {
			issuer = c.Issuer
			covered = append(covered, c.Names...)
		}
	}
	if issuer == nil {
		return nil
	}
	secret := CertificateName(in.Ref.Name)
	// cert-manager's types are not worth a dependency, and unstructured
	// content has to be untyped.
	var names []any
	for _, name := range covered {
		names = append(names, name)
	}
	spec := map[string]any{
		"secretName": secret,
		"dnsNames":   names,
		"issuerRef": map[string]any{
			"name":  issuer.Name,
			"kind":  cmp.Or(issuer.Kind, "Issuer"),
			"group": cmp.Or(issuer.Group, v1alpha1.CertManagerGroup),
		},
	}
	// Vault and Venafi refuse a request without a common name, and ACME one that is not among the DNS names.
	if i := slices.IndexFunc(covered, func(name string) bool { return len(name) <= maxCommonName }); i >= 0 {
		spec["commonName"] = covered[i]
	}
	request := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	meta := in.childMeta(secret)
	request.SetGroupVersionKind(CertificateKind)
	request.SetName(meta.Name)
	request.SetNamespace(meta.Namespace)
	request.SetLabels(meta.Labels)
	request.SetOwnerReferences(meta.OwnerReferences)
	return request
}

// IssuerKind is an issuer's kind as kubectl takes it: with its API group, if it is an external one.
func IssuerKind(issuer *v1alpha1.IssuerRef) string {
	kind := cmp.Or(issuer.Kind, "Issuer")
	if issuer.Group == "" || issuer.Group == v1alpha1.CertManagerGroup {
		return kind
	}
	return kind + "." + issuer.Group
}

// issuerText is part of stored digests.
func issuerText(issuer *v1alpha1.IssuerRef) string {
	return IssuerKind(issuer) + "/" + issuer.Name
}
