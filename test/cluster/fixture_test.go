//go:build e2e

package cluster_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// An agent is an object that has a Pod and a node.
type agent struct {
	kind string
	// The Pod is in podNamespace, which for a router is not the object's.
	key          client.ObjectKey
	podNamespace string
}

func (a *agent) String() string { return a.kind + " " + a.key.String() }

// A fixture is a Tailnet with an object of every kind: a router with its site, two ingresses, two
// egresses that lead through the router, and a grant. The spares are there to be broken.
type fixture struct {
	*routerFixture
	shop, spareShop *shop

	router, ingress, spareIngress, egress, spareEgress *agent

	site   string
	guests int
}

// newFixture returns once all is ready.
func newFixture(t *testing.T, options cluster.TailnetOptions) *fixture {
	t.Helper()
	g := applyRouter(t, "Delete", options)
	f := &fixture{routerFixture: g, site: applySite(t, g.Cluster, g.tn, "office", g.host.Network.String())}
	f.router = &agent{v1alpha1.KindTailnetGateway, client.ObjectKey{Name: g.name}, cluster.ControllerNamespace}
	f.egress = f.addEgress(t, "steady")
	f.spareEgress = f.addEgress(t, "spare")
	f.shop, f.ingress = f.addShop(t, tlsWeb)
	f.spareShop, f.spareIngress = f.addShop(t, plainWeb)
	cluster.Eventually(t, "all to be ready", f.ready)
	return f
}

func (f *fixture) addShop(t *testing.T, web string) (*shop, *agent) {
	t.Helper()
	s := newShopOn(t, f.Cluster, f.tn)
	s.apply(t, ownCertificate, exposes(web, rawPort))
	return s, &agent{v1alpha1.KindTailnetIngress, s.key("shop"), s.namespace}
}

func (f *fixture) addEgress(t *testing.T, suffix string) *agent {
	t.Helper()
	name, _ := applyEgress(t, f.Cluster, f.tn, suffix, f.OwnNamespace(t), f.host.Address)
	key := client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: name}
	return &agent{v1alpha1.KindTailnetEgress, key, cluster.ControllerNamespace}
}

func (f *fixture) agents() []*agent {
	return []*agent{f.router, f.ingress, f.spareIngress, f.egress, f.spareEgress}
}

// shortFlows connect anew for each request. The first ingress's certificate has to be from roots.
func (f *fixture) shortFlows(t *testing.T, roots *x509.CertPool) load {
	t.Helper()
	spare := f.spareShop
	return load{
		{name: "HTTP/1.1", via: f.ingress, exchange: overHTTPS(f.shop.dialer(t, 443), f.shop.host, roots, false)},
		{name: "TCP", via: f.ingress, exchange: overNewTCP(f.shop.dialer(t, 5432))},
		{
			name:     "the spare ingress",
			via:      f.spareIngress,
			exchange: overHTTPS(spare.dialer(t, 443), spare.host, spare.ca.Pool(), false),
		},
		{name: "the egress", via: f.egress, exchange: overNewTCP(f.serviceDialer(t, f.egress))},
		{name: "the spare egress", via: f.spareEgress, exchange: overNewTCP(f.serviceDialer(t, f.spareEgress))},
		{name: "routed TCP", via: f.router, exchange: overNewTCP(f.dialHost)},
		{name: "DNS", via: f.router, exchange: resolving(t, f.shop)},
	}
}

// longFlows each hold one connection.
func (f *fixture) longFlows(t *testing.T, roots *x509.CertPool) load {
	t.Helper()
	return load{
		{name: "HTTP/2", via: f.ingress, exchange: overHTTPS(f.shop.dialer(t, 443), f.shop.host, roots, true)},
		{name: "held TCP", via: f.ingress, exchange: overHeldTCP(t, f.shop.dialer(t, 5432))},
		{name: "held TCP through the egress", via: f.egress, exchange: overHeldTCP(t, f.serviceDialer(t, f.egress))},
		{name: "held routed TCP", via: f.router, exchange: overHeldTCP(t, f.dialHost)},
	}
}

// dialer goes by the node's name, which a replacement has too.
func (s *shop) dialer(t *testing.T, port int) dialFunc {
	t.Helper()
	target := net.JoinHostPort(s.status(t).Hostname, strconv.Itoa(port))
	return func(ctx context.Context) (net.Conn, error) { return s.peer.Dial(ctx, "tcp", target) }
}

func (f *fixture) serviceDialer(t *testing.T, egress *agent) dialFunc {
	t.Helper()
	target := net.JoinHostPort(f.clusterIP(t, egress.key.Name), strconv.Itoa(echo.RawPort))
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", target) }
}

// lacksRoute is true of a client that is back at a restarted Headscale before the router is. No
// packet leaves such a client, so its flows wait, and the wait shows in their slowest request.
func lacksRoute(ctx context.Context, err error) bool {
	if !errors.Is(err, tailnet.ErrNoRoute) || ctx.Err() != nil {
		return false
	}
	time.Sleep(requestGap)
	return true
}

func (f *fixture) dialHost(ctx context.Context) (net.Conn, error) {
	for {
		conn, err := f.shop.peer.Dial(ctx, "tcp", netip.AddrPortFrom(f.host.Address, echo.RawPort).String())
		if !lacksRoute(ctx, err) {
			return conn, err
		}
	}
}

// resolving asks the router for the shop's name. Like any resolver, it asks again after silence.
func resolving(t *testing.T, s *shop) exchange {
	t.Helper()
	want := s.address(t)
	return func(ctx context.Context, _ []byte) (int, error) {
		for {
			got, err := resolve(ctx, s.peer, s.host)
			timeout, _ := errors.AsType[net.Error](err)
			switch silent := timeout != nil && timeout.Timeout(); {
			case silent && ctx.Err() == nil, lacksRoute(ctx, err):
			case err == nil && got != want:
				return 0, fmt.Errorf("%w: the address is %s, want %s", errAltered, got, want)
			default:
				return 0, err
			}
		}
	}
}

