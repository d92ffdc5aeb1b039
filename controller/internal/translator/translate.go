package translator

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// Class is both the controller of our IngressClasses and our loadBalancerClass.
const Class = v1alpha1.Group + "/ingress"

// The kinds that are translated.
const (
	KindIngress = "Ingress"
	KindService = "Service"
)

// These bound the work that one source can cause. The first three are beyond what a generated ingress can have.
const (
	maxHosts, maxPaths = 100, 64
	maxAnnotationSize  = 17 << 10
	maxProblems        = 16
)

// Translation is what an Ingress or a Service comes to.
type Translation struct {
	Source plan.Ref
	// Claimed means that the source has our class, so that its status is ours to write.
	Claimed bool
	// Released means that the source is being deleted, or has moved to another controller. Nothing else takes a
	// generated ingress away.
	Released bool
	// Generated has the age and the status of the generated ingress that exists. If nothing can be published it is
	// that one, suspended, or nil if there is none.
	Generated *v1alpha1.TailnetIngress
	// Problems say why all or a part of the source is not published, and what to do.
	Problems []plan.Problem
	// Warnings tell of what is published, but may not be as its author expects.
	Warnings []plan.Problem
	// CloseNodePorts is the command that mends a stored Service with the warning NodePortsOpen.
	CloseNodePorts string
}

// Status accepts a source only if all of it is published.
func (t Translation) Status() plan.Status {
	part := plan.Part{Ref: t.Source}
	for i, problem := range t.Problems {
		if i == 0 {
			part.Problem = problem
		} else {
			part.Problem.Message += "; and " + problem.Message
		}
	}
	return part.Status()
}

// Translate has an entry for each Ingress and Service among the objects that has our class, or was
// evidently meant to, oldest first. It also reads their Tailnets, IngressClasses and
// TailnetIngresses, and passes over the rest.
func Translate(objects []manifest.Object) []Translation {
	return slices.DeleteFunc(translateAll(objects), func(t Translation) bool { return !t.worthTelling() })
}

func (t Translation) worthTelling() bool { return t.Claimed || len(t.Problems) > 0 }

func translateAll(objects []manifest.Object) []Translation {
	c := index(objects)
	oldestFirst := slices.SortedStableFunc(slices.Values(objects), func(a, b manifest.Object) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	})
	var all []Translation
	for _, object := range oldestFirst {
		if refOf(object).Kind == "" {
			continue
		}
		t := c.translate(object)
		if t.Generated != nil {
			c.ingresses[keyOf(t.Generated)] = t.Generated
		}
		all = append(all, t)
	}
	return all
}

// TranslateOne is Translate for a single source, which need not be among the objects.
func TranslateOne(source manifest.Object, objects []manifest.Object) Translation {
	return index(objects).translate(source)
}

// Expand returns the objects as they are once the controller has made, changed and deleted generated ingresses. It
// leaves alone one whose source is not among them, since they may be only a part of the cluster.
func Expand(objects []manifest.Object) ([]manifest.Object, []Translation) {
	var translations []Translation
	bySource := map[plan.Ref]Translation{}
	for _, t := range translateAll(objects) {
		bySource[t.Source] = t
		if t.worthTelling() {
			translations = append(translations, t)
		}
	}
	var expanded []manifest.Object
	for _, object := range objects {
		source, isGenerated := SourceOf(object)
		switch t, translated := bySource[source]; {
		case !isGenerated || !translated:
			expanded = append(expanded, object)
		case !t.Released && (t.Generated == nil || t.Generated.Name != object.GetName()):
			expanded = append(expanded, Suspended(object.(*v1alpha1.TailnetIngress)))
		}
	}
	for _, t := range translations {
		if t.Generated != nil {
			expanded = append(expanded, t.Generated)
		}
	}
	return expanded, translations
}

