package setup

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/textfile"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

const (
	entryAPIKey = "apiKey"
	entryCA     = "ca.crt"
)

// Options describe the Tailnet that init makes.
type Options struct {
	// Name is the Tailnet's, and Namespace the controller's.
	Name, Namespace string
	Server, APIKey  string
	// ServerCA is PEM. Without it, the system's roots verify the server.
	ServerCA          []byte
	InsecureHTTP      bool
	MagicDNSDomain    string
	TrustedNamespaces []string
}

// tidy takes the names as they are copied from a browser or from Headscale's configuration.
func (o Options) tidy() Options {
	o.Server = strings.TrimRight(strings.TrimSpace(o.Server), "/")
	o.APIKey = strings.TrimSpace(o.APIKey)
	o.MagicDNSDomain = strings.ToLower(strings.Trim(o.MagicDNSDomain, ". "))
	return o
}

// tailnet has no policy section, so the controller leaves Headscale's policy alone.
func (o Options) tailnet() *v1alpha1.Tailnet {
	tailnet := &v1alpha1.Tailnet{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindTailnet},
		ObjectMeta: metav1.ObjectMeta{Name: o.Name},
		Spec: v1alpha1.TailnetSpec{
			Server:            o.Server,
			InsecureHTTP:      o.InsecureHTTP,
			APISecretRef:      v1alpha1.APISecretRef{Name: "tailnet-" + o.Name + "-api-key", Key: entryAPIKey},
			TrustedNamespaces: o.TrustedNamespaces,
			CA:                &v1alpha1.CA{},
			DNS:               v1alpha1.TailnetDNS{MagicDNSDomain: o.MagicDNSDomain},
		},
	}
	if len(o.ServerCA) > 0 {
		tailnet.Spec.CAConfigMapRef = &v1alpha1.KeyRef{Name: "tailnet-" + o.Name + "-server-ca", Key: entryCA}
	}
	return tailnet
}

// referenced returns the Secret and the ConfigMap that a spec names, as far as the options have their content.
func (o Options) referenced(spec v1alpha1.TailnetSpec) []client.Object {
	all := []client.Object{&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: spec.APISecretRef.Name},
		StringData: map[string]string{spec.APISecretRef.Key: o.APIKey},
	}}
	if len(o.ServerCA) == 0 {
		return all
	}
	return append(all, &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: spec.CAConfigMapRef.Name},
		Data:       map[string]string{spec.CAConfigMapRef.Key: string(pemfile.Text(o.ServerCA))},
	})
}

// manifests returns all objects as YAML, or the first thing that an API server would have against them.
func (o Options) manifests() ([]byte, error) {
	tailnet := o.tailnet()
	var documents [][]byte
	for _, object := range append(o.referenced(tailnet.Spec), tailnet) {
		document, err := yaml.Marshal(object)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	text := bytes.Join(documents, []byte("---\n"))
	set, err := manifest.Read([]string{textfile.Stdin}, bytes.NewReader(text), manifest.Options{})
	if err != nil {
		return nil, err
	}
	if len(set.Rejections) > 0 {
		// The Tailnet comes last, and the others are named after it.
		v := set.Rejections[len(set.Rejections)-1].Violations[0]
		rule := strings.ReplaceAll(v.Rule, "insecureHTTP is true", "--insecure-http is set")
		return nil, fmt.Errorf("%s: %s", flagOf(v.Field), rule)
	}
	return text, nil
}

// flagOf names the part of the command line that a field comes from.
func flagOf(field string) string {
	field, _, _ = strings.Cut(field, "[")
	return cmp.Or(map[string]string{
		"metadata.name":           "the name",
		"metadata.namespace":      "--namespace",
		"spec.apiSecretRef.name":  "the name",
		"spec.server":             "--server",
		"spec.dns.magicDNSDomain": "--magic-dns-domain",
		"spec.trustedNamespaces":  "--trusted-namespaces",
	}[field], field)
}

// check finds the mistakes that need neither a cluster nor a server to show.
func (o Options) check() error {
	if _, err := headscale.APIKeyPrefix(o.APIKey); err != nil {
		return fmt.Errorf("the key is %w", err)
	}
	if len(o.ServerCA) > 0 {
		// A private key in the file must not end up in a ConfigMap.
		if _, err := pemfile.Bundle(o.ServerCA); err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
	}
	server, err := url.Parse(o.Server)
	if err == nil && o.MagicDNSDomain != "" && strings.HasSuffix("."+server.Hostname(), "."+o.MagicDNSDomain) {
		return fmt.Errorf("--magic-dns-domain: %s can't be Headscale's dns.base_domain, since its own name lies there",
			o.MagicDNSDomain)
	}
	return nil
}
