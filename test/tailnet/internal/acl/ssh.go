package acl

import (
	"errors"
	"fmt"
	"slices"
)

// sshAssertion is one item of "sshTests". Its last three lists have login names.
type sshAssertion struct {
	Src    string   `json:"src"`
	Dst    []string `json:"dst"`
	Accept []string `json:"accept"`
	Check  []string `json:"check"`
	Deny   []string `json:"deny"`
}

// runSSHTest holds every pair of a source node and a destination node to the assertion.
func (d *document) runSSHTest(test sshAssertion, nodes []Node) error {
	named := func(alias string) []Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(node Node) bool { return !d.covers(alias, node) })
	}
	sources := named(test.Src)
	switch {
	case len(test.Dst) == 0 || len(test.Accept)+len(test.Check)+len(test.Deny) == 0:
		return fmt.Errorf("the SSH test of %q needs dst, and accept, check or deny", test.Src)
	case len(sources) == 0:
		return fmt.Errorf("test failed: source %q resolved to no IP addresses", test.Src)
	}
	var faults []error
	for _, alias := range test.Dst {
		targets := named(alias)
		if len(targets) == 0 {
			faults = append(faults, fmt.Errorf("test failed: %s: dst alias %q resolved to no nodes", test.Src, alias))
		}
		for _, dst := range targets {
			if slices.ContainsFunc(sources, func(src Node) bool { return !d.holdsSSH(test, src, dst) }) {
				faults = append(faults, fmt.Errorf("test failed: %s -> %s: SSH is not as expected", test.Src, alias))
			}
		}
	}
	return errors.Join(faults...)
}

func (d *document) holdsSSH(test sshAssertion, src, dst Node) bool {
	admitted := func(login string) bool { return len(d.sshActions(src, dst, login)) > 0 }
	unchecked := func(login string) bool { return !slices.Contains(d.sshActions(src, dst, login), "check") }
	return !slices.ContainsFunc(test.Accept, func(login string) bool { return !admitted(login) }) &&
		!slices.ContainsFunc(test.Check, unchecked) && !slices.ContainsFunc(test.Deny, admitted)
}

// sshActions returns the actions of the rules that let src log in to dst.
func (d *document) sshActions(src, dst Node, login string) []string {
	isSource := func(alias string) bool { return d.covers(alias, src) }
	isTarget := func(alias string) bool {
		return d.covers(alias, dst) || alias == self && src.User != "" && src.User == dst.User
	}
	isLogin := func(user string) bool { return user == login || user == "autogroup:nonroot" && login != "root" }
	var actions []string
	for _, rule := range d.SSH {
		if slices.ContainsFunc(rule.Src, isSource) && slices.ContainsFunc(rule.Dst, isTarget) &&
			slices.ContainsFunc(rule.Users, isLogin) {
			actions = append(actions, rule.Action)
		}
	}
	return actions
}
