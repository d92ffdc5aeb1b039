package inquiry

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// WhoCan says who gets in to a host. It is the form of `who-can -o json`.
type WhoCan struct {
	Host    string `json:"host"`
	Tailnet string `json:"tailnet"`
	// On has the ports and paths that were asked about.
	On []string `json:"on"`
	// Admitted get past both the policy and the agent.
	Admitted []Entry `json:"admitted"`
	// Blocked would be admitted by the agent, but the policy drops their packets.
	Blocked []Entry `json:"blocked,omitempty"`
	// Notes say what else an admin should know, and Unobserved what may make the answer wrong.
	Notes      []string `json:"notes,omitempty"`
	Unobserved []string `json:"unobserved,omitempty"`
}

// An Entry is one reason for one user, set of tags, or network.
type Entry struct {
	Who string `json:"who"`
	Reason
	// On and Devices are empty unless it holds for only these.
	On      []string `json:"on,omitempty"`
	Devices []string `json:"devices,omitempty"`
}

// WhoCan answers for a published target, whose node has been given its envelope. The tailnet must have its copy.
func (t *Tailnet) WhoCan(target Target) WhoCan {
	node, name := t.Find(target.Host)
	places := slices.DeleteFunc(node.places(target, name), place.leadsNowhere)
	answer := WhoCan{
		Host: target.Host, Tailnet: t.Object.Name, On: []string{}, Admitted: []Entry{}, Unobserved: t.Unobserved,
	}
	for _, p := range places {
		answer.On = append(answer.On, p.String())
	}
	allowed := allowedAt(places)
	for s := range t.subjects(allowed) {
		if slices.ContainsFunc(allowed, namesIPv6) {
			s.callers = append(s.callers, s.overIPv6...)
		}
		admitted, blocked := t.entries(s, places)
		answer.Admitted = append(answer.Admitted, admitted...)
		answer.Blocked = append(answer.Blocked, blocked...)
	}
	slices.SortStableFunc(answer.Admitted, usersFirst)
	slices.SortStableFunc(answer.Blocked, usersFirst)
	if problem := node.problem(name, places); problem.Exists() {
		answer.Notes = append(answer.Notes,
			fmt.Sprintf("The host is not ready (%s): %s.", problem.Reason, problem.Message))
	}
	if names := namesGrantedUnder(target.Host, places); len(names) > 0 {
		answer.Notes = append(answer.Notes,
			"These names under it have grants of their own: "+strings.Join(names, ", ")+".")
	}
	return answer
}

func namesIPv6(set envelope.Callers) bool {
	return slices.ContainsFunc(set.Prefixes, func(p netip.Prefix) bool { return p.Addr().Is6() && p.Bits() > 0 })
}

func usersFirst(a, b Entry) int {
	switch {
	case policy.IsUser(a.Who) == policy.IsUser(b.Who):
		return strings.Compare(a.Who, b.Who)
	case policy.IsUser(a.Who):
		return -1
	}
	return 1
}

func allowedAt(places []place) (all []envelope.Callers) {
	seen := map[string]bool{}
	for _, p := range places {
		allowed, _ := p.lists()
		for _, set := range allowed {
			if !seen[set.Name] {
				seen[set.Name] = true
				all = append(all, set)
			}
		}
	}
	return all
}

func namesGrantedUnder(wildcard string, places []place) (names []string) {
	for _, set := range allowedAt(places) {
		for _, host := range set.Hosts {
			if host != wildcard && envelope.Covers(wildcard, host) {
				names = append(names, host)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// entries returns a subject's reasons, apart for the places that the policy lets it reach and for the others.
func (t *Tailnet) entries(s subject, places []place) (admitted, blocked []Entry) {
	for _, c := range s.callers {
		var in, out []Entry
		connects := map[policy.Port]bool{}
		for _, p := range places {
			port := plan.ListenerPort(p.protocol, p.port)
			for _, reason := range t.reasons(c, p) {
				if _, known := connects[port]; !known {
					connects[port] = t.connects(c, p)
				}
				entry := Entry{Who: s.name, Reason: reason, On: []string{p.String()}, Devices: []string{c.device}}
				if connects[port] {
					in = addPlace(in, entry)
				} else {
					out = addPlace(out, entry)
				}
			}
		}
		admitted = addDevices(admitted, in)
		blocked = addDevices(blocked, out)
	}
	for _, entries := range [][]Entry{admitted, blocked} {
		for i := range entries {
			if len(entries[i].On) == len(places) {
				entries[i].On = nil
			}
			if len(entries[i].Devices) == len(s.callers) {
				entries[i].Devices = nil
			}
		}
	}
	return admitted, blocked
}

// addPlace adds an entry for one place to those of the same device.
func addPlace(entries []Entry, entry Entry) []Entry {
	i := slices.IndexFunc(entries, func(other Entry) bool { return other.Reason == entry.Reason })
	if i < 0 {
		return append(entries, entry)
	}
	entries[i].On = append(entries[i].On, entry.On...)
	return entries
}

// addDevices adds the entries of one device to those of its subject.
func addDevices(entries, ofDevice []Entry) []Entry {
	for _, entry := range ofDevice {
		same := func(other Entry) bool { return other.Reason == entry.Reason && slices.Equal(other.On, entry.On) }
		if i := slices.IndexFunc(entries, same); i >= 0 {
			entries[i].Devices = append(entries[i].Devices, entry.Devices...)
		} else {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Admissions returns all that the agent was told to let in to a published target.
func (t *Tailnet) Admissions(target Target) (all []plan.Admission) {
	node, name := t.Find(target.Host)
	for _, set := range allowedAt(node.places(target, name)) {
		all = append(all, plan.AdmissionOf(set))
	}
	return all
}
