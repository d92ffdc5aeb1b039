//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/tailcfg"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// dnsAddress exists only on the tailnet, where the router answers for it.
const dnsAddress = "192.0.2.53"

// A routerFixture is a TailnetGateway that routes the network of one host, which the staff may reach.
type routerFixture struct {
	*cluster.Cluster
	tn           *cluster.Tailnet
	host         *cluster.RoutedHost
	name, object string
}

func startRouter(t *testing.T, deletionPolicy string) *routerFixture {
	t.Helper()
	g := applyRouter(t, deletionPolicy, cluster.TailnetOptions{})
	g.WaitReady(t, "default", g.object)
	return g
}

// applyRouter gives the Tailnet a base policy and split DNS to suit, and waits for nothing.
func applyRouter(t *testing.T, deletionPolicy string, options cluster.TailnetOptions) *routerFixture {
	t.Helper()
	c := cluster.For(t)
	host := c.RoutedHost(t)
	options.Headscale.SplitDNS = map[string][]string{cluster.Zone: {dnsAddress}}
	options.BasePolicy = strings.Replace(cluster.BasePolicy, `"grants": []`,
		fmt.Sprintf(`"grants": [{"src": ["group:staff"], "dst": [%q], "ip": ["*"]}]`, host.Network), 1)
	tn := c.Tailnet(t, options)
	g := &routerFixture{
		Cluster: c,
		tn:      tn,
		host:    host,
		name:    tn.Name + "-gateway",
		object:  "tailnetgateway/" + tn.Name + "-gateway",
	}
	c.Apply(t, "default", fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGateway
metadata: {name: %s}
spec:
  tailnetRef: {name: %s}
  suspend: false
  deletionPolicy: %s
  hostname: gateway
  routes: {lan: [%s]}
  dns: {zone: %s, address: %s, allowFrom: [group:staff]}
`, g.name, tn.Name, deletionPolicy, host.Network, cluster.Zone, dnsAddress))
	return g
}

func TestAGatewayResolvesANewIngress(t *testing.T) {
	t.Parallel()
	g := startRouter(t, "Delete")
	s := newShopOn(t, g.Cluster, g.tn)
	awaitCondition(t, g.Cluster, "default", g.object, v1alpha1.ConditionReady, v1alpha1.ReasonFreshRuntimeReady)
	g.Kubectl(t, "wait", "--for=condition="+v1alpha1.ConditionSplitDNSObserved, "--timeout",
		cluster.Patience.String(), g.object)
	cluster.Eventually(t, "the gateway to deny the name", func(ctx context.Context) error {
		if address, err := resolve(ctx, s.peer, s.host); !errors.Is(err, errNoSuchName) {
			return errors.Join(fmt.Errorf("the address is %q", address), err)
		}
		return nil
	})

	s.apply(t, ownCertificate, exposes(plainWeb))
	s.WaitReady(t, s.namespace, shopIngress)
	ready := time.Now()
	var address string
	cluster.Eventually(t, "the name", func(ctx context.Context) (err error) {
		address, err = resolve(ctx, s.peer, s.host)
		return err
	})
	took := time.Since(ready)
	measured(t, "from Ready to the name at the gateway", took)
	if took > nudgeLimit {
		t.Errorf("the name took over %s: the kubelet was not nudged", nudgeLimit)
	}
	browser := impatientClient(s.peer, address, s.ca.Pool())
	cluster.Eventually(t, "an answer at the name's address", func(ctx context.Context) error {
		_, err := fetch(ctx, browser, s.url())
		return err
	})
}

func TestAGatewayRoutesItsNetworkUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	g := startRouter(t, "Delete")
	peer := g.tn.Peer(t, cluster.Member)
	namespace := g.Namespace(t)
	site := applySite(t, g.Cluster, g.tn, "office", g.host.Network.String())
	const stockAlias = "stock." + cluster.Zone
	egress, service := applyEgress(t, g.Cluster, g.tn, "stock", namespace, g.host.Address, stockAlias)
	pod := g.Backend(t, namespace, "client", nil)

	g.awaitRouting(t, peer)
	g.WaitReady(t, "default", "tailnetsite/"+site)

	g.WaitReady(t, cluster.ControllerNamespace, "tailnetegress/"+egress)
	want := g.clusterIP(t, egress)
	server := net.JoinHostPort(g.clusterIP(t, g.name+"-dns"), "53")
	cluster.Eventually(t, "the alias, at the DNS Service", func(ctx context.Context) error {
		addresses, err := pod.Resolve(ctx, stockAlias+".", server)
		if err == nil && !slices.Equal(addresses, []string{want}) {
			return fmt.Errorf("it is at %q, want %s", addresses, want)
		}
		return err
	})
	cluster.Eventually(t, "the gateway to deny the alias to a peer", func(ctx context.Context) error {
		address, err := resolve(ctx, peer, stockAlias)
		switch {
		case err == nil:
			t.Errorf("a peer is told the ClusterIP %s, which only Pods can reach", address)
		case !errors.Is(err, errNoSuchName):
			return err
		}
		return nil
	})
	cluster.Eventually(t, "the host, through the egress and the gateway", func(ctx context.Context) error {
		if reply, err := pod.Exchange(ctx, "tcp", service, "hello"); err != nil || reply != "hello" {
			return errors.Join(fmt.Errorf("the reply is %q", reply), err)
		}
		return nil
	})
	records, err := g.host.Records(t.Context())
	check(t, err)
	router := g.pod(t).Status.PodIP
	for _, record := range records {
		if !strings.HasPrefix(record.From, router+":") {
			t.Errorf("the gateway's Pod is at %s, and the host saw %+v", router, record)
		}
	}

	g.Kubectl(t, "delete", g.object, "--timeout", cluster.Patience.String())
	wantTagGivenUp(t, g.tn, routerTag)
	awaitNothingNamed(t, g.Cluster, cluster.ControllerNamespace, g.name)
	awaitCondition(t, g.Cluster, "default", "tailnetsite/"+site, v1alpha1.ConditionReady, v1alpha1.ReasonNotAdvertised)
}

func TestOnlyTheAdminStopsAGatewaysPod(t *testing.T) {
	t.Parallel()
	g := startRouter(t, "Retain")
	t.Cleanup(func() {
		g.Kubectl(t, "-n", cluster.ControllerNamespace, "delete", "statefulset", g.name, "--wait=false")
	})
	peer := g.tn.Peer(t, cluster.Member)
	first := g.pod(t)
	nodes := nodesTagged(t, g.tn, routerTag)
	g.awaitRouting(t, peer)

	image := g.NewerImage(t)
	g.Kubectl(t, "patch", g.object, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"image":%q}}`, image))
	awaitCondition(t, g.Cluster, "default", g.object, v1alpha1.ConditionWorkloadCurrent,
		v1alpha1.ReasonPodTemplateStale)
	var set appsv1.StatefulSet
	check(t, g.Client.Get(t.Context(), client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: g.name}, &set))
	if got := set.Spec.Template.Spec.Containers[0].Image; got != image {
		t.Errorf("the template's image is %s, want %s", got, image)
	}
	g.wantUndisturbed(t, peer, first)

	g.Kubectl(t, "-n", cluster.ControllerNamespace, "delete", "pod", first.Name)
	g.Kubectl(t, "wait", "--for=condition="+v1alpha1.ConditionWorkloadCurrent, "--timeout",
		cluster.Patience.String(), g.object)
	g.awaitRouting(t, peer)
	second := g.pod(t)
	if got := second.Spec.Containers[0].Image; got != image {
		t.Errorf("the new Pod's image is %s, want %s", got, image)
	}

	g.Kubectl(t, "delete", g.object, "--timeout", cluster.Patience.String())
	awaitPolicyWithout(t, g.tn, dnsAddress)
	g.wantUndisturbed(t, peer, second)
	if now := nodesTagged(t, g.tn, routerTag); len(now) != 1 || now[0].ID != nodes[0].ID {
		t.Errorf("the routers were %+v and are %+v", nodes, now)
	}
}