// cluster is all that a translation may depend on.
type cluster struct {
	tailnets  map[string]*v1alpha1.Tailnet
	classes   map[string]*networkingv1.IngressClass
	services  map[types.NamespacedName]*corev1.Service
	ingresses map[types.NamespacedName]*v1alpha1.TailnetIngress
	// generated has the generated ingresses, by their source.
	generated map[plan.Ref][]*v1alpha1.TailnetIngress
}

func index(objects []manifest.Object) *cluster {
	c := &cluster{
		tailnets: map[string]*v1alpha1.Tailnet{}, classes: map[string]*networkingv1.IngressClass{},
		services:  map[types.NamespacedName]*corev1.Service{},
		ingresses: map[types.NamespacedName]*v1alpha1.TailnetIngress{},
		generated: map[plan.Ref][]*v1alpha1.TailnetIngress{},
	}
	for _, object := range objects {
		switch o := object.(type) {
		case *v1alpha1.Tailnet:
			c.tailnets[o.Name] = o
		case *networkingv1.IngressClass:
			c.classes[o.Name] = o
		case *corev1.Service:
			c.services[keyOf(o)] = o
		case *v1alpha1.TailnetIngress:
			c.ingresses[keyOf(o)] = o
			if source, isGenerated := SourceOf(o); isGenerated && o.DeletionTimestamp == nil {
				c.generated[source] = append(c.generated[source], o)
			}
		}
	}
	return c
}

func keyOf(object manifest.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// refOf has no kind unless the object is an Ingress or a Service.
func refOf(object manifest.Object) plan.Ref {
	ref := plan.Ref{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch object.(type) {
	case *networkingv1.Ingress:
		ref.Kind = KindIngress
	case *corev1.Service:
		ref.Kind = KindService
	}
	return ref
}

// A draft is a translation under way.
type draft struct {
	Translation
	cluster *cluster
	source  manifest.Object
	// live is the generated ingress that exists, if any, and name the generated ingress's name.
	live    *v1alpha1.TailnetIngress
	name    string
	options options
	tailnet *v1alpha1.Tailnet
	// digest sums up what the source's author has said. It is empty until that is understood.
	digest string
	// outside has the hosts that the Tailnet's templates do not give.
	outside []string
}

func (c *cluster) translate(source manifest.Object) Translation {
	d := &draft{
		Translation: Translation{Source: refOf(source)},
		cluster:     c,
		source:      source,
		name:        GeneratedName(source),
	}
	if source.GetDeletionTimestamp() != nil {
		d.Released = true
		return d.Translation
	}
	d.findLive()
	var spec *v1alpha1.TailnetIngressSpec
	switch o := source.(type) {
	case *networkingv1.Ingress:
		spec = d.ingress(o)
	case *corev1.Service:
		spec = d.service(o)
		if d.Claimed {
			d.checkNodePorts(o)
		}
	}
	if spec != nil {
		d.Generated = d.generate(*spec)
	}
	if d.live != nil && !d.Released {
		d.keepLive()
	}
	return d.Translation
}

func (d *draft) problem(reason, format string, args ...any) {
	if len(d.Problems) < maxProblems {
		d.Problems = append(d.Problems, plan.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
}

func (d *draft) warn(reason, format string, args ...any) {
	d.Warnings = append(d.Warnings, plan.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// join looks the Tailnet up, and notes the digest of the source's spec and options.
func join[Spec any](d *draft, spec Spec, tailnet, namedBy string) bool {
	// API types always encode.
	said, _ := json.Marshal(struct {
		Tailnet string
		Spec    Spec
		Options options
	}{tailnet, spec, d.options})
	d.digest = envelope.Digest(said)
	d.tailnet = d.cluster.tailnets[tailnet]
	if d.tailnet == nil {
		d.problem(v1alpha1.ReasonNoTailnet, "there is no Tailnet %q; create it, or correct %s", tailnet, namedBy)
	}
	return d.tailnet != nil
}
