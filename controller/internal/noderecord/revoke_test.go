package noderecord

import (
	"slices"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

func TestANodeThatSwitchedKeysIsStillDeleted(t *testing.T) {
	minted := time.Unix(1000, 0)
	tags := []string{"tag:a"}
	spent := headscale.PreAuthKey{ID: "1", Prefix: "ours", Tags: tags, Used: true, CreatedAt: minted}
	unspent := spent
	unspent.Used = false
	older := headscale.Node{ID: "older", Tags: tags, CreatedAt: minted.Add(-time.Hour)}
	other := headscale.Node{ID: "other", Tags: []string{"tag:b"}, CreatedAt: minted.Add(time.Second)}
	slipped := headscale.Node{
		ID:        "slipped",
		Tags:      tags,
		KeyID:     "2",
		KeyPrefix: "theirs",
		CreatedAt: minted.Add(time.Second),
	}
	plain := headscale.Node{ID: "plain", Tags: tags, KeyID: "1", KeyPrefix: "ours", CreatedAt: minted.Add(time.Second)}
	for name, tc := range map[string]struct {
		key   headscale.PreAuthKey
		seen  []Node
		nodes []headscale.Node
		want  []string
	}{
		"the key is spent on no known node": {spent, nil, []headscale.Node{older, other, slipped}, []string{"slipped"}},
		"the key is not spent":              {unspent, nil, []headscale.Node{slipped}, nil},
		"another node has the key":          {spent, nil, []headscale.Node{slipped, plain}, []string{"plain"}},
		"its node was seen, and has gone":   {spent, []Node{{ID: "gone"}}, []headscale.Node{slipped}, nil},
	} {
		record := &Record{Tag: "tag:a", Keys: []Key{{ID: "1", Prefix: "ours"}}, Nodes: tc.seen}
		var got []string
		for _, node := range record.Joined([]headscale.PreAuthKey{tc.key}, tc.nodes) {
			got = append(got, node.ID)
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: deletes %v, want %v", name, got, tc.want)
		}
	}
}
