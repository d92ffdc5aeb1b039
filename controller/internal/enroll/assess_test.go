package enroll

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/envelope"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// A scene starts as a record whose key was delivered and is not used yet.
type scene struct {
	Record
	facts
}

type change func(*scene)

func sceneOf(changes ...change) *scene {
	s := &scene{
		Record: Record{Tag: "tag:web", Registration: "life", Keys: []Key{{ID: "1", Prefix: "prefix", Renew: noon.Add(time.Hour), Expires: noon.Add(2 * time.Hour)}}},
		facts:  facts{secret: "hskey-auth-prefix-secret", now: noon},
	}
	for _, change := range changes {
		change(s)
	}
	return s
}

func joined(s *scene) {
	s.nodes = []headscale.Node{{ID: "7", MachineKey: "mkey:a", KeyID: "1", KeyPrefix: "prefix", Tags: []string{"tag:web"}, Online: true, CreatedAt: noon.Add(-time.Hour)}}
}

func noted(s *scene)       { s.Nodes = []Node{{ID: "7", MachineKey: "mkey:a"}} }
func offline(s *scene)     { s.nodes[0].Online = false }
func undelivered(s *scene) { s.secret = "" }
func blank(s *scene)       { s.Registration, s.Keys = "", nil }
func otherKey(s *scene)    { s.nodes[0].KeyID, s.nodes[0].KeyPrefix = "2", "other" }
func otherTag(s *scene)    { s.nodes[0].Tags = []string{"tag:other"} }

func after(d time.Duration) change { return func(s *scene) { s.now = noon.Add(d) } }

func says(state envelope.NodeState) change {
	return func(s *scene) { s.agent = envelope.NodeStatus{State: state, Registration: "life", ID: "7"} }
}

var running, needsKey = says(envelope.NodeRunning), says(envelope.NodeNeedsKey)

func TestWhatAnIngressRecordNeeds(t *testing.T) {
	for name, tc := range map[string]struct {
		scene *scene
		want  verdict
	}{
		"nothing yet":                        {sceneOf(blank), mint},
		"a key whose answer was lost":        {sceneOf(blank, func(s *scene) { s.Pending = noon }), replace},
		"a key on its way":                   {sceneOf(), keep},
		"an unused key past its half-life":   {sceneOf(after(90 * time.Minute)), keep},
		"a key that expired unused":          {sceneOf(after(3 * time.Hour)), replace},
		"a key that was not delivered":       {sceneOf(undelivered), replace},
		"an agent that is connecting":        {sceneOf(says(envelope.NodeConnecting)), keep},
		"an agent that wants a key":          {sceneOf(needsKey), replaceIfKeySpent},
		"an agent that runs with no node":    {sceneOf(running), replaceIfKeySpent},
		"a node":                             {sceneOf(joined, running), keep},
		"a node that outlasts its key":       {sceneOf(joined, noted, undelivered, after(3*time.Hour)), keep},
		"a node that is offline":             {sceneOf(joined, noted, offline), keep},
		"a node that presented another key":  {sceneOf(joined, noted, otherKey), keep},
		"a deleted node":                     {sceneOf(noted, running), replace},
		"an expired node":                    {sceneOf(joined, noted, func(s *scene) { s.nodes[0].Expiry = noon }), replace},
		"a node that is yet to expire":       {sceneOf(joined, noted, func(s *scene) { s.nodes[0].Expiry = noon.Add(time.Hour) }), keep},
		"a node that lost the tag":           {sceneOf(joined, noted, otherTag), replace},
		"lost state":                         {sceneOf(joined, noted, offline, needsKey), replace},
		"lost state, but the node is online": {sceneOf(joined, noted, needsKey), keep},
		"a word older than the node":         {sceneOf(joined, offline, needsKey, func(s *scene) { s.nodes[0].CreatedAt = noon }), keep},
		"the word of an earlier life":        {sceneOf(joined, offline, needsKey, func(s *scene) { s.agent.Registration = "past" }), keep},
	} {
		if got := tc.scene.assess(false, tc.scene.facts); got != tc.want {
			t.Errorf("%s: verdict %d, want %d", name, got, tc.want)
		}
	}
}

func TestWhatAnEphemeralRecordNeeds(t *testing.T) {
	for name, tc := range map[string]struct {
		scene *scene
		want  verdict
	}{
		"nothing yet":                  {sceneOf(blank), mint},
		"a node":                       {sceneOf(joined, running), keep},
		"between two Pods":             {sceneOf(noted), keep},
		"a key past its half-life":     {sceneOf(joined, running, after(90*time.Minute)), mint},
		"a key that was not delivered": {sceneOf(joined, running, undelivered), mint},
		"an agent that wants a key":    {sceneOf(needsKey), replaceIfKeySpent},
		"a deleted node":               {sceneOf(noted, running), replace},
		"only an earlier Pod's node":   {sceneOf(joined, running, func(s *scene) { s.agent.ID = "8" }), replace},
	} {
		if got := tc.scene.assess(true, tc.scene.facts); got != tc.want {
			t.Errorf("%s: verdict %d, want %d", name, got, tc.want)
		}
	}
}

func TestWhichNodesAreOurs(t *testing.T) {
	for name, tc := range map[string]struct {
		scene *scene
		want  bool
	}{
		"one that joined with our key":         {sceneOf(joined), true},
		"one seen before, whatever it has now": {sceneOf(joined, noted, otherKey, otherTag), true},
		"one with our tag and another key":     {sceneOf(joined, otherKey), false},
		"one that only presented our key":      {sceneOf(joined, otherTag), false},
		"one with our ids on another server": {sceneOf(joined, noted, func(s *scene) {
			s.nodes[0].MachineKey, s.nodes[0].KeyPrefix = "mkey:b", "other"
		}), false},
	} {
		if got := tc.scene.owns(tc.scene.nodes[0]); got != tc.want {
			t.Errorf("%s: %t, want %t", name, got, tc.want)
		}
	}
}

func TestAdoptingDropsExpiredKeysButTheNewest(t *testing.T) {
	newest := Key{ID: "2", Prefix: "newest", Expires: noon}
	s := sceneOf(joined, after(3*time.Hour), func(s *scene) { s.Keys = append(s.Keys, newest) })
	s.adopt(s.nodes, s.now)
	if diff := cmp.Diff([]Key{newest}, s.Keys) + cmp.Diff(sceneOf(noted).Nodes, s.Nodes); diff != "" {
		t.Error(diff)
	}
}
