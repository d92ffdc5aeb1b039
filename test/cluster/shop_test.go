//go:build e2e

package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// The names of the shop's objects, and of what its backend proves.
const (
	shopIngress  = "tailnetingress/shop"
	shopWorkload = "ingress-shop"
	shopState    = "ingress-shop-state"
	backendName  = "shop.internal"
)

// Parts of the shop's spec. The backend's ports are those of package echo.
const (
	ownCertificate = "tls: {secretName: shop-tls}"

	plainWeb = "{name: web, mode: http, port: 443, backend: {service: shop, port: 8080}}"
	timedWeb = "{name: web, mode: http, port: 443, backend: {service: shop, port: 8080}, timeouts: {request: 1m}}"
	tlsWeb   = "{name: web, mode: http, port: 443, timeouts: {request: 1m}, backend: {service: shop, port: 8443, " +
		"tls: {serverName: " + backendName + ", caConfigMapRef: {name: backend-ca, key: ca.crt}}}}"
	rawPort = "{name: raw, port: 5432, backend: {service: shop, port: 7000}}"
)

func exposes(list ...string) string { return "exposes: [" + strings.Join(list, ", ") + "]" }

// A shop is a tenant with a backend, certificates, and a member of staff who wants to reach it.
type shop struct {
	*cluster.Cluster
	tn        *cluster.Tailnet
	peer      *tailnet.Peer
	namespace string
	host      string
	backend   *cluster.Backend
	// ca has issued the ingress's certificate.
	ca *pki.CA
}

func newShop(t *testing.T, options cluster.TailnetOptions) *shop {
	t.Helper()
	c := cluster.For(t)
	return newShopOn(t, c, c.Tailnet(t, options))
}

func newShopOn(t *testing.T, c *cluster.Cluster, tn *cluster.Tailnet) *shop {
	t.Helper()
	s := &shop{
		Cluster:   c,
		tn:        tn,
		peer:      tn.Peer(t, cluster.Member),
		namespace: c.Namespace(t),
		ca:        pki.NewCA("ingresses"),
	}
	s.host = tn.Host(s.namespace, "shop")
	backends := pki.NewCA("backends")
	c.ConfigMap(t, s.namespace, "backend-ca", "ca.crt", string(backends.PEM()))
	c.TLSSecret(t, s.namespace, "shop-tls", s.ca.Issue(s.host, "shop."+cluster.Zone))
	s.backend = c.Backend(t, s.namespace, "shop", new(backends.Issue(backendName)))
	if tn.Applies {
		c.Kubectl(t, "wait", "--for=condition=PolicyApplied", "--timeout", cluster.Patience.String(),
			"tailnet/"+tn.Name)
	}
	return s
}

// openShop returns a shop whose ingress answers.
func openShop(t *testing.T, spec ...string) *shop {
	t.Helper()
	s := newShop(t, cluster.TailnetOptions{})
	s.apply(t, spec...)
	s.awaitAnswer(t)
	return s
}

// apply creates or changes the ingress. Each argument is one line of its spec.
func (s *shop) apply(t *testing.T, spec ...string) {
	t.Helper()
	s.Apply(t, s.namespace, fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: shop}
spec:
  tailnetRef: {name: %s}
  allowFrom: [group:staff]
  %s
`, s.tn.Name, strings.Join(spec, "\n  ")))
}

func (s *shop) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.namespace, Name: name}
}

func (s *shop) status(t *testing.T) v1alpha1.TailnetIngressStatus {
	t.Helper()
	var ingress v1alpha1.TailnetIngress
	check(t, s.Client.Get(t.Context(), s.key("shop"), &ingress))
	return ingress.Status
}

func (s *shop) address(t *testing.T) string {
	t.Helper()
	addresses := s.status(t).TailnetIPs
	if len(addresses) == 0 {
		t.Fatal("the ingress has no address")
	}
	return addresses[0]
}

func (s *shop) url() string { return "https://" + s.host + "/cart" }

func (s *shop) browser(t *testing.T) *http.Client {
	t.Helper()
	return cluster.HTTPClient(s.peer, s.address(t), s.ca.Pool())
}

// awaitAnswer waits for Ready, and then for a request to get through.
func (s *shop) awaitAnswer(t *testing.T) (seen echo.Record) {
	t.Helper()
	s.WaitReady(t, s.namespace, shopIngress)
	browser := impatientClient(s.peer, s.address(t), s.ca.Pool())
	cluster.Eventually(t, "an answer", func(ctx context.Context) (err error) {
		seen, err = fetch(ctx, browser, s.url())
		return err
	})
	return seen
}

// awaitReason waits for the ingress to be unready for that reason, and returns the message.
func (s *shop) awaitReason(t *testing.T, reason string) string {
	t.Helper()
	return awaitCondition(t, s.Cluster, s.namespace, shopIngress, v1alpha1.ConditionReady, reason)
}

func (s *shop) pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := s.Client.List(ctx, &pods, client.InNamespace(s.namespace), client.MatchingLabels{ownerLabel: "shop"})
	return pods.Items, err
}

// pod waits for the ingress to have a single Pod, which is not being deleted.
func (s *shop) pod(t *testing.T) (pod corev1.Pod) {
	t.Helper()
	cluster.Eventually(t, "the agent's Pod", func(ctx context.Context) error {
		pods, err := s.pods(ctx)
		if err != nil {
			return err
		}
		if len(pods) != 1 || pods[0].DeletionTimestamp != nil {
			return fmt.Errorf("there are %d Pods, or the only one is terminating", len(pods))
		}
		pod = pods[0]
		return nil
	})
	return pod
}

// wantSamePod fails if the agent has been replaced or restarted.
func wantSamePod(t *testing.T, before, after corev1.Pod) {
	t.Helper()
	restarts := after.Status.ContainerStatuses[0].RestartCount
	if after.UID != before.UID || after.DeletionTimestamp != nil || restarts != 0 {
		t.Errorf("the Pod was %s and is %s, with %d restarts and the deletion time %v",
			before.UID, after.UID, restarts, after.DeletionTimestamp)
	}
}

// unreachable returns an error if the peer can connect.
func (s *shop) unreachable(ctx context.Context, address string, port uint16) error {
	return s.unreachableFor(ctx, s.peer, address, port)
}

func (s *shop) unreachableFor(ctx context.Context, peer *tailnet.Peer, address string, port uint16) error {
	if conn, err := dialAsAnyClient(ctx, peer, netip.AddrPortFrom(netip.MustParseAddr(address), port)); err == nil {
		conn.Close()
		return fmt.Errorf("port %d takes connections", port)
	}
	return nil
}
