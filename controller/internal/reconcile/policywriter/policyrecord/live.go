package policyrecord

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// The mark is a comment at the top of each render that is written. Installations that can't see
// each other's objects know of each other by it.
const markFormat = "// Written by Tailmoor for the Tailnet %s in %s (writer %s). Make changes in its base policy.\n"

var markPattern = regexp.MustCompile(
	`(?m)^[ \t]*// Written by Tailmoor for (the Tailnet \S{1,63} in \S{1,63} \(writer (\S{1,64})\))\..*\n?`)

// Mark returns the comment that goes before a Tailnet's render.
func Mark(tailnet *v1alpha1.Tailnet, namespace string) string {
	return fmt.Sprintf(markFormat, tailnet.Name, namespace, tailnet.UID)
}

// Unmarked returns a policy's text without its mark.
func Unmarked(text string) string { return markPattern.ReplaceAllLiteralString(text, "") }

// Live is the live policy, as one Tailnet sees it.
type Live struct {
	Text string
	// Document is nil if the text could not be parsed, or was not read.
	Document *policy.Document
	// Marked means that it has our mark. Otherwise OtherWriter names whose it has, if anyone's.
	Marked      bool
	OtherWriter string
}

// Look reads the mark of a live policy, for the Tailnet with this UID.
func (r *Record) Look(self types.UID, text string, document *policy.Document) Live {
	live := Live{Text: text, Document: document}
	switch found := markPattern.FindStringSubmatch(text); {
	case found == nil:
	case types.UID(found[2]) == self || types.UID(found[2]) == r.Writer:
		live.Marked = true
	default:
		live.OtherWriter = found[1]
	}
	return live
}

// Hash is that of the text if the policy can't be parsed.
func (l Live) Hash() string {
	switch {
	case l.Document != nil:
		return l.Document.Hash()
	case l.Text == "":
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(l.Text)))
}

// Wrote reports whether the live text is one that we wrote, with not even a comment added.
func (r *Record) Wrote(live Live) bool {
	return r.Knows(live.Document) && Unmarked(live.Text) == live.Document.Text()
}

// MayHaveGrants reports whether TailnetGrants of ours may be live. Once they are withdrawn so is
// our mark, and if that returns then someone has put back an older copy.
func (r *Record) MayHaveGrants(live Live) bool {
	hasGrants := func(r *Revision) bool { return r.Render.Hash() != r.Lasting.Hash() }
	unmarkedMayHave := live.OtherWriter == "" && r.Live != nil && !r.Withdrawn
	return (live.Marked || unmarkedMayHave) && slices.ContainsFunc(r.Revisions(), hasGrants)
}

// Hold says why a render must not replace the live policy, though Headscale would let it. otherWriter
// is the writer whose mark was seen last, if it is not ours.
func (r *Record) Hold(
	tailnet *v1alpha1.Tailnet, current Live, otherWriter string, render *policy.Document,
) plan.Problem {
	live := current.Document
	hash := current.Hash()
	confirmed := tailnet.Spec.Policy.OverwriteHash == hash
	switch {
	// A hash that was in the spec when we last wrote takes nothing over, or two could keep replacing each other.
	case otherWriter != "" && (!confirmed || r.Generation == tailnet.Generation):
		again := ""
		if confirmed {
			again = " anew, by removing it first"
		}
		return condition.Becausef(v1alpha1.ReasonNotPolicyWriter,
			"this Headscale's policy is written by %s, so nothing is "+
				"written from here. Set spec.policy.mode to DryRun; or, to take over, set that Tailnet to DryRun and "+
				"spec.policy.overwriteHash of this one to %s%s%s", otherWriter, hash, again, losses(live, render))
	case confirmed, r.Writing, r.Knows(live):
		return plan.Problem{}
	}
	if lost := losses(live, render); lost != "" {
		return condition.Becausef(v1alpha1.ReasonOverwriteHeld,
			"nothing is written yet. Copy what you want to keep into "+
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
	return ". A write would remove: " + condition.Join(lost)
}

func describeChange(c policy.Change) string {
	if len(c.Dst) > 0 {
		return strings.TrimSpace(fmt.Sprintf("%s: %s -> %s on %s %s", c.Block,
			strings.Join(c.Src, ", "), strings.Join(c.Dst, ", "), strings.Join(c.On, ", "), c.Terms))
	}
	parts := []string{c.Block, c.Key, strings.Join(c.Values, ", ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
