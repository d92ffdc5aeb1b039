package render

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

const (
	exitOK       = 0
	exitRejected = 1
	exitUnusable = 2
	exitChanged  = 3
)

// Run renders the manifests, and returns the exit status that [Usage] describes.
func Run(o Options, stdin io.Reader, stdout, stderr io.Writer) int {
	set, err := manifest.Read(o.paths, stdin, manifest.Options{Namespace: o.namespace, Recursive: o.recursive})
	if err != nil {
		fmt.Fprintln(stderr, "render:", err)
		return exitUnusable
	}

	r := planAll(set, o.settings)
	write := r.writeSummary
	if o.diff != "" {
		r.diff, err = r.compare(o, stdin)
		if err != nil {
			fmt.Fprintln(stderr, "render: --diff:", err)
			return exitUnusable
		}
	}
	if o.json {
		write = r.writeJSON
	} else if r.diff != nil {
		write = r.diff.write
	}
	if err := write(stdout); err != nil {
		fmt.Fprintln(stderr, "render: writing the result:", err)
		return exitUnusable
	}
	status := exitOK
	if o.exitCode && r.diff != nil && len(r.diff.Changes) > 0 {
		status = exitChanged
	}
	for _, s := range r.ownStatuses() {
		if !s.Accepted {
			fmt.Fprintln(stderr, "render:", rejection(s))
			status = exitRejected
		}
	}
	return status
}

func rejection(s plan.Status) string {
	return texts.Plain(fmt.Sprintf("%s is rejected (%s): %s", title(s.Ref), s.Reason, s.Message))
}

// report is the plan for everything in the input.
type report struct {
	// results has one entry for each Tailnet that exists or is referred to, by name.
	results []*plan.Result
	// translated is what the standard kinds come to, and ingresses has the plan of each node.
	translated translator.Result
	ingresses  map[plan.Ref]*plan.Ingress
	// refused are the objects that would not get past the API server.
	refused []plan.Status
	// zones has those of each Tailnet's routers, by its name.
	zones map[string][]string
	// diff is nil unless a policy was compared.
	diff *comparison
}

func planAll(set *manifest.Set, settings plan.Settings) *report {
	translated := translator.Translate(set.Objects, translator.Options{ClusterDomain: settings.ClusterDomain})
	translated.Sources = translated.WithGatewayObjects(set.Objects)
	explainMissingTailnetOfSources(translated.Sources)
	in := translated.PlanInput(set.Objects, settings)
	r := &report{translated: translated, ingresses: map[plan.Ref]*plan.Ingress{}, zones: map[string][]string{}}
	for _, router := range in.Routers {
		tailnet := router.Spec.TailnetRef.Name
		r.zones[tailnet] = append(r.zones[tailnet], plan.ZonesOf(router)...)
	}
	for _, name := range in.TailnetNames() {
		in.TailnetName = name
		result := plan.Plan(in, plan.Observed{}, time.Now())
		explainMissingTailnet(result, name, set)
		r.results = append(r.results, result)
		for _, planned := range result.Ingresses {
			r.ingresses[planned.Ref] = planned
		}
	}
	for _, rejection := range set.Rejections {
		r.refused = append(r.refused, plan.Status{
			Ref:     plan.Ref{Kind: rejection.Kind, Namespace: rejection.Namespace, Name: rejection.Name},
			Problem: plan.Problem{Reason: v1alpha1.ReasonInvalidSpec, Message: rejection.Message()},
		})
	}
	return r
}

// explainMissingTailnet rewords the plan's advice to create the Tailnet, which is meant for a cluster.
func explainMissingTailnet(result *plan.Result, name string, set *manifest.Set) {
	message := fmt.Sprintf("the input has no Tailnet %q; add its file to -f, or correct spec.tailnetRef.name", name)
	for _, rejection := range set.Rejections {
		if rejection.Kind == v1alpha1.KindTailnet && rejection.Name == name {
			message = fmt.Sprintf("the Tailnet %q is rejected; correct that first", name)
		}
	}
	explain := func(part *plan.Part) {
		if part.Problem.Reason == v1alpha1.ReasonNoTailnet {
			part.Problem.Message = message
		}
	}
	for _, in := range result.Ingresses {
		explain(&in.Part)
	}
	for _, eg := range result.Egresses {
		explain(&eg.Part)
	}
	for _, site := range result.Sites {
		explain(&site.Part)
	}
	for _, router := range result.Routers {
		explain(&router.Part)
	}
	for _, grant := range result.Grants {
		explain(&grant.Part)
	}
}

// explainMissingTailnetOfSources does the same for the standard kinds.
func explainMissingTailnetOfSources(translations []translator.Translation) {
	for _, t := range translations {
		for i, problem := range t.Problems {
			if problem.Reason == v1alpha1.ReasonNoTailnet {
				t.Problems[i].Message = "its Tailnet is rejected or not in the input; " +
					"correct that Tailnet, or add its file to -f"
			}
		}
	}
}

func (r *report) statuses() []plan.Status {
	all := []plan.Status{}
	for _, result := range r.results {
		all = append(all, result.Statuses()...)
	}
	for _, t := range r.translated.Sources {
		all = append(all, t.StatusIn(r.ingresses))
	}
	return append(all, r.refused...)
}

// ownStatuses leaves out the generated ingresses, whose sources speak for them.
func (r *report) ownStatuses() []plan.Status {
	generated := r.generated()
	return slices.DeleteFunc(r.statuses(), func(status plan.Status) bool { return generated[status.Ref] })
}

func (r *report) generated() map[plan.Ref]bool {
	all := map[plan.Ref]bool{}
	for _, node := range r.translated.Nodes {
		all[node.Ref()] = len(node.Sources) > 0
	}
	return all
}

// renderedPolicy returns nil for a policy that is off or rejected.
func renderedPolicy(result *plan.Result) *policy.Document {
	if result.Policy == nil || result.Policy.BaseProblem.Exists() {
		return nil
	}
	return result.Policy.Document
}
