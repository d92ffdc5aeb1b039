package kube

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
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
