package render

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// ParseResources reads the value of --agent-resources: a container's requests
// and limits, as JSON or YAML.
func ParseResources(text string) (*corev1.ResourceRequirements, error) {
	var given struct {
		Requests corev1.ResourceList `json:"requests"`
		Limits   corev1.ResourceList `json:"limits"`
	}
	if err := yaml.UnmarshalStrict([]byte(text), &given); err != nil {
		return nil, fmt.Errorf("it must be like {requests: {cpu: 10m}, limits: {memory: 256Mi}}: %w", err)
	}
	for _, list := range []corev1.ResourceList{given.Requests, given.Limits} {
		for name, amount := range list {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
				return nil, fmt.Errorf("%q is not cpu, memory or ephemeral-storage", name)
			}
			if amount.Sign() < 0 {
				return nil, fmt.Errorf("%s is negative", name)
			}
		}
	}
	for name, limit := range given.Limits {
		if request := given.Requests[name]; request.Cmp(limit) > 0 {
			return nil, fmt.Errorf("the request of %s for %s is above its limit of %s", &request, name, &limit)
		}
	}
	return &corev1.ResourceRequirements{Requests: given.Requests, Limits: given.Limits}, nil
}
