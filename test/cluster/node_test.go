//go:build e2e

package cluster_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestARestrictedPodAnswersBehindItsService(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	namespace := c.Namespace(t)
	lax := []string{"-n", namespace, "run", "lax", "--image", cluster.Image}
	if _, err := c.TryKubectl("", lax...); err == nil || !strings.Contains(err.Error(), "PodSecurity") {
		t.Errorf("a Pod with no security context: %v", err)
	}
	ca := pki.NewCA("backends")
	backend := c.Backend(t, namespace, "shop", new(ca.Issue("shop.internal")))

	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: ca.Pool(), ServerName: "shop.internal"}, DisableKeepAlives: true,
	}}
	for scheme, port := range map[string]int{"http": echo.HTTPPort, "https": echo.HTTPSPort} {
		seen, err := fetch(t.Context(), client, fmt.Sprintf("%s://%s:%d/cart?a=1", scheme, backend.ClusterIP, port))
		check(t, err)
		if seen.Server != "shop" || seen.Protocol != scheme || seen.Target != "/cart?a=1" {
			t.Errorf("over %s the backend saw %+v", scheme, seen)
		}
	}
	records, err := backend.Records(t.Context())
	if err != nil || len(records) != 2 {
		t.Errorf("the backend recorded %+v, %v", records, err)
	}

	cluster.Eventually(t, "the Service's name", func(ctx context.Context) error {
		addresses, err := backend.Resolve(ctx, "shop."+namespace, "")
		if err == nil && !slices.Equal(addresses, []string{backend.ClusterIP}) {
			return fmt.Errorf("got %q", addresses)
		}
		return err
	})
}

func TestAPodReachesARoutedHost(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	pod := c.Backend(t, c.Namespace(t), "client", nil)
	host := c.RoutedHost(t)
	for _, network := range []string{"tcp", "udp"} {
		reply, err := pod.Exchange(t.Context(), network, fmt.Sprintf("%s:%d", host.Address, echo.RawPort), "hello")
		if err != nil || reply != "hello" {
			t.Errorf("over %s: %q, %v", network, reply, err)
		}
	}
	records, err := host.Records(t.Context())
	if err != nil || len(records) != 2 || !strings.HasPrefix(records[0].From, pod.PodIP+":") {
		t.Errorf("the host recorded %+v, %v", records, err)
	}
}
