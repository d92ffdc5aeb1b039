package admission

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Object is a pointer to one of the kinds in v1alpha1, or to a ConfigMap, Secret, Service, Ingress or IngressClass.
type Object interface {
	metav1.Object
	runtime.Object
}

// Set is what the input held, in its order.
type Set struct {
	// Objects are those that admission accepts, with their defaults and any status that they came
	// with. Each has a creationTimestamp: where the input gives none, earlier in the input is older,
	// and all such objects are younger than the rest.
	Objects []Object
	// Rejections are those that it refuses.
	Rejections []Rejection
}

type identity struct{ kind, namespace, name string }

// Input collects the objects of some files.
type Input struct {
	namespace string
	seen      map[identity]string // where each accepted object was defined
	documents int
	set       Set
}

// NewInput returns an Input that gives the namespace to objects that need one. Empty means "default".
func NewInput(namespace string) (*Input, error) {
	namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
		return nil, fmt.Errorf("%q is not a namespace's name: %s", namespace, strings.Join(faults, "; "))
	}
	return &Input{namespace: namespace, seen: map[identity]string{}}, nil
}

// Empty reports whether the files have had no document at all.
func (in *Input) Empty() bool { return in.documents == 0 }

// Set returns what the files held. Call it after the last one is added.
func (in *Input) Set() *Set {
	assignAges(in.set.Objects)
	return &in.set
}

// AddFile admits the objects in a file's text. It fails only if that cannot be read as Kubernetes objects.
func (in *Input) AddFile(file string, text []byte) error {
	documents, err := parse(text)
	if err != nil {
		return err
	}
	in.documents += len(documents)
	for _, doc := range documents {
		entries, err := flatten(doc, metav1.TypeMeta{})
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := in.add(file, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *Input) add(file string, e entry) error {
	k, violations := classify(e.GetAPIVersion(), e.GetKind())
	if k == nil && violations == nil {
		return nil
	}
	if k != nil {
		k.place(e, in.namespace)
	}
	id := identity{e.GetKind(), e.GetNamespace(), e.GetName()}
	var object Object
	if k != nil {
		var err error
		object, violations, err = k.admit(e.Unstructured)
		if err != nil {
			return err
		}
		violations = append(violations, repeatedFields(e.node, nil)...)
	}
	if first, ok := in.seen[id]; ok && k != nil {
		violations = append(violations, Violation{
			Field: "metadata.name",
			Rule:  "this object is already defined at " + first,
		})
	}
	if len(violations) > 0 {
		in.set.Rejections = append(in.set.Rejections, reject(file, e.node, id, violations))
		return nil
	}
	in.seen[id] = fmt.Sprintf("%s:%d", file, e.node.Line)
	in.set.Objects = append(in.set.Objects, object)
	return nil
}

// assignAges does not look at the clock, so that the same input always gives the same result. Its
// steps are whole seconds, which is all that a timestamp keeps when it is written out.
func assignAges(objects []Object) {
	latest := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	for _, o := range objects {
		if created := o.GetCreationTimestamp(); created.After(latest) {
			latest = created.Time
		}
	}
	for _, o := range objects {
		if o.GetCreationTimestamp().Time.IsZero() {
			latest = latest.Add(time.Second)
			o.SetCreationTimestamp(metav1.NewTime(latest))
		}
	}
}