func (g *routerFixture) pod(t *testing.T) (pod corev1.Pod) {
	t.Helper()
	key := client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: g.name + "-0"}
	check(t, g.Client.Get(t.Context(), key, &pod))
	return pod
}

func (g *routerFixture) clusterIP(t *testing.T, service string) string {
	t.Helper()
	return g.Kubectl(t, "-n", cluster.ControllerNamespace, "get", "service", service, "-o",
		"jsonpath={.spec.clusterIP}")
}

// awaitRouting waits for the peer to reach the host over TCP, UDP and ping.
func (g *routerFixture) awaitRouting(t *testing.T, peer *tailnet.Peer) {
	t.Helper()
	for _, network := range []string{"tcp", "udp"} {
		check(t, awaitEcho(t, peer, network, netip.AddrPortFrom(g.host.Address, echo.RawPort).String()).Close())
	}
	local, err := peer.TSNet().LocalClient()
	check(t, err)
	cluster.Eventually(t, "an answer to a ping", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		result, err := local.Ping(ctx, g.host.Address, tailcfg.PingICMP)
		if err == nil && result.Err != "" {
			return errors.New(result.Err)
		}
		return err
	})
}

// wantUndisturbed sees the same Pod go on routing, for longer than Kubernetes takes to start on it.
func (g *routerFixture) wantUndisturbed(t *testing.T, peer *tailnet.Peer, pod corev1.Pod) {
	t.Helper()
	conn := awaitEcho(t, peer, "tcp", netip.AddrPortFrom(g.host.Address, echo.RawPort).String())
	defer conn.Close()
	throughout(t, 3*time.Second, "a routed connection", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
		defer cancel()
		return roundTrip(ctx, conn)
	})
	wantSamePod(t, pod, g.pod(t))
}

var errNoSuchName = errors.New("no such name")

// resolve asks the router, through the tailnet, for a name's IPv4 addresses, with spaces between.
func resolve(ctx context.Context, peer *tailnet.Peer, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := peer.Dial(ctx, "udp", net.JoinHostPort(dnsAddress, "53"))
	if err != nil {
		return "", err
	}
	return resolveOver(ctx, conn, name)
}

// resolveOver closes conn.
func resolveOver(ctx context.Context, conn net.Conn, name string) (string, error) {
	defer conn.Close()
	reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA),
		&dns.Conn{Conn: conn})
	if err != nil {
		return "", err
	}
	if reply.Rcode == dns.RcodeNameError {
		return "", errNoSuchName
	}
	var addresses []string
	for _, record := range reply.Answer {
		if a, ok := record.(*dns.A); ok {
			addresses = append(addresses, a.A.String())
		}
	}
	if len(addresses) > 0 {
		return strings.Join(addresses, " "), nil
	}
	return "", fmt.Errorf("no address in %v", reply)
}
