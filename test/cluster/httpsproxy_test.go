//go:build e2e

package cluster_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
)

const proxyLogin = "agent:not-for-the-log"

// A forwardProxy tunnels for whoever has its password, and notes where they ask to go.
type forwardProxy struct {
	mu    sync.Mutex
	asked map[string]bool
}

func startForwardProxy(t *testing.T) (proxy *forwardProxy, url string) {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(cluster.NodeAddress, "0"))
	check(t, err)
	proxy = &forwardProxy{asked: map[string]bool{}}
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: cluster.Patience}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return proxy, fmt.Sprintf("http://%s@%s", proxyLogin, listener.Addr())
}

func (p *forwardProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.asked[r.Host] = true
	p.mu.Unlock()
	loggedIn := r.Header.Get("Proxy-Authorization") == "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyLogin))
	if !loggedIn || r.Method != http.MethodConnect || !strings.HasPrefix(r.Host, cluster.NodeAddress+":") {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	server, err := net.Dial("tcp", r.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (p *forwardProxy) destinations() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.asked))
}

func TestHTTPSProxyCarriesControlAndRelayAndNothingElse(t *testing.T) {
	t.Parallel()
	proxy, url := startForwardProxy(t)
	s := newShop(t, cluster.TailnetOptions{Edit: func(spec *v1alpha1.TailnetSpec) {
		fromSecret := &v1alpha1.EnvVarSource{SecretKeyRef: v1alpha1.SecretKeyRef{Name: "proxy", Key: "url"}}
		spec.Proxy.Env = []v1alpha1.EnvVar{
			{Name: "HTTPS_PROXY", ValueFrom: fromSecret},
			{Name: "HTTP_PROXY", ValueFrom: fromSecret},
			// This stands for a firewall that passes no UDP.
			{Name: "TS_DEBUG_ALWAYS_USE_DERP", Value: "true"},
			{Name: "TAILMOOR_LOG_LEVEL", Value: "debug"},
		}
	}})
	s.Kubectl(t, "-n", s.namespace, "create", "secret", "generic", "proxy", "--from-literal=url="+url)
	s.apply(t, ownCertificate, exposes(tlsWeb))
	s.awaitAnswer(t)

	// The agent starts again, and serves, with no way of its own to Headscale or the relay.
	browser := impatientClient(s.peer, s.address(t), s.ca.Pool())
	s.tn.CutOff(t, func() {
		s.Kubectl(t, "-n", s.namespace, "delete", "pod", s.pod(t).Name)
		cluster.Eventually(t, "an answer through the proxy", func(ctx context.Context) error {
			_, err := fetch(ctx, browser, s.url())
			return err
		})
	})
	control, relay, _ := s.tn.Ports()
	want := []string{fmt.Sprint(cluster.NodeAddress, ":", control), fmt.Sprint(cluster.NodeAddress, ":", relay)}
	slices.Sort(want)
	if got := proxy.destinations(); !slices.Equal(got, want) {
		t.Errorf("the proxy was asked for %v, want only Headscale and the relay: %v", got, want)
	}
	log := s.Kubectl(t, "-n", s.namespace, "logs", s.pod(t).Name)
	if !strings.Contains(log, "[hidden]@") || strings.Contains(log, proxyLogin) {
		t.Errorf("the log should name the proxy, and not its password:\n%s", log)
	}
}
