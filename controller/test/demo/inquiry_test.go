package demo

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

var (
	clusters  = flag.Uint64("clusters", 6, "how many generated clusters who-can and why are compared on")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first of those")
)

// Silence counts as the policy's answer after firstDialLimit. What disagrees is tried again for twice
// as long, up to lastDialLimit, since a busy machine is silent too.
const firstDialLimit, lastDialLimit = 700 * time.Millisecond, patience / 6

// A caller is a device, and the user or the tags that it is known by.
type caller struct {
	*tailnet.Peer
	name, device string
}

// A trial is one device and one URL.
type trial struct {
	caller
	url string
}

// A finding has the link at which a connection by address fails, or "", and whether the name can be looked up.
type finding struct {
	missing  string
	resolves bool
}

// startGenerated runs the nodes that every generated cluster has, and joins the callers.
func startGenerated(t *testing.T) (*demo, []caller) {
	d := &demo{out: printer{io.Discard}}
	t.Cleanup(func() { must(t, d.close()) })
	first := newGenerator(0, "100.64.0.1", "100.64.0.1")
	d.load(t, first.manifests(first.policy(1)))
	d.plan = plan.Plan(d.manifests.objects, plan.Observed{}, time.Now())
	must(t, d.startTailnet(t.Context()))
	must(t, d.startMembers(t.Context()))
	must(t, d.converge(t.Context()))
	return d, d.joinCallers(t)
}

func TestWhoCanAndWhyAgreeWithDialling(t *testing.T) {
	t.Parallel()
	d, callers := startGenerated(t)
	seen := map[finding]int{}
	for seed := *firstSeed; seed < *firstSeed+*clusters; seed++ {
		g := newGenerator(seed, callers[0].IPv4.String(), d.node(d.members[0]).Addresses[0].String())
		// The controller writes the policy, an admin keeps it, or it allows everything.
		policy := g.policy([]int{2, 9, 4, 0}[seed%4])
		manifests := g.manifests(policy, g.grants()...)
		if seed%2 == 1 {
			manifests = g.manifests("", g.grants()...)
			must(t, d.tailnet.SetPolicy(t.Context(), policy))
		}
		d.load(t, manifests)
		must(t, d.converge(t.Context()))
		outcomes, err := d.compare(t.Context(), d.inquire(t), callers)
		if err != nil {
			t.Fatalf("with -seed %d: %v\nThe policy:\n%s\nThe manifests:\n%s",
				seed, err, d.seen.Headscale.Policy.Text(), manifests)
		}
		for _, o := range outcomes {
			seen[o]++
		}
	}
	t.Logf("the trials came to %+v", seen)
	for _, o := range []finding{{"", true}, {"", false}, {inquiry.LinkPolicy, true}, {inquiry.LinkList, true}} {
		if seen[o] == 0 && *clusters > 3 {
			t.Errorf("no trial came to %+v", o)
		}
	}
}

