package policy_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

func TestOmittingLeavesTheRestOfAnEntry(t *testing.T) {
	document := parse(t, `{
		"groups": {"group:a": ["twin@", "a@"]},
		"acls": [{"src": ["twin@", "a@"], "dst": ["twin@:22", "a@:22"]}],
		"tests": [{"src": "a@", "proto": "udp", "accept": ["h:1"], "deny": ["h:2"]}, {"src": "b@"}],
		"sshTests": [{"src": "a@", "dst": ["tag:x", "tag:y"], "deny": ["root"]}]}`)
	omissions := []policy.Omission{{User: "twin@"}}
	for _, a := range document.Assertions() {
		if a.Dst == "h:1" || a.Dst == "tag:y" || a.Src == "b@" {
			omissions = append(omissions, policy.Omission{Assertion: a})
		}
	}
	want := parse(t, `{
		"groups": {"group:a": ["a@"]},
		"acls": [{"src": ["a@"], "dst": ["a@:22"]}],
		"tests": [{"src": "a@", "proto": "udp", "deny": ["h:2"]}],
		"sshTests": [{"src": "a@", "dst": ["tag:x"], "deny": ["root"]}]}`)
	if got := document.Omitting(omissions); got.Text() != want.Text() {
		t.Errorf("got\n%swant\n%s", got.Text(), want.Text())
	}
}

func TestBreaksGoesByNames(t *testing.T) {
	document := parse(t, `{"groups": {"group:a": ["a@"]}, "hosts": {"h": "10.0.0.1"},
		"grants": [{"src": ["group:a"], "dst": ["tag:x", "10.0.0.0/24"], "ip": ["tcp:22"]}]}`)
	for test, want := range map[string]bool{
		`"src": "a@", "deny": ["tag:x:22"]`:               true,
		`"src": "group:a", "deny": ["h:22"]`:              true,
		`"src": "a@", "proto": "udp", "deny": ["h:22"]`:   false,
		`"src": "a@", "deny": ["tag:x:23"]`:               false,
		`"src": "b@", "deny": ["10.0.0.2:22"]`:            false,
		`"src": "a@", "accept": ["tag:x:22"], "deny": []`: false,
	} {
		if got := document.Breaks(parse(t, `{"tests": [{`+test+`}]}`).Assertions()[0]); got != want {
			t.Errorf("%s: broken: %t, want %t", test, got, want)
		}
	}
}
