package translator

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// Class is both the controller of our IngressClasses and our loadBalancerClass.
const Class = v1alpha1.Group + "/ingress"

// These bound the work that one source can cause.
const (
	maxHosts, maxPaths = 100, 256
	maxAnnotationSize  = 17 << 10
	maxProblems        = 16
)

// Options say what is known besides the objects.
type Options struct {
	// ClusterDomain ends the names of Services. Empty means cluster.local.
	ClusterDomain string
	// WholeCluster means that what is not among the objects does not exist.
	WholeCluster bool
	// FilesUnseen makes an exception for Secrets and ConfigMaps.
	FilesUnseen bool
	// Off has the kinds that are not published. Their generated ingresses are suspended, since their
	// sources may be narrowed unseen.
	Off map[string]bool
}

// Result is what all sources come to. Nothing in it may be changed.
type Result struct {
	// Sources has an entry for each Ingress, Service and Gateway that has our class, was evidently meant to, or
	// still lists the address of a node. The oldest comes first.
	Sources []Translation
	Nodes   []Node
	// Statuses has one for each object of Gateway API that concerns us.
	Statuses map[plan.Ref]*gatewayapi.Status
	// Files has the Secrets and ConfigMaps that those refer to. Only these need be among the objects.
	Files map[plan.Ref]bool
}

