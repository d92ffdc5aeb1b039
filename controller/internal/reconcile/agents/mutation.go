package agents

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// annotationGeneration is the generation that a Deployment had after our last write. Each change of
// a Deployment's spec or annotations counts as a generation.
const annotationGeneration = v1alpha1.Group + "/applied-generation"

func atGeneration(d *appsv1.Deployment, generation int64) *appsv1.Deployment {
	d = d.DeepCopy()
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, annotationGeneration, strconv.FormatInt(generation, 10))
	return d
}

// unedited returns the generation of our last write, and whether the Deployment runs just as that left it.
func (r *replica) unedited() (written int64, ok bool) {
	written, _ = strconv.ParseInt(r.deployment.Annotations[annotationGeneration], 10, 64)
	return written, r.running() && written == r.deployment.Generation
}

// keepStoredImage keeps a write that leaves the template alone from restarting the agent. Admission
// may have pinned the image, and would pin it anew to whatever its tag stands for by now.
func (r *replica) keepStoredImage(desired *appsv1.Deployment) {
	stored := r.deployment.Spec.Template
	if _, ok := r.unedited(); !ok || plan.DeploymentOf(desired).Template != plan.DeploymentOf(r.deployment).Template {
		return
	}
	for _, container := range stored.Spec.Containers {
		if container.Name == plan.AgentContainer {
			desired.Spec.Template.Spec.Containers[0].Image = container.Image
		}
	}
}

// asRequested reports whether the Deployment needs no write. An admission policy may have changed
// what we asked for, and asking again could restart the agent. So one that runs is left alone for as
// long as we want the same and nobody has edited it.
func (r *replica) asRequested(desired *appsv1.Deployment) bool {
	written, unedited := r.unedited()
	desired = atGeneration(desired, written)
	return kube.Applied(desired, r.deployment) || unedited && kube.Requested(desired, r.deployment)
}
