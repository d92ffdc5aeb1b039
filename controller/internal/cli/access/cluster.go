package access

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

// Options say what to look at, and how to write.
type Options struct {
	// Tailnet is the only one to look at, unless it is empty.
	Tailnet string
	// HomeNamespace is read if the user may not list the ingresses of all namespaces.
	HomeNamespace string
	JSON          bool
}

// A Cluster is what one command has read of a cluster.
type Cluster struct {
	client   client.Client
	out      output
	objects  inquiry.Objects
	tailnets []*inquiry.Tailnet
}

// Open lists the objects that every command needs. The commands write to w.
func Open(ctx context.Context, config *rest.Config, w io.Writer, o Options) (c *Cluster, err error) {
	c = &Cluster{out: output{w: w, json: o.JSON}}
	c.client, err = kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	if err := c.objects.Read(ctx, c.client, o.HomeNamespace); err != nil {
		return nil, err
	}
	c.tailnets = c.objects.ByTailnet(o.Tailnet, time.Now())
	if o.Tailnet != "" && len(c.tailnets) == 0 {
		return nil, fmt.Errorf("there is no Tailnet %q to be seen, and no object that refers to one", o.Tailnet)
	}
	return c, nil
}

// tailnetOf returns the one that publishes a host, with all that there is to read about that host. It returns nil
// if none does.
func (c *Cluster) tailnetOf(ctx context.Context, host string) (*inquiry.Tailnet, error) {
	var found *inquiry.Tailnet
	for _, t := range c.tailnets {
		switch node, _ := t.Find(host); {
		case node == nil:
		case found != nil:
			return nil, fmt.Errorf("the Tailnets %s and %s both publish %s; choose one with --tailnet",
				found.Object.Name, t.Object.Name, host)
		default:
			found = t
		}
	}
	if found == nil {
		return nil, nil
	}
	node, _ := found.Find(host)
	return found, errors.Join(
		node.ReadEnvelope(ctx, c.client), found.ReadCopy(ctx, c.client), found.NoteStaleness(ctx, c.client))
}

// publishing is tailnetOf for a command that has nothing to say of another host.
func (c *Cluster) publishing(ctx context.Context, host string) (*inquiry.Tailnet, error) {
	t, err := c.tailnetOf(ctx, host)
	switch {
	case t != nil || err != nil:
		return t, err
	case c.objects.Namespace != "":
		return nil, fmt.Errorf("no ingress in the namespace %s publishes %s, and you may list no others",
			c.objects.Namespace, host)
	}
	return nil, inquiry.NotPublished(c.tailnets, host)
}

func needsCopy(t *inquiry.Tailnet) error {
	if t.NoCopy == nil {
		return nil
	}
	return fmt.Errorf("the users and the policy are not known, since %w; "+
		"`kubectl tailmoor list` shows the lists without them", t.NoCopy)
}

// WhoCan writes who gets in to a target.
func (c *Cluster) WhoCan(ctx context.Context, target inquiry.Target) error {
	t, err := c.publishing(ctx, target.Host)
	if err != nil {
		return err
	}
	if err := needsCopy(t); err != nil {
		return err
	}
	return c.out.whoCan(t.WhoCan(target))
}

// Why writes and returns whether a user or some tags get in to a target.
func (c *Cluster) Why(ctx context.Context, source string, target inquiry.Target) (allowed bool, err error) {
	if strings.HasPrefix(source, "group:") {
		return false, fmt.Errorf("ask about one user or tag; `kubectl tailmoor who-can %s` lists all who get in",
			target.Host)
	}
	t, err := c.tailnetOf(ctx, target.Host)
	switch {
	case err != nil:
		return false, err
	case t == nil && c.objects.Namespace != "":
		_, err := c.publishing(ctx, target.Host)
		return false, err
	case t == nil:
		return false, c.out.why(inquiry.WhyUnpublished(c.tailnets, source, target.Host))
	case t.NoCopy != nil:
		return false, needsCopy(t)
	}
	answer, err := c.why(ctx, t, source, target)
	if err != nil {
		return false, err
	}
	return answer.Allowed, c.out.why(answer)
}

func (c *Cluster) why(
	ctx context.Context, t *inquiry.Tailnet, source string, target inquiry.Target,
) (answer inquiry.Why, failure error) {
	answer = t.Why(source, target, func(name types.NamespacedName) *inquiry.Service {
		service, err := inquiry.ReadService(ctx, c.client, name)
		failure = errors.Join(failure, err)
		return service
	})
	return answer, failure
}

// A listing is the form of `list -o json`.
type listing struct {
	Hosts      []inquiry.Host `json:"hosts"`
	Unobserved []string       `json:"unobserved,omitempty"`
}

// List writes the published names. With a namespace, it keeps to those that it holds or has routes for.
func (c *Cluster) List(ctx context.Context, namespace string) error {
	if err := inquiry.ReadEnvelopes(ctx, c.client, c.objects.Namespace, c.tailnets); err != nil {
		return err
	}
	all := listing{Hosts: []inquiry.Host{}}
	for _, t := range c.tailnets {
		if err := t.NoteStaleness(ctx, c.client); err != nil {
			return err
		}
		all.Hosts = append(all.Hosts, t.List()...)
		all.Unobserved = append(all.Unobserved, t.Unobserved...)
	}
	all.Hosts = slices.DeleteFunc(all.Hosts, func(host inquiry.Host) bool {
		isThere := func(source string) bool { return strings.Contains(source, "/"+namespace+"/") }
		return namespace != "" && host.Namespace != namespace && !slices.ContainsFunc(host.Sources, isThere)
	})
	if c.objects.Namespace != "" {
		all.Unobserved = append(all.Unobserved,
			fmt.Sprintf("You may list only the ingresses that run in the namespace %s.", c.objects.Namespace))
	}
	all.Unobserved = slices.Compact(slices.Sorted(slices.Values(all.Unobserved)))
	return c.out.list(all, len(c.tailnets) > 1)
}

// Hosts returns the published names.
func (c *Cluster) Hosts() (all []string) {
	for _, t := range c.tailnets {
		all = append(all, t.Names()...)
	}
	return all
}

// Users returns the sources that stand for Headscale's users, as far as those can be read.
func (c *Cluster) Users(ctx context.Context) (all []string) {
	for _, t := range c.tailnets {
		_ = t.ReadCopy(ctx, c.client) // It then has no users.
		for _, user := range t.Users() {
			spellings := t.Resolver().SpellingsOf(user.ID)
			all = append(all, spellings[:min(len(spellings), 1)]...)
		}
	}
	return all
}

// Granted returns the sources of the grants by host, and the hosts of those that have a source.
func (c *Cluster) Granted(source string) (sources, hosts []string) {
	for _, g := range c.grants() {
		if len(g.Spec.Target.Hosts) > 0 {
			sources = append(sources, g.Spec.Sources...)
		}
		if slices.Contains(g.Spec.Sources, source) {
			hosts = append(hosts, g.Spec.Target.Hosts...)
		}
	}
	return sources, hosts
}

func (c *Cluster) grants() (all []*v1alpha1.TailnetGrant) {
	for _, t := range c.tailnets {
		all = append(all, t.Grants...)
	}
	return all
}
