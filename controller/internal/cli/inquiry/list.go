package inquiry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A Host is one published name. It is an item of `list -o json`.
type Host struct {
	Name    string `json:"host"`
	Tailnet string `json:"tailnet"`
	// Namespace holds the name, and Sources are the objects that have routes for it.
	Namespace string   `json:"namespace"`
	Sources   []string `json:"sources"`
	// On has its ports and paths.
	On []string `json:"on"`
	// Who has what its lists say, whatever the policy does.
	Who   []Listed `json:"who"`
	Ready bool     `json:"ready"`
	// Problem is set unless it is ready.
	Problem plan.Problem `json:"problem,omitzero"`
}

// Listed is one entry of a host's lists.
type Listed struct {
	Reason
	// Within, if set, has sources of which a caller must be in one as well.
	Within []string `json:"within,omitempty"`
	// Only, if set, is the one name under a wildcard that it holds for.
	Only string `json:"only,omitempty"`
	// On is empty unless it holds for only these ports and paths.
	On []string `json:"on,omitempty"`
}

// List describes each published name, in order. The nodes must have been given their envelopes.
func (t *Tailnet) List() (all []Host) {
	for _, name := range t.Names() {
		node := t.byName[name]
		host := Host{Name: name, Tailnet: t.Object.Name, Namespace: node.Holder(name), On: []string{}, Who: []Listed{}}
		var places []place
		for _, p := range node.places(Target{Host: name}, name) {
			if p.own && !slices.Contains(host.Sources, p.source()) {
				host.Sources = append(host.Sources, p.source())
			}
			if p.own && !p.leadsNowhere() {
				places = append(places, p)
				host.On = append(host.On, p.String())
				host.add(t.listed(p, name))
			}
		}
		if len(host.Sources) == 0 {
			host.Sources = []string{node.source().String()}
		}
		for i := range host.Who {
			if len(host.Who[i].On) == len(places) {
				host.Who[i].On = nil
			}
		}
		host.Problem = node.problem(name, places)
		host.Ready = !host.Problem.Exists()
		all = append(all, host)
	}
	return all
}

func (h *Host) add(ofPlace []Listed) {
	for _, entry := range ofPlace {
		same := func(other Listed) bool {
			return other.Reason == entry.Reason && other.Only == entry.Only && slices.Equal(other.Within, entry.Within)
		}
		if i := slices.IndexFunc(h.Who, same); i >= 0 {
			h.Who[i].On = append(h.Who[i].On, entry.On...)
		} else {
			h.Who = append(h.Who, entry)
		}
	}
}

// listed returns the entries that are in force at a place. Of a route with two lists, it has those of its own.
func (t *Tailnet) listed(p place, name string) (all []Listed) {
	allowed, restrictedTo := p.lists()
	idle := func(set envelope.Callers) bool {
		under := len(set.Hosts) > 0 && envelope.Covers(name, set.Hosts[0])
		return set.Expired(t.Now) || !set.HasPort(p.port) || !set.HasHost(p.host) && !under
	}
	allowed = slices.DeleteFunc(allowed, idle)
	restrictedTo = slices.DeleteFunc(restrictedTo, idle)
	var outer []string
	for _, set := range allowed {
		if p.route.Restricted && !isHostGrant(set, restrictedTo) {
			outer = append(outer, plan.AdmissionOf(set).Source)
			continue
		}
		entry := Listed{Reason: p.reasonOf(set), On: []string{p.String()}}
		if !set.HasHost(p.host) {
			entry.Only = cmp.Or(set.Hosts...)
		}
		all = append(all, entry)
	}
	for _, set := range restrictedTo {
		if !isOwnList(set) || len(outer) == 0 {
			continue
		}
		entry := Listed{Reason: Reason{Source: set.Name, By: p.source()}, On: []string{p.String()}}
		if !slices.Contains(outer, set.Name) {
			entry.Within = outer
		}
		all = append(all, entry)
	}
	return all
}

// String is short enough for a table.
func (l Listed) String() string {
	var limits []string
	if len(l.Within) > 0 {
		limits = append(limits, "if in "+strings.Join(l.Within, " or "))
	}
	if l.Only != "" {
		limits = append(limits, "only "+l.Only)
	}
	if len(l.On) > 0 {
		limits = append(limits, "in part")
	}
	if !l.Until.IsZero() {
		limits = append(limits, "until "+Timestamp(l.Until))
	}
	if len(limits) == 0 {
		return l.Source
	}
	return l.Source + " (" + strings.Join(limits, ", ") + ")"
}
