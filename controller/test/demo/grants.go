package demo

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// grantSection tries each port of a grant's target.
func (d *demo) grantSection(grant *plan.Grant) section {
	s := section{title: title(grant.Ref)}
	switch expiry := grant.ExpiresAt.Format(time.RFC3339); {
	case grant.Withdrawn:
		s.title += ", which expired at " + expiry
		return s
	case !grant.ExpiresAt.IsZero():
		s.title += ", until " + expiry
	}
	all := d.manifests.objects.Grants
	spec := all[slices.IndexFunc(all, func(g *v1alpha1.TailnetGrant) bool { return g.Name == grant.Ref.Name })].Spec
	if hosts := spec.Target.Hosts; len(hosts) > 0 {
		s.title += ", for " + strings.Join(hosts, ", ") + ", as tried above"
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(spec.Ports))) {
		for _, in := range d.plan.Ingresses {
			if m := d.member(in.Ref); m != nil && in.Tag == spec.Target.Tag {
				s.checks = append(s.checks, d.grantedIngressCheck(m, uint16(port)))
			}
		}
		for _, text := range spec.Target.Prefixes {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				s.checks = append(s.checks, d.grantedHostCheck(netip.AddrPortFrom(hostIn(prefix), uint16(port))))
			}
		}
	}
	return s
}

// grantedIngressCheck only connects: the ingress's own checks show what answers.
func (d *demo) grantedIngressCheck(m *member, port uint16) *check {
	to := netip.AddrPortFrom(d.node(m).Addresses[0], port)
	c := &check{
		subject: "tcp://" + to.String() + ", " + title(m.ref),
		try:     untried("the ingress has no expose on this TCP port"),
	}
	onPort := func(l envelope.Listener) bool { return l.Port == port && l.Protocol != envelope.ProtocolUDP }
	if !slices.ContainsFunc(m.planned.Listeners, onPort) {
		return c
	}
	c.try = func(ctx context.Context) (string, error) {
		conn, err := d.device.connect(ctx, "tcp", to.String())
		if err != nil {
			return "", err
		}
		return "connected", conn.Close()
	}
	return d.expecting("tcp", to, c)
}

func (d *demo) grantedHostCheck(to netip.AddrPort) *check {
	c := &check{subject: "tcp://" + to.String(), try: untried(noRouter)}
	if !d.routed(to.Addr()) {
		return c
	}
	c.try = func(ctx context.Context) (string, error) { return exchange(ctx, d.device.connect, to.String()) }
	return d.expecting("tcp", to, c)
}

// expireGrants takes each grant out of the policy at its time, until ctx ends.
func (d *demo) expireGrants(ctx context.Context) error {
	for !d.plan.NextChange.IsZero() {
		// A timer stands still while a laptop sleeps, so the clock is read each second.
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(min(time.Until(d.plan.NextChange), time.Second)):
		}
		if time.Now().Before(d.plan.NextChange) {
			continue
		}
		before := d.plan.Grants
		if err := d.converge(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		for i, grant := range d.plan.Grants {
			if grant.Problem.Reason == v1alpha1.ReasonExpired && !before[i].Withdrawn {
				d.out.line("%s has expired, and has left the policy.", title(grant.Ref))
			}
		}
	}
	<-ctx.Done()
	return nil
}
