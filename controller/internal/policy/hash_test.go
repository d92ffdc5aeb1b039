package policy_test

import (
	"fmt"
	"strings"
	"testing"
)

// Within a group all policies mean the same. No two groups do.
var meanings = [][]string{
	{
		`null`,
		`{}`,
		`{"acls": null}`,
		`{"groups": {}, "ssh": [], "autoApprovers": {"routes": {"10.0.0.0/8": []}}, "randomizeClientPort": false}`,
	},
	{`{"acls": []}`, `{"grants": []}`, `{"ACLs": [], "grants": [{"src": [], "dst": ["*"], "ip": ["*"]}]}`},
	{`{"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]}`},
	{`{"randomizeClientPort": true}`},
	{
		`{"grants": [{"src": ["a@", "b@"], "dst": ["10.0.0.1", "tag:x"], "ip": ["tcp:80", "tcp:443"]}]}`,
		`{"acls": [], "Grants": [{"IP": ["tcp:443,80"], "src": ["b@", "a@", "b@"], "dst": ["tag:x", "10.0.0.1/32"], ` +
			`"via": []}]}`,
		`{"grants": [
			{"src": ["b@"], "dst": ["10.0.0.1", "tag:x"], "ip": ["tcp:80", "tcp:443"]},
			{"src": ["a@", "b@"], "dst": ["tag:x"], "ip": ["tcp:80", "tcp:443"]},
			{"src": ["a@"], "dst": ["10.0.0.1"], "ip": ["tcp:443"]}, // and
			{"src": ["a@"], "dst": ["10.0.0.1"], "ip": ["tcp:80"]},
		]}`,
	},
	{`{"grants": [{"src": ["a@"], "dst": ["tag:x"], "ip": ["443"]}]}`},
	{`{"grants": [{"src": ["a@"], "dst": ["tag:x"], "ip": ["tcp:443"]}]}`},
	{`{"grants": [{"src": ["tag:x"], "dst": ["a@"], "ip": ["tcp:443"]}]}`},
	{`{"grants": [{"src": ["a@"], "dst": ["tag:x"], "ip": ["tcp:443"], "via": ["tag:r"]}]}`},
	{`{"grants": [{"src": ["a@"], "dst": ["tag:x"], "ip": ["tcp:443"], "srcPosture": ["p"]}]}`},
	{`{"grants": [{"src": ["a@"], "dst": ["tag:x"], "app": {"example.com/cap": [{"a": 1}]}}]}`},
	{`{"grants": [{"src": ["a@"], "dst": ["tag:x"], "app": {"example.com/cap": [{"a": 2}]}}]}`},
	{
		`{"acls": [{"action": "accept", "proto": "tcp", "src": ["a@"], "dst": ["tag:x:443,80", "[fd00::1]:22"]}]}`,
		`{"acls": [{"action": "accept", "proto": 6, "src": ["a@"], "dst": ["fd00::1:22", "tag:x:80"], "#": "why"},
			{"action": "accept", "proto": "TCP", "src": ["a@"], "dst": ["tag:x:443"]}]}`,
	},
	{`{"acls": [{"action": "accept", "src": ["a@"], "dst": ["tag:x:443,80", "[fd00::1]:22"]}]}`},
	{`{"acls": [{"action": "drop", "src": ["a@"], "dst": ["tag:x:443,80", "[fd00::1]:22"]}]}`},
	{`{"tagOwners": {"tag:a": []}}`, `{"tag_owners": {"tag:a": null}}`},
	{`{"tagOwners": {"tag:a": ["a@"]}}`},
	{`{"groups": {"group:a": []}}`},
	{`{"hosts": {"h": "fd00::1"}}`, `{"hosts": {"h": "FD00:0::1/128"}}`},
	{
		`{"autoApprovers": {"routes": {"10.0.0.0/8": ["a@"]}}}`,
		`{"AutoApprovers": {"exitNode": [], "routes": {"10.0.0.0/8": ["a@", "a@"]}}}`,
	},
	{`{"autoApprovers": {"exitNode": ["a@"]}}`},
	{
		`{"ssh": [{"users": ["a", "b"]}, {"users": ["c"]}]}`,
		`{"SSH": [{"Users": ["b", "a"], "acceptEnv": []}, {"users": ["c"]}]}`,
	},
	{`{"ssh": [{"users": ["c"]}, {"users": ["a", "b"]}]}`},
	{
		`{"tests": [{"src": "a@"}, {"src": "b@"}]}`,
		`{"tests": [{"src": "b@", "deny": []}, {"src": "a@"}, {"src": "b@"}]}`,
	},
	{`{"next": {"a": [1, 2], "b": 0}}`, `{"Next": {"b": 0, "a": [1, 2]}}`},
	{`{"next": {"a": [2, 1], "b": 0}}`},
	{`{"next": []}`},
	{`{"next": 9007199254740993}`},
	{`{"next": 9007199254740992}`},
	{`{"next": "9007199254740992"}`},
}

func TestHashFollowsMeaning(t *testing.T) {
	taken := map[string]string{}
	for _, group := range meanings {
		want := parse(t, group[0]).Hash()
		if other, ok := taken[want]; ok {
			t.Errorf("same hash:\n%s\n%s", other, group[0])
		}
		taken[want] = group[0]
		for _, text := range group {
			if d := parse(t, text); d.Hash() != want || parse(t, d.Text()).Hash() != want {
				t.Errorf("different hashes:\n%s\n%s", group[0], text)
			}
		}
	}
}

func TestHashOfAGrantWithBillionsOfCombinations(t *testing.T) {
	list := func(format string, n int) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(format, i+1)
		}
		return strings.Join(items, ",")
	}
	hash := func(ports int) string {
		return parse(t, fmt.Sprintf(`{"grants": [{"src": [%s], "dst": [%s], "ip": [%s]}]}`,
			list(`"u%d@"`, 2000), list(`"tag:t%d"`, 2000), list(`"%d"`, ports))).Hash()
	}
	if hash(2000) == hash(1999) {
		t.Error("one port less leaves the hash as it was")
	}
}
