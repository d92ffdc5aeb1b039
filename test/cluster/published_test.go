//go:build e2e

package cluster_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestPodsReachAnIngressByItsPublishedNames(t *testing.T) {
	t.Parallel()
	g := applyRouter(t, "Delete", cluster.TailnetOptions{Edit: func(spec *v1alpha1.TailnetSpec) {
		spec.DNS.MagicDNSDomain = tailnet.BaseDomain
	}})
	g.Kubectl(t, "patch", g.object, "--type=merge", "-p", `{"spec":{"dns":{"aliasZones":["`+tailnet.BaseDomain+`"]}}}`)
	s := newShopOn(t, g.Cluster, g.tn)
	inMagicDNS := "ingress-" + s.namespace + "-shop." + tailnet.BaseDomain
	g.TLSSecret(t, s.namespace, "shop-tls", s.ca.Issue(s.host, inMagicDNS))
	// The egress comes first, and must not keep the ingress from its names.
	egress := g.tn.Name + "-shop"
	g.Apply(t, cluster.ControllerNamespace, fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: %[1]s}
spec:
  tailnetRef: {name: %[2]s}
  consumerNamespaces: ["*"]
  targets:
    - {name: %[1]s-zone, address: %[3]s, port: 443, aliases: [%[3]s]}
    - {name: %[1]s-magic, address: %[4]s, port: 443, aliases: [%[4]s]}
`, egress, g.tn.Name, s.host, inMagicDNS))
	s.apply(t, ownCertificate, exposes(plainWeb))
	s.WaitReady(t, s.namespace, shopIngress)
	g.WaitReady(t, cluster.ControllerNamespace, "tailnetegress/"+egress)

	dnsService := net.JoinHostPort(g.clusterIP(t, g.name+"-dns"), "53")
	s.awaitPageInCluster(t, s.host, dnsService, g.clusterIP(t, egress+"-zone"))
	s.awaitPageInCluster(t, inMagicDNS, dnsService, g.clusterIP(t, egress+"-magic"))
	onTailnet := s.address(t)
	cluster.Eventually(t, "the ingress's address, for a peer", func(ctx context.Context) error {
		address, err := resolve(ctx, s.peer, s.host)
		if err == nil && address != onTailnet {
			t.Errorf("a peer is told %s, want %s", address, onTailnet)
		}
		return err
	})
}

// awaitPageInCluster waits until a Pod finds the host at an address, where the shop answers under that name.
func (s *shop) awaitPageInCluster(t *testing.T, host, dnsService, address string) {
	t.Helper()
	cluster.Eventually(t, "the address of "+host+", for a Pod", func(ctx context.Context) error {
		addresses, err := s.backend.Resolve(ctx, host+".", dnsService)
		if err == nil && !slices.Equal(addresses, []string{address}) {
			return fmt.Errorf("it is at %q, want %s", addresses, address)
		}
		return err
	})
	inCluster := &http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: s.ca.Pool()},
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address, "443"))
		},
	}}
	cluster.Eventually(t, "the page of "+host, func(ctx context.Context) error {
		_, err := fetch(ctx, inCluster, "https://"+host+"/cart")
		return err
	})
}
