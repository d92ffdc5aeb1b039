package acl

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
	"tailscale.com/tailcfg"
)

// Policy is a valid policy. The zero value allows everything.
type Policy struct {
	doc document
}

type document struct {
	Groups        map[string][]string `json:"groups"`
	Hosts         map[string]string   `json:"hosts"`
	TagOwners     map[string][]string `json:"tagOwners"`
	ACLs          []entry             `json:"acls"`
	Grants        []grant             `json:"grants"`
	AutoApprovers struct {
		Routes   map[netip.Prefix][]string `json:"routes"`
		ExitNode []string                  `json:"exitNode"`
	} `json:"autoApprovers"`
	Tests    []assertion    `json:"tests"`
	SSHTests []sshAssertion `json:"sshTests"`

	// The rest is checked, and has no effect on traffic.
	SSH []struct {
		Action      string   `json:"action"`
		Src         []string `json:"src"`
		Dst         []string `json:"dst"`
		Users       []string `json:"users"`
		CheckPeriod string   `json:"checkPeriod"`
		AcceptEnv   []string `json:"acceptEnv"`
	} `json:"ssh"`
	NodeAttrs []struct {
		Target []string `json:"target"`
		Attr   []string `json:"attr"`
	} `json:"nodeAttrs"`
	RandomizeClientPort bool `json:"randomizeClientPort"`
}

// entry is one item of "acls".
type entry struct {
	Action string   `json:"action"`
	Proto  string   `json:"proto"`
	Src    []string `json:"src"`
	Dst    []string `json:"dst"`
}

type grant struct {
	Src []string           `json:"src"`
	Dst []string           `json:"dst"`
	IP  []string           `json:"ip"`
	App tailcfg.PeerCapMap `json:"app"`
	Via []string           `json:"via"`
}

// strict matches names ignoring case, "_" and "-", and refuses unknown and repeated ones.
var strict = json.JoinOptions(json.MatchCaseInsensitiveNames(true), json.RejectUnknownMembers(true))

// UnmarshalJSON passes over members that start with "#", which only an ACL entry may have.
func (e *entry) UnmarshalJSON(data []byte) error {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(data, &members); err != nil {
		return err
	}
	maps.DeleteFunc(members, func(name string, _ jsontext.Value) bool { return strings.HasPrefix(name, "#") })
	data, err := json.Marshal(members)
	if err != nil {
		return err
	}
	type plain entry
	return json.Unmarshal(data, (*plain)(e), strict)
}

// Parse reads and validates a policy. With legacy set, it goes by the rules of 0.28.
func Parse(text string, legacy bool) (Policy, error) {
	if text == "" {
		return Policy{}, nil
	}
	data, err := hujson.Standardize([]byte(text))
	if err != nil {
		return Policy{}, fmt.Errorf("parsing HuJSON: %w", err)
	}
	var doc document
	if err := json.Unmarshal(data, &doc, strict); err != nil {
		if semantic, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
			return Policy{}, fmt.Errorf("unknown field: %q", semantic.JSONPointer.LastToken())
		}
		return Policy{}, fmt.Errorf("parsing policy from bytes: %w", err)
	}
	doc.trimAliases()
	if err := doc.validate(legacy); err != nil {
		return Policy{}, err
	}
	return Policy{doc: doc}, nil
}

// trimAliases drops the space around names, in the lists where Headscale does.
func (d *document) trimAliases() {
	var lists [][]string
	for _, e := range d.ACLs {
		lists = append(lists, e.Src)
	}
	for _, g := range d.Grants {
		lists = append(lists, g.Src, g.Dst)
	}
	for _, rule := range d.SSH {
		lists = append(lists, rule.Src, rule.Dst)
	}
	for _, list := range lists {
		for i, alias := range list {
			list[i] = strings.TrimSpace(alias)
		}
	}
}

// Declares reports whether the tag is in tagOwners.
func (p Policy) Declares(tag string) bool {
	_, ok := p.doc.TagOwners[tag]
	return ok
}

// parseAddress reads a prefix, or an address as the prefix of that one host.
func parseAddress(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
}

// parseDestination splits "alias:ports".
func parseDestination(text string) (string, []tailcfg.PortRange, error) {
	i := strings.LastIndexByte(text, ':')
	if i <= 0 {
		return "", nil, fmt.Errorf("destination %q needs a colon and ports", text)
	}
	ports, err := parsePorts(text[i+1:])
	return strings.Trim(text[:i], "[]"), ports, err
}

// parseService reads an item of a grant's "ip": ports, with an optional protocol before them.
func parseService(text string) ([]int, []tailcfg.PortRange, error) {
	name, portText, ok := strings.Cut(text, ":")
	if !ok {
		name = ""
		portText = text
	}
	protocols, protocolErr := parseProtocol(name)
	ports, portErr := parsePorts(portText)
	return protocols, ports, errors.Join(protocolErr, portErr)
}

func parsePorts(text string) ([]tailcfg.PortRange, error) {
	if text == "*" {
		return []tailcfg.PortRange{tailcfg.PortRangeAny}, nil
	}
	var ranges []tailcfg.PortRange
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first > last || first == 0 && !isRange {
			return nil, fmt.Errorf("invalid port range %q", part)
		}
		ranges = append(ranges, tailcfg.PortRange{First: uint16(first), Last: uint16(last)})
	}
	return ranges, nil
}

var protocolNumbers = map[string]int{
	"icmp": 1, "igmp": 2, "ipv4": 4, "ip-in-ip": 4, "tcp": 6, "egp": 8, "igp": 9,
	"udp": 17, "gre": 47, "esp": 50, "ah": 51, "ipv6-icmp": 58, "sctp": 132, "fc": 133,
}

// parseProtocol returns nil for no name, which a packet filter reads as TCP, UDP and ICMP.
func parseProtocol(name string) ([]int, error) {
	if name == "" {
		return nil, nil
	}
	if number, ok := protocolNumbers[name]; ok {
		return []int{number}, nil
	}
	if number, err := strconv.ParseUint(name, 10, 8); err == nil && name[0] != '0' {
		return []int{int(number)}, nil
	}
	return nil, fmt.Errorf("invalid protocol %q", name)
}
