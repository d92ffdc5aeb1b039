package routernode

import (
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// is checks a Problem against "Reason: part of its message", or "" for none.
func is(t *testing.T, name string, got plan.Problem, want string) {
	t.Helper()
	if reason, text, _ := strings.Cut(want, ": "); got.Reason != reason || !strings.Contains(got.Message, text) {
		t.Errorf("%s: got %+v, want %q", name, got, want)
	}
}

func TestWhichNodeIsOurs(t *testing.T) {
	keyed := v1alpha1.GatewayReplicaStatus{MintedKey: &v1alpha1.MintedKey{Fingerprint: Fingerprint("7", "prefix")}}
	known := keyed
	known.NodeID = "3"
	known.MachineKey = "mkey:3"
	joined := headscale.Node{ID: "4", MachineKey: "mkey:4", KeyID: "7", KeyPrefix: "prefix", Tags: []string{"tag:a"}}
	for name, c := range map[string]struct {
		record v1alpha1.GatewayReplicaStatus
		node   headscale.Node
		want   bool
	}{
		"joined with our key": {keyed, joined, true},
		"only presented our key": {
			keyed,
			headscale.Node{KeyID: "7", KeyPrefix: "prefix", Tags: []string{"tag:b"}},
			false,
		},
		"that key id, another server": {
			keyed,
			headscale.Node{KeyID: "7", KeyPrefix: "other", Tags: []string{"tag:a"}},
			false,
		},
		"no key on either side": {
			v1alpha1.GatewayReplicaStatus{MintedKey: &v1alpha1.MintedKey{}},
			headscale.Node{},
			false,
		},
		"on record, and retagged": {known, headscale.Node{ID: "3", MachineKey: "mkey:3"}, true},
		"that id, another server": {known, headscale.Node{ID: "3", MachineKey: "mkey:9"}, false},
		"a second one":            {known, joined, false},
	} {
		if got := Owns(c.record, joined.Tags, c.node); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRegistration(t *testing.T) {
	now := time.Now()
	tags := []string{"tag:a"}
	runs := func(id string) envelope.NodeStatus { return envelope.NodeStatus{State: envelope.NodeRunning, ID: id} }
	needsKey := envelope.NodeStatus{State: envelope.NodeNeedsKey, Message: "the key is refused"}
	for name, c := range map[string]struct {
		id       string
		node     *headscale.Node
		reported envelope.NodeStatus
		want     string
	}{
		"running":         {"3", &headscale.Node{ID: "3", Tags: tags}, runs("3"), ""},
		"no Pod just now": {"3", &headscale.Node{ID: "3", Tags: tags}, envelope.NodeStatus{}, ""},
		"expires later": {
			"3",
			&headscale.Node{ID: "3", Tags: tags, Expiry: now.Add(time.Hour)},
			runs("3"),
			"",
		},
		"a report from before":    {"3", &headscale.Node{ID: "3", Tags: tags, Online: true}, needsKey, ""},
		"not yet":                 {"", nil, needsKey, "Joining: the key is refused"},
		"only the agent's report": {"", nil, runs("3"), "Joining: does not show"},
		"deleted":                 {"3", nil, runs("3"), "NodeLost: deleted"},
		"expired": {
			"3",
			&headscale.Node{ID: "3", Tags: tags, Expiry: now.Add(-time.Second)},
			runs("3"),
			"NodeLost: expired",
		},
		"no state":        {"3", &headscale.Node{ID: "3", Tags: tags}, needsKey, "NodeLost: lost its state"},
		"another's state": {"3", &headscale.Node{ID: "3", Tags: tags}, runs("4"), "NodeLost: not the one"},
		"retagged":        {"3", &headscale.Node{ID: "3"}, runs("3"), "NodeTagsMissing: tag:a"},
	} {
		is(t, name, Registration(v1alpha1.GatewayReplicaStatus{NodeID: c.id}, tags, c.node, c.reported, now), c.want)
	}
}
