package plan

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// annotationDefaultResources records on a Deployment which Settings.AgentResources
// it was last given, as JSON, so that it can keep them until its turn comes.
const annotationDefaultResources = v1alpha1.Group + "/default-resources"

// requestsOnly is for an agent that is given no other resources.
var requestsOnly = corev1.ResourceRequirements{Requests: corev1.ResourceList{
	corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
}}

// defaultResources returns Settings.AgentResources as JSON, or "" if there are none.
func (p *planner) defaultResources() string {
	wanted := p.settings.AgentResources
	if wanted == nil || len(wanted.Limits)+len(wanted.Requests) == 0 {
		return ""
	}
	return jsonText(wanted)
}

func decodeResources(text string) *corev1.ResourceRequirements {
	var resources corev1.ResourceRequirements
	if json.Unmarshal([]byte(text), &resources) != nil {
		return &requestsOnly
	}
	return &resources
}
