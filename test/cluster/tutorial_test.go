//go:build e2e

package cluster_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/manual"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// TestTheTutorial runs the commands of docs/start/tutorial.md, with this node's Headscale and image in them.
func TestTheTutorial(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	folder := t.TempDir()
	c.Install(t)
	headscale := tailnet.New(t, tailnet.Options{
		Addr: netip.MustParseAddr(cluster.NodeAddress), SplitDNS: map[string][]string{"ts.example.com": {dnsAddress}},
	})
	laptop, err := headscale.Join(t.Context(), tailnet.PeerOptions{Hostname: "laptop", User: "alice@"})
	check(t, err)
	c.ConfigMap(t, cluster.ControllerNamespace, "tutorial-ca", "ca.crt", string(headscale.CAPEM))
	page, err := manual.Read("../../docs/start/tutorial.md")
	check(t, err)
	here := strings.NewReplacer(
		"headscale apikeys create --expiration 24h", "echo "+headscale.APIKey,
		"https://headscale.example.com", headscale.URL+"\n  caConfigMapRef: {name: tutorial-ca, key: ca.crt}",
		"traefik/whoami", "$BACKEND_IMAGE", "--target-port=80", fmt.Sprint("--target-port=", echo.HTTPPort),
	)
	follow := func(steps string) (printed string) {
		for _, block := range page.Blocks {
			if block.Language == "sh" && strings.Contains(steps, block.Section[:1]) {
				printed = c.Shell(t, folder, here.Replace(block.Text))
			}
		}
		return printed
	}

	if said := follow("2345"); !strings.HasSuffix(said, "Nothing is broken.\n") {
		t.Errorf("kubectl tailmoor says:\n%s", said)
	}
	ca, err := os.ReadFile(filepath.Join(folder, "ca.crt"))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	cluster.Eventually(t, "an answer by name", func(ctx context.Context) error {
		address, err := resolve(ctx, laptop, "hello.demo.ts.example.com")
		if err == nil {
			_, err = fetch(ctx, impatientClient(laptop, address, roots), "https://hello.demo.ts.example.com/")
		}
		return err
	})

	c.Kubectl(t, "-n", "demo", "patch", "tailnetingress/hello", "--type=json", "-p",
		`[{"op": "replace", "path": "/spec/exposes/0/backend/service", "value": "hullo"}]`)
	cluster.Eventually(t, "the doctor to find the typing error", func(context.Context) error {
		said := c.Shell(t, folder, `kubectl tailmoor --tailnet corp || echo "status $?"`)
		if !strings.Contains(said, "There is no Service demo/hullo") || !strings.HasSuffix(said, "status 1\n") {
			return fmt.Errorf("it says:\n%s", said)
		}
		return nil
	})

	follow("7")
	if nodes, err := headscale.Client.Nodes(t.Context()); err != nil || len(nodes) != 1 {
		t.Errorf("want the laptop alone in Headscale, got %+v, %v", nodes, err)
	}
}
