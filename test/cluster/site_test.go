//go:build e2e

package cluster_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/netns"
)

// ownDomain is one that the Tailnet of a site gives to every namespace.
const ownDomain = "shop.example"

// A site is a shop that is published by plain Ingresses, and used from a stock client.
type site struct {
	*shop
	laptop *netns.Namespace
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{shop: newShop(t, cluster.TailnetOptions{Edit: func(spec *v1alpha1.TailnetSpec) {
		spec.DNS.Domains = []v1alpha1.Domain{{Name: ownDomain, Namespaces: []string{"*"}}}
	}})}
	s.laptop = s.Laptop(t, s.tn, cluster.Member)
	// Before the Tailnet goes, or its ingresses would be made again.
	t.Cleanup(func() {
		s.Kubectl(t, "-n", s.namespace, "delete", "ingresses", "--all")
		s.Kubectl(t, "delete", "ingressclass/"+s.tn.Name)
	})
	s.Apply(t, s.namespace, fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: %[1]s, annotations: {tsunaro.io/allow-from: "group:staff"}}
spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: %[1]s}}
`, s.tn.Name))
	return s
}

// rule takes paths such as "/api service:port".
func rule(host string, paths ...string) string {
	var all []string
	for _, path := range paths {
		prefix, backend, _ := strings.Cut(path, " ")
		service, port, _ := strings.Cut(backend, ":")
		all = append(all, fmt.Sprintf("{path: %s, pathType: Prefix, backend: {service: {name: %s, port: {name: %s}}}}",
			prefix, service, port))
	}
	return fmt.Sprintf("{host: %q, http: {paths: [%s]}}", host, strings.Join(all, ", "))
}

// publish creates or changes an Ingress. The hosts under ownDomain have their certificate in the Secret own-tls.
func (s *site) publish(t *testing.T, name, annotations string, rules ...string) {
	t.Helper()
	s.Apply(t, s.namespace, fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %s, annotations: {%s}}
spec:
  ingressClassName: %s
  tls: [{hosts: [%s], secretName: shop-tls}, {hosts: ["*.%s"], secretName: own-tls}]
  rules: [%s]
`, name, annotations, s.tn.Name, s.host, ownDomain, strings.Join(rules, ", ")))
}

// open publishes the Ingress shop, and returns a browser that it has answered.
func (s *site) open(t *testing.T, annotations string, rules ...string) *http.Client {
	t.Helper()
	s.publish(t, "shop", annotations, rules...)
	s.Kubectl(t, "-n", s.namespace, "wait", "--for", "jsonpath={.status.loadBalancer.ingress[0].ip}",
		"--timeout", cluster.Patience.String(), "ingress/shop")
	s.WaitReady(t, s.namespace, shopIngress)
	browser := s.browserAt(s.address(t))
	awaitAnswer(t, browser, s.url(), "200")
	return browser
}

// browserAt takes every name to be at one address. It speaks HTTP/1.1, and connects anew for each request.
func (s *site) browserAt(address string) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			TLSClientConfig:   &tls.Config{RootCAs: s.ca.Pool()},
			DisableKeepAlives: true,
			DialContext: func(ctx context.Context, network, target string) (net.Conn, error) {
				_, port, _ := net.SplitHostPort(target)
				return s.laptop.Dial(ctx, network, net.JoinHostPort(address, port))
			},
		},
	}
}

// answerOf returns the status code and the name of the server that answered, or else the error.
func answerOf(ctx context.Context, browser *http.Client, url string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	response, err := browser.Do(request)
	if err != nil {
		return errors.Unwrap(err).Error()
	}
	defer response.Body.Close()
	var seen echo.Record
	_ = json.NewDecoder(response.Body).Decode(&seen) // Only the backend answers with one.
	return fmt.Sprint(response.StatusCode, " ", seen.Server, " ", seen.Protocol)
}

// awaitAnswer waits for an answer that starts with the text, and returns how long that took.
func awaitAnswer(t *testing.T, browser *http.Client, url, want string) time.Duration {
	t.Helper()
	began := time.Now()
	cluster.Eventually(t, url+" to give "+want, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if got := answerOf(ctx, browser, url); !strings.HasPrefix(got, want) {
			return errors.New(got)
		}
		return nil
	})
	return time.Since(began)
}

// wantOnlyAnswers fails the test for each request that is not answered with 200, until stop is called.
func wantOnlyAnswers(t *testing.T, browser *http.Client, url string) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for failures := 0; !stopped.Load() && failures < 3; time.Sleep(requestGap / 2) {
			ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
			if got := answerOf(ctx, browser, url); !strings.HasPrefix(got, "200") {
				failures++
				t.Errorf("at %s, %s gave %s", time.Now().Format("15:04:05.000"), url, got)
			}
			cancel()
		}
	})
	stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// A stream is a response that never ends by itself.
type stream struct {
	lines atomic.Int64
	ended chan struct{}
}

func openStream(t *testing.T, browser *http.Client, host string) *stream {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+host+echo.StreamPath, nil)
	check(t, err)
	response, err := browser.Do(request) //nolint:bodyclose // The goroutine below does.
	check(t, err)
	s := &stream{ended: make(chan struct{})}
	t.Cleanup(func() { <-s.ended })
	go func() {
		defer close(s.ended)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			s.lines.Add(1)
		}
	}()
	s.wantFlowing(t)
	return s
}

func (s *stream) wantFlowing(t *testing.T) {
	t.Helper()
	for before := s.lines.Load(); s.lines.Load() < before+2; {
		select {
		case <-s.ended:
			t.Fatal("the stream has ended")
		case <-time.After(requestGap):
		}
	}
}

// outageOf returns the longest time without an answer while an agent is replaced, which must cut a stream.
func (s *site) outageOf(t *testing.T, replace func()) time.Duration {
	t.Helper()
	browser := s.browserAt(s.address(t))
	open := openStream(t, browser, s.host)
	requests := startAsking(t, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, dialLimit)
		defer cancel()
		_, err := fetch(ctx, browser, s.url())
		return err
	})
	began := time.Now()
	replace()
	select {
	case <-open.ended:
	case <-time.After(cluster.Patience):
		t.Fatal("the stream goes on")
	}
	requests.awaitAnswerAfter(t, time.Now())
	from, to := requests.longestGap(began)
	return to.Sub(from)
}
