package enroll

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// An object or a state Secret that is missing was deleted only if it has
// existed beside this very ConfigMap. These annotations say that it has, by
// holding the ConfigMap's UID. A copy from a backup gets another UID, so they
// do not count there until they are written again.
const (
	annotationOwnerSeen = v1alpha1.Group + "/owner-seen"
	annotationStateSeen = v1alpha1.Group + "/state-seen"
)

// creationSlack allows for the time from announcing a key until the API server has made the record.
const creationSlack = 2 * time.Second

// readMarks finds out what a stored record still waits for.
func (r *Record) readMarks() {
	if len(r.Keys) == 0 || r.stored.Annotations[v1alpha1.AnnotationAbandonRestore] == "true" {
		return
	}
	r.awaitsOwner = r.lacks(annotationOwnerSeen)
	r.awaitsState = r.lacks(annotationStateSeen) && r.Owner.Kind == v1alpha1.KindTailnetIngress && len(r.Nodes) > 0
}

func (r *Record) lacks(mark string) bool {
	if uid, marked := r.stored.Annotations[mark]; marked {
		return uid != string(r.stored.UID)
	}
	// A record is made before its keys, so one that is younger is a copy.
	return r.stored.CreationTimestamp.After(r.Keys[len(r.Keys)-1].minted().Add(creationSlack))
}

// marked returns the annotations that a stored record should have.
func (r *Record) marked() map[string]string {
	annotations := map[string]string{}
	maps.Copy(annotations, r.stored.Annotations)
	// It must not be in the next backup.
	delete(annotations, v1alpha1.AnnotationAbandonRestore)
	if !r.awaitsOwner {
		annotations[annotationOwnerSeen] = string(r.stored.UID)
	}
	if !r.awaitsState {
		annotations[annotationStateSeen] = string(r.stored.UID)
	}
	return annotations
}

// Name is that of the record's ConfigMap.
func (r *Record) Name() string { return recordName(r.Owner) }

// AwaitsOwner reports whether the record comes from a backup, and its object has yet to take it up.
func (r *Record) AwaitsOwner() bool { return r.awaitsOwner }

// AwaitsState reports whether the record comes from a backup, and its state Secret has yet to be seen.
func (r *Record) AwaitsState() bool { return r.awaitsState }

// Abandon lets a record from a backup be released, though its object has not taken it up.
func (r *Record) Abandon(ctx context.Context, cluster *kube.Cluster) error {
	if !r.awaitsOwner {
		return nil
	}
	patch := kube.IfUnchanged(r.stored)
	metav1.SetMetaDataAnnotation(&r.stored.ObjectMeta, v1alpha1.AnnotationAbandonRestore, "true")
	return cluster.Patch(ctx, r.stored, patch)
}

// AbandonCommand is what an admin runs to end the wait of a record from a backup.
func AbandonCommand(namespace, record string) string {
	return fmt.Sprintf("`kubectl -n %s annotate configmap %s %s=true`",
		namespace, record, v1alpha1.AnnotationAbandonRestore)
}

// TakeUp notes that the object of a record from a backup is back, if it may keep what the record has.
func (e *Enroller) TakeUp(ctx context.Context, r *Record, keep Holding) error {
	if !r.awaitsOwner || !r.isFor(keep) {
		return nil
	}
	r.awaitsOwner = false
	return e.save(ctx, r)
}

// kept explains why a record from a backup is not released.
func (r *Record) kept() plan.Problem {
	return kube.Becausef(v1alpha1.ReasonAwaitingRestore,
		"the node from the backup, with %s in the Tailnet %s at %s, "+
			"is kept until this object has that tag there again; "+
			"to give the node up, run %s", r.Tag, r.Tailnet, r.Server, AbandonCommand(r.stored.Namespace, r.Name()))
}

// Awaited says why a replica's record or state Secret may still come from a
// backup. Neither may be made meanwhile: a restore skips what exists already.
func (e *Enroller) Awaited(ctx context.Context, request Request) (plan.Problem, error) {
	record, err := e.load(ctx, e.cluster, request.Agent.Ref)
	switch {
	case err != nil:
		return plan.Problem{}, err
	case record == nil:
		return e.awaitedRecord(request), nil
	case !record.awaitsState:
		return plan.Problem{}, nil
	}
	state := client.ObjectKey{Namespace: record.Owner.Namespace, Name: record.Owner.StateSecretName()}
	err = e.cluster.Get(ctx, state, &corev1.Secret{})
	if client.IgnoreNotFound(err) != nil {
		return plan.Problem{}, err
	}
	view := e.views.Get(record.Tailnet).Of(record.Server)
	nodeLost := view.Reading != nil && len(record.working(view.Nodes(), time.Now())) == 0
	if err == nil || nodeLost {
		record.awaitsState = false
		return plan.Problem{}, e.save(ctx, record)
	}
	return kube.Becausef(v1alpha1.ReasonAwaitingRestore,
		"the Secret %s, which has the identity of the node %s, is not back from the backup; restore it. "+
			"To join anew with another address, recreate this object, or run %s",
		state, record.Nodes[0].ID, AbandonCommand(e.cluster.Namespace, record.Name())), nil
}

// awaitedRecord looks for a node that only a record which is missing would account for.
func (e *Enroller) awaitedRecord(request Request) plan.Problem {
	view := e.views.Get(request.Tailnet.Name).Of(request.Tailnet.Spec.Server)
	if view.Reading == nil {
		return view.Problem
	}
	for _, node := range view.Nodes() {
		if slices.Contains(node.Tags, request.Tag) && strings.EqualFold(node.Name, request.Agent.Hostname) {
			return kube.Becausef(v1alpha1.ReasonAwaitingRestore,
				"Headscale's node %s has this tag and hostname, but its node record, the ConfigMap %s/%s, is missing; "+
					"restore it. To join anew with another address, run `headscale nodes delete -i %[1]s`",
				node.ID, e.cluster.Namespace, recordName(request.Agent.Ref))
		}
	}
	return plan.Problem{}
}

// awaitedKeyRecord looks for a reusable key that only a record which is missing would account
// for. An egress's nodes go with its Pods, but a new record would lose track of that key.
func (s *syncer) awaitedKeyRecord(ctx context.Context) (plan.Problem, error) {
	r := s.record
	if !s.ephemeral() || r.stored != nil || s.MayShareTag {
		return plan.Problem{}, nil
	}
	// A key is recorded before it is made, so the records are read last.
	keys, err := s.view.Client.PreAuthKeys(ctx)
	if err != nil {
		return plan.Problem{}, err
	}
	records, err := s.sharingTag(ctx, r)
	if err != nil {
		return plan.Problem{}, err
	}
	for _, stored := range records {
		if other, _ := Parse(&stored); other != nil {
			keys = slices.DeleteFunc(keys, other.asked)
		}
	}
	for _, key := range keys {
		ofEgress := key.Reusable && key.Ephemeral && slices.Equal(key.Tags, []string{r.Tag})
		if ofEgress && key.Expiration.After(time.Now()) {
			return kube.Becausef(v1alpha1.ReasonAwaitingRestore,
				"Headscale has the reusable key %s for this tag, but its node record, the ConfigMap %s/%s, "+
					"is missing; restore it, or run `headscale preauthkeys expire -i %[1]s`",
				key.ID, s.cluster.Namespace, r.Name()), nil
		}
	}
	return plan.Problem{}, nil
}
