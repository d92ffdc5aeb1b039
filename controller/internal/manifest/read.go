package manifest

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/internal/textfile"
)

// Options are the flags of kubectl that change what is read.
type Options struct {
	// Namespace is given to namespaced objects that have none. Empty means "default".
	Namespace string
	// Recursive also reads the folders inside a folder.
	Recursive bool
}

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

// Read reads each path: a file, a folder, a glob, or "-" for stdin. It returns an error only for input
// that is empty or cannot be read as Kubernetes objects. A bad object is a Rejection, and hides no other.
func Read(paths []string, stdin io.Reader, opts Options) (*Set, error) {
	r := reader{namespace: cmp.Or(opts.Namespace, metav1.NamespaceDefault), seen: map[identity]string{}}
	if faults := validation.IsDNS1123Label(r.namespace); len(faults) > 0 {
		return nil, fmt.Errorf("%q is not a namespace's name: %s", r.namespace, strings.Join(faults, "; "))
	}
	files, err := expand(paths, opts.Recursive)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, path := range files {
		name, text, err := textfile.Read(path, stdin)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
		if err := r.addFile(name, text); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	// A command that failed further up a pipe must not look like a set with nothing wrong in it.
	if r.documents == 0 {
		return nil, fmt.Errorf("%s: the input is empty", strings.Join(names, ", "))
	}
	assignAges(r.set.Objects)
	return &r.set, nil
}

type identity struct{ kind, namespace, name string }

type reader struct {
	namespace string
	seen      map[identity]string // where each accepted object was defined
	documents int
	set       Set
}

func (r *reader) addFile(file string, text []byte) error {
	documents, err := parse(text)
	if err != nil {
		return err
	}
	r.documents += len(documents)
	for _, doc := range documents {
		entries, err := flatten(doc, metav1.TypeMeta{})
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := r.add(file, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) add(file string, e entry) error {
	k, violations := classify(e.GetAPIVersion(), e.GetKind())
	if k == nil && violations == nil {
		return nil
	}
	if k != nil {
		k.place(e, r.namespace)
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
	if first, ok := r.seen[id]; ok && k != nil {
		violations = append(violations, Violation{
			Field: "metadata.name",
			Rule:  "this object is already defined at " + first,
		})
	}
	if len(violations) > 0 {
		r.set.Rejections = append(r.set.Rejections, reject(file, e.node, id, violations))
		return nil
	}
	r.seen[id] = fmt.Sprintf("%s:%d", file, e.node.Line)
	r.set.Objects = append(r.set.Objects, object)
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
