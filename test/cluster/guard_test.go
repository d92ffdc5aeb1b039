//go:build e2e

package cluster_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// widePolicy lets every user's device reach everything.
var widePolicy = strings.Replace(cluster.BasePolicy, `"grants": []`,
	`"grants": [{"src": ["autogroup:member"], "dst": ["*"], "ip": ["*"]}]`, 1)

// awaitStatus waits until the peer's request for the shop is answered with that status.
func (s *shop) awaitStatus(t *testing.T, peer *tailnet.Peer, want int) {
	t.Helper()
	browser := cluster.HTTPClient(peer, s.address(t), s.ca.Pool())
	cluster.Eventually(t, "the status "+http.StatusText(want), func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url(), nil)
		check(t, err)
		response, err := browser.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != want {
			return fmt.Errorf("it is %s", response.Status)
		}
		return nil
	})
}

func TestAllowFromKeepsAnOutsiderOutInEveryPolicyMode(t *testing.T) {
	t.Parallel()
	allowAll := tailnet.Options{Policy: `{"groups": {"group:staff": ["member@"]}}`}
	for name, options := range map[string]cluster.TailnetOptions{
		"no policy": {Headscale: allowAll, Edit: func(spec *v1alpha1.TailnetSpec) {
			spec.Policy = v1alpha1.Policy{}
			spec.TrustedNamespaces = []string{"*"}
		}},
		"DryRun": {Headscale: allowAll, Edit: func(spec *v1alpha1.TailnetSpec) {
			spec.Policy.Mode = v1alpha1.PolicyModeDryRun
			spec.TrustedNamespaces = []string{"*"}
		}},
		"Apply under a wildcard": {BasePolicy: widePolicy},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, options)
			outsider := s.tn.Peer(t, cluster.Outsider)
			s.apply(t, ownCertificate, exposes(plainWeb, rawPort))
			s.awaitAnswer(t)
			raw := net.JoinHostPort(s.address(t), "5432")
			awaitEcho(t, s.peer, "tcp", raw)

			// The 403 shows that the policy lets the outsider through to the agent.
			s.awaitStatus(t, outsider, http.StatusForbidden)
			check(t, s.unreachableFor(t.Context(), outsider, s.address(t), 5432))

			expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
			s.Apply(t, "default", fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata: {name: %[1]s-visit}
spec: {tailnetRef: {name: %[1]s}, sources: [%[2]q], target: {tag: %[3]q}, ports: [5432], expiresAt: %[4]q}
`, s.tn.Name, cluster.Outsider, s.status(t).Tag, expiry))
			held := awaitEcho(t, outsider, "tcp", raw)
			s.awaitStatus(t, outsider, http.StatusForbidden)

			s.Kubectl(t, "delete", "tailnetgrant", s.tn.Name+"-visit")
			cluster.Eventually(t, "the outsider's connection to end", func(ctx context.Context) error {
				if roundTrip(ctx, held) == nil {
					return fmt.Errorf("it still echoes")
				}
				return nil
			})
		})
	}
}
