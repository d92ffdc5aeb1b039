package render

import (
	"encoding/json"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// output is what -o json prints. Scripts depend on it, and no member is ever null.
type output struct {
	Statuses  []plan.Status                `json:"verdicts"`
	Envelopes map[string]envelope.Envelope `json:"envelopes"`
	Policies  map[string]outputPolicy      `json:"policies"`
	Objects   []plan.Object                `json:"objects"`
	Diff      *comparison                  `json:"diff,omitempty"`
}

type outputPolicy struct {
	Hash     string          `json:"hash"`
	Document json.RawMessage `json:"document"`
}

func (r *report) writeJSON(w io.Writer) error {
	out := output{
		Statuses:  r.statuses(),
		Envelopes: map[string]envelope.Envelope{},
		Policies:  map[string]outputPolicy{},
		Objects:   []plan.Object{},
		Diff:      r.diff,
	}
	for _, node := range r.translated.Nodes {
		if node.Wanted != nil {
			generated := node.Wanted.DeepCopy()
			generated.CreationTimestamp = metav1.Time{}
			generated.Generation = 0
			generated.Status = v1alpha1.TailnetIngressStatus{}
			out.Objects = append(out.Objects, generated)
		}
	}
	for _, result := range r.results {
		for ref, e := range result.Envelopes() {
			out.Envelopes[ref.String()] = e
		}
		if document := renderedPolicy(result); document != nil {
			out.Policies[result.Tailnet.Name] = outputPolicy{
				Hash:     document.Hash(),
				Document: json.RawMessage(document.Text()),
			}
		}
		out.Objects = append(out.Objects, result.Objects()...)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(out)
}
