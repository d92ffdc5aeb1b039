package inquiry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
)

// Objects are those of a cluster that the user may list.
type Objects struct {
	Tailnets  v1alpha1.TailnetList
	Routers   v1alpha1.TailnetGatewayList
	Ingresses v1alpha1.TailnetIngressList
	Grants    v1alpha1.TailnetGrantList
	// Hidden has the kinds that the user may not list, and Namespace the only one that was read.
	Hidden    []string
	Namespace string
}

// A Tailnet is what was read of one tailnet.
type Tailnet struct {
	// Object has only a name if it could not be read.
	Object  *v1alpha1.Tailnet
	Nodes   []*Node
	Routers []*v1alpha1.TailnetGateway
	Grants  []*v1alpha1.TailnetGrant
	// Now is the time for which it answers.
	Now time.Time
	// NoCopy says why there is no copy of Headscale's users and policy.
	NoCopy error
	// Unobserved has a sentence for each thing that may make an answer wrong.
	Unobserved []string

	routersHidden bool
	byName        map[string]*Node

	headscale *headscalecopy.Copy
	resolver  *plan.Resolver
	users     map[uint64]headscale.User
	userIDs   []uint64
	// devices are those that can connect, by their user. The others are by their tags, joined with commas.
	devices map[uint64][]headscalecopy.Device
	tagged  map[string][]headscalecopy.Device
	// expired has the names of each user's devices that have to log in again.
	expired map[uint64][]string
}

// ByTailnet sorts the objects into their tailnets, in the order of their names. With a name, it keeps to that one.
func (o *Objects) ByTailnet(only string, now time.Time) (tailnets []*Tailnet) {
	all := map[string]*Tailnet{}
	named := func(name string) *Tailnet {
		if all[name] == nil {
			all[name] = &Tailnet{
				Object:        &v1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: name}},
				Now:           now,
				NoCopy:        fmt.Errorf("the Tailnet %s does not exist, or you may not read it", name),
				routersHidden: slices.Contains(o.Hidden, v1alpha1.KindTailnetGateway),
				byName:        map[string]*Node{},
				resolver:      plan.NewResolver(nil, nil),
			}
		}
		return all[name]
	}
	for i, t := range o.Tailnets.Items {
		named(t.Name).Object = &o.Tailnets.Items[i]
	}
	for i, in := range o.Ingresses.Items {
		t := named(cmp.Or(in.Status.Tailnet, in.Spec.TailnetRef.Name))
		node := &Node{Ingress: &o.Ingresses.Items[i]}
		t.Nodes = append(t.Nodes, node)
		for _, name := range in.Status.Hosts {
			t.byName[name] = node
		}
	}
	for i, router := range o.Routers.Items {
		t := named(cmp.Or(router.Status.Tailnet, router.Spec.TailnetRef.Name))
		t.Routers = append(t.Routers, &o.Routers.Items[i])
	}
	for i, grant := range o.Grants.Items {
		t := named(grant.Spec.TailnetRef.Name)
		t.Grants = append(t.Grants, &o.Grants.Items[i])
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if only == "" || name == only {
			tailnets = append(tailnets, all[name])
		}
	}
	return tailnets
}

// SetCopy gives the tailnet its users, devices and policy.
func (t *Tailnet) SetCopy(c *headscalecopy.Copy) {
	t.NoCopy = nil
	t.headscale = c
	t.resolver = plan.NewResolver(c.Policy, &plan.Headscale{Users: c.Users})
	t.users = map[uint64]headscale.User{}
	for _, user := range c.Users {
		t.users[user.ID] = user
	}
	t.userIDs = slices.Sorted(maps.Keys(t.users))
	t.devices = map[uint64][]headscalecopy.Device{}
	t.tagged = map[string][]headscalecopy.Device{}
	t.expired = map[uint64][]string{}
	for _, device := range c.Devices {
		switch tags := strings.Join(device.Tags, ","); {
		case len(device.Addresses) == 0:
		case !device.Expiry.IsZero() && !device.Expiry.After(t.Now):
			t.expired[device.UserID] = append(t.expired[device.UserID], device.Name)
		case tags == "":
			t.devices[device.UserID] = append(t.devices[device.UserID], device)
		default:
			t.tagged[tags] = append(t.tagged[tags], device)
		}
	}
}

// Policy returns the live policy, or nil.
func (t *Tailnet) Policy() *policy.Document {
	if t.headscale == nil {
		return nil
	}
	return t.headscale.Policy
}

// Resolver resolves sources as the controller does.
func (t *Tailnet) Resolver() *plan.Resolver { return t.resolver }

// Names returns the published names, in order.
func (t *Tailnet) Names() []string { return slices.Sorted(maps.Keys(t.byName)) }

// Find returns the node that serves a host, or nil, and the name under which it is published.
func (t *Tailnet) Find(host string) (node *Node, name string) {
	name = plan.PublishedAs(host, func(name string) (published, onGateway bool) {
		node := t.byName[name]
		return node != nil, node != nil && plan.IsGateway(node.Ingress)
	})
	return t.byName[name], name
}

// NotPublished returns the error for a host that none of the tailnets has. It suggests names that begin alike.
func NotPublished(tailnets []*Tailnet, host string) error {
	const most = 3
	label, _, _ := strings.Cut(host, ".")
	var similar []string
	for _, t := range tailnets {
		similar = append(similar,
			slices.DeleteFunc(t.Names(), func(name string) bool { return !strings.HasPrefix(name, label+".") })...)
	}
	if len(similar) == 0 {
		return fmt.Errorf("no ingress publishes %s; `kubectl tailmoor list` shows those that are published", host)
	}
	return fmt.Errorf("no ingress publishes %s; perhaps you mean %s", host,
		strings.Join(similar[:min(len(similar), most)], " or "))
}
