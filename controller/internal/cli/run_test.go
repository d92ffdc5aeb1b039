package cli

import (
	"testing"

	"k8s.io/client-go/rest"
)

func TestOnlyTheOwnClustersAPIServerBypassesTheProxy(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "10.96.0.1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "443")
	for host, want := range map[string]bool{"https://10.96.0.1:443": true, "https://api.example.com": false} {
		config := &rest.Config{Host: host}
		bypassProxyInCluster(config)
		// Without a function, client-go goes by the environment.
		if got := config.Proxy != nil; got != want {
			t.Errorf("%s bypasses the proxy: %v, want %v", host, got, want)
		}
	}
}
