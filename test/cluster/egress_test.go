//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const routerTag = "tag:fabric"

func TestAnEgressReachesARoutedHostAndNeverItsLocalTwin(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	tn := c.Tailnet(t, cluster.TailnetOptions{})
	namespace := c.Namespace(t)
	// Pods reach the local host without the tailnet. Behind the router another host has its address.
	pod := c.Backend(t, namespace, "client", nil)
	local := c.RoutedHost(t)
	target := netip.AddrPortFrom(local.Address, echo.RawPort).String()
	router := joinRouter(t, tn, local.Network)
	const greeting = "behind the router"
	greetAt(t, router, target, greeting)
	applySite(t, c, tn, "warehouse", local.Network.String())
	name, service := applyEgress(t, c, tn, "stock", namespace, local.Address)
	egress := "tailnetegress/" + name

	reaches := func(ctx context.Context) error {
		reply, err := pod.Exchange(ctx, "tcp", service, "hello")
		if err == nil && reply != greeting {
			return fmt.Errorf("the reply is %q", reply)
		}
		return err
	}
	c.WaitReady(t, cluster.ControllerNamespace, egress)
	cluster.Eventually(t, "the host behind the router", reaches)

	check(t, router.SetRoutes(t.Context()))
	awaitCondition(t, c, cluster.ControllerNamespace, egress, v1alpha1.ConditionReady, v1alpha1.ReasonNotAdvertised)
	refused := func(ctx context.Context) error {
		// A reset comes from the agent, so the attempt has got that far.
		if reply, err := pod.Exchange(ctx, "tcp", service, "hello"); err == nil || !wasReset(err) {
			return errors.Join(fmt.Errorf("the connection was not reset, and the reply is %q", reply), err)
		}
		return nil
	}
	cluster.Eventually(t, "the agent to refuse", refused)
	throughout(t, 3*time.Second, "with the route withdrawn", refused)
	check(t, router.SetRoutes(t.Context(), local.Network))
	cluster.Eventually(t, "the host behind the router to be back", reaches)

	if records, err := local.Records(t.Context()); err != nil || len(records) > 0 {
		t.Errorf("the host on the Pods' own network saw %+v, %v", records, err)
	}
	if reply, err := pod.Exchange(t.Context(), "tcp", target, "hello"); err != nil || reply != "hello" {
		t.Errorf("Pods do not reach that host directly, so its silence shows nothing: %q, %v", reply, err)
	}

	c.Kubectl(t, "-n", cluster.ControllerNamespace, "delete", egress, "--timeout", cluster.Patience.String())
	wantTagGivenUp(t, tn, "tag:egress-"+name)
	awaitNothingNamed(t, c, cluster.ControllerNamespace, name)
}

// Nothing on this node enforces a NetworkPolicy.
func TestAnEgressAdmitsANewConsumerAtOnceAndNoOtherPod(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	tn := c.Tailnet(t, cluster.TailnetOptions{})
	shop := c.Namespace(t)
	other := c.Namespace(t)
	host := netip.MustParseAddr("198.51.100.8")
	const greeting = "for consumers"
	greetAt(t, joinRouter(t, tn, netip.PrefixFrom(host, 32)), netip.AddrPortFrom(host, echo.RawPort).String(), greeting)
	name, _ := applyEgress(t, c, tn, "stock", shop+", absent, "+c.OwnNamespace(t), host)
	c.WaitReady(t, cluster.ControllerNamespace, "tailnetegress/"+name)
	clusterIP := c.Kubectl(t, "-n", cluster.ControllerNamespace, "get", "service", name,
		"-o=jsonpath={.spec.clusterIP}")
	service := net.JoinHostPort(clusterIP, fmt.Sprint(echo.RawPort))
	cluster.Eventually(t, "the Service to lead to the agent", func(ctx context.Context) error {
		dialer := net.Dialer{Timeout: time.Second}
		conn, err := dialer.DialContext(ctx, "tcp", service)
		if err != nil {
			return err
		}
		defer conn.Close()
		check(t, conn.(*net.TCPConn).CloseWrite())
		_, err = io.ReadAll(conn)
		return err
	})

	if got := c.FirstConnection(t, shop, "new", service); got != greeting {
		t.Errorf("a new consumer's first connection got %q", got)
	}
	if got := c.FirstConnection(t, other, "outsider", service); !strings.Contains(got, "reset by peer") {
		t.Errorf("a Pod of another namespace got %q", got)
	}

	c.Kubectl(t, "-n", cluster.ControllerNamespace, "delete", "tailnetegress/"+name, "--timeout",
		cluster.Patience.String())
	awaitNothingNamed(t, c, shop, name)
}

