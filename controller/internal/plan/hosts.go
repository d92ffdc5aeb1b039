package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// Host is one name with one address.
type Host struct {
	Name    string
	Address netip.Addr
}

// Hosts are sorted by name.
type Hosts []Host

// String returns a hosts file.
func (h Hosts) String() string {
	var file strings.Builder
	for _, host := range h {
		file.WriteString(host.Address.String() + " " + host.Name + "\n")
	}
	return file.String()
}

func sortedHosts(hosts Hosts) Hosts {
	return slices.SortedFunc(slices.Values(hosts), func(a, b Host) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Address.Compare(b.Address))
	})
}

func (p *planner) listHosts() {
	var hosts, local Hosts
	add := func(to *Hosts, names []string, addr netip.Addr) {
		for _, name := range names {
			if isDNSName(strings.TrimPrefix(name, "*.")) {
				*to = append(*to, Host{Name: name, Address: addr})
			}
		}
	}
	for _, in := range p.ingresses {
		for _, addr := range p.listedAddresses(&in.Agent) {
			if addr.Is4() && !in.Stopped {
				add(&hosts, OutsideMagicDNS(p.tailnet.Spec.DNS, in.Names), addr)
			}
		}
	}
	for _, eg := range p.egresses {
		for _, alias := range eg.Names {
			if service := p.observed.Services[eg.aliases[alias]]; service.Owner == eg.Ref {
				for _, addr := range service.ClusterIPs {
					add(&local, []string{alias}, addr)
				}
			}
		}
	}
	p.result.Hosts = sortedHosts(hosts)
	p.result.LocalHosts = sortedHosts(local)
	if name := p.tailnet.Spec.DNS.HostsConfigMap; name != "" {
		// Tailnet devices may be served from this entry too, so an ingress keeps its name in it.
		unpublished := slices.DeleteFunc(slices.Clone(local), func(h Host) bool { return p.isPublished(h.Name) })
		all := sortedHosts(slices.Concat(hosts, unpublished))
		p.result.HostsConfigMap = p.tailnetConfigMap(name, RoleHosts, KeyHosts, all.String())
		p.result.HostsConfigMap.Data[KeyLocalHosts] = p.result.LocalHosts.String()
	}
}

// addressesOf returns the addresses of the nodes that have the agent's present tag.
func (p *planner) addressesOf(a *Agent) (all []netip.Addr) {
	for _, r := range a.Replicas {
		all = append(all, p.addressesOfReplica(a, r)...)
	}
	return all
}

func (p *planner) addressesOfReplica(a *Agent, r *Replica) []netip.Addr {
	if enrollment := p.observed.Enrollments[r.Ref]; enrollment.Tag == a.Tag {
		return enrollment.Addresses
	}
	return nil
}

// listedAddresses are those of the ready replicas. With none, all are listed:
// "no such name" would be cached beyond their return.
func (p *planner) listedAddresses(a *Agent) (ready []netip.Addr) {
	for _, r := range a.Replicas {
		if p.observed.Deployments[r.Ref].Serving {
			ready = append(ready, p.addressesOfReplica(a, r)...)
		}
	}
	if len(ready) == 0 {
		return p.addressesOf(a)
	}
	return ready
}

// LabelRole tells the ConfigMaps of one Tailnet apart, so that one whose name
// changed can be found and removed.
const (
	LabelRole    = v1alpha1.Group + "/role"
	RoleHosts    = "hosts"
	RoleRendered = "rendered-policy"
)

// tailnetConfigMap has no owner reference: deleting a Tailnet freezes what
// runs, and the cluster's DNS may be serving this.
func (p *planner) tailnetConfigMap(name, role, key, content string) *corev1.ConfigMap {
	meta := Ref{Kind: v1alpha1.KindTailnet, Name: p.tailnet.Name}.ChildMeta("", p.settings.Namespace, name)
	meta.Labels[LabelRole] = role
	return configMap(meta, map[string]string{key: content})
}
