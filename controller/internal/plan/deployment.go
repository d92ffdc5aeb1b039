package plan

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// The annotations of a Deployment that say what it was given. An admission policy may change its
// template, for instance by pinning the image to a digest.
const (
	annotationImage         = v1alpha1.Group + "/agent-image"
	annotationChecksCallers = v1alpha1.Group + "/checks-callers"
	// annotationUnguardedImage stays until the agent has served with the check, for the way back.
	annotationUnguardedImage = v1alpha1.Group + "/unguarded-image"
)

// Deployment is the state of an agent's Deployment.
type Deployment struct {
	// Image is the one that it was given.
	Image string
	// Unguarded means that its agent admits all whom the policy lets connect.
	Unguarded bool
	// UnguardedImage is the last image with which it did so, until it has settled with another.
	UnguardedImage string
	// DefaultResources is the JSON of the Settings.AgentResources that it was given.
	DefaultResources string
	// Serving means that some Pod is available, and Settled that it is the
	// only one and has the present template.
	Serving, Settled bool
	// Upgrading means that it carries AnnotationUpgrading.
	Upgrading bool
	// Stopped means that it is scaled to zero.
	Stopped bool
	// Template is the AnnotationAgentTemplate of its Pods, KeyEntry the
	// [AuthKeyEntry] that they mount, and GracePeriod theirs, in seconds.
	Template, KeyEntry string
	GracePeriod        int64
}

// DeploymentOf sums up what a plan needs to know of a Deployment.
func DeploymentOf(d *appsv1.Deployment) Deployment {
	s := d.Status
	pod := d.Spec.Template
	state := Deployment{
		Serving: s.AvailableReplicas > 0, Upgrading: d.Annotations[AnnotationUpgrading] != "",
		Stopped:  d.Spec.Replicas != nil && *d.Spec.Replicas == 0,
		Template: pod.Annotations[AnnotationAgentTemplate], KeyEntry: MountedKeyEntry(pod.Spec),
		DefaultResources: d.Annotations[annotationDefaultResources],
		Unguarded:        d.Annotations[annotationChecksCallers] == "",
	}
	state.Settled = state.Serving && s.ObservedGeneration >= d.Generation && s.UpdatedReplicas == s.Replicas
	if grace := pod.Spec.TerminationGracePeriodSeconds; grace != nil {
		state.GracePeriod = *grace
	}
	for _, container := range pod.Spec.Containers {
		if container.Name == AgentContainer {
			state.Image = cmp.Or(d.Annotations[annotationImage], container.Image)
		}
	}
	if state.Unguarded {
		state.UnguardedImage = state.Image
	} else if !state.Settled {
		state.UnguardedImage = d.Annotations[annotationUnguardedImage]
	}
	return state
}

const volumeKey = "key"

// MountedKeyEntry returns the [AuthKeyEntry] of an agent's Pod, which tells the
// life of its node.
func MountedKeyEntry(pod corev1.PodSpec) string {
	for _, volume := range pod.Volumes {
		if volume.Name != volumeKey || volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil && len(source.Secret.Items) > 0 {
				return source.Secret.Items[0].Key
			}
		}
	}
	return ""
}