// wasReset goes by words, since the error was the backend's. Which call meets the reset is chance.
func wasReset(err error) bool {
	text := err.Error()
	return strings.Contains(text, "reset by peer") || strings.Contains(text, "not connected") ||
		strings.Contains(text, "broken pipe")
}

func TestKubectlShowsHowEachSiteIsDoing(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	tn := c.Tailnet(t, cluster.TailnetOptions{Edit: func(spec *v1alpha1.TailnetSpec) {
		spec.ReservedNetworks = []v1alpha1.ReservedNetwork{{Name: "nodes", Prefixes: []string{"100.64.0.0/10"}}}
	}})
	joinRouter(t, tn, netip.MustParsePrefix("198.51.100.0/24"))
	served := applySite(t, c, tn, "served", "198.51.100.0/24")
	unserved := applySite(t, c, tn, "unserved", "203.0.113.0/24")
	mistyped := applySite(t, c, tn, "mistyped", "100.64.20.0/24")

	want := []string{
		"NAME TAILNET OWNER READY",
		served + " " + tn.Name + " netops Ready",
		unserved + " " + tn.Name + " netops NotAdvertised",
		mistyped + " " + tn.Name + " netops RouteConflict",
	}
	cluster.Eventually(t, "the table", func(context.Context) error {
		var got []string
		for line := range strings.Lines(c.Kubectl(t, "get", "tailnetsite", served, unserved, mistyped)) {
			cells := strings.Fields(line)
			got = append(got, strings.Join(cells[:len(cells)-1], " ")) // The last is the age.
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}

func joinRouter(t *testing.T, tn *cluster.Tailnet, network netip.Prefix) *tailnet.Peer {
	t.Helper()
	router, err := tn.Join(t.Context(), tailnet.PeerOptions{
		Hostname: "router",
		Tags:     []string{routerTag},
		Routes:   []netip.Prefix{network},
	})
	check(t, err)
	return router
}

// greetAt has a router play a host on its network, which hears a client out and then greets it.
func greetAt(t *testing.T, router *tailnet.Peer, address, greeting string) {
	t.Helper()
	listener, err := router.Listen("tcp", address)
	check(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				_, _ = io.Copy(io.Discard, conn)
				_, _ = io.WriteString(conn, greeting)
			})
		}
	})
}

// applySite returns the site's name.
func applySite(t *testing.T, c *cluster.Cluster, tn *cluster.Tailnet, suffix, prefix string) string {
	t.Helper()
	name := tn.Name + "-" + suffix
	c.Apply(t, "default", fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: %s}
spec:
  tailnetRef: {name: %s}
  prefixes: [%s]
  owner: netops
`, name, tn.Name, prefix))
	return name
}

// applyEgress leads to a host's echo port. It returns the name of the egress and of its one Service,
// and where Pods connect to.
func applyEgress(
	t *testing.T, c *cluster.Cluster, tn *cluster.Tailnet, suffix, consumer string, host netip.Addr, aliases ...string,
) (name, address string) {
	t.Helper()
	name = tn.Name + "-" + suffix
	c.Apply(t, cluster.ControllerNamespace, fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetEgress
metadata: {name: %[1]s}
spec:
  tailnetRef: {name: %[2]s}
  consumerNamespaces: [%[3]s]
  targets:
    - {name: %[1]s, address: %[4]s, port: %[5]d, aliases: [%[6]s]}
`, name, tn.Name, consumer, host, echo.RawPort, strings.Join(aliases, ", ")))
	return name, net.JoinHostPort(name+"."+cluster.ControllerNamespace+".svc", fmt.Sprint(echo.RawPort))
}
