package plan

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// Ref names an object of one of our kinds, or one of its replicas.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Replica is the number of a further replica, from 2. The first has the object's own Ref.
	Replica int `json:"replica,omitempty"`
}

// TailnetRef names a Tailnet.
func TailnetRef(name string) Ref { return Ref{Kind: v1alpha1.KindTailnet, Name: name} }

// Object returns the object that a replica belongs to.
func (r Ref) Object() Ref { return r.Nth(1) }

// Nth returns the object's replica of that number, counted from 1.
func (r Ref) Nth(number int) Ref {
	r.Replica = number
	if number == 1 {
		r.Replica = 0
	}
	return r
}

// suffixed is the name, with a further replica's number. No object that has
// replicas has a dot in its name, so this is never another object's.
func (r Ref) suffixed() string {
	if r.Replica == 0 {
		return r.Name
	}
	return r.Name + "." + strconv.Itoa(r.Replica)
}

// String gives Kind/namespace/name, or Kind/name for a cluster-scoped kind.
// A further replica has its number after a dot.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + "/" + r.suffixed()
	}
	return r.Kind + "/" + r.Namespace + "/" + r.suffixed()
}

// Title is String for a sentence, such as "Gateway infra/shared".
func (r Ref) Title() string { return strings.Replace(r.String(), "/", " ", 1) }

func compareRefs(a, b Ref) int { return strings.Compare(a.String(), b.String()) }

// DefaultNamespace is the controller's own, unless it is told of another.
const DefaultNamespace = "tailnet-system"

// Settings are those of the controller.
type Settings struct {
	// Namespace is the controller's own.
	Namespace string
	// AgentImage and ImagePullSecrets apply where a Tailnet names none.
	AgentImage       string
	ImagePullSecrets []string
	// HoldAgentImage means that AgentImage may be older than the controller. An agent that has it
	// already then keeps the envelope that it can read.
	HoldAgentImage bool
	// AgentResources apply to the agents that have no others. It may be nil.
	AgentResources *corev1.ResourceRequirements
	// AssignsIDs means that the cluster gives each Pod its user and groups, and refuses others, as OpenShift does.
	AssignsIDs bool
	// ClusterDomain ends the names of Services. Empty means cluster.local.
	ClusterDomain string
	// ScraperNamespace, if set, has Pods that the agents' NetworkPolicies admit
	// to the status port: those with ScraperLabels.
	ScraperNamespace string
	ScraperLabels    map[string]string
}

// Objects are what people declared. They have the CRDs' defaults applied.
// Those that refer to another Tailnet are passed over.
type Objects struct {
	Settings Settings
	// TailnetName is the Tailnet to plan. It need not be among Tailnets.
	TailnetName string
	Tailnets    []*v1alpha1.Tailnet
	Ingresses   []*v1alpha1.TailnetIngress
	Egresses    []*v1alpha1.TailnetEgress
	Sites       []*v1alpha1.TailnetSite
	Routers     []*v1alpha1.TailnetGateway
	Grants      []*v1alpha1.TailnetGrant
	// Routings has an entry for each generated ingress that Ingresses use.
	Routings map[Ref]*Routing
	// Services has at least those that the specs of ingresses lead to, if they exist.
	Services map[types.NamespacedName]*corev1.Service
	// ConfigMaps holds the data of ConfigMaps in the controller's namespace, by
	// name. The base policy and the server's CA are looked up in it.
	ConfigMaps map[string]map[string]string
}

// Add puts an object where a plan looks for it, and passes over one that no plan reads. The maps must exist.
func (in *Objects) Add(object Object) {
	switch o := object.(type) {
	case *v1alpha1.Tailnet:
		in.Tailnets = append(in.Tailnets, o)
	case *v1alpha1.TailnetIngress:
		in.Ingresses = append(in.Ingresses, o)
	case *v1alpha1.TailnetEgress:
		in.Egresses = append(in.Egresses, o)
	case *v1alpha1.TailnetSite:
		in.Sites = append(in.Sites, o)
	case *v1alpha1.TailnetGateway:
		in.Routers = append(in.Routers, o)
	case *v1alpha1.TailnetGrant:
		in.Grants = append(in.Grants, o)
	case *corev1.Service:
		in.Services[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}] = o
	case *corev1.ConfigMap:
		if o.Namespace == in.Settings.Namespace {
			in.ConfigMaps[o.Name] = o.Data
		}
	}
}

