// Package model_test holds the whole controller, on a real API server, to what
// it promises under random faults, after a restore from backup, and at scale.
// With SOAK=full the tests take their long forms. They stop the one controller,
// so none is parallel.
package model_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

var full = os.Getenv("SOAK") == "full"

func TestMain(m *testing.M) {
	if account := os.Getenv(envAccount); account != "" {
		if err := runMeasured(account); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	fixture.Main(m, fixture.Options{})
}

// basePolicy has a tag for the routers of each of three sites, and ends in its grants.
func basePolicy(grants string) string {
	return `{
	"groups": {"group:admins": ["admin@"], "group:staff": ["demo@"]},
	"tagOwners": {"tag:fabric": ["group:admins"], "tag:site-0": ["group:admins"], ` +
		`"tag:site-1": ["group:admins"], "tag:site-2": ["group:admins"]},
	"grants": [` + grants + `]}`
}

// routerSpec takes a network.
const routerSpec = `{suspend: false, deletionPolicy: Delete, hostname: gateway, tags: ["tag:gateway"], ` +
	`routes: {lan: [%s]},
	dns: {zone: ` + fixture.Zone + `, allowFrom: ["group:staff"]}}`

type world struct{ *fixture.World }

// newWorld starts with a live policy that denies everything, and lets any
// ingress ask for any ingress's tag.
func newWorld(t *testing.T) world {
	t.Helper()
	return world{fixture.NewWorld(t, fixture.WorldOptions{
		Headscale: tailnet.Options{Policy: basePolicy("")},
		Base:      basePolicy(""),
		Spec:      `{ingressTagAllowlist: ["tag:ingress-*"]}`,
	})}
}

// addTenant makes a further namespace, with the Secret tls for all of its names.
func (w world) addTenant(suffix string) string {
	w.T.Helper()
	name := w.Name + "-" + suffix
	w.Must(w.Client.Create(w.T.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	leaf := w.CA.Issue("*."+name+"."+fixture.Zone, "*."+fixture.Zone)
	w.SetSecret(name, "tls", map[string]string{
		corev1.TLSCertKey:       string(leaf.CertPEM),
		corev1.TLSPrivateKeyKey: string(leaf.KeyPEM),
	})
	return name
}

// addRouter joins a node that is none of the controller's.
func (w world) addRouter(hostname string, tags []string, routes ...string) *tailnet.Device {
	w.T.Helper()
	key, err := w.Headscale.TaggedKey(w.T.Context(), tags...)
	w.Must(err)
	options := tailnet.DeviceOptions{AuthKey: key, Hostname: hostname}
	for _, route := range routes {
		options.Routes = append(options.Routes, netip.MustParsePrefix(route))
	}
	device, err := w.Headscale.Register(w.T.Context(), options)
	w.Must(err)
	return device
}

func (w world) owns(object client.Object) bool {
	return strings.Contains(object.GetNamespace()+"/"+object.GetName(), w.Name)
}

// all lists the world's objects of some kinds, with their kinds filled in.
func (w world) all(lists ...client.ObjectList) []client.Object {
	w.T.Helper()
	var objects []client.Object
	for _, list := range lists {
		w.Must(w.Client.List(w.T.Context(), list))
		w.Must(meta.EachListItem(list, func(item runtime.Object) error {
			kind, err := w.Client.GroupVersionKindFor(item)
			item.GetObjectKind().SetGroupVersionKind(kind)
			if w.owns(item.(client.Object)) {
				objects = append(objects, item.(client.Object))
			}
			return err
		}))
	}
	return objects
}

// only returns the objects of one type.
func only[T client.Object](objects []client.Object) []T {
	var found []T
	for _, object := range objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func refOf(object plan.Object) plan.Ref {
	return plan.Ref{
		Kind:      object.GetObjectKind().GroupVersionKind().Kind,
		Namespace: object.GetNamespace(),
		Name:      object.GetName(),
	}
}

// A ledger notes who has each thing that only one may have.
type ledger[Owner comparable] map[string]Owner

// note fails if another has the thing. It passes over an owner that is not known.
func (l ledger[Owner]) note(thing string, owner Owner) error {
	var unknown Owner
	l[thing] = cmp.Or(l[thing], owner)
	if owner != unknown && l[thing] != owner {
		return fmt.Errorf("%s belongs to both %v and %v", thing, l[thing], owner)
	}
	return nil
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }
