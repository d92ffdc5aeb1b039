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

// requestsOnly is for an agent with no other resources. It has no memory limit,
// since an image that predates the bound on packet buffers takes over a GiB.
var requestsOnly = corev1.ResourceRequirements{Requests: corev1.ResourceList{
	corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
}}

// resourcesFor returns the default resources, as JSON, that go with an image.
// The controller's are known to suit only its own. An agent that stays on another
// keeps what it has, so that pinning an image restarts nothing.
func (p *planner) resourcesFor(image string, pinned bool, now Deployment) string {
	switch wanted := p.settings.AgentResources; {
	case wanted != nil && !pinned && image == p.settings.AgentImage:
		if len(wanted.Limits)+len(wanted.Requests) == 0 {
			return ""
		}
		return jsonText(wanted)
	case image == now.Image:
		return now.DefaultResources
	}
	return ""
}

func decodeResources(text string) *corev1.ResourceRequirements {
	var resources corev1.ResourceRequirements
	if json.Unmarshal([]byte(text), &resources) != nil {
		return &requestsOnly
	}
	return &resources
}
