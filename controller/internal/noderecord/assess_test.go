package noderecord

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
	Facts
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
		Facts: Facts{Secret: "hskey-auth-prefix-secret", Now: noon},
	}
	for _, change := range changes {
		change(s)
	}
	return s
}

func joined(s *fixture) {
	s.Facts.Nodes = []headscale.Node{{
		ID: "7", MachineKey: "mkey:a", KeyID: "1", KeyPrefix: "prefix", Tags: []string{"tag:web"},
		Online: true, CreatedAt: noon.Add(-time.Hour),
	}}
}

func noted(s *fixture)       { s.Record.Nodes = []Node{{ID: "7", MachineKey: "mkey:a"}} }
func offline(s *fixture)     { s.Facts.Nodes[0].Online = false }
func undelivered(s *fixture) { s.Secret = "" }

func blank(s *fixture) {
	s.Registration = ""
	s.Keys = nil
}

func otherKey(s *fixture) {
	s.Facts.Nodes[0].KeyID = "2"
	s.Facts.Nodes[0].KeyPrefix = "other"
}

func otherTag(s *fixture) { s.Facts.Nodes[0].Tags = []string{"tag:other"} }

func justCreated(s *fixture) { s.Facts.Nodes[0].CreatedAt = noon }
func pastReport(s *fixture)  { s.Agent.Registration = "past" }

func expiring(at time.Time) change { return func(s *fixture) { s.Facts.Nodes[0].Expiry = at } }

func after(d time.Duration) change { return func(s *fixture) { s.Now = noon.Add(d) } }

func reported(state envelope.NodeState) change {
	return func(s *fixture) { s.Agent = envelope.NodeStatus{State: state, Registration: "life", ID: "7"} }
}

var (
	running  = reported(envelope.NodeRunning)
	needsKey = reported(envelope.NodeNeedsKey)
)

func TestWhatAnIngressRecordNeeds(t *testing.T) {
	for name, tc := range map[string]struct {
		fixture *fixture
		want    Action
	}{
		"nothing yet":                        {newFixture(blank), Mint},
		"a key whose answer was lost":        {newFixture(blank, func(s *fixture) { s.Pending = noon }), Replace},
		"a key on its way":                   {newFixture(), Keep},
		"an unused key past its half-life":   {newFixture(after(90 * time.Minute)), Keep},
		"a key that expired unused":          {newFixture(after(3 * time.Hour)), Replace},
		"a key that was not delivered":       {newFixture(undelivered), Replace},
		"an agent that is connecting":        {newFixture(reported(envelope.NodeConnecting)), Keep},
		"an agent that wants a key":          {newFixture(needsKey), ReplaceIfKeySpent},
		"an agent that runs with no node":    {newFixture(running), ReplaceIfKeySpent},
		"a node":                             {newFixture(joined, running), Keep},
		"a node that outlasts its key":       {newFixture(joined, noted, undelivered, after(3*time.Hour)), Keep},
		"a node that is offline":             {newFixture(joined, noted, offline), Keep},
		"a node that presented another key":  {newFixture(joined, noted, otherKey), Keep},
		"a deleted node":                     {newFixture(noted, running), Replace},
		"an expired node":                    {newFixture(joined, noted, expiring(noon)), Replace},
		"a node that is yet to expire":       {newFixture(joined, noted, expiring(noon.Add(time.Hour))), Keep},
		"a node that lost the tag":           {newFixture(joined, noted, otherTag), Replace},
		"lost state":                         {newFixture(joined, noted, offline, needsKey), Replace},
		"lost state, but the node is online": {newFixture(joined, noted, needsKey), Keep},
		"a report older than the node":       {newFixture(joined, offline, needsKey, justCreated), Keep},
		"an earlier registration's report":   {newFixture(joined, offline, needsKey, pastReport), Keep},
	} {
		if got := tc.fixture.Assess(false, tc.fixture.Facts); got != tc.want {
			t.Errorf("%s: action %d, want %d", name, got, tc.want)
		}
	}
}

func TestWhatAnEphemeralRecordNeeds(t *testing.T) {
	for name, tc := range map[string]struct {
		fixture *fixture
		want    Action
	}{
		"nothing yet":                  {newFixture(blank), Mint},
		"a node":                       {newFixture(joined, running), Keep},
		"between two Pods":             {newFixture(noted), Keep},
		"a key past its half-life":     {newFixture(joined, running, after(90*time.Minute)), Mint},
		"a key that was not delivered": {newFixture(joined, running, undelivered), Mint},
		"an agent that wants a key":    {newFixture(needsKey), ReplaceIfKeySpent},
		"a deleted node":               {newFixture(noted, running), Replace},
		"only an earlier Pod's node":   {newFixture(joined, running, func(s *fixture) { s.Agent.ID = "8" }), Replace},
	} {
		if got := tc.fixture.Assess(true, tc.fixture.Facts); got != tc.want {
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
			s.Facts.Nodes[0].MachineKey = "mkey:b"
			s.Facts.Nodes[0].KeyPrefix = "other"
		}), false},
	} {
		if got := tc.fixture.Owns(tc.fixture.Facts.Nodes[0]); got != tc.want {
			t.Errorf("%s: %t, want %t", name, got, tc.want)
		}
	}
}

func TestAdoptingDropsExpiredKeysButTheNewest(t *testing.T) {
	newest := Key{ID: "2", Prefix: "newest", Expires: noon}
	s := newFixture(joined, after(3*time.Hour), func(s *fixture) { s.Keys = append(s.Keys, newest) })
	s.Adopt(s.Facts.Nodes, s.Now)
	if diff := cmp.Diff([]Key{newest}, s.Keys) + cmp.Diff(newFixture(noted).Record.Nodes, s.Record.Nodes); diff != "" {
		t.Error(diff)
	}
}
