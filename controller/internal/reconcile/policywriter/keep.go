package policywriter

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter/policyrecord"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
)

// The roles of the ConfigMaps in which policies are kept. None has an owner reference: the first
// two are needed while the Tailnet is being deleted, and the others are the admin's way back.
const (
	roleAcceptedBase = "accepted-base"
	roleWritten      = "written-policy"
	rolePrevious     = "previous-policy"
	roleOverwritten  = "overwritten-policy"
)

const (
	// maxOverwritten bounds the saved hand edits of a Tailnet. None is dropped to make room.
	maxOverwritten = 50
	// maxPlainSize is that of the longest text that is saved uncompressed. A ConfigMap holds 1 MiB.
	maxPlainSize = 1_000_000
)

// errUnsaved means that something had to be stored in the cluster before a write, and was not.
var errUnsaved = errors.New("could not be saved")

// noPolicy is saved for a Headscale that has none. Putting the empty text back
// would change nothing until Headscale restarts.
const noPolicy = "// Headscale had no policy, which allows everything.\n{}\n"

func (w *Writer) keeper(name, role string) *corev1.ConfigMap {
	keeper := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: plan.TailnetRef(w.tailnet.Name).ChildMeta("", w.Cluster.Namespace, name),
	}
	keeper.Labels[plan.LabelRole] = role
	return keeper
}

// copyOf returns a keeper with a policy's text.
func (w *Writer) copyOf(text, name, role string) *corev1.ConfigMap {
	keeper := w.keeper(name, role)
	if len(text) > maxPlainSize && role != roleAcceptedBase {
		keeper.BinaryData = map[string][]byte{plan.KeyPolicy + ".gz": policyrecord.Compress([]byte(text))}
	} else {
		keeper.Data = map[string]string{plan.KeyPolicy: text}
	}
	return keeper
}

func (w *Writer) keeps(kept *corev1.ConfigMap, role string) bool {
	owner, ours := plan.OwnerOf(kept)
	return ours && owner == plan.TailnetRef(w.tailnet.Name) && kept.Labels[plan.LabelRole] == role
}

// acceptBase keeps the base that is rendered on, for when it is next missing or broken.
func (w *Writer) acceptBase(ctx context.Context, rendered *plan.Policy) error {
	if rendered.Document == nil || rendered.BaseProblem.Exists() && !w.record.Writing {
		return nil
	}
	desired := w.copyOf(rendered.Base.Text(), objects.AcceptedBaseName(w.tailnet.Name), roleAcceptedBase)
	if _, err := kube.Apply(ctx, w.Cluster, desired); err != nil {
		return fmt.Errorf("the base policy to fall back on %w: %w", errUnsaved, err)
	}
	return nil
}

func (w *Writer) forgetBase(ctx context.Context) error {
	return w.forget(ctx, w.Cluster, objects.AcceptedBaseName(w.tailnet.Name), roleAcceptedBase)
}

// Forget removes what only the Tailnet itself has a use for.
func (w *Writer) Forget(ctx context.Context, tailnet *v1alpha1.Tailnet) error {
	w.tailnet = tailnet
	return errors.Join(w.forgetBase(ctx), w.forget(ctx, w.Cluster.Live, w.recordName(), roleWritten))
}

func (w *Writer) forget(ctx context.Context, reader client.Reader, name, role string) error {
	kept := &corev1.ConfigMap{}
	if err := reader.Get(ctx, w.Cluster.Own(name), kept); err != nil || !w.keeps(kept, role) {
		return client.IgnoreNotFound(err)
	}
	return w.Cluster.Remove(ctx, kept)
}

// keepLive saves a live text that is not of our own writing, before it is replaced. If it is a hand
// edit, or came after the one in <base>-previous, it returns the name of its ConfigMap.
func (w *Writer) keepLive(ctx context.Context) (string, error) {
	if w.record.Wrote(w.live()) {
		return "", nil
	}
	text := w.live().Text
	if strings.TrimSpace(text) == "" {
		text = noPolicy
	}
	drifted := w.record.Writing && !w.record.Knows(w.live().Document)
	isPrevious, err := w.keepPrevious(ctx, text)
	switch {
	case err != nil && !w.record.Writing:
		return "", err
	case !drifted && (isPrevious || text == noPolicy):
		return "", nil
	}
	name, err := w.keepOverwritten(ctx, text)
	if err == nil {
		w.showLastOverwritten(ctx, text)
	}
	return name, err
}

// keepPrevious saves the text unless one was saved before, and reports whether that is the same.
func (w *Writer) keepPrevious(ctx context.Context, text string) (bool, error) {
	desired := w.copyOf(text, w.tailnet.Spec.Policy.BaseConfigMap+"-previous", rolePrevious)
	saved, err := kube.Current(ctx, w.Cluster, desired)
	if saved.Labels[plan.LabelRole] == rolePrevious {
		// Perhaps by another Tailnet that had this base.
		return saved.Data[plan.KeyPolicy] == text, nil
	}
	if err == nil {
		_, err = kube.ApplyOver(ctx, w.Cluster, desired, saved)
	}
	return err == nil, err
}

// keepOverwritten saves a text under a name of its own, so that one which returns takes no more room.
func (w *Writer) keepOverwritten(ctx context.Context, text string) (string, error) {
	digest := sha256.Sum256([]byte(text))
	prefix := "tailnet-" + w.tailnet.Name + "-overwritten-"
	desired := w.copyOf(text, fmt.Sprintf("%s%x", prefix, digest[:8]), roleOverwritten)
	all, err := kube.Items(ctx, w.Cluster, &corev1.ConfigMapList{},
		client.InNamespace(w.Cluster.Namespace), client.MatchingLabels(desired.Labels), client.UnsafeDisableDeepCopy)
	if err != nil {
		return "", err
	}
	others := 0
	for _, other := range all {
		if name := other.GetName(); strings.HasPrefix(name, prefix) && name != desired.Name {
			others++
		}
	}
	if others >= maxOverwritten {
		return "", fmt.Errorf("%d earlier ones are kept; delete those ConfigMaps %s* that you no longer need",
			others, prefix)
	}
	_, err = kube.Apply(ctx, w.Cluster, desired)
	return desired.Name, err
}

// showLastOverwritten puts a copy of the last saved text where it is easy to find. It is only a
// copy, so a failure does not matter.
func (w *Writer) showLastOverwritten(ctx context.Context, text string) {
	desired := w.copyOf(text, w.tailnet.Spec.Policy.BaseConfigMap+"-overwritten", roleOverwritten)
	shown, err := kube.Current(ctx, w.Cluster, desired)
	if earlier := shown.Data[plan.KeyPolicy]; err == nil && earlier != "" && shown.Labels[labelCopy] == "" {
		// This is the only copy of an earlier edit.
		_, err = w.keepOverwritten(ctx, earlier)
	}
	if err == nil {
		desired.Labels[labelCopy] = "true"
		_, _ = kube.ApplyOver(ctx, w.Cluster, desired, shown)
	}
}

const labelCopy = v1alpha1.Group + "/copy"
