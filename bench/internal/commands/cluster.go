//go:build linux

package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/apiserver"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	manifestFile   = "manifests.yaml"
	kubeconfigFile = "kubeconfig"
	home           = "tailnet-system"
	perNamespace   = 20

	firstNamespace, firstName = "team-000", "app-0000"
	firstHost                 = firstName + "." + firstNamespace + ".ts.example.com"
)

const tailnetManifest = `
apiVersion: v1
kind: ConfigMap
metadata: {name: policy, namespace: ` + home + `}
data:
  policy: '{"groups": {"group:staff": ["demo@"]}, "grants": []}'
---
apiVersion: v1
kind: ConfigMap
metadata: {name: headscale, namespace: ` + home + `}
data: {ca.crt: %q}
---
apiVersion: tsunaro.io/v1alpha1
kind: Tailnet
metadata: {name: corp}
spec:
  server: %s
  caConfigMapRef: {name: headscale, key: ca.crt}
  apiSecretRef: {name: headscale}
  dns: {hostsConfigMap: hosts, ingressNameTemplate: "{name}.{namespace}.ts.example.com"}
  policy:
    baseConfigMap: policy
    mode: Apply
    tagOwners: [group:staff]
    routeApprovers: [group:staff]
    ingressSourceAllowlist: ["group:*"]
`

const ingressManifest = `---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: %s, namespace: %s}
spec:
  tailnetRef: {name: corp}
  allowFrom: [group:staff]
  exposes:
    - {name: web, mode: http, port: 443, backend: {service: %[1]s, port: 8080}}
`

func names(n int) (name, namespace string) {
	return fmt.Sprintf("app-%04d", n), fmt.Sprintf("team-%03d", n/perNamespace)
}

func manifests(server string, ca []byte, ingresses int) string {
	var text strings.Builder
	fmt.Fprintf(&text, tailnetManifest, ca, server)
	for n := range ingresses {
		name, namespace := names(n)
		fmt.Fprintf(&text, ingressManifest, name, namespace)
	}
	return text.String()
}

// cluster is an API server whose first ingress the controller has worked on. The others are copies
// of that one, with its status, since the controller would take minutes for them.
type cluster struct {
	client client.Client
	ctx    context.Context
	first  v1alpha1.TailnetIngress
	size   int
}

func startCluster(b *harness.Bench) *cluster {
	log.SetLogger(logr.Discard())
	server := harness.Must(apiserver.Start(apiserver.Options{}))
	b.TB.Cleanup(func() { _ = server.Stop() }) // The figures stand, however it ends.
	b.WriteFile(kubeconfigFile, server.Kubeconfig())
	c := &cluster{client: server.Client(), ctx: b.TB.Context(), size: 1}
	net := tailnet.New(b.TB, tailnet.Options{})
	harness.Must(net.CreateUser(c.ctx, "demo@"))

	access := metav1.ObjectMeta{Namespace: home, Name: "headscale"}
	objects := []client.Object{
		newNamespace(home), newNamespace(firstNamespace),
		&corev1.Secret{ObjectMeta: access, StringData: map[string]string{"apiKey": net.APIKey}},
	}
	for document := range strings.SplitSeq(manifests(net.URL, net.CAPEM, 1), "\n---\n") {
		object := new(unstructured.Unstructured)
		harness.Check(yaml.Unmarshal([]byte(document), object))
		objects = append(objects, object)
	}
	for _, object := range objects {
		harness.Check(c.client.Create(c.ctx, object))
	}
	c.reconcileFirst(b)
	return c
}

func newNamespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// reconcileFirst runs the controller until it has written all that the commands read.
func (c *cluster) reconcileFirst(b *harness.Bench) {
	env := []string{"KUBECONFIG=" + kubeconfigFile}
	controller := b.Start(harness.Command{Program: "controller", Env: env, Args: []string{
		"--agent-image=agent", "--leader-elect=false", "--health-address=", "--metrics-address=", "--poll-interval=1s",
	}})
	defer controller.Stop()
	harness.Check(controller.Await(c.ctx, func(ctx context.Context) error {
		ask := harness.Command{Program: "controller", Args: []string{"who-can", firstHost}, Env: env}
		out, err := b.Output(ctx, ask)
		if err == nil && !strings.Contains(out, "demo@") {
			return fmt.Errorf("who-can says: %s", out)
		}
		return err
	}))
	harness.Check(c.client.Get(c.ctx, client.ObjectKey{Namespace: firstNamespace, Name: firstName}, &c.first))
}

func (c *cluster) grow(size int) {
	template := string(harness.Must(json.Marshal(v1alpha1.TailnetIngress{Spec: c.first.Spec, Status: c.first.Status})))
	group, ctx := errgroup.WithContext(c.ctx)
	group.SetLimit(16)
	for ; c.size < size; c.size++ {
		name, namespace := names(c.size)
		if c.size%perNamespace == 0 {
			harness.Check(c.client.Create(c.ctx, newNamespace(namespace)))
		}
		ingress := new(v1alpha1.TailnetIngress)
		text := strings.NewReplacer(firstName, name, firstNamespace, namespace).Replace(template)
		harness.Check(json.Unmarshal([]byte(text), ingress))
		ingress.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: name}
		group.Go(func() error {
			status := ingress.Status
			if err := c.client.Create(ctx, ingress); err != nil {
				return err
			}
			ingress.Status = status
			return c.client.Status().Update(ctx, ingress)
		})
	}
	harness.Check(group.Wait())
}
