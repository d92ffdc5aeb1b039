package plan

import (
	"slices"
	"time"
)

// arbitrateNames shares out tags, hostnames and DNS names.
func (p *planner) arbitrateNames() {
	var contenders []*contender
	for again := true; again; {
		contenders = p.contenders()
		findWinners(contenders)
		again = p.stopGeneratedLosers(contenders)
	}
	withdrawLosers(contenders)
	p.nameRouterReplicas(contenders)
	for _, a := range p.result.agents() {
		if a.Withdrawn {
			a.Tag = ""
			a.Hostname = ""
			a.Names = nil
			a.Replicas = nil
		}
	}
}

// stopGeneratedLosers keeps the node of an Ingress or Service that asks for what another has. One with a
// Routing does without the hosts that it loses, if it has others. Otherwise the generated ingress goes
// back to the claims that it holds, and then gives up any DNS name that it loses.
// It reports whether some contender now wants less.
func (p *planner) stopGeneratedLosers(contenders []*contender) (changed bool) {
	losers := map[*Part]*contender{}
	for _, c := range contenders {
		if c.why.Exists() {
			losers[c.part] = c
		}
	}
	for _, in := range p.ingresses {
		_, enrolled := p.observed.Enrollments[in.Ref]
		switch c := losers[&in.Part]; {
		case c == nil:
		case HasRouting(in.object) && !in.Stopped && len(c.lostNames) > 0:
			for name, why := range c.lostNames {
				in.lose(name, why)
			}
			if len(in.Names) == 0 && in.Gateway == nil {
				p.stopOrWithdraw(in, c.why)
			}
			changed = true
		case !enrolled || !in.generated():
		case !in.Stopped:
			p.stopOrWithdraw(in, c.why)
			changed = true
		case c.loss.what == claimDNSName:
			in.Names = slices.DeleteFunc(in.Names, func(name string) bool { return name == c.loss.value })
			changed = true
		}
	}
	return changed
}

func (p *planner) contenders() []*contender {
	var contenders []*contender
	for _, rt := range p.routers {
		if rt.Active && !rt.Withdrawn {
			c := &contender{part: &rt.Part, created: rt.object.CreationTimestamp.Time}
			status := rt.object.Status
			c.wants(claimTag, rt.Tags, p.held(status.Tailnet, status.Tags...))
			c.wants(claimHostname, []string{rt.Hostname}, p.held(status.Tailnet, status.Hostname))
			c.wants(claimHostname, rt.furtherHostnames(), rt.furtherHostnames())
			for _, record := range rt.staticRecords() {
				c.stakes = append(c.stakes, &stake{claim: claim{claimDNSName, record.Name}, by: c, static: true})
			}
			contenders = append(contenders, c)
		}
	}
	holders := p.recordedHolders()
	enter := func(a *Agent, created time.Time, heldIn, tag string, hostnames, names, wanted []string) *contender {
		if slices.Contains(p.held(heldIn, tag), a.Tag) {
			a.dropTakenReplicas(p.held(heldIn, hostnames...), holders)
		}
		c := &contender{part: &a.Part, created: created}
		c.wants(claimTag, []string{a.Tag}, p.held(heldIn, tag))
		c.wants(claimDNSName, wanted, p.held(heldIn, names...))
		c.wants(claimHostname, a.hostnames(), p.held(heldIn, hostnames...))
		contenders = append(contenders, c)
		return c
	}
	for _, in := range p.ingresses {
		if s := in.object.Status; !in.Withdrawn {
			hostnames := recordedHostnames(s.Hostname, s.Replicas)
			// A name in MagicDNS comes with the hostname.
			names := OutsideMagicDNS(p.tailnet.Spec.DNS, in.Names)
			enter(&in.Agent, in.object.CreationTimestamp.Time, s.Tailnet, s.Tag, hostnames, s.Hosts, names)
		}
	}
	for _, eg := range p.egresses {
		if s := eg.object.Status; !eg.Withdrawn {
			hostnames := recordedHostnames(s.Hostname, s.Replicas)
			created := eg.object.CreationTimestamp.Time
			c := enter(&eg.Agent, created, s.Tailnet, s.Tag, hostnames, s.Aliases, p.exclusiveAliases(eg))
			c.wants(claimAlias, eg.Names, p.held(s.Tailnet, s.Aliases...))
		}
	}
	return contenders
}

// held returns the claims that a status records, if they were won in this Tailnet.
func (p *planner) held(tailnet string, claims ...string) []string {
	if tailnet != p.tailnet.Name {
		return nil
	}
	return claims
}
