//go:build e2e

package cluster

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// bridgeAddress is where Pods see the tests' own connections to a Service come from.
const bridgeAddress = "10.244.0.1"

const oneShotManifest = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s}
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  initContainers:
    - name: first
      image: %[2]s
      command: [/backend, read, "%[3]s"]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  containers:
    - name: pause
      image: %[2]s
      command: [/backend, pause]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`

// FirstConnection starts a Pod whose init container connects to ip:port at once, and only once.
// It returns what that has read, or its error.
func (c *Cluster) FirstConnection(t testing.TB, namespace, name, address string) string {
	t.Helper()
	c.Apply(t, namespace, fmt.Sprintf(oneShotManifest, name, backendImage, address))
	Eventually(t, "the init container of "+name+" to end", func(ctx context.Context) error {
		var pod corev1.Pod
		if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod); err != nil {
			return err
		}
		if states := pod.Status.InitContainerStatuses; len(states) == 0 || states[0].State.Terminated == nil {
			return fmt.Errorf("its state is %+v", states)
		}
		return nil
	})
	return c.Kubectl(t, "-n", namespace, "logs", name, "-c", "first")
}

// OwnNamespace returns a new namespace in which the test's process counts as a Pod, so that it can
// be an egress's consumer. That Pod is never run, and only has the process's address.
func (c *Cluster) OwnNamespace(t testing.TB) string {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace(t), Name: "test-process"},
		Spec: corev1.PodSpec{
			SchedulerName:                "nobody",
			AutomountServiceAccountToken: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{Name: "none", Image: backendImage, SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			}}},
		},
	}
	check(t, c.Client.Create(t.Context(), pod))
	unplaced := client.MergeFrom(pod.DeepCopy())
	pod.Status.PodIP = bridgeAddress
	pod.Status.PodIPs = []corev1.PodIP{{IP: bridgeAddress}}
	check(t, c.Client.Status().Patch(t.Context(), pod, unplaced))
	return pod.Namespace
}
