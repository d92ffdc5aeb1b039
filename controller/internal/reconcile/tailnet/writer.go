package tailnet

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// The mark is a comment at the top of each render that is written. Installations that can't see
// each other's objects know of each other by it.
const markFormat = "// Written by Tailmoor for the Tailnet %s in %s (writer %s). Make changes in its base policy.\n"

var markPattern = regexp.MustCompile(
	`(?m)^[ \t]*// Written by Tailmoor for (the Tailnet \S{1,63} in \S{1,63} \(writer (\S{1,64})\))\..*\n?`)

func (p *pass) mark() string {
	return fmt.Sprintf(markFormat, p.object.Name, p.Cluster.Namespace, p.object.UID)
}

func unmarked(text string) string { return markPattern.ReplaceAllLiteralString(text, "") }

// liveMark reports whether the live policy has our mark, or else names whose it has, if anyone's.
func (p *pass) liveMark() (ours bool, other string) {
	found := markPattern.FindStringSubmatch(p.live.Text)
	if found == nil {
		return false, ""
	}
	if writer := types.UID(found[2]); writer == p.object.UID || writer == p.record.Writer {
		return true, ""
	}
	return false, found[1]
}

// liveIsOurs reports whether the live text is one that we wrote, with not even a comment added.
func (p *pass) liveIsOurs() bool {
	live := p.view.Reading.Policy
	return p.record.knows(live) && unmarked(p.live.Text) == live.Text()
}

// followLive brings the record in line with the last reading.
func (p *pass) followLive(ctx context.Context) {
	if p.record.Server != p.server() {
		p.record.stopWriting()
	}
	if p.view.Reading == nil || p.view.Problem.Exists() {
		return
	}
	live := p.view.Reading.Policy
	ours, other := p.liveMark()
	if p.record.Server != p.server() {
		p.changeServer(ctx, ours)
	}
	if sent := p.record.Sent; sent != nil && ours && live != nil && live.Hash() == sent.Hash {
		// The answer to that write was lost.
		p.noteSent()
	}
	switch {
	case other != "":
		p.otherWriter = other
		p.record.stopWriting()
	case ours:
		p.otherWriter = ""
	}
}

// changeServer starts a new record, unless the new URL leads to what we wrote.
func (p *pass) changeServer(ctx context.Context, marked bool) {
	old := p.record
	if marked || old.knows(p.view.Reading.Policy) {
		old.Server = p.server()
		old.changed = true
		return
	}
	if p.mayHaveGrants() {
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Becausef(v1alpha1.ReasonApplyFailed,
			"TailnetGrants could not be taken out of the policy of %s; remove them by hand",
			strings.Fields(old.Server)[0]))
	}
	p.record = &policyRecord{Server: p.server(), changed: true}
	p.appliedHash = ""
	p.appliedAt = time.Time{}
	p.object.Status.Policy.AppliedHash = ""
	p.object.Status.Policy.AppliedAt = nil
}

// hold says why the render must not replace the live policy, though Headscale would let it.
func (p *pass) hold(render *policy.Document) plan.Problem {
	live := p.view.Reading.Policy
	hash := p.liveHash()
	confirmed := p.object.Spec.Policy.OverwriteHash == hash
	switch {
	// A hash that was in the spec when we last wrote takes nothing over, or two could keep replacing each other.
	case p.otherWriter != "" && (!confirmed || p.record.Generation == p.object.Generation):
		again := ""
		if confirmed {
			again = " anew, by removing it first"
		}
		return kube.Becausef(v1alpha1.ReasonNotPolicyWriter, "this Headscale's policy is written by %s, so nothing is "+
			"written from here. Set spec.policy.mode to DryRun; or, to take over, set that Tailnet to DryRun and "+
			"spec.policy.overwriteHash of this one to %s%s%s", p.otherWriter, hash, again, losses(live, render))
	case confirmed, p.record.Writing, p.record.knows(live):
		return plan.Problem{}
	}
	if lost := losses(live, render); lost != "" {
		return kube.Becausef(v1alpha1.ReasonOverwriteHeld, "nothing is written yet. Copy what you want to keep into "+
			"the base policy, and to drop the rest set spec.policy.overwriteHash to %s%s", hash, lost)
	}
	return plan.Problem{}
}

// losses is a sentence on what the live policy, which may be nil, has and the render lacks.
func losses(live, render *policy.Document) string {
	if live == nil {
		return ". The live policy can't be parsed, and all of it would be replaced"
	}
	var lost []string
	for _, change := range policy.Diff(live, render) {
		if !change.Added && change.Block != policy.BlockAllowAll {
			lost = append(lost, describeChange(change))
		}
	}
	if len(lost) == 0 {
		return ""
	}
	return ". A write would remove: " + listSome(lost)
}

func describeChange(c policy.Change) string {
	if len(c.Dst) > 0 {
		return strings.TrimSpace(fmt.Sprintf("%s: %s -> %s on %s %s", c.Block,
			strings.Join(c.Src, ", "), strings.Join(c.Dst, ", "), strings.Join(c.On, ", "), c.Terms))
	}
	parts := []string{c.Block, c.Key, strings.Join(c.Values, ", ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// listSome joins as many items as a condition has room for, and counts the others.
func listSome(items []string) string {
	const (
		maxSize = 6000
		longest = 400
	)
	var listed []string
	size := 0
	for i, item := range items {
		if len(item) > longest {
			item = item[:longest] + "..."
		}
		size += len(item) + len("; ")
		if size > maxSize {
			listed = append(listed, fmt.Sprintf("and %d more", len(items)-i))
			break
		}
		listed = append(listed, item)
	}
	return strings.Join(listed, "; ")
}
