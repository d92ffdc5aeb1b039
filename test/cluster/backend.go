//go:build e2e

package cluster

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/pki"
)

const backendManifests = `
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {backend: %[1]s}}
spec:
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: backend
      image: %[2]s
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      readinessProbe: {tcpSocket: {port: %[6]d}, periodSeconds: 1, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec:
  selector: {backend: %[1]s}
  ports:
    - {name: http, port: %[3]d}
    - {name: https, port: %[4]d}
    - {name: tcp, port: %[5]d}
    - {name: udp, port: %[5]d, protocol: UDP}
    - {name: control, port: %[6]d}
`

// Backend is a Pod with the servers of package echo, behind a Service of the same name and ports.
type Backend struct {
	*echo.Client
	ClusterIP, PodIP string
}

// Backend starts a restricted Pod, and returns once its Service answers. Without a certificate,
// handshakes at its HTTPS port fail; [echo.Client.SetCertificate] gives it another at any time.
func (c *Cluster) Backend(t testing.TB, namespace, name string, certificate *pki.Leaf) *Backend {
	t.Helper()
	c.Apply(t, namespace, fmt.Sprintf(backendManifests, name, backendImage, echo.HTTPPort, echo.HTTPSPort, echo.RawPort,
		echo.ControlPort))
	c.WaitReady(t, namespace, "pod/"+name)
	var pod corev1.Pod
	var service corev1.Service
	key := client.ObjectKey{Namespace: namespace, Name: name}
	check(t, c.Client.Get(t.Context(), key, &pod))
	check(t, c.Client.Get(t.Context(), key, &service))
	backend := &Backend{
		Client:    echo.NewClient(pod.Status.PodIP),
		ClusterIP: service.Spec.ClusterIP,
		PodIP:     pod.Status.PodIP,
	}
	if certificate != nil {
		check(t, backend.SetCertificate(t.Context(), certificate.CertPEM, certificate.KeyPEM))
	}
	Eventually(t, "the Service "+key.String(), func(ctx context.Context) error {
		// A packet that gets ahead of kube-proxy's rule is lost, so an attempt is short.
		dialer := net.Dialer{Timeout: 5 * pollInterval}
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(backend.ClusterIP, strconv.Itoa(echo.ControlPort)))
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return backend
}

const deploymentManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {backend: %[1]s}}
  template:
    metadata: {labels: {backend: %[1]s}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: backend
          image: %[3]s
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          ports: [{name: web, containerPort: %[4]d}]
          lifecycle: {preStop: {sleep: {seconds: 3}}}
          readinessProbe:
            {httpGet: {port: %[5]d, path: %[6]s}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 1}
`

// Deployment starts Pods that have the label backend=NAME and call [echo.HTTPPort] "web". It makes no Service.
// A Pod goes on for 3 seconds after its deletion.
func (c *Cluster) Deployment(t testing.TB, namespace, name string, replicas int) {
	t.Helper()
	c.Apply(t, namespace,
		fmt.Sprintf(deploymentManifest, name, replicas, backendImage, echo.HTTPPort, echo.ControlPort, echo.ReadyPath))
	c.Kubectl(t, "-n", namespace, "rollout", "status", "--timeout", Patience.String(), "deployment/"+name)
}
