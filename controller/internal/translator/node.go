package translator

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// The annotations of a generated ingress, besides [plan.AnnotationSource].
const (
	annotationSourceDigest = prefix + "source-digest"
	// annotationOutside lists the hosts that the Tailnet does not give, and that took no other host's place.
	annotationOutside = prefix + "hosts-outside-templates"
	// annotationGuests lists the other namespaces that have routes on the node, in the order in which they came.
	annotationGuests = prefix + "guest-namespaces"
	// annotationRecord says what each namespace has on a Gateway.
	annotationRecord = prefix + "gateway-shares"
)

const maxName = 40

// Node is what is to become of one generated ingress.
type Node struct {
	Name types.NamespacedName
	// UID and Generation are those of the object that was seen, and zero if there was none.
	UID        types.UID
	Generation int64
	// Wanted has the age and the status of that object. It is nil if the node is to go.
	Wanted *v1alpha1.TailnetIngress
	// Routing is nil unless Ingresses or a Gateway use the node.
	Routing *plan.Routing
	// Sources use the node. They include a Gateway's ListenerSets.
	Sources []plan.Ref
	// Departed has the sources that a node which is to go had, with the version of each that still exists.
	Departed map[plan.Ref]string
	// Orphaned says why the node is suspended, if it has no source to say so.
	Orphaned string

	// plannedIn names the Tailnets that may plan it.
	plannedIn []string
}

// Ref names the generated ingress.
func (n Node) Ref() plan.Ref {
	return plan.Ref{Kind: v1alpha1.KindTailnetIngress, Namespace: n.Name.Namespace, Name: n.Name.Name}
}

// Tailnets names those whose plans the node's Routing is an input of.
func (n Node) Tailnets() []string { return n.plannedIn }

// GeneratedName returns the name that a new generated ingress of a source gets.
func GeneratedName(source manifest.Object) string {
	if name := strings.TrimSpace(source.GetAnnotations()[annotationName]); name != "" {
		return name
	}
	return plan.Fit(source.GetName(), maxName)
}

// AddressesOf returns those of a generated ingress's replicas, or of its only node.
func AddressesOf(generated *v1alpha1.TailnetIngress, onlyReady bool) (addresses []string) {
	if len(generated.Status.Replicas) == 0 {
		return generated.Status.TailnetIPs
	}
	for _, replica := range generated.Status.Replicas {
		if replica.Ready || !onlyReady {
			addresses = append(addresses, replica.TailnetIPs...)
		}
	}
	return addresses
}

// Notices reports whether a translation depends on what has changed in a TailnetIngress.
func Notices(before, after *v1alpha1.TailnetIngress) bool {
	_, was := plan.SourceOf(before)
	_, is := plan.SourceOf(after)
	if plan.IsGateway(after) && before.Generation == after.Generation {
		// Its names and its record come from the last translation, and change with most edits.
		before = before.DeepCopy()
		before.Status.Hosts = after.Status.Hosts
		metav1.SetMetaDataAnnotation(&before.ObjectMeta, annotationRecord, after.Annotations[annotationRecord])
	}
	return (was || is) && (before.Generation != after.Generation ||
		!maps.Equal(before.Annotations, after.Annotations) ||
		!maps.Equal(before.Labels, after.Labels) ||
		!reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences) ||
		!slices.Equal(before.Status.Hosts, after.Status.Hosts) ||
		!slices.Equal(AddressesOf(before, false), AddressesOf(after, false)) ||
		before.Status.Hostname != after.Status.Hostname ||
		before.Status.SuspendedGeneration != after.Status.SuspendedGeneration ||
		(before.Status.ServedGeneration == 0) != (after.Status.ServedGeneration == 0))
}

// A node is a generated ingress, under way.
type node struct {
	cluster *cluster
	name    types.NamespacedName
	// founder is the source that it was made for, which may have gone.
	founder plan.Ref
	tailnet string
	// live is nil for a new one. liveHosts are the names that its spec has in this Tailnet.
	live      *v1alpha1.TailnetIngress
	liveHosts []string

	// members use it, the oldest first. hosts are those that they have on it.
	members []*draft
	hosts   map[string]bool
	// guests is set if it is no node of its own, but stands for one namespace's part of a Gateway. It goes by host.
	guests map[string]*gatewayapi.Guest
}

