package acl

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/tailcfg"
)

// assertion is one item of "tests".
type assertion struct {
	Src    string   `json:"src"`
	Proto  string   `json:"proto"`
	Accept []string `json:"accept"`
	Deny   []string `json:"deny"`
}

// RunTests holds the policy to its own "tests" and "sshTests". A name that no node stands behind fails.
func (p Policy) RunTests(nodes []Node) error {
	if len(p.doc.Tests)+len(p.doc.SSHTests) == 0 {
		return nil
	}
	rules := p.Compile(nodes)
	var faults []error
	for _, test := range p.doc.Tests {
		if len(test.Accept)+len(test.Deny) == 0 {
			faults = append(faults, fmt.Errorf("the test of %q needs accept or deny", test.Src))
		}
		for i, dst := range slices.Concat(test.Accept, test.Deny) {
			allowed, err := p.doc.allows(rules, test, dst, nodes)
			if want := i < len(test.Accept); err == nil && allowed != want {
				err = fmt.Errorf("allowed is %v, expected %v", allowed, want)
			}
			if err != nil {
				faults = append(faults, fmt.Errorf("test failed: %s -> %s: %w", test.Src, dst, err))
			}
		}
	}
	for _, test := range p.doc.SSHTests {
		faults = append(faults, p.doc.runSSHTest(test, nodes))
	}
	return errors.Join(faults...)
}

func (d *document) allows(rules Rules, test assertion, destination string, nodes []Node) (bool, error) {
	protocols, err := parseProtocol(strings.ToLower(test.Proto))
	if err != nil {
		return false, err
	}
	alias, ports, err := parseDestination(destination)
	if err != nil {
		return false, err
	}
	sources := d.resolve(test.Src, nodes)
	targets := d.resolve(alias, nodes)
	switch {
	case len(ports) > 1, ports[0].First != ports[0].Last, strings.Contains(alias, "/"):
		return false, errors.New("the destination must be one host and one port")
	case len(sources) == 0, len(targets) == 0:
		return false, errors.New("resolved to no IP addresses")
	}
	for _, src := range sources {
		if !slices.ContainsFunc(rules, func(r rule) bool { return r.passes(src, targets, protocols, ports[0].First) }) {
			return false, nil
		}
	}
	return true, nil
}

func (r rule) passes(src netip.Prefix, targets []netip.Prefix, protocols []int, port uint16) bool {
	return r.src.OverlapsPrefix(src) && overlaps(r.dst, targets) &&
		(protocols == nil || r.protocols == nil || slices.Equal(protocols, r.protocols)) &&
		slices.ContainsFunc(r.ports, func(ports tailcfg.PortRange) bool { return ports.Contains(port) })
}