// TailnetNames returns those of the Tailnets that exist or are referred to, in order.
func (in *Objects) TailnetNames() (names []string) {
	for _, o := range in.Tailnets {
		names = append(names, o.Name)
	}
	for _, o := range in.Ingresses {
		names = append(names, o.Spec.TailnetRef.Name)
	}
	for _, o := range in.Egresses {
		names = append(names, o.Spec.TailnetRef.Name)
	}
	for _, o := range in.Sites {
		names = append(names, o.Spec.TailnetRef.Name)
	}
	for _, o := range in.Routers {
		names = append(names, o.Spec.TailnetRef.Name)
	}
	for _, o := range in.Grants {
		names = append(names, o.Spec.TailnetRef.Name)
	}
	return sorted(names)
}

// Observed is what was seen of Headscale and the cluster. The zero value means
// that nothing was.
type Observed struct {
	// Headscale is the last successful reading, and nil if there is none.
	Headscale *Headscale
	// Enrollments has an entry for each replica of an ingress or egress that has,
	// or may still have, a key or a node. Deleted objects are among them.
	Enrollments map[Ref]Enrollment
	// Deployments are those of the replicas of ingresses and egresses.
	Deployments map[Ref]Deployment
	// Callers are those in each ingress's stored envelope. They are needed only without a live policy.
	Callers map[Ref][]envelope.Callers
	// Services are those that we made in the controller's namespace, by name.
	Services map[string]Service
	// AcceptedBase is the last base policy that was fit to use.
	AcceptedBase *policy.Document
	Feedback
}

// Feedback is what the policy's writer has learnt.
type Feedback struct {
	// WrittenBase is the base of the last render that was sent. It comes before AcceptedBase, whose
	// ConfigMap may be gone or behind, or have a base that DryRun did not check.
	WrittenBase *policy.Document
	// BaseRejection is what Headscale has against the present base policy.
	BaseRejection string
	// Rejections holds what Headscale has against an object's policy entries.
	Rejections map[Ref]string
	// Omissions are the tests and users that the render goes without, or Headscale would refuse it.
	Omissions []policy.Omission
	// Held is OverwriteHeld or NotPolicyWriter while a Tailnet in Apply writes nothing for that reason.
	Held string
}

// Equal reports whether both say the same.
func (f Feedback) Equal(other Feedback) bool {
	return f.WrittenBase.Equal(other.WrittenBase) && f.BaseRejection == other.BaseRejection &&
		maps.Equal(f.Rejections, other.Rejections) && slices.Equal(f.Omissions, other.Omissions) && f.Held == other.Held
}

// Headscale is one reading of the server.
type Headscale struct {
	Nodes []headscale.Node
	Users []headscale.User
	// Policy is the live policy, and nil if it could not be understood.
	Policy *policy.Document
	// ReadOnly means that the server's version or mode allows no policy write.
	ReadOnly bool
	// LacksGrants means that the server is 0.28, whose policy has only acls.
	LacksGrants bool
	// Stale means that a later reading failed.
	Stale bool
}

// Equal reports whether both readings say the same, or both are nil.
func (h *Headscale) Equal(other *Headscale) bool {
	if h == nil || other == nil || h == other {
		return h == other
	}
	return h.ReadOnly == other.ReadOnly && h.LacksGrants == other.LacksGrants && h.Stale == other.Stale &&
		h.Policy.Equal(other.Policy) &&
		reflect.DeepEqual(h.Users, other.Users) && reflect.DeepEqual(h.Nodes, other.Nodes)
}

// Enrollment is what an ingress or egress was given by Headscale.
type Enrollment struct {
	Tag      string
	Hostname string
	// Registration names the node's present life. It is empty without a key.
	Registration string
	// NodeID and Addresses are those of an ingress's node, once it has joined.
	NodeID    string
	Addresses []netip.Addr
	// Names are the DNS names that the object held.
	Names []string
	// Since is when the oldest of its keys was made, and zero without one.
	Since time.Time
	// Restored means that it comes from a backup, and its object has yet to take it up.
	Restored bool
}

// Service is a Service that we made.
type Service struct {
	Owner      Ref
	ClusterIPs []netip.Addr
	TargetPort int32
}
