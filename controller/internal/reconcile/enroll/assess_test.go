package enroll

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/envelope"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// A fixture starts as a record whose key was delivered and is not used yet.
type fixture struct {
	Record
	facts
}

type change func(*fixture)

func newFixture(changes ...change) *fixture {
	s := &fixture{
		Record: Record{
			Tag:          "tag:web",
			Registration: "life",
			Keys: []Key{{
				ID:      "1",
				Prefix:  "prefix",
				Renew:   noon.Add(time.Hour),
				Expires: noon.Add(2 * time.Hour),
			}},
		},
		facts: facts{secret: "hskey-auth-prefix-secret", now: noon},
	}
	for _, change := range changes {
		change(s)
	}
	return s
}

func joined(s *fixture) {
	s.nodes = []headscale.Node{{
		ID: "7", MachineKey: "mkey:a", KeyID: "1", KeyPrefix: "prefix", Tags: []string{"tag:web"},
		Online: true, CreatedAt: noon.Add(-time.Hour),
	}}
}

func noted(s *fixture)       { s.Nodes = []Node{{ID: "7", MachineKey: "mkey:a"}} }
func offline(s *fixture)     { s.nodes[0].Online = false }
func undelivered(s *fixture) { s.secret = "" }

func blank(s *fixture) {
	s.Registration = ""
	s.Keys = nil
}

func otherKey(s *fixture) {
	s.nodes[0].KeyID = "2"
	s.nodes[0].KeyPrefix = "other"
}

func otherTag(s *fixture) { s.nodes[0].Tags = []string{"tag:other"} }

func justCreated(s *fixture) { s.nodes[0].CreatedAt = noon }
func pastReport(s *fixture)  { s.agent.Registration = "past" }

func expiring(at time.Time) change { return func(s *fixture) { s.nodes[0].Expiry = at } }

func after(d time.Duration) change { return func(s *fixture) { s.now = noon.Add(d) } }

func reported(state envelope.NodeState) change {
	return func(s *fixture) { s.agent = envelope.NodeStatus{State: state, Registration: "life", ID: "7"} }
}

var (
	running  = reported(envelope.NodeRunning)
	needsKey = reported(envelope.NodeNeedsKey)
)

func TestWhatAnIngressRecordNeeds(t *testing.T) {
	for name, tc := range map[string]struct {
		fixture *fixture
		want    action
	}{
		"nothing yet":                        {newFixture(blank), mint},
		"a key whose answer was lost":        {newFixture(blank, func(s *fixture) { s.Pending = noon }), replace},
		"a key on its way":                   {newFixture(), keep},
		"an unused key past its half-life":   {newFixture(after(90 * time.Minute)), keep},
		"a key that expired unused":          {newFixture(after(3 * time.Hour)), replace},
		"a key that was not delivered":       {newFixture(undelivered), replace},
		"an agent that is connecting":        {newFixture(reported(envelope.NodeConnecting)), keep},
		"an agent that wants a key":          {newFixture(needsKey), replaceIfKeySpent},
		"an agent that runs with no node":    {newFixture(running), replaceIfKeySpent},
		"a node":                             {newFixture(joined, running), keep},
		"a node that outlasts its key":       {newFixture(joined, noted, undelivered, after(3*time.Hour)), keep},
		"a node that is offline":             {newFixture(joined, noted, offline), keep},
		"a node that presented another key":  {newFixture(joined, noted, otherKey), keep},
		"a deleted node":                     {newFixture(noted, running), replace},
		"an expired node":                    {newFixture(joined, noted, expiring(noon)), replace},
		"a node that is yet to expire":       {newFixture(joined, noted, expiring(noon.Add(time.Hour))), keep},
		"a node that lost the tag":           {newFixture(joined, noted, otherTag), replace},
		"lost state":                         {newFixture(joined, noted, offline, needsKey), replace},
		"lost state, but the node is online": {newFixture(joined, noted, needsKey), keep},
		"a report older than the node":       {newFixture(joined, offline, needsKey, justCreated), keep},
		"an earlier registration's report":   {newFixture(joined, offline, needsKey, pastReport), keep},
	} {
		if got := tc.fixture.assess(false, tc.fixture.facts); got != tc.want {
			t.Errorf("%s: action %d, want %d", name, got, tc.want)
		}
	}
}

func TestWhatAnEphemeralRecordNeeds(t *testing.T) {
	for name, tc := range map[string]struct {
		fixture *fixture
		want    action
	}{
		"nothing yet":                  {newFixture(blank), mint},
		"a node":                       {newFixture(joined, running), keep},
		"between two Pods":             {newFixture(noted), keep},
		"a key past its half-life":     {newFixture(joined, running, after(90*time.Minute)), mint},
		"a key that was not delivered": {newFixture(joined, running, undelivered), mint},
		"an agent that wants a key":    {newFixture(needsKey), replaceIfKeySpent},
		"a deleted node":               {newFixture(noted, running), replace},
		"only an earlier Pod's node":   {newFixture(joined, running, func(s *fixture) { s.agent.ID = "8" }), replace},
	} {
		if got := tc.fixture.assess(true, tc.fixture.facts); got != tc.want {
			t.Errorf("%s: action %d, want %d", name, got, tc.want)
		}
	}
}

func TestWhichNodesAreOurs(t *testing.T) {
	for name, tc := range map[string]struct {
		fixture *fixture
		want    bool
	}{
		"one that joined with our key":         {newFixture(joined), true},
		"one seen before, whatever it has now": {newFixture(joined, noted, otherKey, otherTag), true},
		"one with our tag and another key":     {newFixture(joined, otherKey), false},
		"one that only presented our key":      {newFixture(joined, otherTag), false},
		"one with our ids on another server": {newFixture(joined, noted, func(s *fixture) {
			s.nodes[0].MachineKey = "mkey:b"
			s.nodes[0].KeyPrefix = "other"
		}), false},
	} {
		if got := tc.fixture.owns(tc.fixture.nodes[0]); got != tc.want {
			t.Errorf("%s: %t, want %t", name, got, tc.want)
		}
	}
}

func TestAdoptingDropsExpiredKeysButTheNewest(t *testing.T) {
	newest := Key{ID: "2", Prefix: "newest", Expires: noon}
	s := newFixture(joined, after(3*time.Hour), func(s *fixture) { s.Keys = append(s.Keys, newest) })
	s.adopt(s.nodes, s.now)
	if diff := cmp.Diff([]Key{newest}, s.Keys) + cmp.Diff(newFixture(noted).Nodes, s.Nodes); diff != "" {
		t.Error(diff)
	}
}
