//go:build e2e

package cluster_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/pki"
)

// A rotor replaces the certificate and the backend CA of a shop.
type rotor struct {
	*shop
	// roots has the shop's first CA and all issuers, each of which is used once.
	roots   *x509.CertPool
	issuers []*pki.CA
	// bundle holds the backend's CAs, oldest first, and next is the last of them.
	bundle []string
	next   *pki.CA
}

func newRotor(t *testing.T, s *shop, rounds int) *rotor {
	t.Helper()
	var first corev1.ConfigMap
	check(t, s.Client.Get(t.Context(), s.key("backend-ca"), &first))
	r := &rotor{shop: s, roots: s.ca.Pool(), bundle: []string{first.Data["ca.crt"]}}
	for i := range rounds {
		r.issuers = append(r.issuers, pki.NewCA(fmt.Sprint("ingresses ", i)))
		r.roots.AppendCertsFromPEM(r.issuers[i].PEM())
	}
	return r
}

// rotate waits in each round for the new files to be in use. As an admin would have it, a backend CA
// is trusted for a round before the backend moves to it, and until it has moved on.
func (r *rotor) rotate(rounds int) fault {
	return func(t *testing.T, _ *rand.Rand) {
		pod := r.pod(t)
		address := r.address(t)
		for range rounds {
			issuer, added := r.issuers[0], pki.NewCA(fmt.Sprint("backends ", len(r.issuers)))
			r.issuers = r.issuers[1:]
			r.bundle = append(r.bundle[max(0, len(r.bundle)-2):], string(added.PEM()))
			bundle := strings.Join(r.bundle, "")
			r.TLSSecret(t, r.namespace, "shop-tls", issuer.Issue(r.host))
			r.ConfigMap(t, r.namespace, "backend-ca", "ca.crt", bundle)

			browser := cluster.HTTPClient(r.peer, address, issuer.Pool())
			cluster.Eventually(t, "the new certificate and CA bundle", func(ctx context.Context) error {
				says, err := agentStatus(ctx, pod)
				if !slices.ContainsFunc(says.Backends, func(backend envelope.BackendStatus) bool {
					return backend.CABundle != nil && backend.CABundle.Digest == envelope.Digest([]byte(bundle))
				}) {
					return errors.Join(errors.New("the agent has another bundle"), err)
				}
				_, err = fetch(ctx, browser, r.url())
				return err
			})
			if r.next != nil {
				leaf := r.next.Issue(backendName)
				check(t, r.backend.SetCertificate(t.Context(), leaf.CertPEM, leaf.KeyPEM))
			}
			r.next = added
		}
	}
}

// rotateKeys has the controller replace its API key and the egress's pre-auth key in each round, and
// changes the bundle by which it and all agents trust Headscale.
func (f *fixture) rotateKeys(rounds int) fault {
	return func(t *testing.T, _ *rand.Rand) {
		apiKey, authKey := "tailnet-"+f.tn.Name+"-working-key", "egress-"+f.egress.key.Name+"-key"
		for round := range rounds {
			// The first is then past its half-life, and the second is lost.
			oldAPIKey := f.patchSecret(t, apiKey, `{"stringData": {"mintedAt": "2000-01-01T00:00:00Z"}}`)
			oldAuthKey := f.patchSecret(t, authKey, `{"data": null}`)
			f.ConfigMap(t, cluster.ControllerNamespace, f.tn.Name+"-ca", "ca.crt",
				string(f.tn.CAPEM)+string(pki.NewCA("another").PEM()))
			// A new note in the spec has the controller read the bundle now, and not at its next poll.
			f.Kubectl(t, "patch", "tailnet", f.tn.Name, "--type=merge", "-p",
				fmt.Sprintf(`{"spec":{"headscale":{"version":"0.29.%d"}}}`, round))
			cluster.Eventually(t, "new keys", func(ctx context.Context) error {
				api, apiErr := f.secretData(ctx, apiKey)
				auth, authErr := f.secretData(ctx, authKey)
				switch {
				case apiErr != nil || authErr != nil:
					return errors.Join(apiErr, authErr)
				case api["apiKey"] == oldAPIKey["apiKey"] || api["retiring"] != "":
					return errors.New("the API key is not replaced, or the old one not expired")
				case len(auth) == 0 || maps.Equal(auth, oldAuthKey):
					return errors.New("the egress has no new key")
				}
				return nil
			})
		}
		if keys := workingAPIKeys(t, f.tn); len(keys) != testsOwnAPIKeys+1 {
			t.Errorf("these API keys work, of which just one should be the controller's: %+v", keys)
		}
	}
}

// testsOwnAPIKeys are the bootstrap key and that of the test's client.
const testsOwnAPIKeys = 2

func workingAPIKeys(t *testing.T, tn *cluster.Tailnet) []headscale.APIKey {
	t.Helper()
	keys, err := tn.Client.APIKeys(t.Context())
	check(t, err)
	return slices.DeleteFunc(keys, func(key headscale.APIKey) bool { return key.Expiration.Before(time.Now()) })
}

// patchSecret changes a Secret in the controller's namespace, and returns what it held before.
func (f *fixture) patchSecret(t *testing.T, name, patch string) map[string]string {
	t.Helper()
	before, err := f.secretData(t.Context(), name)
	check(t, err)
	var secret corev1.Secret
	secret.Namespace = cluster.ControllerNamespace
	secret.Name = name
	check(t, f.Client.Patch(t.Context(), &secret, client.RawPatch(types.MergePatchType, []byte(patch))))
	return before
}

func (f *fixture) secretData(ctx context.Context, name string) (map[string]string, error) {
	var secret corev1.Secret
	err := f.Client.Get(ctx, client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: name}, &secret)
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, err
}
