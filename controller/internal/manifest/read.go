package manifest

import (
	"fmt"
	"io"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest/admission"
	"github.com/tailmoor/tailmoor/controller/internal/textfile"
)

// Options are the flags of kubectl that change what is read.
type Options struct {
	// Namespace is given to namespaced objects that have none. Empty means "default".
	Namespace string
	// Recursive also reads the folders inside a folder.
	Recursive bool
}

// Object is [admission.Object].
type Object = admission.Object

// Set is [admission.Set].
type Set = admission.Set

// Rejection is [admission.Rejection].
type Rejection = admission.Rejection

// Violation is [admission.Violation].
type Violation = admission.Violation

// AdmitIngress is [admission.AdmitIngress].
func AdmitIngress(ingress *v1alpha1.TailnetIngress) (*v1alpha1.TailnetIngress, []Violation) {
	return admission.AdmitIngress(ingress)
}

// Read reads each path: a file, a folder, a glob, or "-" for stdin. It returns an error only for input
// that is empty or cannot be read as Kubernetes objects. A bad object is a Rejection, and hides no other.
func Read(paths []string, stdin io.Reader, opts Options) (*Set, error) {
	input, err := admission.NewInput(opts.Namespace)
	if err != nil {
		return nil, err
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
		if err := input.AddFile(name, text); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	// A command that failed further up a pipe must not look like a set with nothing wrong in it.
	if input.Empty() {
		return nil, fmt.Errorf("%s: the input is empty", strings.Join(names, ", "))
	}
	return input.Set(), nil
}
