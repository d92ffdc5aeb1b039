package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// outcome is how a check went, as it is printed.
type outcome string

const (
	outcomeOK      outcome = "ok"
	outcomeRefused outcome = "refused"
	outcomeUntried outcome = "untried"
	outcomeFailed  outcome = "FAILED"
)

// section has the checks of one object.
type section struct {
	title  string
	checks []*check
}

// check is one request of the demo's.
type check struct {
	subject string
	// command repeats it from a shell.
	command string
	// denied means that the policy should keep the user out. try then fails if it does not.
	denied bool
	try    func(context.Context) (answer string, err error)

	outcome outcome
	detail  string
}

// untriedError is the answer of a check that this tailnet has nothing to try on.
type untriedError struct{ error }

// runChecks tries what is denied last. By then the user's device has been shown to work, so
// that getting nowhere says something.
func runChecks(ctx context.Context, sections []section) error {
	for _, denied := range []bool{false, true} {
		var running errgroup.Group
		running.SetLimit(atOnce)
		for _, s := range sections {
			for _, c := range s.checks {
				if c.denied == denied {
					running.Go(func() error {
						c.run(ctx)
						return context.Cause(ctx)
					})
				}
			}
		}
		if err := running.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *check) run(ctx context.Context) {
	answer, err := c.try(ctx)
	_, untried := errors.AsType[untriedError](err)
	switch {
	case untried:
		c.outcome = outcomeUntried
		c.detail = err.Error()
	case err != nil:
		c.outcome = outcomeFailed
		c.detail = err.Error()
	case c.denied:
		c.outcome = outcomeRefused
		c.detail = cmp.Or(answer, "refused by policy, which does not admit "+user)
	default:
		c.outcome = outcomeOK
		c.detail = answer
	}
}

func (d *demo) checks(a *access) []section {
	var sections []section
	add := func(shown, ref plan.Ref, list func(*member) []*check) {
		if m := d.member(ref); m != nil {
			node := d.node(m)
			sections = append(sections, section{
				fmt.Sprintf("%s, the node %s at %s", title(shown), node.GivenName, node.Addresses[0]), list(m),
			})
		}
	}
	for _, in := range d.plan.Ingresses {
		for _, replica := range in.Replicas {
			if in.Gateway != nil {
				add(in.Source, replica.Ref, func(m *member) []*check { return d.gatewayChecks(a, m, in) })
				continue
			}
			add(replica.Ref, replica.Ref, func(m *member) []*check { return d.ingressChecks(a, m, in) })
		}
	}
	for _, eg := range d.plan.Egresses {
		for _, replica := range eg.Replicas {
			add(replica.Ref, replica.Ref, func(m *member) []*check { return d.egressChecks(m, eg) })
		}
	}
	var ofSites []netip.Prefix
	for _, site := range d.plan.Sites {
		if !site.Withdrawn {
			sections = append(sections, section{title(site.Ref), d.routeChecks(a, site.Prefixes)})
			ofSites = append(ofSites, site.Prefixes...)
		}
	}
	for _, gw := range d.plan.Routers {
		add(gw.Ref, gw.Ref, func(*member) []*check {
			return append(d.routeChecks(a, lacking(gw.Routes, ofSites)), d.dnsCheck(a, gw))
		})
	}
	for _, grant := range d.plan.Grants {
		if grant.Status().Accepted {
			sections = append(sections, d.grantSection(grant))
		}
	}
	return sections
}

// expecting turns a check into one for a refusal, if the policy does not admit the user.
func (d *demo) expecting(proto string, to netip.AddrPort, c *check) *check {
	if d.admits(proto, to) {
		return c
	}
	return d.expectingRefusal(proto, to, c)
}

func (d *demo) expectingRefusal(proto string, to netip.AddrPort, c *check) *check {
	c.denied = true
	c.try = func(ctx context.Context) (string, error) {
		if proto == "tcp" {
			return "", d.device.tryInVain(ctx, to)
		}
		if _, err := bounce(ctx, d.device.dial, to.String()); err == nil {
			return "", errAnswered
		}
		return "", nil
	}
	return c
}

func (a *access) curl(url string) string {
	command := "curl --socks5-hostname " + a.SOCKS5
	if strings.HasPrefix(url, "https:") {
		command += " --cacert " + shellWord(a.CAFile)
	}
	return command + " " + shellWord(url)
}

// explain adds to a failure what the agent knows of an egress's target or an ingress's backend.
func (m *member) explain(ctx context.Context, target string, failure error) error {
	if failure == nil {
		return nil
	}
	status, err := m.status(ctx)
	if err != nil {
		return errors.Join(failure, err)
	}
	cause := cmp.Or(status.NotReady, targetStatus(status, target).Message)
	for _, backend := range status.Backends {
		if backend.Name == target {
			cause = cmp.Or(cause, backend.Message)
		}
	}
	if cause != "" {
		return fmt.Errorf("%w; the agent says: %s", failure, cause)
	}
	return failure
}

func targetStatus(status *envelope.Status, name string) envelope.TargetStatus {
	if i := slices.IndexFunc(status.Targets, func(t envelope.TargetStatus) bool { return t.Name == name }); i >= 0 {
		return status.Targets[i]
	}
	return envelope.TargetStatus{}
}

// egressChecks connect from this machine, as a Pod would through the target's Service.
func (d *demo) egressChecks(m *member, eg *plan.Egress) []*check {
	var checks []*check
	for _, target := range m.planned.Egress.Targets {
		listen := m.listen[target.Name]
		isTarget := func(t plan.EgressTarget) bool { return t.Name == target.Name }
		problem := eg.Targets[slices.IndexFunc(eg.Targets, isTarget)].Problem
		c := &check{
			subject: fmt.Sprintf("%s, here %s, to %s",
				target.Name, listen, net.JoinHostPort(target.Address, strconv.Itoa(int(target.Port)))),
		}
		_, routed := routedAddress(target)
		switch {
		case problem.Exists():
			c.try = untried(problem.Message)
		case routed && target.UDP:
			c.command = "echo hello | nc -u -w1 " + strings.Replace(listen, ":", " ", 1)
			c.try = func(ctx context.Context) (string, error) {
				answer, err := bounceOnceRouted(ctx, new(net.Dialer).DialContext, listen)
				return answer, m.explain(ctx, target.Name, err)
			}
		case routed:
			c.command = "curl http://" + listen + "/"
			c.try = func(ctx context.Context) (string, error) {
				answer, err := exchangeOnceRouted(ctx, listen)
				return answer, m.explain(ctx, target.Name, err)
			}
		default:
			c.try = func(ctx context.Context) (string, error) { return m.reached(ctx, target.Name) }
		}
		checks = append(checks, c)
	}
	return checks
}

func untried(why string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return "", untriedError{errors.New(why)} }
}

const noRouter = "the policy names no tag whose routers are approved for it"

func (d *demo) routed(host netip.Addr) bool {
	return slices.ContainsFunc(d.seen.Headscale.Nodes, func(node headscale.Node) bool {
		return covered(node.ApprovedRoutes, host)
	})
}

func hostIn(prefix netip.Prefix) netip.Addr {
	if next := prefix.Addr().Next(); prefix.Contains(next) {
		return next
	}
	return prefix.Addr()
}

// routeChecks ask one host in each prefix for a page.
func (d *demo) routeChecks(a *access, prefixes []netip.Prefix) []*check {
	var checks []*check
	for _, prefix := range prefixes {
		host := hostIn(prefix)
		answersAtHost := func(gw *plan.Router) bool { return slices.Contains(gw.DNSAddresses, host) }
		if slices.ContainsFunc(d.plan.Routers, answersAtHost) {
			continue
		}
		to := netip.AddrPortFrom(host, 80)
		url := "http://" + strings.TrimSuffix(to.String(), ":80") + "/"
		c := &check{subject: url + " in " + prefix.String()}
		if d.routed(host) {
			c.command = a.curl(url)
			c.try = func(ctx context.Context) (string, error) { return get(ctx, d.device.connect, nil, url) }
			d.expecting("tcp", to, c)
		} else {
			c.try = untried(noRouter)
		}
		checks = append(checks, c)
	}
	return checks
}

// dnsCheck asks a router for a name that the plan has in its zone, or else for the zone itself.
func (d *demo) dnsCheck(a *access, gw *plan.Router) *check {
	i := slices.IndexFunc(d.device.resolvers, func(r resolver) bool { return r.router == gw.Ref })
	r := d.device.resolvers[i]
	want, kind := plan.Host{Name: r.zones[0]}, "SOA"
	j := slices.IndexFunc(d.plan.Hosts, func(h plan.Host) bool { return strings.HasSuffix(h.Name, "."+r.zones[0]) })
	if j >= 0 {
		want = d.plan.Hosts[j]
		kind = "A"
	}
	c := &check{subject: fmt.Sprintf("DNS for %s at %s", r.zones[0], r.address.Addr())}
	if !r.open {
		c.denied = true
		c.try = func(ctx context.Context) (string, error) { return "", d.device.askInVain(ctx, r) }
		return c
	}
	if host, port, _ := net.SplitHostPort(a.DNS); i == 0 {
		c.command = fmt.Sprintf("dig @%s -p %s %s %s", host, port, want.Name, kind)
	}
	c.try = func(ctx context.Context) (string, error) { return d.device.ask(ctx, r, want) }
	return c
}
