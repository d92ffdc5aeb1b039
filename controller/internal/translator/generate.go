package translator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// finish returns what is to become of the node. It reports false if there is nothing to do, or no telling.
func (n *node) finish() (Node, bool) {
	node := Node{Name: n.name, plannedIn: []string{n.tailnet}}
	if n.live != nil {
		node.UID = n.live.UID
		node.Generation = n.live.Generation
		node.plannedIn = append(node.plannedIn, n.live.Spec.TailnetRef.Name)
	}
	for _, d := range n.members {
		node.Sources = append(node.Sources, d.Source)
	}
	if len(n.members) == 0 {
		return node, n.withoutMembers(&node)
	}
	var issuer *v1alpha1.IssuerRef
	var guests []string
	if n.founder.Kind == plan.KindIngress {
		node.Routing, guests = n.routing()
		issuer = n.chooseCertificates(node.Routing)
	}
	if founder := n.members[0]; founder.gateway != nil {
		node.Routing = founder.served.Routing
		node.Sources = append(node.Sources, founder.served.Sets...)
		for _, guest := range founder.guests {
			node.Sources = append(node.Sources, guest.Source)
		}
	}
	node.Wanted = n.generate(issuer, guests)
	if node.Wanted == nil && n.live == nil {
		for _, d := range n.members {
			d.Nodes = slices.DeleteFunc(d.Nodes, func(name types.NamespacedName) bool { return name == n.name })
		}
		return node, false
	}
	if node.Wanted == nil {
		node.Wanted = n.keptLive()
	}
	// A restored generated ingress has no owner.
	if owners := n.ownerReferences(); owners != nil {
		node.Wanted.OwnerReferences = owners
	}
	return node, true
}

// withoutMembers has a node go if its sources were deleted or have left, and otherwise suspends it.
func (n *node) withoutMembers(node *Node) (known bool) {
	c := n.cluster
	founder := c.drafts[n.founder]
	owned := len(n.owners()) > 0
	switch {
	case c.Off[n.founder.Kind]:
		node.Orphaned = "the controller runs with the kind " + n.founder.Kind + " switched off"
	case founder == nil && !c.WholeCluster:
		return false
	case founder == nil && !owned:
		// It was restored from a backup, and waits for its source.
		node.Orphaned = "there is no " + n.founder.Kind + " " + n.founder.Name
	case founder != nil && !founder.Released && (!owned || founder.home != n || !founder.isServedElsewhere()):
		node.Orphaned = "its source is served by " + cmp.Or(strings.Join(texts.Of(founder.Nodes), ", "), "no node")
	default:
		node.Departed = map[plan.Ref]string{}
		for _, source := range append(n.owners(), n.founder) {
			node.Departed[source] = c.versions[source]
		}
		return true
	}
	node.Wanted = suspended(n.live)
	return true
}

// isServedElsewhere reports whether other nodes hold all the hosts of an Ingress.
func (d *draft) isServedElsewhere() bool {
	return len(d.hosts) > 0 &&
		!slices.ContainsFunc(d.hosts, func(h *host) bool {
			if d.parent != nil {
				return !d.isServedByParent(h)
			}
			return h.node == nil || !h.node.holds(h.name)
		})
}

func suspended(generated *v1alpha1.TailnetIngress) *v1alpha1.TailnetIngress {
	generated = generated.DeepCopy()
	generated.Spec.Suspend = true
	return generated
}

// keptLive sees to it that no mistake costs the generated ingress that exists, and with it the node.
func (n *node) keptLive() *v1alpha1.TailnetIngress {
	// Routes are guarded by their Routing. A spec that has its own may not be wider than its source.
	onlyLacksTailnet := func(d *draft) bool {
		return d.missingTailnet == n.live.Spec.TailnetRef.Name && (plan.HasRouting(n.live) || d.unchanged())
	}
	if slices.ContainsFunc(n.members, onlyLacksTailnet) {
		return n.live.DeepCopy()
	}
	for _, d := range n.ownMembers() {
		if last := len(d.Problems) - 1; last >= 0 {
			d.Problems[last].Message += fmt.Sprintf("; meanwhile the TailnetIngress %s refuses everyone, "+
				"and keeps its node",
				n.name.Name)
		}
	}
	return suspended(n.live)
}

