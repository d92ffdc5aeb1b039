package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

// ByBasePolicy is the [Admission.By] of a rule in the base policy.
const ByBasePolicy = "the base policy"

// An Admission lets one source use a route. It is one set of callers in the envelope.
type Admission struct {
	Source string
	// By is the Ref of a grant or an egress, or ByBasePolicy. It is empty for an entry of an allowFrom.
	By string
	// Host is empty unless it holds for only that name.
	Host string
	// Port is zero unless it holds for only that one of the route's ports.
	Port uint16
	// Until is zero unless it comes from a grant that expires.
	Until time.Time
}

const byInName = " by "

// name is that of its set of callers. It says where the set comes from, for whoever reads an envelope.
func (a Admission) name() string {
	name := a.Source
	if a.Host != "" {
		name += " at " + a.Host
	}
	if a.Port != 0 {
		name += fmt.Sprint(" on port ", a.Port)
	}
	if !a.Until.IsZero() {
		name += " until " + a.Until.UTC().Format(time.RFC3339)
	}
	if a.By != "" {
		name += byInName + a.By
	}
	return name
}

// limit gives a set the admission's name and limits.
func (a Admission) limit(set envelope.Callers) envelope.Callers {
	set.Name = a.name()
	set.Until = a.Until
	if a.Host != "" {
		set.Hosts = []string{a.Host}
	}
	if a.Port != 0 {
		set.Ports = []uint16{a.Port}
	}
	return set
}

// AdmissionOf returns what a set of callers without includes was made from.
func AdmissionOf(set envelope.Callers) Admission {
	a := Admission{Host: cmp.Or(set.Hosts...), Port: cmp.Or(set.Ports...), Until: set.Until}
	if i := strings.LastIndex(set.Name, byInName); i >= 0 {
		a.By = set.Name[i+len(byInName):]
	}
	a.Source = strings.TrimSuffix(set.Name, a.name())
	return a
}

func permanently(sources []string, by string) (all []Admission) {
	for _, source := range sources {
		all = append(all, Admission{Source: source, By: by})
	}
	return all
}
