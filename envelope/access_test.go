package envelope

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMistakesInAccessRefuseTheEnvelope(t *testing.T) {
	for _, tc := range []struct{ old, new, want string }{
		{`"version": 8`, `"version": 7`, "targets[0].access: needs version 8"},
		{`"access": {}`, `"access": null`, "targets[0].access: is empty"},
		{`"access": {}`, `"proxyProtocol": true`, "targets[0].access: is required when the envelope has callers"},
		{`"access": {}`, `"access": {"allow": ["staff"]}`, `targets[0].access.allow[0]: "staff" is not the name`},
		{`"access": {}`, `"access": {"allow": [null]}`, `targets[0].access.allow[0]: "" is not the name`},
		{`"restricted": true,`, ``, "targets[1].access.restrictedTo: needs restricted: true"},
		{`"name": "group:staff"`, `"name": "staff"`, `targets[1].access.restrictedTo[0]: "group:staff" is not`},
		{`"name": "group:staff"`, `"name": ""`, "callers[0].name: is required"},
		{`"name": "nodes"`, `"name": "machines"`, `callers[2].name: "machines" is already used`},
		{`70000`, `0`, "callers[0].users[1]: must be a user's id"},
		{`70000`, `-1`, "callers[0].users[1]"},
		{`70000`, `"alice@"`, "callers[0].users[1]"},
		{`"tag:ci"`, `"ci"`, "callers[1].tags[0]"},
		{`"tag:ci"`, `"tag:"`, "callers[1].tags[0]"},
		{`10.20.0.0/24`, `10.20.0.1/24`, "callers[1].prefixes[0]: 10.20.0.1/24 has host bits"},
		{`10.20.0.0/24`, ``, "callers[1].prefixes[0]: is not an IPv4 or IPv6 prefix"},
		{`2031-03-01T18:00:00Z`, `2031-03-01T18:00:00`, "callers[2].until"},
		{`2031-03-01T18:00:00Z`, ``, "callers[2].until"},
		{`2031-03-01T18:00:00Z`, `0001-01-01T00:00:00Z`, "callers[2].until"},
		{`"2031-03-01T18:00:00Z"`, `null`, "callers[2].until: is empty"},
	} {
		e, err := Decode([]byte(strings.Replace(string(golden(t, 8)), tc.old, tc.new, 1)))
		wantError(t, e, err, tc.want)
	}
}

func TestAnExpiryMayBeWrittenAsPeopleDo(t *testing.T) {
	for _, text := range []string{"2031-03-01 18:00:00Z", "2031-03-01T19:00:00+0100", "2031-03-01 13:00:00.000-05:00"} {
		e, err := Decode([]byte(strings.Replace(string(golden(t, 8)), "2031-03-01T18:00:00Z", text, 1)))
		if err != nil || !e.Callers[2].Until.Equal(released(8).Callers[2].Until) {
			t.Errorf("%s: got %v and %v", text, e, err)
		}
	}
}

func TestAccessForNobodySurvivesEncoding(t *testing.T) {
	e := released(1)
	e.Targets[0].Access = &Access{}
	data, err := Encode(e)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Decode(data); err != nil || got.Version != AccessVersion || got.Targets[0].Access == nil {
		t.Errorf("%v:\n%s", err, data)
	}
}

func TestEmptyAndExpiredSetsAreNotInForce(t *testing.T) {
	e := released(8)
	e.Callers = append(e.Callers, Callers{Name: "empty"})
	names := []string{"machines", "nodes", "empty"}
	until := e.Callers[2].Until
	if got := e.SetsInForce(names, until.Add(-time.Second)); !slices.Equal(got, names[:2]) {
		t.Errorf("before the expiry: %q", got)
	}
	if got := e.SetsInForce(names, until); !slices.Equal(got, names[:1]) {
		t.Errorf("at the expiry: %q", got)
	}
}

func TestOnlyANetworkOutsideTheTailnetIsRouted(t *testing.T) {
	for prefix, want := range map[string]bool{
		"10.20.0.0/24": true, "fd10::/16": true, "100.0.0.0/8": true,
		"100.64.0.0/10": false, "100.64.0.7/32": false, "fd7a:115c:a1e0::7/128": false, "0.0.0.0/0": false,
		"::/0": false,
	} {
		e := Envelope{Callers: []Callers{{Prefixes: []netip.Prefix{netip.MustParsePrefix(prefix)}}}}
		if got := e.NamesRoutedCallers(); got != want {
			t.Errorf("%s: got %t", prefix, got)
		}
	}
}
