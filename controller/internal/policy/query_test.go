package policy_test

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

const queried = `{
	"groups": {"group:ops": ["ann@", "bo@"], "group:ann": ["ann@"], "group:all": ["ann@", "cy@"], "group:none": []},
	"hosts": {"lab": "10.1.0.0/16"},
	"tagOwners": {"tag:web": ["tag:boss", "group:ops"], "tag:boss": [], "tag:router": [], "tag:exit": []},
	"autoApprovers": {"routes": {"10.1.0.0/16": ["tag:router", "tag:gone1"]}, "exitNode": ["tag:exit"]},
	"acls": [
		{"action": "accept", "src": ["group:ops"], "dst": ["tag:web:80,8000-8010", "tag:gone2:22"], "#": "tag:remark"},
		{"action": "accept", "proto": "udp", "src": ["autogroup:tagged"], "dst": ["lab:53", "[fd00::1]:*"]},
		{"action": "drop", "src": ["*"], "dst": ["*:1"]},
	],
	"grants": [
		{"src": ["*"], "dst": ["tag:web"], "ip": ["tcp:443"]},
		{"src": ["autogroup:member"], "dst": ["autogroup:tagged"], "ip": ["9100"]},
		{"src": ["lab"], "dst": ["*"], "ip": ["17:123"]},
		{"src": ["root@"], "dst": ["10.2.0.5"], "ip": ["*"]},
		{"src": ["via@"], "dst": ["10.3.0.0/24", "tag:web"], "ip": ["*"], "via": ["tag:gone3"]},
		{"src": ["app@"], "dst": ["*"], "app": {"example.com/cap": [{"a": "*"}]}},
	],
	"ssh": [{"action": "accept", "src": ["tag:gone4"], "dst": ["tag:web"], "users": ["root"]}],
	"tests": [{"src": "tag:gone5", "deny": ["tag:gone6:1", "tag:web:1"]}],
	"future": {"x": ["tag:gone7"]},
}`

func tagged(tag string) policy.Destination { return policy.Destination{Tags: []string{tag}} }
func at(addr string) policy.Destination {
	return policy.Destination{Addrs: []netip.Addr{netip.MustParseAddr(addr)}}
}
func tcp(n uint16) policy.Port { return policy.Port{Proto: "tcp", Number: n} }
func udp(n uint16) policy.Port { return policy.Port{Proto: "udp", Number: n} }

func TestAllows(t *testing.T) {
	d := parse(t, queried)
	web := tagged("tag:web")
	var concurrent sync.WaitGroup
	defer concurrent.Wait()
	for _, c := range []struct {
		source string
		dst    policy.Destination
		port   policy.Port
		want   bool
	}{
		{"group:ops", web, tcp(80), true},
		{"ann@", web, udp(8010), true},
		{"ann@", web, tcp(8011), false},
		{"cy@", web, tcp(80), false},
		{"group:ann", web, tcp(80), true},
		{"group:all", web, tcp(80), false},
		{"group:none", web, tcp(80), false},
		{"ann@", tagged("tag:boss"), tcp(80), false},
		{"tag:boss", web, tcp(443), true},
		{"tag:boss", web, udp(443), false},
		{"tag:boss", at("10.1.2.3"), udp(53), true},
		{"tag:boss", at("10.1.2.3"), tcp(53), false},
		{"ann@", at("10.1.2.3"), udp(53), false},
		{"tag:boss", at("fd00::1"), udp(9), true},
		{"cy@", web, tcp(9100), true},
		{"group:all", web, tcp(9100), true},
		{"tag:boss", web, tcp(9100), false},
		{"cy@", at("10.1.2.3"), tcp(9100), false},
		{"10.1.5.0/24", web, udp(123), true},
		{"10.0.0.0/8", web, udp(123), false},
		{"root@", at("10.2.0.5"), tcp(1), true},
		{"root@", at("10.2.0.6"), tcp(1), false},
		{"via@", at("10.3.0.1"), tcp(2), true},
		{"via@", web, tcp(2), false},
		{"app@", web, tcp(2), false},
		{"*", web, tcp(80), false},
	} {
		concurrent.Go(func() {
			if d.Allows(c.source, c.dst, c.port) != c.want {
				t.Errorf("Allows(%q, %v, %v) = %v", c.source, c.dst, c.port, !c.want)
			}
		})
	}
	if !d.Allows("*", web, tcp(443)) || d.Allows("*", web, tcp(9100)) {
		t.Error("only port 443 is open to everyone")
	}
}

func TestOpenMeansNeitherACLsNorGrants(t *testing.T) {
	for text, want := range map[string]bool{
		`null`: true, `{}`: true, `{"acls": null, "tagOwners": {"tag:a": []}}`: true,
		`{"ACLs": []}`: false, `{"acls": null, "grants": []}`: false,
	} {
		d := parse(t, text)
		if d.Open() != want || d.Allows("a@", tagged("tag:a"), tcp(1)) != want ||
			d.Allows("*", at("::1"), udp(1)) != want {
			t.Errorf("%s: Open and Allows should both be %v", text, want)
		}
	}
}

func TestDeclares(t *testing.T) {
	d := parse(t, queried)
	for want, sources := range map[bool][]string{
		true: {
			"*",
			"tag:boss",
			"group:none",
			"lab",
			"new@",
			"10.0.0.1",
			"fd00::/8",
			"autogroup:member",
			"autogroup:tagged",
		},
		false: {
			"", "tag:gone1", "group:x", "Lab", "10.0.0.1/33", "autogroup:self", "autogroup:internet", "svc:x", "\xff@",
		},
	} {
		for _, source := range sources {
			if d.Declares(source) != want {
				t.Errorf("Declares(%q) = %v", source, !want)
			}
		}
	}
}

func TestOwnersAndApproversArePrivileged(t *testing.T) {
	d := parse(t, queried)
	for tag, want := range map[string]bool{"tag:boss": true, "tag:router": true, "tag:exit": true, "tag:web": false} {
		if d.Privileged(tag) != want {
			t.Errorf("Privileged(%q) = %v", tag, !want)
		}
	}
	d.TagOwners("tag:web")[0] = "changed by the caller"
	if got := d.TagOwners("tag:web"); !slices.Equal(got, []string{"group:ops", "tag:boss"}) {
		t.Errorf("TagOwners = %q", got)
	}
}

func TestUndeclaredTagsAreFoundAnywhere(t *testing.T) {
	want := []string{"tag:gone1", "tag:gone2", "tag:gone3", "tag:gone4", "tag:gone5", "tag:gone6", "tag:gone7"}
	if got := parse(t, queried).UndeclaredTags(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// BenchmarkIngresses does what one plan does: render, hash, read back, and ask about each ingress.
func BenchmarkIngresses(b *testing.B) {
	for _, n := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			add := policy.Additions{TagOwners: map[string][]string{}}
			for i := range n {
				tag := fmt.Sprint("tag:ingress-", i)
				add.TagOwners[tag] = []string{"group:ops"}
				add.Grants = append(add.Grants, policy.Grant{
					Src: []string{"group:ops"},
					Dst: []string{tag},
					IP:  []string{"tcp:443"},
				})
			}
			for b.Loop() {
				rendered := render(b, parse(b, queried), add)
				live := parse(b, rendered.Text())
				for tag := range add.TagOwners {
					if live.Hash() != rendered.Hash() || !live.Allows("ann@", tagged(tag), tcp(443)) {
						b.Fatal("the render lacks", tag)
					}
				}
			}
		})
	}
}
