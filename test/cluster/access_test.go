//go:build e2e

package cluster_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
)

func TestAConnectionEndsWithItsGrant(t *testing.T) {
	t.Parallel()
	s := newShop(t, cluster.TailnetOptions{})
	hangUps := s.database(t)
	s.apply(t, exposes("{name: db, port: 5432, backend: {service: database, port: 5432}}"))
	s.WaitReady(t, s.namespace, shopIngress)
	name, address := s.tn.Name+"-oncall", net.JoinHostPort(s.address(t), "5432")
	s.Apply(t, "default", fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata: {name: %s}
spec: {tailnetRef: {name: %s}, sources: [%q], target: {tag: %q}, ports: [5432]}
`, name, s.tn.Name, cluster.Outsider, s.status(t).Tag))
	s.WaitReady(t, "default", "tailnetgrant/"+name)
	member := awaitEcho(t, s.peer, "tcp", address)
	guest := awaitEcho(t, s.tn.Peer(t, cluster.Outsider), "tcp", address)
	_, err := io.WriteString(guest, "guest")
	check(t, err)

	expiry := time.Now().Add(4 * time.Second).Truncate(time.Second)
	s.Kubectl(t, "patch", "tailnetgrant", name, "--type", "merge", "-p",
		fmt.Sprintf(`{"spec":{"expiresAt":%q}}`, expiry.UTC().Format(time.RFC3339)))
	select {
	case ended := <-hangUps:
		if ended.Before(expiry) {
			t.Errorf("the connection ended %s before the grant", expiry.Sub(ended))
		}
		measured(t, "expiry of a grant to the end of its connection", ended.Sub(expiry))
	case <-time.After(cluster.Patience):
		t.Fatal("the database still has the guest's connection")
	}
	awaitCondition(t, s.Cluster, "default", "tailnetgrant/"+name, v1alpha1.ConditionReady, v1alpha1.ReasonExpired)
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	check(t, roundTrip(ctx, member))
}

// database puts an echo server on the node behind the Service of that name. It
// tells when a connection ends on which "guest" was said.
func (s *shop) database(t *testing.T) <-chan time.Time {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(cluster.NodeAddress, "0"))
	check(t, err)
	hangUps := make(chan time.Time, 1)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				var said strings.Builder
				_, _ = io.Copy(io.MultiWriter(&said, conn), conn)
				if strings.Contains(said.String(), "guest") {
					hangUps <- time.Now()
				}
			})
		}
	})
	s.Apply(t, s.namespace, fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: database}
spec: {ports: [{name: db, port: 5432}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: database, labels: {kubernetes.io/service-name: database}}
addressType: IPv4
ports: [{name: db, port: %d}]
endpoints: [{addresses: [%s]}]
`, listener.Addr().(*net.TCPAddr).Port, cluster.NodeAddress))
	return hangUps
}

func TestTwoHostsOfOneNodeHaveTheirOwnAccess(t *testing.T) {
	t.Parallel()
	s := newShop(t, cluster.TailnetOptions{})
	admin := s.tn.Host(s.namespace, "admin")
	s.TLSSecret(t, s.namespace, "shop-tls", s.ca.Issue(s.host, admin))
	spec := func(admins string) string {
		return exposes(plainWeb,
			"{name: admin, mode: http, port: 443, dnsLabel: admin, allowFrom: ["+admins+
				"], identityHeaders: true, backend: {service: shop, port: 8080}}",
			"{name: datagrams, port: 443, protocol: UDP, backend: {service: shop, port: 7000}}")
	}
	s.apply(t, ownCertificate, spec("group:admins"))
	s.awaitAnswer(t)
	pod := s.pod(t)
	awaitEcho(t, s.peer, "udp", net.JoinHostPort(s.address(t), "443"))
	response, err := s.browser(t).Get("https://" + admin)
	check(t, err)
	response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("someone outside the host's allowFrom got %s", response.Status)
	}

	s.apply(t, ownCertificate, spec("group:staff"))
	cluster.Eventually(t, "the host to admit staff, by name", func(ctx context.Context) error {
		seen, err := fetch(ctx, s.browser(t), "https://"+admin)
		if login := seen.Header.Get("Tailscale-User-Login"); err == nil && !strings.HasPrefix(login, "member") {
			return fmt.Errorf("the backend was told of %q", login)
		}
		return err
	})
	wantSamePod(t, pod, s.pod(t))
}
