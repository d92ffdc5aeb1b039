package tailnet

import (
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/tailscale/hujson"
)

// RealDialect is the release that HEADSCALE_VERSION says HEADSCALE_BIN is. It is empty for 0.29, the default. A
// binary that was built from a checkout does not know its version.
func RealDialect() Dialect {
	dialect := Dialect(os.Getenv("HEADSCALE_VERSION"))
	if os.Getenv("HEADSCALE_BIN") == "" || dialect == V029 {
		return ""
	}
	return dialect
}

type grantEntry struct{ Src, Dst, IP []string }

type aclEntry struct {
	Action string   `json:"action"`
	Proto  string   `json:"proto,omitempty"`
	Src    []string `json:"src"`
	Dst    []string `json:"dst"`
}

// withoutGrants rewrites a test's grants as acls, so that the test can run against a real 0.28.
func withoutGrants(policy string) (string, error) {
	var blocks map[string]json.RawMessage
	var rules struct {
		ACLs   []aclEntry
		Grants []grantEntry
	}
	text, err := hujson.Standardize([]byte(policy))
	if errors.Join(err, json.Unmarshal(text, &blocks), json.Unmarshal(text, &rules)) != nil || rules.Grants == nil {
		return policy, nil //nolint:nilerr // Headscale is the judge of a bad policy.
	}
	acls := append([]aclEntry{}, rules.ACLs...)
	for _, grant := range rules.Grants {
		if len(grant.IP) == 0 {
			return "", errors.New("a grant of a capability needs Headscale 0.29")
		}
		acls = append(acls, grant.acls()...)
	}
	delete(blocks, "grants")
	if blocks["acls"], err = json.Marshal(acls); err != nil {
		return "", err
	}
	text, err = json.Marshal(blocks)
	return string(text), err
}

func (g grantEntry) acls() (all []aclEntry) {
	for _, service := range g.IP {
		acl := aclEntry{Action: "accept", Src: g.Src}
		if proto, ports, found := strings.Cut(service, ":"); found {
			acl.Proto = proto
			service = ports
		}
		for _, alias := range g.Dst {
			acl.Dst = append(acl.Dst, alias+":"+service)
		}
		all = append(all, acl)
	}
	return all
}
