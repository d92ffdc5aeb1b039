package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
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
	// port is zero unless only the grants that open it are meant. elsewhere are those that the agent has only for
	// the host's other ports.
	port      uint16
	elsewhere []string
	result    revoked
}

// newRevocation takes nil for the tailnet if none publishes the host.
func newRevocation(t *inquiry.Tailnet, source string, target inquiry.Target) *revocation {
	r := &revocation{spellings: []string{source}, host: target.Host, port: target.Port}
	r.result = revoked{User: source, Host: target.Host, Deleted: []string{}}
	if t == nil {
		return r
	}
	r.spellings = append(r.spellings, t.Resolver().Spellings(source)...)
	atTarget := t.Admissions(target)
	for _, a := range t.Admissions(inquiry.Target{Host: target.Host}) {
		if !slices.ContainsFunc(atTarget, func(other plan.Admission) bool { return other.By == a.By }) {
			r.elsewhere = append(r.elsewhere, a.By)
		}
	}
	return r
}

// Revoke ends the grants of a source for a target. It reports whether it saw them all end, or was not asked to wait.
func (c *Cluster) Revoke(
	ctx context.Context, source string, target inquiry.Target, timeout time.Duration,
) (succeeded bool, err error) {
	if slices.Contains(c.objects.Hidden, v1alpha1.KindTailnetGrant) {
		return false, errors.New("you may not list TailnetGrants")
	}
	t, err := c.tailnetOf(ctx, target.Host)
	if err != nil {
		return false, err
	}
	r := newRevocation(t, source, target)
	grants := c.grants()
	if t != nil {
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
		r.result.Notes = append(r.result.Notes,
			fmt.Sprintf("No TailnetGrant names both %s and %s, or none that has yet to expire.", source, r.place()))
	}
	r.result.Ended = changed && (t == nil || timeout > 0 && c.awaitEnd(ctx, t, r, timeout))
	if t != nil && (r.result.Ended || !changed) {
		r.noteRemaining(t, target)
	}
	return succeeded && changed && (r.result.Ended || timeout == 0), c.out.revoked(r.result)
}

func (r *revocation) names(source string) bool { return slices.Contains(r.spellings, source) }

func (r *revocation) place() string {
	if r.port == 0 {
		return r.host
	}
	return fmt.Sprint(r.host, ":", r.port)
}

func (r *revocation) concerns(grant *v1alpha1.TailnetGrant) bool {
	spec := grant.Spec
	onPort := r.port == 0 || slices.Contains(spec.Ports, int32(r.port)) ||
		len(spec.Ports) == 0 && !slices.Contains(r.elsewhere, refOf(grant.Name))
	return slices.Contains(spec.Target.Hosts, r.host) && slices.ContainsFunc(spec.Sources, r.names) &&
		onPort && !hasExpired(grant)
}

// hasExpired takes the controller's word, since this machine's clock may be off.
func hasExpired(grant *v1alpha1.TailnetGrant) bool {
	ready := meta.FindStatusCondition(grant.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.ObservedGeneration == grant.Generation &&
		(ready.Reason == v1alpha1.ReasonExpired || ready.Reason == v1alpha1.ReasonExpiryPending)
}

// noteRemaining finds what admits the source all the same.
func (r *revocation) noteRemaining(t *inquiry.Tailnet, target inquiry.Target) {
	if t.NoCopy != nil {
		r.result.Notes = append(r.result.Notes,
			fmt.Sprintf("It is not known whether something else admits them, since %v.", t.NoCopy))
		return
	}
	source := r.result.User
	r.result.Remaining = slices.DeleteFunc(t.WhoCan(target).Admitted, func(e inquiry.Entry) bool {
		return !r.names(e.Who) && (policy.IsUser(source) || e.Source != source)
	})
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
