package planner

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// entries shares a plan out. An entry has all that its reconciler acts on, and
// no more, so that it changes just when there may be something to do.
func entries(result *plan.Result, input Input) map[plan.Ref]Entry {
	common := Entry{Headscale: input.View.Problem}
	if t := result.Tailnet; t != nil {
		common.Tailnet = &v1alpha1.Tailnet{
			ObjectMeta: metav1.ObjectMeta{Name: t.Name, UID: t.UID, Generation: t.Generation},
			Spec:       t.Spec,
		}
	}
	tagged := map[string][]headscale.Node{}
	for _, node := range input.View.Nodes() {
		for _, tag := range node.Tags {
			tagged[tag] = append(tagged[tag], node)
		}
	}
	all := map[plan.Ref]Entry{}
	add := func(entry Entry, part *plan.Part, tags ...string) {
		entry.Tailnet = common.Tailnet
		entry.Headscale = common.Headscale
		entry.part = part
		for _, tag := range tags {
			entry.Nodes = append(entry.Nodes, tagged[tag]...)
		}
		all[part.Ref] = entry
	}
	for _, in := range result.Ingresses {
		add(Entry{Ingress: in}, &in.Part, in.Tag)
	}
	for _, eg := range result.Egresses {
		add(Entry{Egress: eg}, &eg.Part, eg.Tag)
	}
	for _, s := range result.Sites {
		add(Entry{Site: s}, &s.Part)
	}
	for _, router := range result.Routers {
		add(Entry{Router: router}, &router.Part, router.Tags...)
	}
	for _, g := range result.Grants {
		add(Entry{Grant: g}, &g.Part)
	}
	return all
}

// tailnetShare changes when the Tailnet's reconciler may have something to write.
type tailnetShare struct {
	exists                    bool
	hash, warning             string
	baseProblem, writeProblem plan.Problem
	entries                   []plan.PolicyEntries
	approvals                 []plan.Approval
	rollout                   plan.Rollout
	nextChange                time.Time
	// refused has the objects that Headscale rejected. They are not in the
	// render, so a correction would not show in it.
	refused map[plan.Ref]int64
}

func shareOf(result *plan.Result, all map[plan.Ref]Entry) tailnetShare {
	// It must equal the share of a plan that was forgotten. Otherwise the planner
	// and the reconciler of a Tailnet that has gone would wake each other for ever.
	if result.Tailnet == nil {
		return tailnetShare{}
	}
	share := tailnetShare{
		exists:    true,
		approvals: result.Approvals,
		rollout:   result.Rollout,
		refused:   map[plan.Ref]int64{},
	}
	share.nextChange = result.NextChange
	for ref, entry := range all {
		if entry.part.PolicyProblem.Reason == v1alpha1.ReasonPolicyRejected {
			share.refused[ref] = entry.part.Generation
		}
	}
	if policy := result.Policy; policy != nil {
		share.baseProblem = policy.BaseProblem
		share.writeProblem = policy.WriteProblem
		share.warning = policy.Warning
		share.entries = policy.Entries
		if policy.Document != nil {
			share.hash = policy.Document.Hash()
		}
	}
	return share
}
