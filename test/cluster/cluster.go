//go:build e2e

package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/test/pki"
)

const (
	// Patience bounds every wait. It is for a very busy machine, and says nothing about speed.
	Patience = 3 * time.Minute

	pollInterval = 100 * time.Millisecond
	attemptLimit = 15 * time.Second
)

// Cluster is one test's view of the node. Its methods fail the test on an error.
type Cluster struct {
	// Client is the administrator's. It has no cache, and knows the built-in kinds, Gateway API and ours.
	Client client.WithWatch

	node *node

	mu         sync.Mutex
	namespaces []string
	dumped     bool
}

// For returns the cluster, and has its state printed if the test fails.
func For(t testing.TB) *Cluster {
	t.Helper()
	if current == nil {
		t.Fatal("there is no node: call cluster.Main in TestMain")
	}
	c := &Cluster{Client: current.client, node: current}
	c.cleanup(t, func(context.Context) error { return nil })
	return c
}

// cleanup calls undo when the test ends, but never before the evidence of a failure is printed.
func (c *Cluster) cleanup(t testing.TB, undo func(context.Context) error) {
	t.Cleanup(func() {
		c.dumpIfFailed(t)
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		if err := undo(ctx); err != nil {
			t.Errorf("cleaning up: %v", err)
			c.dumpIfFailed(t)
		}
	})
}

// Kubectl runs kubectl as the administrator and returns what it printed.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	printed, err := c.TryKubectl("", args...)
	check(t, err)
	return printed
}

// TryKubectl is [Cluster.Kubectl] with an input, for a call that may fail. The error has kubectl's words.
func (c *Cluster) TryKubectl(input string, args ...string) (string, error) {
	return c.node.kubectl(input, args...)
}

func (r run) kubectl(input string, args ...string) (string, error) {
	cmd := exec.Command("kubectl", append([]string{"--kubeconfig", r.path("kubeconfig")}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return output(cmd)
}

// Apply is kubectl apply, with the namespace for objects that name none.
func (c *Cluster) Apply(t testing.TB, namespace, manifests string) {
	t.Helper()
	_, err := c.TryKubectl(manifests, "apply", "--namespace", namespace, "--filename", "-")
	check(t, err)
}

// WaitReady is kubectl wait --for=condition=Ready, on an object such as "tailnetingress/shop".
func (c *Cluster) WaitReady(t testing.TB, namespace, object string) {
	t.Helper()
	c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout", Patience.String(), "--namespace", namespace, object)
}

// Namespace makes a namespace that enforces the restricted Pod Security level.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespace := restrictedNamespace(fmt.Sprintf("tenant-%d", c.node.serial.Add(1)))
	check(t, c.Client.Create(t.Context(), namespace))
	c.mu.Lock()
	c.namespaces = append(c.namespaces, namespace.Name)
	c.mu.Unlock()
	c.cleanup(t, func(ctx context.Context) error { return client.IgnoreNotFound(c.Client.Delete(ctx, namespace)) })
	Eventually(t, "the namespace's ServiceAccount", func(ctx context.Context) error {
		return c.Client.Get(ctx, client.ObjectKey{Namespace: namespace.Name, Name: "default"}, &corev1.ServiceAccount{})
	})
	return namespace.Name
}

func restrictedNamespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
}

// TLSSecret creates a Secret with the certificate, or replaces its content.
func (c *Cluster) TLSSecret(t testing.TB, namespace, name string, leaf pki.Leaf) {
	t.Helper()
	c.put(t, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: leaf.CertPEM, corev1.TLSPrivateKeyKey: leaf.KeyPEM},
	})
}

// ConfigMap creates a ConfigMap with one key, or replaces its content.
func (c *Cluster) ConfigMap(t testing.TB, namespace, name, key, value string) {
	t.Helper()
	c.put(t, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Data:       map[string]string{key: value},
	})
}

func (c *Cluster) put(t testing.TB, object client.Object) {
	t.Helper()
	err := c.Client.Create(t.Context(), object)
	if err != nil && client.IgnoreAlreadyExists(err) == nil {
		err = c.Client.Update(t.Context(), object)
	}
	check(t, err)
}

// Eventually calls try until it returns nil, and fails the test with its last error after [Patience].
func Eventually(t testing.TB, what string, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	if err := poll(ctx, try); err != nil {
		t.Fatalf("gave up waiting for %s: %v", what, err)
	}
}

func poll(ctx context.Context, try func(context.Context) error) error {
	for {
		// The last attempt runs to its end, so that the error is its own and not the deadline's.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptLimit)
		err := try(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pollInterval):
		}
	}
}

func output(cmd *exec.Cmd) (string, error) {
	var complaint strings.Builder
	cmd.Stderr = &complaint
	printed, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, &complaint)
	}
	return string(printed), err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
