package kubeconfig_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/kubeconfig"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/test/pki"
)

const system = "tailnet-system"

// cluster has a ready ingress that uses the built-in CA.
type cluster struct {
	ingress v1alpha1.TailnetIngress
	tailnet v1alpha1.Tailnet
	secret  corev1.Secret
	options kubeconfig.Options
}

func newCluster() *cluster {
	c := &cluster{options: kubeconfig.Options{Namespace: system}}
	c.tailnet.Name = "corp"
	c.tailnet.Status.CA = &v1alpha1.CAStatus{Root: "the built-in root"}
	c.secret.ObjectMeta = metav1.ObjectMeta{Namespace: system, Name: "own"}
	c.ingress.ObjectMeta = metav1.ObjectMeta{Namespace: system, Name: plan.KubernetesAPIIngress}
	c.ingress.Spec.TailnetRef.Name = "corp"
	c.ingress.Spec.Exposes = []v1alpha1.Expose{{KubernetesAPI: true}}
	c.ingress.Status = v1alpha1.TailnetIngressStatus{
		DNSName: "api.example.com", Hosts: []string{"api.example.com", "k8s.example.com"},
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}},
	}
	return c
}

func (c *cluster) make(t *testing.T) (*clientv1.Config, []string, error) {
	scheme, err := kube.NewScheme()
	if err != nil {
		t.Fatal(err)
	}
	api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(&c.ingress, &c.tailnet, &c.secret).Build()
	return kubeconfig.Make(t.Context(), api, c.options)
}

func TestAKubeconfigHasTheRootsOfItsHostAndNoSecret(t *testing.T) {
	ca := pki.NewCA("private")
	leaf := ca.Issue("api.example.com")
	ownSecret := func(roots []byte) func(*cluster) {
		return func(c *cluster) {
			c.ingress.Spec.TLS = &v1alpha1.IngressTLS{SecretName: "own"}
			c.secret.Data = map[string][]byte{"tls.crt": leaf.CertPEM, "tls.key": leaf.KeyPEM, "ca.crt": roots}
		}
	}
	for name, tc := range map[string]struct {
		change func(*cluster)
		host   string
		roots  []byte
	}{
		"the built-in CA": {func(*cluster) {}, "api.example.com", []byte("the built-in root")},
		"another host": {
			func(c *cluster) { c.options.Host = "k8s.example.com" }, "k8s.example.com", []byte("the built-in root"),
		},
		"a public CA":  {ownSecret(nil), "api.example.com", nil},
		"a private CA": {ownSecret(slices.Concat(leaf.KeyPEM, ca.PEM())), "api.example.com", ca.PEM()},
	} {
		c := newCluster()
		tc.change(c)
		config, warnings, err := c.make(t)
		if err != nil || warnings != nil {
			t.Fatalf("%s: %v, %q", name, err, warnings)
		}
		want := clientv1.Cluster{Server: "https://" + tc.host, CertificateAuthorityData: tc.roots}
		if diff := cmp.Diff(want, config.Clusters[0].Cluster); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if diff := cmp.Diff(clientv1.AuthInfo{Token: "unused"}, config.AuthInfos[0].AuthInfo); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestThereIsNoKubeconfigForWhatIsNotTheAPI(t *testing.T) {
	for want, change := range map[string]func(*cluster){
		"is not published": func(c *cluster) { c.ingress.Namespace = "tenant" },
		"with kubernetesA": func(c *cluster) { c.ingress.Spec.Exposes[0].KubernetesAPI = false },
		"has not reported": func(c *cluster) { c.ingress.Status = v1alpha1.TailnetIngressStatus{} },
		"has no name \"x":  func(c *cluster) { c.options.Host = "x.example.com" },
		"has no root yet":  func(c *cluster) { c.tailnet.Status.CA = nil },
	} {
		c := newCluster()
		change(c)
		if _, _, err := c.make(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
