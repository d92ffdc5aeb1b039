//go:build e2e

package cluster_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
)

// evictionRounds is how many Pods are evicted, the two replicas in turn.
func evictionRounds() int {
	if os.Getenv("SOAK") == "full" {
		return 4
	}
	return 1
}

// keepAsking makes requests from several clients until stop, which fails the test if any failed.
func keepAsking(t *testing.T, what string, request func(context.Context) error) (stop func()) {
	var (
		running  sync.WaitGroup
		stopped  atomic.Bool
		mu       sync.Mutex
		times    []time.Duration
		failures []error
	)
	for range 4 {
		running.Go(func() {
			for ; !stopped.Load(); time.Sleep(requestGap) {
				began := time.Now()
				ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
				err := request(ctx)
				cancel()
				mu.Lock()
				times = append(times, time.Since(began))
				if err != nil {
					failures = append(failures, fmt.Errorf("at %s: %w", began.Format(time.StampMilli), err))
				}
				mu.Unlock()
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		running.Wait()
		if len(failures) > 0 || len(times) == 0 {
			t.Errorf("%s: %d of %d requests failed: %v",
				what, len(failures), len(times), errors.Join(failures[:min(len(failures), 5)]...))
			return
		}
		t.Logf("measured: %s: 0 of %d requests failed, and the slowest took %.2f s",
			what, len(times), slices.Max(times).Seconds())
	})
	t.Cleanup(stop)
	return stop
}

// A pair is the two replicas of an object.
type pair struct {
	*cluster.Cluster
	namespace, name string
}

// ready waits for a ready Pod of each replica, and returns the first's first.
func (p pair) ready(t *testing.T) (pods []corev1.Pod) {
	t.Helper()
	cluster.Eventually(t, "two ready Pods", func(ctx context.Context) error {
		var all corev1.PodList
		err := p.Client.List(ctx, &all, client.InNamespace(p.namespace), client.MatchingLabels{ownerLabel: p.name})
		pods = slices.DeleteFunc(all.Items, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0 ||
				!pod.Status.ContainerStatuses[0].Ready
		})
		if err == nil && len(pods) != 2 {
			return fmt.Errorf("there are %d", len(pods))
		}
		return err
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return strings.Compare(a.Labels["tsunaro.io/replica"], b.Labels["tsunaro.io/replica"])
	})
	return pods
}

// evict does as a drain does, and checks that the budget then holds the other replica.
func (p pair) evict(t *testing.T, which int) (evicted corev1.Pod) {
	t.Helper()
	pods := p.ready(t)
	cluster.Eventually(t, "the eviction", func(ctx context.Context) error {
		return p.Client.SubResource("eviction").Create(ctx, &pods[which], &policyv1.Eviction{})
	})
	err := p.Client.SubResource("eviction").Create(t.Context(), &pods[1-which], &policyv1.Eviction{})
	if !apierrors.IsTooManyRequests(err) {
		t.Fatalf("evicting the other replica too gives %v, want a refusal", err)
	}
	return pods[which]
}

func (p pair) awaitGone(t *testing.T, pod corev1.Pod) {
	t.Helper()
	p.Kubectl(t, "wait", "-n", p.namespace, "--for=delete", "--timeout", cluster.Patience.String(), "pod/"+pod.Name)
}

// cachingBrowser keeps the router's answer for its whole TTL. It connects anew for each request, to
// the addresses in any order, and counts those that it gives up on.
func (s *shop) cachingBrowser(givenUp *atomic.Int32) *http.Client {
	var (
		mu      sync.Mutex
		cached  string
		expires time.Time
	)
	lookUp := func(ctx context.Context) (addresses []string, err error) {
		mu.Lock()
		defer mu.Unlock()
		for time.Now().After(expires) && ctx.Err() == nil {
			cached, err = resolve(ctx, s.peer, s.host)
			if errors.Is(err, errNoSuchName) {
				return nil, err
			} else if err == nil {
				expires = time.Now().Add(30 * time.Second)
			}
		}
		return strings.Fields(cached), err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		addresses, err := lookUp(ctx)
		for _, i := range rand.Perm(len(addresses)) {
			attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
			conn, failure := s.peer.TSNet().Sys().Dialer.Get().NetstackDialTCP(attempt,
				netip.AddrPortFrom(netip.MustParseAddr(addresses[i]), 443))
			cancel()
			if failure == nil {
				return conn, nil
			}
			givenUp.Add(1)
			err = errors.Join(err, failure)
		}
		return nil, err
	}
	return &http.Client{
		Transport: &http.Transport{
			TLSClientConfig:   &tls.Config{RootCAs: s.ca.Pool()},
			DisableKeepAlives: true,
			DialContext:       dial,
		},
	}
}

func (s *shop) awaitAddresses(t *testing.T, want ...string) {
	t.Helper()
	slices.Sort(want)
	cluster.Eventually(t, fmt.Sprint("the name to resolve to ", want), func(ctx context.Context) error {
		addresses, err := resolve(ctx, s.peer, s.host)
		if err == nil && !slices.Equal(slices.Sorted(strings.FieldsSeq(addresses)), want) {
			return fmt.Errorf("it resolves to %s", addresses)
		}
		return err
	})
}

func TestEvictingOneOfTwoIngressReplicasFailsNoRequest(t *testing.T) {
	t.Parallel()
	g := startRouter(t, "Delete")
	s := newShopOn(t, g.Cluster, g.tn)
	s.apply(t, "replicas: 2", ownCertificate, exposes(plainWeb))
	s.awaitAnswer(t)
	replicas, before := pair{s.Cluster, s.namespace, "shop"}, s.status(t).Replicas
	addresses := []string{before[0].TailnetIPs[0], before[1].TailnetIPs[0]}
	s.awaitAddresses(t, slices.Clone(addresses)...)

	var givenUp atomic.Int32
	browser := s.cachingBrowser(&givenUp)
	stop := keepAsking(t, "an ingress", func(ctx context.Context) error {
		_, err := fetch(ctx, browser, s.url())
		return err
	})
	for round := range evictionRounds() {
		leaving := round % 2
		pod := replicas.evict(t, leaving)
		evicted := time.Now()
		s.awaitAddresses(t, addresses[1-leaving])
		measured(t, "from the eviction until DNS has dropped the replica", time.Since(evicted))
		_, err := fetch(t.Context(), cluster.HTTPClient(s.peer, addresses[leaving], s.ca.Pool()), s.url())
		if err != nil {
			t.Errorf("out of DNS, the leaving replica no longer serves: %v", err)
		}
		replicas.awaitGone(t, pod)
		s.awaitAddresses(t, slices.Clone(addresses)...)
		measured(t, "from the eviction until DNS has it again", time.Since(evicted))
	}
	stop()
	t.Logf("measured: addresses that were tried in vain: %d", givenUp.Load())

	// A retirement takes a few seconds, and one that sat out the delay would take over 35.
	pods := replicas.ready(t)
	changed := time.Now()
	s.apply(t, "replicas: 2", ownCertificate, exposes(timedWeb))
	replicas.awaitGone(t, pods[0])
	replicas.awaitGone(t, pods[1])
	measured(t, "from a retirement until both Pods have gone", time.Since(changed))
	if time.Since(changed) > 35*time.Second {
		t.Error("the predecessors were not dismissed")
	}
}

func TestEvictingOneOfTwoEgressReplicasFailsNoConnection(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	tn := c.Tailnet(t, cluster.TailnetOptions{})
	namespace := c.Namespace(t)
	pod := c.Backend(t, namespace, "client", nil)
	host := netip.MustParseAddr("198.51.100.7")
	greetAt(t, joinRouter(t, tn, netip.PrefixFrom(host, 32)), netip.AddrPortFrom(host, echo.RawPort).String(), "hello")
	name, service := applyEgress(t, c, tn, "stock", namespace, host)
	egress, replicas := "tailnetegress/"+name, pair{c, cluster.ControllerNamespace, name}
	scale := func(to int) {
		c.Kubectl(t, "-n", cluster.ControllerNamespace, "patch", egress, "--type=merge", "-p",
			fmt.Sprintf(`{"spec":{"replicas":%d}}`, to))
		c.WaitReady(t, cluster.ControllerNamespace, egress)
	}
	connect := func(ctx context.Context) error {
		reply, err := pod.Exchange(ctx, "tcp", service, "anyone?")
		if err == nil && reply != "hello" {
			return fmt.Errorf("the reply is %q", reply)
		}
		return err
	}
	scale(2)
	cluster.Eventually(t, "the host behind the router", connect)

	stop := keepAsking(t, "an egress", connect)
	for round := range evictionRounds() {
		replicas.awaitGone(t, replicas.evict(t, round%2))
	}
	replicas.ready(t)
	scale(1)
	awaitNothingNamed(t, c, cluster.ControllerNamespace, name+".2")
	stop()
	cluster.Eventually(t, "the surplus nodes to go", func(context.Context) error {
		if nodes := nodesTagged(t, tn, "tag:egress-"+name); len(nodes) != 1 {
			return fmt.Errorf("there are %d", len(nodes))
		}
		return nil
	})
}
