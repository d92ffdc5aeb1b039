package noderecord

import (
	"fmt"
	"maps"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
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
	if len(r.Keys) == 0 || r.Stored.Annotations[v1alpha1.AnnotationAbandonRestore] == "true" {
		return
	}
	r.AwaitsOwner = r.lacks(annotationOwnerSeen)
	r.AwaitsState = r.lacks(annotationStateSeen) && r.Owner.Kind == v1alpha1.KindTailnetIngress && len(r.Nodes) > 0
}

func (r *Record) lacks(mark string) bool {
	if uid, marked := r.Stored.Annotations[mark]; marked {
		return uid != string(r.Stored.UID)
	}
	// A record is made before its keys, so one that is younger is a copy.
	return r.Stored.CreationTimestamp.After(r.Keys[len(r.Keys)-1].minted().Add(creationSlack))
}

// marked returns the annotations that a stored record should have.
func (r *Record) marked() map[string]string {
	annotations := map[string]string{}
	maps.Copy(annotations, r.Stored.Annotations)
	// It must not be in the next backup.
	delete(annotations, v1alpha1.AnnotationAbandonRestore)
	if !r.AwaitsOwner {
		annotations[annotationOwnerSeen] = string(r.Stored.UID)
	}
	if !r.AwaitsState {
		annotations[annotationStateSeen] = string(r.Stored.UID)
	}
	return annotations
}

// Name is that of the record's ConfigMap.
func (r *Record) Name() string { return NameOf(r.Owner) }

// AbandonCommand is what an admin runs to end the wait of a record from a backup.
func AbandonCommand(namespace, record string) string {
	return fmt.Sprintf("`kubectl -n %s annotate configmap %s %s=true`",
		namespace, record, v1alpha1.AnnotationAbandonRestore)
}

// Kept explains why a record from a backup is not released.
func (r *Record) Kept() plan.Problem {
	return condition.Becausef(v1alpha1.ReasonAwaitingRestore,
		"the node from the backup, with %s in the Tailnet %s at %s, "+
			"is kept until this object has that tag there again; "+
			"to give the node up, run %s", r.Tag, r.Tailnet, r.Server, AbandonCommand(r.Stored.Namespace, r.Name()))
}
