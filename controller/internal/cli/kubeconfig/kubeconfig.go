package kubeconfig

import (
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clientv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// placeholder keeps kubectl from asking for a password. The agent drops it.
const placeholder = "unused"

// Options say which kubeconfig [Make] makes.
type Options struct {
	// Namespace is the controller's. No other is looked at, since a tenant could give their own ingress that name.
	Namespace string
	// Host is one of the ingress's names, or empty for its main one.
	Host string
	// Name is that of the cluster, the user and the context, or empty for the host.
	Name string
}

// Make returns the kubeconfig, and what may keep it from working.
func Make(ctx context.Context, cluster client.Reader, o Options) (_ *clientv1.Config, warnings []string, _ error) {
	ingress, err := readIngress(ctx, cluster, o.Namespace)
	if err != nil {
		return nil, nil, err
	}
	unready := whyUnready(ingress)
	host := cmp.Or(o.Host, ingress.Status.DNSName)
	switch {
	case ingress.Status.DNSName == "":
		return nil, nil, fmt.Errorf("the ingress %s has no name yet: %s", ingress.Name, unready)
	case host != ingress.Status.DNSName && !slices.Contains(ingress.Status.Hosts, host):
		return nil, nil, fmt.Errorf("the ingress %s has no name %q, only %q", ingress.Name, host, ingress.Status.Hosts)
	case unready != "":
		warnings = append(warnings, "the ingress is not ready: "+unready)
	}
	roots, err := readRoots(ctx, cluster, ingress)
	if apierrors.IsForbidden(err) {
		warnings = append(warnings, "the kubeconfig trusts the system's roots, since it is not known whether the "+
			"certificate has a private CA: "+err.Error())
	} else if err != nil {
		return nil, nil, err
	}
	name := cmp.Or(o.Name, host)
	server := clientv1.Cluster{Server: "https://" + host, CertificateAuthorityData: roots}
	return &clientv1.Config{
		APIVersion:     "v1",
		Kind:           "Config",
		CurrentContext: name,
		Clusters:       []clientv1.NamedCluster{{Name: name, Cluster: server}},
		AuthInfos:      []clientv1.NamedAuthInfo{{Name: name, AuthInfo: clientv1.AuthInfo{Token: placeholder}}},
		Contexts:       []clientv1.NamedContext{{Name: name, Context: clientv1.Context{Cluster: name, AuthInfo: name}}},
	}, warnings, nil
}

func readIngress(ctx context.Context, cluster client.Reader, namespace string) (*v1alpha1.TailnetIngress, error) {
	ingress := &v1alpha1.TailnetIngress{}
	err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: plan.KubernetesAPIIngress}, ingress)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if !plan.ServesKubernetesAPI(ingress) {
		return nil, fmt.Errorf("the Kubernetes API is not published: the namespace %s has no TailnetIngress %s with "+
			"kubernetesAPI; set the chart's kubernetesAPI.enabled, or name the controller's namespace with -n",
			namespace, plan.KubernetesAPIIngress)
	}
	return ingress, nil
}

func whyUnready(ingress *v1alpha1.TailnetIngress) string {
	switch ready := meta.FindStatusCondition(ingress.Status.Conditions, v1alpha1.ConditionReady); {
	case ready == nil:
		return "the controller has not reported on it"
	case meta.IsStatusConditionTrue(ingress.Status.Conditions, v1alpha1.ConditionReady):
		return ""
	default:
		return ready.Message
	}
}

// readRoots returns those that verify the ingress's certificate, or nothing for the system's.
func readRoots(ctx context.Context, cluster client.Reader, ingress *v1alpha1.TailnetIngress) ([]byte, error) {
	tailnet := &v1alpha1.Tailnet{}
	if err := cluster.Get(ctx, client.ObjectKey{Name: ingress.Spec.TailnetRef.Name}, tailnet); err != nil {
		return nil, err
	}
	name := plan.CertificateSecret(ingress, tailnet)
	if name == "" && tailnet.Status.CA == nil {
		return nil, fmt.Errorf("the built-in CA of the Tailnet %s has no root yet", tailnet.Name)
	} else if name == "" {
		return []byte(tailnet.Status.CA.Root), nil
	}
	secret := &corev1.Secret{}
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: ingress.Namespace, Name: name}, secret); err != nil {
		return nil, err
	}
	return certificatesIn(secret.Data["ca.crt"]), nil
}

// certificatesIn leaves out all else, such as a key that was put in the same file.
func certificatesIn(text []byte) (certificates []byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return certificates
}
