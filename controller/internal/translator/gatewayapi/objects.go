package gatewayapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// ControllerName is that of our GatewayClasses.
const ControllerName gwv1.GatewayController = v1alpha1.Group + "/gateway"

// Options say what is known besides the objects.
type Options struct {
	// ClusterDomain ends the names of Services. Empty means cluster.local.
	ClusterDomain string
	// AllServices and AllFiles mean that a Service, or a Secret or ConfigMap, that is not among the objects
	// does not exist. Otherwise it is taken to be in order.
	AllServices, AllFiles bool
	// MeantForUs reports whether an annotation's key is ours, or may be a misspelling of one.
	MeantForUs func(key string) bool
	// ParseSources reads a list of who may connect.
	ParseSources func(text string) ([]string, error)
}

// A Translator has the objects, and what has been made of them so far.
type Translator struct {
	Options
	// Statuses has an entry for each object that has, or had, something to do with our Gateways.
	Statuses map[plan.Ref]*Status
	// Files has each Secret and ConfigMap that was looked for.
	Files map[plan.Ref]bool

	// sets and routes go by the parent that they name, and policies by their Service. The oldest comes first.
	sets     map[plan.Ref][]*gwv1.ListenerSet
	routes   map[plan.Ref][]*route
	policies map[types.NamespacedName][]*gwv1.BackendTLSPolicy
	// grants and namespaceLabels go by namespace.
	grants          map[string][]*gwv1.ReferenceGrant
	namespaceLabels map[string]map[string]string
	services        map[types.NamespacedName]*corev1.Service
	secrets         map[types.NamespacedName]*corev1.Secret
	configMaps      map[types.NamespacedName]*corev1.ConfigMap
}

// New indexes the objects. It passes over those that it has no use for.
func New(objects []manifest.Object, options Options) *Translator {
	t := &Translator{
		Options:         options,
		Statuses:        map[plan.Ref]*Status{},
		Files:           map[plan.Ref]bool{},
		sets:            map[plan.Ref][]*gwv1.ListenerSet{},
		routes:          map[plan.Ref][]*route{},
		policies:        map[types.NamespacedName][]*gwv1.BackendTLSPolicy{},
		grants:          map[string][]*gwv1.ReferenceGrant{},
		namespaceLabels: map[string]map[string]string{},
		services:        map[types.NamespacedName]*corev1.Service{},
		secrets:         map[types.NamespacedName]*corev1.Secret{},
		configMaps:      map[types.NamespacedName]*corev1.ConfigMap{},
	}
	var ordered []manifest.Object
	for _, object := range objects {
		switch o := object.(type) {
		case *gwv1.ReferenceGrant:
			t.grants[o.Namespace] = append(t.grants[o.Namespace], o)
		case *corev1.Namespace:
			t.namespaceLabels[o.Name] = o.Labels
		case *corev1.Service:
			t.services[keyOf(o)] = o
		case *corev1.Secret:
			t.secrets[keyOf(o)] = o
		case *corev1.ConfigMap:
			t.configMaps[keyOf(o)] = o
		default:
			if RefOf(object).Kind != "" {
				ordered = append(ordered, object)
			}
		}
	}
	slices.SortFunc(ordered, func(a, b manifest.Object) int { return compareAge(a, b) })
	exists := map[plan.Ref]bool{}
	for _, object := range ordered {
		t.add(object)
		exists[RefOf(object)] = true
	}
	for parent, sets := range t.sets {
		for _, set := range sets {
			if !exists[parent] {
				t.disown(set)
			}
		}
	}
	return t
}

func (t *Translator) add(object manifest.Object) {
	// An object may have left our Gateways, and has to lose what we said of it.
	if HasOurParent(object) {
		t.statusOf(object)
	}
	switch o := object.(type) {
	case *gwv1.ListenerSet:
		to := o.Spec.ParentRef
		parent := parentOf(o,
			gwv1.ParentReference{Group: to.Group, Kind: to.Kind, Namespace: to.Namespace, Name: to.Name})
		t.sets[parent] = append(t.sets[parent], o)
	case *gwv1.BackendTLSPolicy:
		for _, target := range o.Spec.TargetRefs {
			service := types.NamespacedName{Namespace: o.Namespace, Name: string(target.Name)}
			if target.Group == "" && target.Kind == plan.KindService && !slices.Contains(t.policies[service], o) {
				t.policies[service] = append(t.policies[service], o)
			}
		}
	}
	r := newRoute(object)
	if r == nil {
		return
	}
	r.readAnnotations(t.Options)
	for _, ref := range r.parentRefs {
		parent := parentOf(object, ref)
		if others := t.routes[parent]; len(others) == 0 || others[len(others)-1] != r {
			t.routes[parent] = append(others, r)
		}
	}
}

// parentOf is the zero value for a parent of another group.
func parentOf(child metav1.Object, ref gwv1.ParentReference) plan.Ref {
	if ptr.Deref(ref.Group, gwv1.GroupName) != gwv1.GroupName {
		return plan.Ref{}
	}
	return plan.Ref{
		Kind:      string(ptr.Deref(ref.Kind, KindGateway)),
		Namespace: string(ptr.Deref(ref.Namespace, gwv1.Namespace(child.GetNamespace()))),
		Name:      string(ref.Name),
	}
}

// permits reports whether an object of Gateway API may refer to one of the core group.
func (t *Translator) permits(from, to plan.Ref) bool {
	isFrom := func(f gwv1.ReferenceGrantFrom) bool {
		return f.Group == gwv1.GroupName && string(f.Kind) == from.Kind && string(f.Namespace) == from.Namespace
	}
	isTo := func(g gwv1.ReferenceGrantTo) bool {
		return g.Group == "" && string(g.Kind) == to.Kind && (g.Name == nil || string(*g.Name) == to.Name)
	}
	return from.Namespace == to.Namespace || slices.ContainsFunc(t.grants[to.Namespace],
		func(grant *gwv1.ReferenceGrant) bool {
			return slices.ContainsFunc(grant.Spec.From, isFrom) && slices.ContainsFunc(grant.Spec.To, isTo)
		})
}

// selects reports whether an object in the namespace own lets in those of another.
func (t *Translator) selects(from gwv1.FromNamespaces, selector *metav1.LabelSelector, own, other string) bool {
	if from != gwv1.NamespacesFromSelector {
		return from == gwv1.NamespacesFromAll || from == gwv1.NamespacesFromSame && own == other
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	has := labels.Merge(t.namespaceLabels[other], labels.Set{corev1.LabelMetadataName: other})
	return err == nil && parsed.Matches(has)
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func keyOfRef(ref plan.Ref) types.NamespacedName {
	return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
}

func compareAge(a, b metav1.Object) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()),
		cmp.Compare(a.GetName(), b.GetName()),
		cmp.Compare(RefOf(a).Kind, RefOf(b).Kind),
	)
}

func problemf[Reason ~string](reason Reason, format string, args ...any) plan.Problem {
	return plan.Problem{Reason: string(reason), Message: fmt.Sprintf(format, args...)}
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