func TestAGrantOpensItsHostAndNoOtherOnEveryKindOfNode(t *testing.T) {
	t.Parallel()
	d, callers := startGenerated(t)
	carol := callers[slices.IndexFunc(callers, func(c caller) bool { return c.name == "carol@" })]
	g := newGenerator(0, "", "")
	g.sources = []string{"bob@"}
	const denyAll = `{"groups": {"group:ops": []}, "tagOwners": {"tag:fabric": []}, "acls": []}`
	// No two hosts of one grant are on the same node, so that each has its neighbours closed.
	for hosts, want := range map[string][]string{
		"hand.apps.ts.example.com, shop.example.org, one.example.org, queue.apps.ts.example.com": {
			"https://hand.apps.ts.example.com/", "http://hand.apps.ts.example.com/",
			"tcp://queue.apps.ts.example.com:7",
			"https://shop.example.org/", "https://shop.example.org/admin", "https://shop.example.org/guest",
			"http://one.example.org/", "http://one.example.org/admin",
		},
		"admin.apps.ts.example.com, a.wild.example.org, three.example.org": {
			"https://admin.apps.ts.example.com/", "https://a.wild.example.org/", "tls://three.example.org:8443",
		},
		"hand.ts.example.com, '*.wild.example.org', two.example.org": {
			"https://hand.ts.example.com/", "https://a.wild.example.org/", "https://b.wild.example.org/",
			"http://two.example.org/",
		},
	} {
		grant := object("TailnetGrant", "", "visit",
			`tailnetRef: {name: corp}, sources: ["carol@"], target: {hosts: [`+hosts+`]}`)
		// Only the agents keep her out of the rest where the policy allows everything.
		for _, base := range []string{denyAll, ""} {
			if base == "" {
				must(t, d.tailnet.SetPolicy(t.Context(), g.policy(0)))
			}
			d.load(t, g.manifests(base, grant))
			must(t, d.converge(t.Context()))
			outcomes, err := d.compare(t.Context(), d.inquire(t), []caller{carol})
			must(t, err)
			for _, url := range generatedURLs {
				got := outcomes[trial{carol, url}]
				if (got.missing == "") != slices.Contains(want, url) || !got.resolves {
					t.Errorf("with a grant for %s and the base %q, %s gives %+v", hosts, base, url, got)
				}
			}
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (d *demo) load(t *testing.T, manifests string) {
	t.Helper()
	var err error
	d.manifests, err = readManifests(options{paths: []string{"-"}}, strings.NewReader(manifests))
	must(t, err)
	if len(d.manifests.rejected) > 0 {
		t.Fatalf("rejected: %+v", d.manifests.rejected)
	}
}

func (d *demo) joinCallers(t *testing.T) []caller {
	callers := []caller{
		{name: "alice@", device: "alice-laptop"}, {name: "alice@", device: "alice-phone"},
		{name: "bob@", device: "bob-laptop"}, {name: "carol@", device: "carol-laptop"},
		{name: "tag:ci", device: "runner"}, {name: "tag:ci,tag:lab", device: "lab-runner"},
	}
	for i, c := range callers {
		options := tailnet.PeerOptions{Hostname: c.device, User: c.name}
		if strings.HasPrefix(c.name, "tag:") {
			options = tailnet.PeerOptions{Hostname: c.device, Tags: strings.Split(c.name, ",")}
		}
		var err error
		callers[i].Peer, err = d.tailnet.Join(t.Context(), options)
		must(t, err)
	}
	return callers
}

// inquire returns what the commands would read of a cluster that runs the plan.
func (d *demo) inquire(t *testing.T) *inquiry.Tailnet {
	isTrue := func(conditionType string) []metav1.Condition {
		return []metav1.Condition{{Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType}}
	}
	var objects inquiry.Objects
	objects.Tailnets.Items = []v1alpha1.Tailnet{*d.plan.Tailnet}
	for _, in := range d.plan.Ingresses {
		all := d.manifests.objects.Ingresses
		object := *all[slices.IndexFunc(all, func(o *v1alpha1.TailnetIngress) bool { return o.Name == in.Ref.Name })]
		object.Status = v1alpha1.TailnetIngressStatus{
			Tag: in.Tag, Hosts: in.Names, TailnetIPs: texts.Of(d.node(d.member(in.Ref)).Addresses),
			Conditions: isTrue(v1alpha1.ConditionReady),
		}
		for _, expose := range in.Exposes {
			object.Status.Exposes = append(object.Status.Exposes, expose.ExposeStatus)
		}
		objects.Ingresses.Items = append(objects.Ingresses.Items, object)
	}
	router := *d.manifests.objects.Routers[0]
	router.Status.Conditions = isTrue(v1alpha1.ConditionDNSReady)
	router.Status.DNSAddresses = texts.Of(d.plan.Routers[0].DNSAddresses)
	router.Status.SplitDNS = map[string][]string{}
	agent, err := d.member(d.plan.Routers[0].Ref).status(t.Context())
	must(t, err)
	for zone, resolvers := range agent.Gateway.SplitZones {
		router.Status.SplitDNS[zone] = texts.Of(resolvers)
	}
	objects.Routers.Items = []v1alpha1.TailnetGateway{router}

	read := objects.ByTailnet("", time.Now())[0]
	for i, node := range read.Nodes {
		node.SetEnvelope(d.plan.Ingresses[i].Workload().Envelope)
	}
	stored, err := headscalecopy.ConfigMap(d.plan.Tailnet, "", d.seen.Headscale)
	must(t, err)
	parsed, err := headscalecopy.Parse(stored)
	must(t, err)
	read.SetCopy(parsed)
	return read
}

// compare dials until the answers agree, since a policy takes a moment to reach every node. The first time round,
// an outcome may still be of the last policy.
func (d *demo) compare(ctx context.Context, read *inquiry.Tailnet, callers []caller) (map[trial]finding, error) {
	outcomes := map[trial]finding{}
	for range 2 {
		pending := slices.Clone(generatedURLs)
		limit := firstDialLimit
		err := until(ctx, patience, func(context.Context) (all error) {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			limit = min(2*limit, lastDialLimit)
			d.dialAll(ctx, read, callers, pending, outcomes)
			pending = slices.DeleteFunc(pending, func(url string) bool {
				err := agree(read, callers, url, outcomes)
				all = errors.Join(all, err)
				return err == nil
			})
			return all
		})
		if err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

func (d *demo) dialAll(
	ctx context.Context, read *inquiry.Tailnet, callers []caller, urls []string, outcomes map[trial]finding,
) {
	var mu sync.Mutex
	var dialling sync.WaitGroup
	for _, url := range urls {
		target, _ := inquiry.ParseTarget(url)
		node, _ := read.Find(target.Host)
		address := node.Destination().Addrs[0]
		for _, c := range callers {
			dialling.Go(func() {
				var o finding
				var lookup sync.WaitGroup
				lookup.Go(func() { o.resolves = c.resolves(ctx, target.Host, address) })
				o.missing = c.dial(ctx, target, address)
				lookup.Wait()
				mu.Lock()
				defer mu.Unlock()
				outcomes[trial{c, url}] = o
			})
		}
	}
	dialling.Wait()
}

func (c caller) resolves(ctx context.Context, host string, want netip.Addr) bool {
	answer, err := (&device{peer: c.Peer}).query(ctx, netip.MustParseAddrPort(dnsAddress+":53"), host, dns.TypeA)
	return err == nil && len(answer.Answer) == 1 && strings.HasSuffix(answer.Answer[0].String(), want.String())
}

// dial returns the link at which it fails. The policy drops packets, and the agent refuses or answers 403.
func (c caller) dial(ctx context.Context, target inquiry.Target, address netip.Addr) (missing string) {
	conn, err := c.Dial(ctx, "tcp", netip.AddrPortFrom(address, target.Port).String())
	if errors.Is(err, tailnet.ErrNoRoute) || err != nil && ctx.Err() != nil {
		return inquiry.LinkPolicy
	} else if err != nil {
		return inquiry.LinkList
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience / 10))
	switch status, err := ask(conn, target); {
	case status == http.StatusOK, status == http.StatusPermanentRedirect:
		return ""
	case status == http.StatusForbidden, err != nil && !target.Protocol.IsHTTP():
		return inquiry.LinkList
	default:
		return fmt.Sprint("an unexpected answer: ", status, " ", err)
	}
}

// ask sends a request, which the echo service answers behind any kind of route.
func ask(conn net.Conn, target inquiry.Target) (status int, err error) {
	if target.Protocol == envelope.ProtocolHTTPS || target.Protocol == envelope.ProtocolTLS {
		conn = tls.Client(conn, &tls.Config{ServerName: target.Host, InsecureSkipVerify: true})
	}
	path := "/"
	if target.Request != nil {
		path = target.Request.Path
	}
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, target.Host); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// agree holds both commands' answers about a URL against what each device got.
func agree(read *inquiry.Tailnet, callers []caller, url string, outcomes map[trial]finding) (err error) {
	target, _ := inquiry.ParseTarget(url)
	admitted := read.WhoCan(target).Admitted
	// Of a user's devices, why follows the one that gets furthest.
	order := []string{inquiry.LinkDNS, inquiry.LinkPolicy, inquiry.LinkList, ""}
	furthest := map[string]int{}
	for _, c := range callers {
		got := outcomes[trial{c, url}]
		listed := slices.ContainsFunc(admitted, func(e inquiry.Entry) bool {
			return e.Who == c.name && (e.Devices == nil || slices.Contains(e.Devices, c.device))
		})
		if listed != (got.missing == "") || !slices.Contains(order, got.missing) {
			err = errors.Join(err, fmt.Errorf("%s got %+v from %s, but who-can has %+v", c.device, got, url, admitted))
		}
		if !got.resolves {
			got.missing = inquiry.LinkDNS
		}
		furthest[c.name] = max(furthest[c.name], slices.Index(order, got.missing))
	}
	for name, link := range furthest {
		why := read.Why(name, target, func(types.NamespacedName) *inquiry.Service { return nil })
		if why.Missing != order[link] || why.Allowed != (order[link] == "") {
			err = errors.Join(err, fmt.Errorf("%s lacks %q for %s, but why has %+v", name, order[link], url, why.Links))
		}
	}
	return err
}
