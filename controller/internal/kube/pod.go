package kube

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// annotationFiles changes whenever a running Pod's files do. Any change to
// a Pod makes the kubelet project them at once, and not within a minute.
const annotationFiles = v1alpha1.Group + "/files"

// The kubelet may see the stamp before the new content. So while the agent
// lags, the Pod is stamped a few times more.
const (
	maxStamps     = 4
	stampInterval = 1500 * time.Millisecond
)

// Sees reports whether an agent has seen the content with this digest, whether or not it took it.
func Sees(file *envelope.FileStatus, digest string) bool {
	return file != nil && (file.Digest == digest || file.RejectedDigest == digest)
}

// Nudge stamps a Pod that should have the files that content identifies. It
// returns when to call it again, or zero.
func (c *Cluster) Nudge(ctx context.Context, pod *corev1.Pod, content string, lagging bool) (time.Duration, error) {
	digest := envelope.Digest([]byte(content))[len("sha256:"):][:16]
	count := 0
	if stamp := strings.Fields(pod.Annotations[annotationFiles]); len(stamp) == 3 && stamp[0] == digest {
		count, _ = strconv.Atoi(stamp[1])
		if !lagging || count >= maxStamps {
			return 0, nil
		}
		last, _ := time.Parse(time.RFC3339Nano, stamp[2])
		if wait := time.Until(last.Add(stampInterval)); wait > 0 {
			return wait, nil
		}
	}
	patch := fmt.Sprintf(`{"metadata":{"uid":%q,"annotations":{%q:"%s %d %s"}}}`,
		pod.UID, annotationFiles, digest, count+1, time.Now().UTC().Format(time.RFC3339Nano))
	err := c.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(patch)))
	return stampInterval, client.IgnoreNotFound(err)
}

// PodProblem says why an agent's Pod is not running, if it is not.
func PodProblem(pod *corev1.Pod) plan.Problem {
	problem := func(reason, format string, args ...any) plan.Problem {
		return Because(reason, "the Pod "+pod.Name+" "+fmt.Sprintf(format, args...))
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return problem(v1alpha1.ReasonWorkloadBlocked, "can't be scheduled: %s", condition.Message)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name != plan.AgentContainer {
			continue
		}
		exit := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		waiting := container.State.Waiting
		switch {
		case container.State.Running != nil && pod.Status.PodIP != "":
			return plan.Problem{}
		case exit != nil && strings.HasPrefix(exit.Message, envelope.RejectedPrefix):
			return EnvelopeRejected(pod, strings.TrimPrefix(exit.Message, envelope.RejectedPrefix))
		case exit != nil:
			return problem(v1alpha1.ReasonWorkloadBlocked,
				"ended with status %d (%s): %s", exit.ExitCode, exit.Reason, exit.Message)
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return problem(v1alpha1.ReasonWorkloadBlocked, "can't start (%s): %s", waiting.Reason, waiting.Message)
		}
	}
	return problem(v1alpha1.ReasonStarting, "is starting")
}

// EnvelopeRejected is the Problem of an agent that has refused its envelope.
func EnvelopeRejected(pod *corev1.Pod, cause string) plan.Problem {
	image := ""
	for _, container := range pod.Spec.Containers {
		if container.Name == plan.AgentContainer {
			image = container.Image
		}
	}
	return Becausef(v1alpha1.ReasonEnvelopeRejected,
		"the image %s refuses the envelope; check the overrides spec.image and the Tailnet's proxy.image: %s",
		image, strings.TrimSpace(cause))
}
