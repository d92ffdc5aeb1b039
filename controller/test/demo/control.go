package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// atOnce bounds how many agents join, and how many requests run, at the same time.
const atOnce = 16

// startMembers runs an agent for each envelope of the plan and a router for each site, and joins as the user.
func (d *demo) startMembers(ctx context.Context) error {
	d.chooseMembers()
	joining, ctx := errgroup.WithContext(ctx)
	joining.SetLimit(atOnce)
	joining.Go(func() error {
		peer, err := d.tailnet.Join(ctx, tailnet.PeerOptions{Hostname: "demo-laptop", User: user})
		d.device = &device{peer: peer}
		return err
	})
	for _, m := range d.members {
		joining.Go(func() error { return m.blame(d.join(ctx, m)) })
	}
	return joining.Wait()
}

func (d *demo) chooseMembers() {
	add := func(ref plan.Ref, e envelope.Envelope, tags ...string) *member {
		m := &member{
			ref: ref, tags: tags, planned: e, network: newHostNetwork(d.echo, e),
			dir:    filepath.Join(d.dir, strconv.Itoa(len(d.members))),
			files:  map[string][]byte{},
			listen: map[string]string{},
		}
		d.members = append(d.members, m)
		return m
	}
	for _, in := range d.plan.Ingresses {
		for _, replica := range in.Replicas {
			if replica.Workload != nil {
				d.equipIngress(add(replica.Ref, replica.Workload.Envelope, in.Tag), in)
			}
		}
	}
	for _, eg := range d.plan.Egresses {
		for _, replica := range eg.Replicas {
			if replica.Workload != nil {
				add(replica.Ref, replica.Workload.Envelope, eg.Tag)
			}
		}
	}
	for _, gw := range d.plan.Routers {
		if gw.Workload != nil {
			add(gw.Ref, gw.Workload.Envelope, gw.Tags...)
		}
	}
	for _, r := range missingRouters(d.plan, d.manifests.objects.Sites) {
		add(plan.Ref{}, r.envelope, r.tag)
	}
}

func (d *demo) join(ctx context.Context, m *member) error {
	key, err := d.tailnet.Client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{
		Tags: m.tags, Ephemeral: m.planned.Node.Ephemeral, Expiration: time.Now().Add(time.Hour),
	})
	if err != nil {
		return err
	}
	m.files[fileAuthKey] = []byte(key.Secret)
	if err := m.configure(d.tailnet.URL, d.plan.Hosts); err != nil {
		return err
	}
	handler := slog.DiscardHandler
	if d.options.verbose {
		handler = slog.NewTextHandler(os.Stderr, nil)
	}
	return m.start(ctx, slog.New(handler).With("agent", m.planned.Node.Hostname))
}

func (m *member) blame(err error) error {
	if err != nil {
		return fmt.Errorf("the agent %s: %w", m.planned.Node.Hostname, err)
	}
	return nil
}

// member returns the running agent of an object, or nil.
func (d *demo) member(ref plan.Ref) *member {
	if i := slices.IndexFunc(d.members, func(m *member) bool { return m.ref == ref }); i >= 0 {
		return d.members[i]
	}
	return nil
}

// converge does the controller's part: it observes, plans and applies, until nothing is left to do.
func (d *demo) converge(ctx context.Context) error {
	return until(ctx, patience, func(ctx context.Context) error {
		if err := d.observe(ctx); err != nil {
			return err
		}
		d.plan = plan.Plan(d.manifests.objects, d.seen, time.Now())
		return errors.Join(d.applyPolicy(ctx), d.applyEnvelopes(ctx), d.applyRoutes(ctx))
	})
}

func (d *demo) observe(ctx context.Context) error {
	nodes, err := d.tailnet.Client.Nodes(ctx)
	if err != nil {
		return err
	}
	users, err := d.tailnet.Client.Users(ctx)
	if err != nil {
		return err
	}
	stored, err := d.tailnet.Client.Policy(ctx)
	if err != nil {
		return err
	}
	if !stored.Stored {
		stored.Text = "{}"
	}
	live, err := policy.Parse([]byte(stored.Text))
	if err != nil {
		return err
	}
	reading := &plan.Headscale{Nodes: nodes, Users: users, Policy: live}
	d.seen = plan.Observed{Headscale: reading, Enrollments: map[plan.Ref]plan.Enrollment{}}
	for _, m := range d.members {
		if kind := m.ref.Kind; kind == v1alpha1.KindTailnetIngress || kind == v1alpha1.KindTailnetEgress {
			d.seen.Enrollments[m.ref] = plan.Enrollment{
				Tag:       m.tags[0],
				Hostname:  m.planned.Node.Hostname,
				Addresses: d.node(m).Addresses,
			}
		}
	}
	for _, gw := range d.manifests.objects.Routers {
		if m := d.member(plan.Ref{Kind: v1alpha1.KindTailnetGateway, Name: gw.Name}); m != nil {
			gw.Status.NodeID = m.node.ID
		}
	}
	return nil
}

// node returns what the control server last said of a member.
func (d *demo) node(m *member) headscale.Node {
	for _, node := range d.seen.Headscale.Nodes {
		if node.ID == m.node.ID {
			return node
		}
	}
	return headscale.Node{}
}

// applyPolicy, like the other steps, returns an error for as long as it has something to do.
func (d *demo) applyPolicy(ctx context.Context) error {
	if d.plan.Policy == nil || d.plan.Policy.Document.Hash() == d.seen.Headscale.Policy.Hash() {
		return nil
	}
	if err := d.tailnet.SetPolicy(ctx, d.plan.Policy.Document.Text()); err != nil {
		return finalError{err}
	}
	return errors.New("the policy keeps changing")
}

func (d *demo) applyEnvelopes(ctx context.Context) error {
	envelopes := d.plan.Envelopes()
	for i, m := range d.members {
		if e, planned := envelopes[m.ref]; planned {
			m.planned = e
		} else if m.ref != (plan.Ref{}) {
			m.stop()
			d.members = slices.Delete(d.members, i, i+1)
			return errors.Join(fmt.Errorf("%s was withdrawn", m.ref), d.tailnet.Client.DeleteNode(ctx, m.node.ID))
		}
		if err := m.configure(d.tailnet.URL, d.plan.Hosts); err != nil {
			return finalError{m.blame(err)}
		}
	}
	for _, m := range d.members {
		if err := m.awaitFiles(ctx); err != nil {
			return m.blame(err)
		}
	}
	return nil
}

func (d *demo) applyRoutes(ctx context.Context) error {
	var pending error
	for _, m := range d.members {
		if m.planned.Gateway == nil {
			continue
		}
		node := d.node(m)
		if len(lacking(m.planned.Gateway.Routes, node.AvailableRoutes)) > 0 {
			pending = m.blame(errors.New("it does not advertise its routes"))
		}
		var owed []netip.Prefix
		if d.plan.Policy == nil {
			owed = lacking(node.AvailableRoutes, node.ApprovedRoutes)
		}
		for _, approval := range d.plan.Approvals {
			if approval.NodeID == node.ID {
				owed = approval.Routes
			}
		}
		if len(owed) > 0 {
			_, err := d.tailnet.Client.ApproveRoutes(ctx, node.ID, slices.Concat(node.ApprovedRoutes, owed))
			pending = m.blame(errors.Join(errors.New("its routes are not approved"), err))
		}
	}
	return pending
}

// lacking returns those of wanted that are not in have.
func lacking(wanted, have []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(wanted), func(p netip.Prefix) bool { return slices.Contains(have, p) })
}
