package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// FieldOwner is the controller's name in managed fields.
const FieldOwner = "tailmoor"

// annotationApplied is a digest of what was last applied. It shows that a
// field was dropped from the plan, which the fields that remain do not.
const annotationApplied = v1alpha1.Group + "/applied"

// NotOwnedError means that someone else's object has a name that we need.
type NotOwnedError struct{ Kind, Namespace, Name string }

func (e *NotOwnedError) Error() string {
	return fmt.Sprintf(
		"the %s %s/%s was not made for this object, and is left alone; remove it, or choose another name",
		e.Kind, e.Namespace, e.Name)
}

// Apply makes a child what the plan says, and returns it as it now is. The
// child's labels say whose it is.
func Apply[T plan.Object](ctx context.Context, c *Cluster, desired T) (T, error) {
	live, err := Current(ctx, c, desired)
	if err != nil {
		return live, err
	}
	return ApplyOver(ctx, c, desired, live)
}

// Current returns the child that has the name of the one given. If there is
// none, it returns an empty object, without a UID.
func Current[T plan.Object](ctx context.Context, c *Cluster, child T) (T, error) {
	live := blank(child)
	key := client.ObjectKeyFromObject(child)
	kind := child.GetObjectKind().GroupVersionKind().Kind
	err := c.Get(ctx, key, live)
	if _, uncached := client.Object(live).(runtime.Unstructured); apierrors.IsNotFound(err) && !uncached {
		// The cache does not see what lacks our label.
		err = c.Live.Get(ctx, key, live)
	}
	if apierrors.IsNotFound(err) {
		return blank(child), nil
	} else if err != nil {
		return live, fmt.Errorf("reading the %s %s: %w", kind, key, err)
	}
	if !sameOwner(child, live) || live.GetLabels()[plan.LabelRole] != child.GetLabels()[plan.LabelRole] {
		return live, &NotOwnedError{Kind: kind, Namespace: key.Namespace, Name: key.Name}
	}
	return live, nil
}

// sameOwner goes by the labels, which survive a restore from backup, or by the
// owner reference, so that a child whose labels were removed is not let go.
func sameOwner(child, live plan.Object) bool {
	a := metav1.GetControllerOfNoCopy(child)
	b := metav1.GetControllerOfNoCopy(live)
	if a != nil && b != nil && a.UID == b.UID {
		return true
	}
	wanted, _ := plan.OwnerOf(child)
	owner, ours := plan.OwnerOf(live)
	return ours && owner == wanted
}

// ApplyOver is Apply for a child that was read with Current. It fails with a
// conflict if the child has changed, or appeared, since then.
func ApplyOver[T plan.Object](ctx context.Context, c *Cluster, desired, live T) (T, error) {
	if Applied(desired, live) {
		return live, nil
	}
	if err := dropFormerOwner(ctx, c, desired, live); err != nil {
		return live, err
	}
	want, err := configuration(desired)
	if err != nil {
		return live, err
	}
	want.SetUID(live.GetUID())
	want.SetResourceVersion(live.GetResourceVersion())
	if live.GetUID() == "" {
		// An apply ignores the version when it creates. If the name was taken
		// in the meantime, it conflicts rather than adopts.
		want.SetResourceVersion("1")
	}
	apply := client.ApplyConfigurationFromUnstructured(want)
	if err := c.Apply(ctx, apply, client.FieldOwner(FieldOwner), client.ForceOwnership); err != nil {
		return live, fmt.Errorf("writing the %s %s: %w", want.GetKind(), client.ObjectKeyFromObject(desired), err)
	}
	applied := blank(desired)
	return applied, runtime.DefaultUnstructuredConverter.FromUnstructured(want.Object, applied)
}

// matches has the digests of recent pairs of a planned child and a stored version that is as planned. Most
// reconciliations compare the same pairs again, which takes several times as long as this digest.
var matches = lru.New(1 << 14)

// Applied reports whether a child that was read with Current is as planned.
func Applied(desired, live plan.Object) bool {
	encoded, err := json.Marshal(desired)
	if err != nil || live.GetUID() == "" {
		return false
	}
	pair := sha256.Sum256(fmt.Append(encoded, live.GetUID(), " ", live.GetResourceVersion()))
	if _, known := matches.Get(pair); known {
		return true
	}
	if !compare(desired, live) {
		return false
	}
	matches.Add(pair, nil)
	return true
}

func compare(desired, live plan.Object) bool {
	want, err := configuration(desired)
	if err != nil {
		return false
	}
	have, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	// A typed client drops the kind.
	delete(want.Object, "apiVersion")
	delete(want.Object, "kind")
	return err == nil && contains(have, want.Object)
}

// Requested reports whether the last apply of a child asked for just this, whatever came of it.
func Requested(desired, live plan.Object) bool {
	want, err := configuration(desired)
	return err == nil && want.GetAnnotations()[annotationApplied] == live.GetAnnotations()[annotationApplied]
}

// configuration returns the fields of an object that we set.
func configuration(desired plan.Object) (*unstructured.Unstructured, error) {
	if shared, ok := desired.(*unstructured.Unstructured); ok {
		// The converter would return its own content.
		desired = shared.DeepCopy()
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	if err != nil {
		return nil, err
	}
	delete(content, "status")
	encoded, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	want := &unstructured.Unstructured{Object: content}
	digest := envelope.Digest(encoded)
	return want, unstructured.SetNestedField(content, digest, "metadata", "annotations", annotationApplied)
}

// contains reports whether unstructured content has all that we want. It may
// have further fields, such as defaults, but no further items in our lists.
func contains(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			if !contains(have[key], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		if len(have) != len(want) {
			return false
		}
		for i := range want {
			if !contains(have[i], want[i]) {
				return false
			}
		}
		return true
	}
	return have == want
}

// blank returns an empty object of the same kind.
func blank[T plan.Object](like T) T {
	object := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	object.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
	return object
}