// Translation is what an Ingress, a Service or a Gateway comes to.
type Translation struct {
	Source plan.Ref
	// UID and Version say what was translated.
	UID     types.UID
	Version string
	// Claimed means that the source has our class, so that its status is ours to write.
	Claimed bool
	// Released means that the source is being deleted, or has moved to another controller.
	Released bool
	// OnGateway means that its class puts an Ingress on a Gateway.
	OnGateway bool
	// Nodes name the generated ingresses that it uses, and Hosts are an Ingress's names on them.
	Nodes []types.NamespacedName
	Hosts []string
	// Listed are the addresses in its status that are those of some generated ingress.
	Listed []string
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

// Translate reads the Ingresses, the Services and the objects of Gateway API, what those refer to, and the
// TailnetIngresses. It passes over the rest.
func Translate(objects []manifest.Object, options Options) Result {
	c := index(objects, options)
	sources := slices.DeleteFunc(slices.Clone(objects), func(object manifest.Object) bool {
		kind := refOf(object).Kind
		return kind == "" || options.Off[kind]
	})
	var drafts []*draft
	// An Ingress may be on a Gateway, so those come first.
	for _, gateways := range []bool{true, false} {
		for _, source := range sources {
			if _, isGateway := source.(*gwv1.Gateway); isGateway != gateways {
				continue
			}
			if d := c.read(source); d != nil {
				drafts = append(drafts, d)
			}
		}
	}
	slices.SortStableFunc(drafts, func(a, b *draft) int { return c.compareAge(a.source, b.source) })
	c.assign(drafts)
	c.serveGateways(drafts)
	result := Result{Statuses: c.gateways.Statuses, Files: c.gateways.Files}
	for _, n := range c.nodes {
		if node, known := n.finish(); known {
			result.Nodes = append(result.Nodes, node)
		}
	}
	for _, d := range drafts {
		if d.Claimed || len(d.Problems)+len(d.Listed) > 0 {
			result.Sources = append(result.Sources, d.Translation)
		}
	}
	return result
}

// Routings returns those of the nodes, by the Ref of each generated ingress.
func (r Result) Routings() map[plan.Ref]*plan.Routing {
	all := map[plan.Ref]*plan.Routing{}
	for _, node := range r.Nodes {
		if node.Routing != nil {
			all[node.Ref()] = node.Routing
		}
	}
	return all
}

// PlanInput returns what a plan reads of the objects, as they are once the controller has made, changed and
// deleted generated ingresses. It has no TailnetName.
func (r Result) PlanInput(objects []manifest.Object, settings plan.Settings) plan.Objects {
	in := plan.Objects{
		Settings:   settings,
		Routings:   r.Routings(),
		Services:   map[types.NamespacedName]*corev1.Service{},
		ConfigMaps: map[string]map[string]string{},
	}
	translated := map[types.NamespacedName]bool{}
	for _, node := range r.Nodes {
		translated[node.Name] = true
	}
	for _, object := range objects {
		if _, isIngress := object.(*v1alpha1.TailnetIngress); !isIngress || !translated[keyOf(object)] {
			in.Add(object)
		}
	}
	for _, node := range r.Nodes {
		if node.Wanted != nil {
			in.Add(node.Wanted)
		}
	}
	return in
}

// StatusIn is Status with what the plans of the source's nodes have against it.
func (t Translation) StatusIn(planned map[plan.Ref]*plan.Ingress) plan.Status {
	t.Problems = slices.Clone(t.Problems)
	for _, name := range t.Nodes {
		in := planned[Node{Name: name}.Ref()]
		if in == nil {
			continue
		}
		t.Problems = append(t.Problems, in.ProblemsOf(t.Source)...)
		// An Ingress is told of its own bad sources there, and is not rejected for another's.
		status := in.Status()
		denied := t.Source.Kind == plan.KindIngress && plan.IsOfASource(status.Reason) && !t.OnGateway
		if !status.Accepted && !denied && len(t.Problems) == 0 {
			t.Problems = append(t.Problems, status.Problem)
		}
	}
	return t.Status()
}

// cluster is all that a translation may depend on, and the nodes so far.
type cluster struct {
	Options
	tailnets       map[string]*v1alpha1.Tailnet
	classes        map[string]*networkingv1.IngressClass
	gatewayClasses map[string]*gwv1.GatewayClass
	gateways       *gatewayapi.Translator
	services       map[types.NamespacedName]*corev1.Service
	ingresses      map[types.NamespacedName]*v1alpha1.TailnetIngress
	// addresses are those of the generated ingresses.
	addresses map[string]bool

	// nodes has the oldest first. founded has them by the source that they were made for, and owned by each
	// source that they name as an owner.
	nodes          []*node
	founded, owned map[plan.Ref][]*node
	// drafts has the sources that were read, and versions the resource version of each.
	drafts   map[plan.Ref]*draft
	versions map[plan.Ref]string
	// underWildcard has the hosts that Ingresses name, by their namespace and the wildcard that would match them.
	underWildcard map[types.NamespacedName][]string
	// checked has what the CRD has against a value, by the annotation and the value.
	checked map[[2]string]error
}

func index(objects []manifest.Object, options Options) *cluster {
	c := &cluster{
		Options:        options,
		tailnets:       map[string]*v1alpha1.Tailnet{},
		classes:        map[string]*networkingv1.IngressClass{},
		gatewayClasses: map[string]*gwv1.GatewayClass{},
		services:       map[types.NamespacedName]*corev1.Service{},
		ingresses:      map[types.NamespacedName]*v1alpha1.TailnetIngress{},
		addresses:      map[string]bool{},
		founded:        map[plan.Ref][]*node{},
		owned:          map[plan.Ref][]*node{},
		drafts:         map[plan.Ref]*draft{},
		versions:       map[plan.Ref]string{},
		underWildcard:  map[types.NamespacedName][]string{},
		checked:        map[[2]string]error{},
	}
	c.gateways = gatewayapi.New(objects, gatewayapi.Options{
		ClusterDomain: options.ClusterDomain,
		AllServices:   options.WholeCluster,
		AllFiles:      options.WholeCluster && !options.FilesUnseen,
		MeantForUs:    meantForUs,
		ParseSources:  c.parseSources,
	})
	var generated []*v1alpha1.TailnetIngress
	for _, object := range objects {
		switch o := object.(type) {
		case *v1alpha1.Tailnet:
			c.tailnets[o.Name] = o
		case *networkingv1.IngressClass:
			c.classes[o.Name] = o
		case *gwv1.GatewayClass:
			c.gatewayClasses[o.Name] = o
		case *corev1.Service:
			c.services[keyOf(o)] = o
		case *v1alpha1.TailnetIngress:
			c.ingresses[keyOf(o)] = o
			if _, isGenerated := plan.SourceOf(o); isGenerated {
				generated = append(generated, o)
			}
		}
	}
	slices.SortStableFunc(generated, func(a, b *v1alpha1.TailnetIngress) int { return c.compareAge(a, b) })
	for _, live := range generated {
		c.addLive(live)
	}
	return c
}

// compareAge leaves objects from files in their order, and gives those of a cache, which has none, their names'.
func (c *cluster) compareAge(a, b metav1.Object) int {
	order := a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	if !c.WholeCluster {
		return order
	}
	return cmp.Or(order, cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()),
		cmp.Compare(a.GetUID(), b.GetUID()))
}

func keyOf(object manifest.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// refOf has no kind unless the object is an Ingress, a Service or a Gateway.
func refOf(object manifest.Object) plan.Ref {
	ref := plan.Ref{Namespace: object.GetNamespace(), Name: object.GetName()}
	switch object.(type) {
	case *networkingv1.Ingress:
		ref.Kind = plan.KindIngress
	case *corev1.Service:
		ref.Kind = plan.KindService
	case *gwv1.Gateway:
		ref.Kind = plan.KindGateway
	}
	return ref
}