// generate returns nil if the node can serve nothing, or its spec would be refused.
func (n *node) generate(issuer *v1alpha1.IssuerRef, guests []string) *v1alpha1.TailnetIngress {
	serves := func(d *draft) bool {
		onNode := slices.ContainsFunc(d.hosts, func(h *host) bool { return h.node == n })
		return d.sound && d.nginx.canary == nil && (onNode || d.ingress == nil) && !d.served.Refusal.Exists()
	}
	first := slices.IndexFunc(n.members, serves)
	if first < 0 {
		return nil
	}
	if n.awaitsUpgrade() {
		return n.live.DeepCopy()
	}
	lead := n.members[first]
	generated := &v1alpha1.TailnetIngress{ObjectMeta: n.meta(), Spec: n.identity()}
	generated.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.KindTailnetIngress))
	spec := &generated.Spec
	spec.AllowFrom = n.allowFrom()
	spec.Exposes = lead.exposes
	if lead.ingress != nil {
		hosts, outside := n.listedHosts()
		n.annotate(generated, annotationOutside, outside)
		n.annotate(generated, annotationGuests, guests)
		spec.Exposes = []v1alpha1.Expose{{
			Name:       plan.ListenerHTTPS,
			Mode:       v1alpha1.ExposeModeHTTP,
			Port:       httpsPort,
			Hosts:      hosts,
			RoutesFrom: plan.KindIngress,
		}}
	}
	if lead.gateway != nil {
		generated.Annotations[annotationRecord] = lead.served.Record
	}
	if issuer != nil {
		spec.TLS = &v1alpha1.IngressTLS{IssuerRef: issuer}
	}
	return n.admit(generated, lead)
}

// awaitsUpgrade reports whether the spec still has the routes themselves, and has to keep them for now. An
// agent that does not check its callers can't read a Routing, and is given its new image in its turn.
func (n *node) awaitsUpgrade() bool {
	founder := n.cluster.drafts[n.founder]
	if n.live == nil || n.founder.Kind != plan.KindIngress || plan.HasRouting(n.live) || founder == nil {
		return false
	}
	status := n.live.Status
	return status.NodeID != "" && status.ServedGeneration == 0 && !n.live.Spec.Suspend &&
		founder.home == n && founder.sound && founder.unchanged()
}

// admit gives a generated ingress the CRD's defaults, and the age and the status of the one that exists.
func (n *node) admit(generated *v1alpha1.TailnetIngress, lead *draft) *v1alpha1.TailnetIngress {
	if n.live == nil || !equality.Semantic.DeepEqual(generated.Spec, n.live.Spec) {
		admitted, violations := manifest.AdmitIngress(generated)
		if len(violations) > 0 {
			v := violations[0]
			if v.Field == "metadata.name" {
				lead.problem(v1alpha1.ReasonInvalidAnnotation,
					"nothing is published, because of the annotation %s: %s", annotationName, v.Rule)
			} else {
				lead.problem(v1alpha1.ReasonNotExpressible,
					"nothing is published, because a TailnetIngress can't have this %s: %s", v.Field, v.Rule)
			}
			return nil
		}
		generated = admitted
	}
	generated.CreationTimestamp = lead.source.GetCreationTimestamp()
	if n.live != nil {
		generated.CreationTimestamp = n.live.CreationTimestamp
		generated.Status = n.live.Status
	}
	return generated
}

func (n *node) meta() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace:   n.name.Namespace,
		Name:        n.name.Name,
		Labels:      map[string]string{plan.LabelManagedBy: plan.ManagedBy},
		Annotations: map[string]string{plan.AnnotationSource: n.founder.Kind + "/" + n.founder.Name},
	}
	if founder := n.cluster.drafts[n.founder]; founder != nil && founder.sound {
		meta.Annotations[annotationSourceDigest] = founder.digest
	}
	return meta
}

// annotate writes a list. It empties one that the object has, since annotations are merged.
func (n *node) annotate(generated *v1alpha1.TailnetIngress, key string, values []string) {
	if len(values) > 0 || len(n.annotated(key)) > 0 {
		generated.Annotations[key] = strings.Join(values, " ")
	}
}

func (n *node) annotated(key string) []string {
	if n.live == nil {
		return nil
	}
	return strings.Fields(n.live.Annotations[key])
}