func (c *cluster) addLive(live *v1alpha1.TailnetIngress) {
	for _, address := range AddressesOf(live, false) {
		c.addresses[address] = true
	}
	if live.DeletionTimestamp != nil {
		return
	}
	n := &node{cluster: c, name: keyOf(live), tailnet: live.Spec.TailnetRef.Name, live: live}
	n.founder, _ = plan.SourceOf(live)
	for _, expose := range live.Spec.Exposes {
		n.liveHosts = append(n.liveHosts, expose.Hosts...)
		if tailnet := c.tailnets[n.tailnet]; tailnet != nil && expose.DNSLabel != "" {
			n.liveHosts = append(n.liveHosts, namesOf(tailnet, live.Namespace, expose.DNSLabel, expose.Alias)...)
		}
	}
	c.nodes = append(c.nodes, n)
	c.founded[n.founder] = append(c.founded[n.founder], n)
	for _, owner := range n.owners() {
		c.owned[owner] = append(c.owned[owner], n)
	}
}

// owners returns the sources that the object names as its owners. One from a backup has none.
func (n *node) owners() (owners []plan.Ref) {
	for _, owner := range n.live.OwnerReferences {
		if owner.Kind == n.founder.Kind {
			owners = append(owners, plan.Ref{Kind: owner.Kind, Namespace: n.name.Namespace, Name: owner.Name})
		}
	}
	return owners
}

// findHome looks for the source's own node. That keeps its name, since another name would be another node.
func (d *draft) findHome() {
	c := d.cluster
	candidates := c.founded[d.Source]
	if len(candidates) == 0 {
		// The last Ingress that uses a node has inherited it.
		candidates = slices.DeleteFunc(slices.Clone(c.owned[d.Source]),
			func(n *node) bool { return len(n.owners()) > 1 })
	}
	if len(candidates) == 0 {
		return
	}
	// There are several only if a restore brought one back after its source had got another.
	d.home = slices.MinFunc(candidates, func(a, b *node) int { return cmp.Compare(a.name.Name, b.name.Name) })
	if i := slices.IndexFunc(candidates, func(n *node) bool { return n.name.Name == d.name }); i >= 0 {
		d.home = candidates[i]
	}
	d.live = d.home.live
	if d.home.founder == d.Source {
		d.name = d.home.name.Name
	}
}

func (d *draft) hasNode() bool { return d.home != nil || len(d.cluster.owned[d.Source]) > 0 }

// unchanged reports whether the source's own node was made of what the source says now.
func (d *draft) unchanged() bool {
	return d.live != nil && d.understood() && d.live.Annotations[annotationSourceDigest] == d.digest
}

// moveTo puts the node in a Tailnet. In another than its own, it is a new node, and has no host yet.
func (n *node) moveTo(tailnet string) {
	if n.tailnet != tailnet {
		n.tailnet = tailnet
		n.liveHosts = nil
	}
}

func (n *node) belongsToAnother(d *draft) bool {
	return n.guests != nil || n.name.Namespace != d.Source.Namespace
}

func (n *node) holds(host string) bool {
	return n.live != nil && n.live.Status.Tailnet == n.tailnet && slices.Contains(n.live.Status.Hosts, host)
}

func (n *node) add(d *draft) {
	if !slices.Contains(n.members, d) {
		n.members = append(n.members, d)
		d.Nodes = append(d.Nodes, n.name)
	}
}

func (n *node) addHost(d *draft, h *host) {
	if n.hosts == nil {
		n.hosts = map[string]bool{}
	}
	n.add(d)
	n.hosts[h.name] = true
	h.node = n
	d.Hosts = append(d.Hosts, h.name)
}

// ownMembers returns the members in the node's own namespace, which alone say what the node is like.
func (n *node) ownMembers() []*draft {
	return slices.DeleteFunc(slices.Clone(n.members),
		func(d *draft) bool { return d.Source.Namespace != n.name.Namespace })
}
