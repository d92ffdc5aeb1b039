package plan

import (
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// Remedy returns the block of the policy that an entry for this server belongs in, and the entries that
// say what the grants do, each ready to be pasted.
func (h *Headscale) Remedy(grants ...policy.Grant) (block string, entries []string) {
	if !h.LacksGrants {
		return "grants", texts.Of(grants)
	}
	for _, grant := range grants {
		entries = append(entries, grant.ACLs()...)
	}
	return "acls", entries
}

// noGrant prints the entries to add to a hand-kept policy, as many as fit in a condition.
func (h *Headscale) noGrant(missing ...policy.Grant) Problem {
	const maxSize = 16 << 10
	block, entries := h.Remedy(missing...)
	size := 0
	for i, entry := range entries {
		size += len(entry)
		if i > 0 && size > maxSize {
			entries = append(entries[:i], "and more")
			break
		}
	}
	what := "this entry"
	if len(entries) > 1 {
		what = "these entries"
	}
	return problemf(v1alpha1.ReasonNoGrant,
		"the live policy lacks %s in %s: %s", what, block, strings.Join(entries, ", "))
}
