package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// revoked is the form of `revoke -o json`.
type revoked struct {
	User string `json:"user"`
	Host string `json:"host"`
	// Deleted are the grants that were for nothing else. The others have lost the user, or the host.
	Deleted []string `json:"deleted"`
	Edited  []string `json:"edited,omitempty"`
	// Ended means that the agent's envelope has none of them any more.
	Ended bool `json:"ended"`
	// Remaining is what admits the user all the same.
	Remaining []inquiry.Entry `json:"remaining,omitempty"`
	Notes     []string        `json:"notes,omitempty"`
}

// A revocation is of the grants that name both a source, in any spelling, and a host.
type revocation struct {
	spellings []string
	host      string
	result    revoked
}

// Revoke ends the grants of a source for a host. It reports whether it saw them all end, or was not asked to wait.
func (c *Cluster) Revoke(ctx context.Context, source, host string, timeout time.Duration) (succeeded bool, err error) {
	if slices.Contains(c.objects.Hidden, v1alpha1.KindTailnetGrant) {
		return false, errors.New("you may not list TailnetGrants")
	}
	t, err := c.tailnetOf(ctx, host)
	if err != nil {
		return false, err
	}
	r := revocation{spellings: []string{source}, host: host}
	r.result = revoked{User: source, Host: host, Deleted: []string{}}
	grants := c.grants()
	if t != nil {
		r.spellings = append(r.spellings, t.Resolver().Spellings(source)...)
		grants = t.Grants
	}
	succeeded = true
	for _, grant := range grants {
		if !r.concerns(grant) {
			continue
		}
		if err := r.end(ctx, c.client, grant); err != nil {
			succeeded = false
			r.result.Notes = append(r.result.Notes, fmt.Sprintf("The TailnetGrant %s stays: %v.", grant.Name, err))
		}
	}
	changed := len(r.result.Deleted)+len(r.result.Edited) > 0
	if succeeded && !changed {
		r.result.Notes = append(r.result.Notes, fmt.Sprintf("No TailnetGrant names both %s and %s.", source, host))
	}
	r.result.Ended = changed && (t == nil || timeout > 0 && c.awaitEnd(ctx, t, &r, timeout))
	if t != nil && t.NoCopy == nil && (r.result.Ended || !changed) {
		admitted := t.WhoCan(inquiry.Target{Host: host}).Admitted
		r.result.Remaining = slices.DeleteFunc(admitted, func(e inquiry.Entry) bool {
			return !r.names(e.Who) && (policy.IsUser(source) || e.Source != source)
		})
	}
	return succeeded && changed && (r.result.Ended || timeout == 0), c.out.revoked(r.result)
}

func (r *revocation) names(source string) bool { return slices.Contains(r.spellings, source) }

func (r *revocation) concerns(grant *v1alpha1.TailnetGrant) bool {
	return slices.Contains(grant.Spec.Target.Hosts, r.host) && slices.ContainsFunc(grant.Spec.Sources, r.names)
}

// end takes from a grant what is revoked, and nothing else.
func (r *revocation) end(ctx context.Context, cluster client.Client, listed *v1alpha1.TailnetGrant) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		grant := &v1alpha1.TailnetGrant{}
		if err := cluster.Get(ctx, client.ObjectKeyFromObject(listed), grant); err != nil || !r.concerns(grant) {
			return client.IgnoreNotFound(err)
		}
		patch := kube.IfUnchanged(grant)
		others := slices.DeleteFunc(slices.Clone(grant.Spec.Sources), r.names)
		switch target := &grant.Spec.Target; {
		case len(others) == 0 && len(target.Hosts) == 1:
			err := cluster.Delete(ctx, grant, client.Preconditions{ResourceVersion: &grant.ResourceVersion})
			if err == nil {
				r.result.Deleted = append(r.result.Deleted, grant.Name)
			}
			return err
		case len(others) == 0:
			target.Hosts = slices.DeleteFunc(target.Hosts, func(host string) bool { return host == r.host })
		case len(target.Hosts) == 1:
			grant.Spec.Sources = others
		default:
			return errors.New("it has other sources and other hosts, so it can't lose just this; edit it")
		}
		err := cluster.Patch(ctx, grant, patch)
		if err == nil {
			r.result.Edited = append(r.result.Edited, grant.Name)
		}
		return err
	})
}

// awaitEnd reports whether the agent's envelope has lost what was revoked, and notes it if not.
func (c *Cluster) awaitEnd(ctx context.Context, t *inquiry.Tailnet, r *revocation, timeout time.Duration) bool {
	var refs []string
	for _, name := range slices.Concat(r.result.Deleted, r.result.Edited) {
		refs = append(refs, refOf(name))
	}
	isRevoked := func(a plan.Admission) bool {
		return slices.Contains(refs, a.By) && r.names(a.Source) && (a.Host == "" || a.Host == r.host)
	}
	err := c.await(ctx, t, r.host, timeout, func() (bool, error) {
		return !slices.ContainsFunc(t.Admissions(inquiry.Target{Host: r.host}), isRevoked), nil
	})
	if err != nil {
		r.result.Notes = append(r.result.Notes, "The agent has not been told yet, and admits them until it is, "+
			"or until the grant would have expired. See `kubectl tailmoor`.")
		r.result.Notes = append(r.result.Notes, t.Unobserved...)
	}
	return err == nil
}