// identity returns a spec with what says which node it is. The founder decides the tag and the hostname. Without
// a sound one they stay, since another tag would be another node. There are as many replicas as any member wants.
func (n *node) identity() v1alpha1.TailnetIngressSpec {
	spec := v1alpha1.TailnetIngressSpec{TailnetRef: v1alpha1.NameRef{Name: n.tailnet},
		UpdateStrategy: v1alpha1.UpdateLive}
	founder := n.cluster.drafts[n.founder]
	if founder != nil && founder.sound && founder.home == n {
		spec.Tag = founder.options.Spec.Tag
		spec.Hostname = founder.hostname()
		if wanted := GeneratedName(founder.source); wanted != n.name.Name {
			founder.problem(v1alpha1.ReasonInvalidAnnotation,
				"the TailnetIngress %s keeps its name, and with it its node; "+
					"set the annotation %s: %s, or delete the TailnetIngress to get a new node named %.80q",
				n.name.Name, annotationName, n.name.Name, wanted)
		}
	} else {
		spec.Tag = n.live.Spec.Tag
		spec.Hostname = n.live.Spec.Hostname
	}
	for _, d := range n.ownMembers() {
		own := d.options.Spec
		spec.Replicas = max(spec.Replicas, own.Replicas)
		if n.live != nil && (!d.sound || d.options.leftOut[annotationReplicas]) {
			spec.Replicas = max(spec.Replicas, n.live.Spec.Replicas)
		}
		if d.sound && (cmp.Or(own.Tag, spec.Tag) != spec.Tag || cmp.Or(own.Hostname, spec.Hostname) != spec.Hostname) {
			d.warn(v1alpha1.ReasonAnnotationIgnored,
				"it has a host on the node %s, which keeps its own tag and hostname; "+
					"remove the annotations %s and %s", n.name.Name, annotationTag, annotationHostname)
		}
	}
	return spec
}

// maxSources is the most that a spec can list. The plan takes the others from the routes.
const maxSources = 64

// allowFrom returns all that the members of the node's own namespace admit. What a member that is not
// understood admitted stays, so that its users are told 403 and the policy is left alone.
func (n *node) allowFrom() []string {
	var sources []string
	for _, d := range n.ownMembers() {
		if d.sound {
			sources = append(sources, d.options.Spec.AllowFrom...)
		} else if n.live != nil {
			sources = append(sources, n.live.Spec.AllowFrom...)
		}
	}
	sources = slices.Compact(slices.Sorted(slices.Values(sources)))
	return sources[:min(len(sources), maxSources)]
}

// listedHosts returns the hosts for the spec, and those outside that are known. While a member has a mistake that
// may have cost it a host, the node keeps all that it had. Those serve nothing, but nobody else gets their names.
func (n *node) listedHosts() (hosts, outside []string) {
	hosts = slices.Sorted(maps.Keys(n.hosts))
	known := n.annotated(annotationOutside)
	mistaken := false
	for _, d := range n.ownMembers() {
		outside = append(outside, d.outside...)
		isNew := func(name string) bool { return !slices.Contains(known, name) }
		mistaken = mistaken || !d.sound || len(d.hosts) == 0 || slices.ContainsFunc(d.outside, isNew)
	}
	lost := slices.DeleteFunc(slices.Clone(n.liveHosts), func(name string) bool { return n.hosts[name] })
	if mistaken && len(lost) > 0 {
		hosts = append(hosts, lost...)
		// The new host is not noted, so that the next translation keeps these names too.
		outside = known
	}
	return slices.Sorted(slices.Values(hosts[:min(len(hosts), v1alpha1.MaxHosts)])), outside
}

// ownerReferences is nil for sources from a file. The node lasts while any of its owners does.
func (n *node) ownerReferences() (owners []metav1.OwnerReference) {
	version := map[string]string{
		plan.KindService: corev1.SchemeGroupVersion.String(),
		plan.KindIngress: networkingv1.SchemeGroupVersion.String(),
		plan.KindGateway: gwv1.GroupVersion.String(),
	}[n.founder.Kind]
	for _, d := range n.ownMembers() {
		if d.UID == "" {
			continue
		}
		owner := metav1.OwnerReference{APIVersion: version, Kind: d.Source.Kind, Name: d.Source.Name, UID: d.UID}
		if d.Source == n.founder {
			owner.Controller = new(true)
		}
		owners = append(owners, owner)
	}
	return owners
}
