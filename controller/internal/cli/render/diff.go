package render

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/textfile"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// comparison is what --diff finds. Scripts depend on its JSON.
type comparison struct {
	Tailnet string   `json:"tailnet"`
	File    string   `json:"file"`
	Before  string   `json:"beforeHash"`
	After   string   `json:"afterHash"`
	Changes []change `json:"changes"`
	// partial means that the render lacks the entries which depend on nodes.
	partial bool
}

type change struct {
	policy.Change
	// By has the objects that ask for an added entry. It is empty for one of the base.
	By []plan.Ref `json:"by,omitempty"`
}

// compare returns nil if the policy is rejected, which its status then says.
func (r *report) compare(o Options, stdin io.Reader) (*comparison, error) {
	result, err := r.chosen(o.tailnet)
	if err != nil {
		return nil, err
	}
	name, text, err := textfile.Read(o.diff, stdin)
	if err != nil {
		return nil, err
	}
	before, err := givenPolicy(text, result.Tailnet.Name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	after := renderedPolicy(result)
	if after == nil {
		return nil, nil
	}
	c := &comparison{
		Tailnet: result.Tailnet.Name,
		File:    name,
		Before:  before.Hash(),
		After:   after.Hash(),
		Changes: []change{},
	}
	c.partial = slices.ContainsFunc(result.Egresses, func(eg *plan.Egress) bool { return eg.Provisional }) ||
		slices.ContainsFunc(result.Routers, func(router *plan.Router) bool { return router.Active })
	for _, found := range policy.Diff(before, after) {
		c.Changes = append(c.Changes, change{found, askedBy(found, result.Policy.Entries)})
	}
	return c, nil
}

// chosen returns the plan of the Tailnet whose policy is to be compared.
func (r *report) chosen(name string) (*plan.Result, error) {
	results := slices.DeleteFunc(slices.Clone(r.results), func(result *plan.Result) bool {
		return result.Policy == nil || name != "" && result.Tailnet.Name != name
	})
	switch {
	case len(results) == 1:
		return results[0], nil
	case len(results) > 1:
		return nil, fmt.Errorf("%d Tailnets have a policy; choose one with --tailnet, such as %s",
			len(results), results[0].Tailnet.Name)
	}
	err := errors.New("the input has no valid " + strings.TrimSpace("Tailnet "+name) + " with policy.baseConfigMap")
	for _, status := range r.refused {
		err = fmt.Errorf("%w\n  %s", err, rejection(status))
	}
	return nil, err
}

// givenPolicy reads a policy, or one of the things that people keep it in. Each of those would
// otherwise be taken for a policy with unknown blocks, and so for allow-all.
func givenPolicy(text []byte, tailnet string) (*policy.Document, error) {
	var wrapper struct {
		// Kind and Data are a ConfigMap's, Policy is in Headscale's answer, and Policies in our own.
		Kind     string
		Data     map[string]string
		Policy   *string
		Policies map[string]outputPolicy
	}
	if yaml.Unmarshal(text, &wrapper) != nil {
		return policy.Parse(text)
	}
	switch {
	case wrapper.Policies != nil:
		text = wrapper.Policies[tailnet].Document
		if text == nil {
			return nil, fmt.Errorf("this render has no policy of the Tailnet %s", tailnet)
		}
	case wrapper.Policy != nil:
		text = []byte(*wrapper.Policy)
	case wrapper.Data[plan.KeyPolicy] != "":
		text = []byte(wrapper.Data[plan.KeyPolicy])
	case wrapper.Kind != "":
		return nil, fmt.Errorf("this %.40q is no policy, nor a ConfigMap with the entry %s",
			wrapper.Kind, plan.KeyPolicy)
	default:
		return policy.Parse(text)
	}
	document, err := policy.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("in the policy that it holds: %w", err)
	}
	return document, nil
}

func askedBy(c policy.Change, all []plan.PolicyEntries) (refs []plan.Ref) {
	for _, entries := range all {
		if c.Added && entries.Cause(c) {
			refs = append(refs, entries.Ref)
		}
	}
	return refs
}

// write prints what a review tool colours as a diff.
func (c *comparison) write(w io.Writer) error {
	out := bufio.NewWriter(w)
	if len(c.Changes) == 0 {
		fmt.Fprintf(out, "No change: the policy of the Tailnet %s says the same as %s.\n",
			c.Tailnet, texts.Plain(c.File))
		return out.Flush()
	}
	fmt.Fprintf(out, "--- %s\n+++ Tailnet %s\n", texts.Plain(c.File), c.Tailnet)
	counts := map[string]int{}
	block := ""
	for _, change := range c.Changes {
		if change.Block != block {
			block = change.Block
			fmt.Fprintf(out, "@@ %s @@\n", texts.Plain(block))
		}
		sign := "-"
		if change.Added {
			sign = "+"
		}
		counts[sign]++
		for _, line := range change.lines() {
			fmt.Fprintln(out, sign, texts.Plain(line))
		}
	}
	fmt.Fprintf(out, "\n%d added, %d removed.\n", counts["+"], counts["-"])
	if c.partial && counts["-"] > 0 {
		fmt.Fprintln(out, "Grants to a router's own addresses, or to a target given by a node's name, "+
			"need a cluster: against a live policy they show as removed.")
	}
	return out.Flush()
}

func (c change) lines() []string {
	list := func(items []string) string { return strings.Join(items, ", ") }
	var line string
	switch {
	case c.Block == policy.BlockAllowAll && c.Values == nil:
		line = "every node reaches every other, since there are neither acls nor grants"
	case c.Src != nil:
		line = strings.TrimSpace(fmt.Sprintf("%s -> %s on %s %s", list(c.Src), list(c.Dst), list(c.On), c.Terms))
	case c.Key == "":
		return c.Values
	default:
		line = fmt.Sprintf("%s: [%s]", c.Key, list(c.Values))
	}
	var by []string
	for _, ref := range c.By {
		by = append(by, title(ref))
	}
	if len(by) > 0 {
		line += "  # " + list(by)
	}
	return []string{line}
}
