package policy

import (
	"net/netip"
	"slices"
	"strconv"
)

// Assertion is one claim of an entry of tests or sshTests. Headscale refuses a whole policy for
// one that fails, or that it can't evaluate.
type Assertion struct {
	// Block is tests or sshTests.
	Block string
	// Verdict is accept, check or deny. It is empty for an entry that claims nothing.
	// The names of these fields are JSON keys in the stored policy record.
	Verdict  string
	Src, Dst string
	// Proto is for tests, and Login for sshTests.
	Proto, Login string
}

// Denies reports whether the assertion is one that more access can break.
func (a Assertion) Denies() bool { return a.Verdict == keyDeny }

// AsDenial returns an assertion about the same names that holds in a policy without rules,
// provided that Headscale can evaluate it.
func (a Assertion) AsDenial() Assertion {
	if a.Verdict != "" {
		a.Verdict = keyDeny
	}
	return a
}

// String returns the assertion as an entry of its block, on one line.
func (a Assertion) String() string { return a.Block + ": " + a.entry().line() }

func (a Assertion) entry() *value {
	members := []member{{keySrc, &value{kind: kindString, text: a.Src}}}
	if a.Proto != "" {
		members = append(members, member{keyProto, &value{kind: kindString, text: a.Proto}})
	}
	switch {
	case a.Verdict == "":
	case a.Block == keySSHTests:
		members = append(members, member{keyDst, listOf([]string{a.Dst})}, member{a.Verdict, listOf([]string{a.Login})})
	default:
		members = append(members, member{a.Verdict, listOf([]string{a.Dst})})
	}
	return &value{kind: kindObject, members: members}
}

var testBlocks = []string{keyTests, keySSHTests}

func assertionsOf(block string, entry *value) []Assertion {
	common := Assertion{Block: block, Src: entry.get(keySrc).scalar(), Proto: entry.get(keyProto).scalar()}
	var all []Assertion
	for _, key := range []string{keyAccept, keyCheck, keyDeny} {
		for _, item := range entry.get(key).strings() {
			a := common
			a.Verdict = key
			if block == keyTests {
				a.Dst = item
				all = append(all, a)
				continue
			}
			a.Login = item
			for _, dst := range entry.get(keyDst).strings() {
				a.Dst = dst
				all = append(all, a)
			}
		}
	}
	if len(all) == 0 {
		return []Assertion{common}
	}
	return all
}

// Assertions returns all that the policy's tests and sshTests claim, each once.
func (d *Document) Assertions() []Assertion {
	var all []Assertion
	seen := map[Assertion]bool{}
	for _, block := range testBlocks {
		for _, entry := range d.root.get(block).elements() {
			for _, a := range assertionsOf(block, entry) {
				if !seen[a] {
					all = append(all, a)
				}
				seen[a] = true
			}
		}
	}
	return all
}

// Breaks reports whether the rules allow what an assertion of tests denies. It goes by names, as
// Allows does, so unlike Headscale it needs no node behind them.
func (d *Document) Breaks(a Assertion) bool {
	host, portText := splitDestination(a.Dst)
	port, err := strconv.ParseUint(portText, 10, 16)
	if a.Block != keyTests || !a.Denies() || err != nil {
		return false
	}
	var dst Destination
	if network, ok := d.names().network(host); ok {
		dst.Addrs = []netip.Addr{network.Addr()}
	} else if classify(host) == aliasTag {
		dst.Tags = []string{host}
	}
	protocols := []string{"tcp", "udp"}
	if a.Proto != "" {
		protocols = []string{protocolName(a.Proto)}
	}
	return slices.ContainsFunc(protocols, func(proto string) bool {
		return d.Allows(a.Src, dst, Port{Proto: proto, Number: uint16(port)})
	})
}

// Asserting returns the policy with these assertions in place of its own.
func (d *Document) Asserting(assertions ...Assertion) *Document {
	root := d.root.without(testBlocks...)
	for _, block := range testBlocks {
		var entries []*value
		for _, a := range assertions {
			if a.Block == block {
				entries = append(entries, a.entry())
			}
		}
		if len(entries) > 0 {
			root = policyShape.with(root, block, setOf(entries))
		}
	}
	return newDocument(root)
}

// DenyingAll returns a policy that declares the same names, and allows nothing.
func (d *Document) DenyingAll() *Document {
	return newDocument(policyShape.with(d.root.without(keyACLs, keySSH), keyGrants, setOf(nil)))
}

// without returns a copy of an object that lacks some members.
func (v *value) without(names ...string) *value {
	named := func(m member) bool { return slices.Contains(names, m.name) }
	return &value{kind: kindObject, members: slices.DeleteFunc(slices.Clone(v.fields()), named)}
}
