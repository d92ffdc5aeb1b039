package inventory

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// Format is the form of the report.
type Format string

// The forms of the report.
const (
	Text Format = "text"
	JSON Format = "json"
)

// requestTimeout bounds each request, unless the caller's configuration does.
const requestTimeout = time.Minute

type report struct {
	Objects []legacyObject `json:"objects"`
}

type reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

type legacyObject struct {
	reference
	UID        string   `json:"uid"`
	Deleting   bool     `json:"deleting"`
	Finalizers []string `json:"finalizers"`
	// Migrated means that the current group has an object of the same kind, namespace and name.
	Migrated bool        `json:"twin"`
	Owns     []reference `json:"owns"`
}

// Run writes each legacy object to w, with what it owns and whether the current group has an object
// of the same kind, namespace and name. After an error nothing has been written.
func Run(ctx context.Context, config *rest.Config, w io.Writer, format Format) error {
	write, ok := map[Format]func(io.Writer, report) error{Text: writeText, JSON: writeJSON}[format]
	if !ok {
		return fmt.Errorf("unknown output format %q: use %s or %s", format, Text, JSON)
	}
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	lister, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	served, err := discover(ctx, api)
	if err != nil {
		return err
	}
	if err := guard(served); err != nil {
		return err
	}
	objects, err := take(ctx, lister, served)
	if err != nil {
		return err
	}
	return write(w, report{Objects: objects})
}

func take(ctx context.Context, lister metadata.Interface, served []resource) ([]legacyObject, error) {
	objects := []legacyObject{}
	current := map[reference]bool{}
	for _, r := range served {
		if !r.inOurGroups() {
			continue
		}
		err := r.each(ctx, lister, func(ref reference, m *metav1.PartialObjectMetadata) {
			if r.Group == v1alpha1.Group {
				current[ref.unversioned()] = true
				return
			}
			objects = append(objects, legacyObject{
				reference:  ref,
				UID:        string(m.UID),
				Deleting:   m.DeletionTimestamp != nil,
				Finalizers: append([]string{}, m.Finalizers...),
				Owns:       []reference{},
			})
		})
		if err != nil {
			return nil, err
		}
	}
	for i, o := range objects {
		objects[i].Migrated = current[o.unversioned()]
	}
	slices.SortFunc(objects, func(a, b legacyObject) int { return a.compare(b.reference) })
	return objects, findOwned(ctx, lister, served, objects)
}

// findOwned matches the UID in an owner reference, as the garbage collector does: a reference that
// only has the same name is to a predecessor, or to the object in the current group.
func findOwned(ctx context.Context, lister metadata.Interface, served []resource, objects []legacyObject) error {
	if len(objects) == 0 {
		return nil
	}
	owners := map[string]*legacyObject{}
	for i := range objects {
		owners[objects[i].UID] = &objects[i]
	}
	for _, r := range served {
		if !r.ownable() {
			continue
		}
		err := r.each(ctx, lister, func(ref reference, m *metav1.PartialObjectMetadata) {
			for _, by := range m.OwnerReferences {
				if owner := owners[string(by.UID)]; owner != nil {
					owner.Owns = append(owner.Owns, ref)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	for _, owner := range owners {
		slices.SortFunc(owner.Owns, reference.compare)
		owner.Owns = slices.Compact(owner.Owns)
	}
	return nil
}

func (r reference) unversioned() reference {
	r.APIVersion = ""
	return r
}

func (r reference) compare(other reference) int {
	return cmp.Or(
		cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Namespace, other.Namespace),
		cmp.Compare(r.Name, other.Name), cmp.Compare(r.APIVersion, other.APIVersion),
	)
}
