//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestAnIngressAnswersAPeerUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	s := newShop(t, cluster.TailnetOptions{})
	outsider := s.tn.Peer(t, cluster.Outsider)

	applied := time.Now()
	s.apply(t, ownCertificate, exposes(plainWeb, rawPort))
	seen := s.awaitAnswer(t)
	measured(t, "from apply to the first answer", time.Since(applied))
	if seen.Server != "shop" || seen.Host != s.host || seen.Target != "/cart" ||
		seen.Header.Get("X-Forwarded-For") != s.peer.IPv4.String() {
		t.Errorf("the backend saw %+v", seen)
	}
	check(t, awaitEcho(t, s.peer, "tcp", net.JoinHostPort(s.address(t), "5432")).Close())
	wantNoAnswer(t, "a user outside allowFrom", impatientClient(outsider, s.address(t), s.ca.Pool()), s.url())

	status := s.status(t)
	hosts := func() string {
		return s.Kubectl(t, "-n", cluster.ControllerNamespace, "get", "configmap", s.tn.Name+"-hosts", "-o",
			"jsonpath={.data.hosts}")
	}
	cluster.Eventually(t, "the name in the hosts file", func(context.Context) error {
		if text := hosts(); !strings.Contains(text, s.host) || !strings.Contains(text, status.TailnetIPs[0]) {
			return fmt.Errorf("it is %q", text)
		}
		return nil
	})
	if nodes := nodesTagged(t, s.tn, status.Tag); len(nodes) != 1 || nodes[0].ID != status.NodeID {
		t.Fatalf("the status names the node %s, and Headscale has %+v", status.NodeID, nodes)
	}

	s.Kubectl(t, "-n", s.namespace, "delete", shopIngress, "--timeout", cluster.Patience.String())
	wantTagGivenUp(t, s.tn, status.Tag)
	awaitNothingNamed(t, s.Cluster, s.namespace, shopWorkload)
	awaitNothingNamed(t, s.Cluster, cluster.ControllerNamespace, s.namespace+"-"+shopWorkload)
	awaitPolicyWithout(t, s.tn, status.Tag)
	cluster.Eventually(t, "the name to leave the hosts file", func(context.Context) error {
		if text := hosts(); strings.Contains(text, s.host) {
			return fmt.Errorf("it is %q", text)
		}
		return nil
	})
	s.Kubectl(t, "-n", s.namespace, "get", "secret/shop-tls", "service/shop")
	if _, err := s.tn.Client.Node(t.Context(), s.peer.ID); err != nil {
		t.Errorf("the peer's node: %v", err)
	}
}

func TestANewCertificateAndCAAreUsedByTheSamePod(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(tlsWeb))
	before := s.pod(t)
	// The kubelet's own sync might happen to fall into one of these waits, but not into both.
	inUse := func(what string, change func(), try func(context.Context) error) {
		t.Helper()
		changed := time.Now()
		change()
		cluster.Eventually(t, what, try)
		took := time.Since(changed)
		measured(t, "until "+what+" is in use", took)
		if took > nudgeLimit {
			t.Errorf("%s took over %s: the kubelet was not nudged", what, nudgeLimit)
		}
	}

	s.ca = pki.NewCA("new ingresses")
	browser := s.browser(t)
	inUse("a new certificate", func() { s.TLSSecret(t, s.namespace, "shop-tls", s.ca.Issue(s.host)) },
		func(ctx context.Context) error {
			_, err := fetch(ctx, browser, s.url())
			return err
		})

	backends := pki.NewCA("new backends")
	inUse("a new backend CA", func() { s.ConfigMap(t, s.namespace, "backend-ca", "ca.crt", string(backends.PEM())) },
		func(ctx context.Context) error {
			if _, err := fetch(ctx, browser, s.url()); err == nil || !strings.Contains(err.Error(), "502 Bad Gateway") {
				return errors.Join(errors.New("the backend's old certificate is not refused"), err)
			}
			return nil
		})
	leaf := backends.Issue(backendName)
	check(t, s.backend.SetCertificate(t.Context(), leaf.CertPEM, leaf.KeyPEM))
	if seen, err := fetch(t.Context(), browser, s.url()); err != nil || seen.Protocol != "https" {
		t.Errorf("with a certificate from the new CA, the backend saw %+v, %v", seen, err)
	}
	wantSamePod(t, before, s.pod(t))
}

func TestAnImageTooOldForTheEnvelopeServesNothing(t *testing.T) {
	t.Parallel()
	old := cluster.For(t).OldAgentImage(t, envelope.AccessVersion-1)
	s := openShop(t, ownCertificate, exposes(timedWeb, rawPort))
	address := s.address(t)

	aliased := exposes(strings.Replace(timedWeb, "mode: http", "mode: http, alias: true", 1), rawPort)
	s.apply(t, "image: "+old, ownCertificate, aliased)
	message := s.awaitReason(t, v1alpha1.ReasonEnvelopeRejected)
	if !strings.Contains(message, old) || !strings.Contains(message, "spec.image") {
		t.Errorf("the message does not name the override: %s", message)
	}
	// The old agent would understand both exposes, but for their callers.
	throughout(t, 5*time.Second, "under a rejected envelope", func(ctx context.Context) error {
		return errors.Join(s.unreachable(ctx, address, 443), s.unreachable(ctx, address, 5432))
	})

	s.apply(t, ownCertificate, aliased)
	s.awaitAnswer(t)
	if _, err := fetch(t.Context(), s.browser(t), "https://shop."+cluster.Zone); err != nil {
		t.Errorf("without the override, the alias gives %v", err)
	}
}

// It is not parallel, because it takes the controller away.
func TestTrafficFlowsWhileTheControllerIsDown(t *testing.T) {
	s := openShop(t, ownCertificate, exposes(plainWeb, rawPort))
	before := s.pod(t)
	browser := s.browser(t)
	held := awaitEcho(t, s.peer, "tcp", net.JoinHostPort(s.address(t), "5432"))
	flows := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
		defer cancel()
		_, err := fetch(ctx, browser, s.url())
		return errors.Join(err, roundTrip(ctx, held))
	}

	s.ScaleController(t, 0)
	throughout(t, 5*time.Second, "without the controller", flows)

	s.ScaleController(t, 2)
	// A change that restarts nothing shows that the new leader has been through the ingress.
	s.Kubectl(t, "-n", s.namespace, "patch", shopIngress, "--type=merge", "-p",
		`{"spec":{"allowFrom":["group:staff","group:admins"]}}`)
	s.WaitReady(t, s.namespace, shopIngress)
	check(t, flows(t.Context()))
	wantSamePod(t, before, s.pod(t))
}
