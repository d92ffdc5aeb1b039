//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	// A withdrawal takes under a second. Without one, Headscale waits this long before it gives up on a router.
	stoppedLimit = 10 * time.Second
	// killedLimit is a matter of speed, so it is asserted only in the full form,
	// which is for an otherwise idle machine.
	killedLimit = 25 * time.Second
)

// The load: each stream has a block echoed 20 times a second.
const loadStreams, loadBlock, loadPause = 4, 64 << 10, 50 * time.Millisecond

// routers are the two replicas of a TailnetGateway, and a peer that keeps using them. A
// replica goes by the suffix of its names.
type routers struct {
	*routerFixture
	peer        *tailnet.Peer
	routed, dns *traffic
	echoed      atomic.Int64
}

var otherReplica = map[string]string{"": "--2", "--2": ""}

func TestAGatewayFailsOverUnderLoad(t *testing.T) {
	t.Parallel()
	full := os.Getenv("SOAK") == "full"
	stops, kills := 1, 1
	if full {
		stops = 9
		kills = 5
	}
	p := &routers{routerFixture: startRouter(t, "Delete")}
	p.startLoad(t)
	first := p.pod(t)
	began := time.Now()
	p.scale(t, 2)
	p.awaitPrimary(t, "")
	wantSamePod(t, first, p.pod(t))

	var stopped, killed []time.Duration
	for range stops {
		stopped = append(stopped, p.failOver(t, p.evict))
	}
	p.startOnlyTheStandby(t)
	for range kills {
		killed = append(killed, p.failOver(t, p.kill))
	}
	if measuredOutages(t, "stopped", stopped) > stoppedLimit {
		t.Errorf("a stopped gateway was out for %v, over %s: it did not withdraw its routes", stopped, stoppedLimit)
	}
	if longest := measuredOutages(t, "killed", killed); full && longest > killedLimit {
		t.Errorf("a killed gateway was out for %v, and the limit is %s", killed, killedLimit)
	}
	t.Logf("the load was %.1f MB/s each way", float64(p.echoed.Load())/1e6/time.Since(began).Seconds())

	p.scale(t, 1)
	awaitNothingNamed(t, p.Cluster, cluster.ControllerNamespace, p.name+"--2")
	if nodes := nodesTagged(t, p.tn, routerTag); len(nodes) != 1 || nodes[0].Name != "gateway" {
		t.Errorf("after scaling down, the routers are %+v", nodes)
	}
	p.awaitPrimary(t, "")
}

// measuredOutages logs the median and the longest.
func measuredOutages(t *testing.T, how string, outages []time.Duration) (longest time.Duration) {
	t.Helper()
	slices.Sort(outages)
	what := fmt.Sprintf("failover of a gateway that is %s, of %d", how, len(outages))
	longest = slices.Max(outages)
	measured(t, what+" the median", outages[len(outages)/2])
	measured(t, what+" the longest", longest)
	return longest
}

// startLoad keeps streams running through the router, and asks for a new connection and a name all the time.
func (p *routers) startLoad(t *testing.T) {
	p.peer = p.tn.Peer(t, cluster.Member)
	p.awaitRouting(t, p.peer)
	host := netip.AddrPortFrom(p.host.Address, echo.RawPort)
	withConn := func(ctx context.Context, use func(net.Conn) error) error {
		conn, err := dialAsAnyClient(ctx, p.peer, host)
		if err != nil {
			return err
		}
		defer conn.Close()
		return use(conn)
	}
	p.routed = startAsking(t, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, dialLimit)
		defer cancel()
		return withConn(ctx, func(conn net.Conn) error { return roundTrip(ctx, conn) })
	})
	p.dns = startAsking(t, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, dialLimit)
		defer cancel()
		conn, err := p.peer.TSNet().Sys().Dialer.Get().NetstackDialUDP(ctx, netip.MustParseAddrPort(dnsAddress+":53"))
		if err == nil {
			_, err = resolveOver(ctx, conn, "absent."+cluster.Zone)
		}
		if errors.Is(err, errNoSuchName) {
			return nil
		}
		return fmt.Errorf("the name is not denied: %w", err)
	})
	var streams sync.WaitGroup
	t.Cleanup(streams.Wait)
	for range loadStreams {
		streams.Go(func() {
			for ; t.Context().Err() == nil; time.Sleep(loadPause) {
				// A failover ends it.
				_ = withConn(t.Context(), func(conn net.Conn) error { return p.stream(t.Context(), conn) })
			}
		})
	}
}

func (p *routers) stream(ctx context.Context, conn net.Conn) error {
	block := make([]byte, loadBlock)
	for tick := time.Tick(loadPause); ctx.Err() == nil; <-tick {
		_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
		if _, err := conn.Write(block); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, block); err != nil {
			return err
		}
		p.echoed.Add(loadBlock)
	}
	return nil
}