// observe returns an object's status, and an error unless the conditions are true of its present generation.
func (f *fixture) observe(
	ctx context.Context, kind string, key client.ObjectKey, conditions ...string,
) (status observed, err error) {
	var object unstructured.Unstructured
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	if err := f.Client.Get(ctx, key, &object); err != nil {
		return status, err
	}
	status, err = statusOf(&object)
	if err != nil {
		return status, err
	}
	for _, name := range conditions {
		c := meta.FindStatusCondition(status.Conditions, name)
		if c == nil || c.Status != metav1.ConditionTrue || c.ObservedGeneration != object.GetGeneration() {
			return status, fmt.Errorf("%s %s has %s: %v", kind, key, name, c)
		}
	}
	return status, nil
}

// podOf returns an agent's Pod, or an error unless there is just one and it runs.
func (f *fixture) podOf(ctx context.Context, a *agent) (corev1.Pod, error) {
	var pods corev1.PodList
	err := f.Client.List(ctx, &pods, client.InNamespace(a.podNamespace), client.MatchingLabels{ownerLabel: a.key.Name})
	if err != nil {
		return corev1.Pod{}, err
	}
	if len(pods.Items) != 1 || pods.Items[0].DeletionTimestamp != nil ||
		pods.Items[0].Status.Phase != corev1.PodRunning {
		return corev1.Pod{}, fmt.Errorf("%s has %d Pods, and not a single one that runs", a, len(pods.Items))
	}
	return pods.Items[0], nil
}

// A life is an agent's Pod and node at one moment.
type life struct {
	pod  corev1.Pod
	node string
}

// lifeOf returns an error unless the object is Ready, and its agent is the node that the status
// names and hears from Headscale.
func (f *fixture) lifeOf(ctx context.Context, a *agent) (life, error) {
	status, err := f.observe(ctx, a.kind, a.key, v1alpha1.ConditionReady)
	if err != nil {
		return life{}, err
	}
	pod, err := f.podOf(ctx, a)
	if err != nil {
		return life{}, err
	}
	says, err := agentStatus(ctx, pod)
	if err == nil && (!says.Node.ControlConnected || says.Node.ID != status.NodeID) {
		err = fmt.Errorf("%s names the node %s, and its agent says %+v", a, status.NodeID, says.Node)
	}
	return life{pod, status.NodeID}, err
}

// lives returns an error unless all is ready, and Headscale bears the statuses out.
func (f *fixture) lives(ctx context.Context) (map[*agent]life, error) {
	var controller appsv1.Deployment
	key := client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: chart.Controller}
	if err := f.Client.Get(ctx, key, &controller); err != nil {
		return nil, err
	}
	if controller.Status.ReadyReplicas != *controller.Spec.Replicas {
		return nil, fmt.Errorf("the controller has %d ready Pods", controller.Status.ReadyReplicas)
	}
	_, tailnetErr := f.observe(ctx, v1alpha1.KindTailnet, client.ObjectKey{Name: f.tn.Name},
		v1alpha1.ConditionAPIReachable, v1alpha1.ConditionAPIKeyValid, v1alpha1.ConditionPolicyApplied)
	_, siteErr := f.observe(ctx, v1alpha1.KindTailnetSite, client.ObjectKey{Name: f.site}, v1alpha1.ConditionReady)
	err := errors.Join(tailnetErr, siteErr)
	lives := map[*agent]life{}
	for _, a := range f.agents() {
		if err != nil {
			return nil, err
		}
		lives[a], err = f.lifeOf(ctx, a)
	}
	if err != nil {
		return nil, err
	}
	nodes, err := f.tn.Client.Nodes(ctx)
	for a, l := range lives {
		if !slices.ContainsFunc(nodes, func(n headscale.Node) bool {
			return n.ID == l.node && (n.Expiry.IsZero() || n.Expiry.After(time.Now()))
		}) {
			err = errors.Join(err, fmt.Errorf("%s has the node %s, which is gone or has expired", a, l.node))
		}
	}
	return lives, err
}

func (f *fixture) ready(ctx context.Context) error {
	_, err := f.lives(ctx)
	return err
}

func (f *fixture) awaitLives(t *testing.T) (lives map[*agent]life) {
	t.Helper()
	cluster.Eventually(t, "all to be ready", func(ctx context.Context) (err error) {
		lives, err = f.lives(ctx)
		return err
	})
	return lives
}

// invite grants the first ingress's TCP port to a new user in place of the last.
func (f *fixture) invite(t *testing.T) (user string) {
	t.Helper()
	f.guests++
	user = fmt.Sprintf("guest%d@", f.guests)
	f.Apply(t, "default", fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetGrant
metadata: {name: %[1]s-guest}
spec: {tailnetRef: {name: %[1]s}, sources: [%[2]q], target: {tag: %[3]q}, ports: [5432]}
`, f.tn.Name, user, f.shop.status(t).Tag))
	return user
}

// admitGuest sees a change go through the controller, Headscale and an agent. Conditions alone would
// stay true with all three of them deaf.
func (f *fixture) admitGuest(t *testing.T) {
	t.Helper()
	guest, err := f.tn.Join(t.Context(), tailnet.PeerOptions{User: f.invite(t)})
	check(t, err)
	defer guest.Close()
	check(t, awaitEcho(t, guest, "tcp", net.JoinHostPort(f.shop.address(t), "5432")).Close())
}