// failOver has the primary go, and returns the longest time without an answer
// from the routed host or from DNS. Afterwards both replicas serve again.
func (p *routers) failOver(
	t *testing.T, takeDown func(t *testing.T, replica string) (restore func()),
) (outage time.Duration) {
	t.Helper()
	primary := p.awaitStandby(t)
	began := time.Now()
	restore := takeDown(t, primary)
	p.awaitPrimary(t, otherReplica[primary])
	for _, asked := range []*traffic{p.routed, p.dns} {
		from, to := asked.longestGap(began)
		outage = max(outage, to.Sub(from))
	}
	restore()
	return outage
}

// evict does what a drain does, and sees the budget keep the other replica meanwhile.
func (p *routers) evict(t *testing.T, replica string) func() {
	t.Helper()
	try := func(ctx context.Context, replica string, dryRun ...string) error {
		return p.Client.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: p.meta(replica + "-0")},
			&policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}})
	}
	check(t, try(t.Context(), replica))
	if err := try(t.Context(), otherReplica[replica], metav1.DryRunAll); !apierrors.IsTooManyRequests(err) {
		t.Errorf("the budget should keep the last replica, and its eviction gives: %v", err)
	}
	return func() {}
}

// kill ends a replica without warning, and keeps it from starting again.
func (p *routers) kill(t *testing.T, replica string) func() {
	t.Helper()
	pod := corev1.Pod{ObjectMeta: p.meta(replica + "-0")}
	check(t, p.Client.Get(t.Context(), client.ObjectKeyFromObject(&pod), &pod))
	p.Kill(t, pod)
	p.setPods(t, replica, 0)
	return func() {
		// This spares the next Pod the 30 s for which a dead one's lease lasts.
		p.merge(t, &corev1.Secret{ObjectMeta: p.meta(replica + "-state")},
			`{"metadata":{"annotations":{"tsunaro.io/state-holder":null}}}`)
		p.setPods(t, replica, 1)
	}
}

func (p *routers) startOnlyTheStandby(t *testing.T) {
	t.Helper()
	primary := p.awaitStandby(t)
	for _, replica := range []string{otherReplica[primary], primary} {
		p.setPods(t, replica, 0)
		awaitNothingNamed(t, p.Cluster, cluster.ControllerNamespace, p.name+replica+"-0")
	}
	began := time.Now()
	p.setPods(t, otherReplica[primary], 1)
	p.awaitPrimary(t, otherReplica[primary])
	measured(t, "from starting only the standby to traffic and DNS", time.Since(began))
	p.setPods(t, primary, 1)
}

// awaitStandby waits until a drain may take a replica, and returns the primary.
func (p *routers) awaitStandby(t *testing.T) (primary string) {
	t.Helper()
	cluster.Eventually(t, "the budget to allow an eviction", func(ctx context.Context) error {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: p.meta("")}
		err := p.Client.Get(ctx, client.ObjectKeyFromObject(budget), budget)
		if err != nil || budget.Status.CurrentHealthy != 2 || budget.Status.DisruptionsAllowed != 1 {
			return errors.Join(fmt.Errorf("its status is %+v", budget.Status), err)
		}
		return nil
	})
	return p.primary(t)
}

// primary returns the replica that Headscale sends the traffic to, or "none".
func (p *routers) primary(t *testing.T) string {
	t.Helper()
	for _, node := range nodesTagged(t, p.tn, routerTag) {
		if slices.Contains(node.SubnetRoutes, p.host.Network) {
			return node.Name[len("gateway"):]
		}
	}
	return "none"
}

// awaitPrimary waits for traffic and DNS to be answered while this replica is the primary.
func (p *routers) awaitPrimary(t *testing.T, want string) {
	t.Helper()
	cluster.Eventually(t, "gateway"+want+" to be the primary", func(context.Context) error {
		if is := p.primary(t); is != want {
			return fmt.Errorf("it is %q", is)
		}
		return nil
	})
	now := time.Now()
	p.routed.awaitAnswerAfter(t, now)
	p.dns.awaitAnswerAfter(t, now)
}

func (p *routers) scale(t *testing.T, replicas int) {
	t.Helper()
	p.Kubectl(t, "patch", p.object, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
	p.WaitReady(t, "default", p.object)
}

func (p *routers) setPods(t *testing.T, replica string, pods int) {
	t.Helper()
	p.merge(t, &appsv1.StatefulSet{ObjectMeta: p.meta(replica)}, fmt.Sprintf(`{"spec":{"replicas":%d}}`, pods))
}

func (p *routers) merge(t *testing.T, object client.Object, patch string) {
	t.Helper()
	check(t, p.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (p *routers) meta(suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: cluster.ControllerNamespace, Name: p.name + suffix}
}
