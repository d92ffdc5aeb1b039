package access

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	pollInterval = 250 * time.Millisecond
	// settleTime is how long the statuses get to catch up with a grant that is in force.
	settleTime = 3 * time.Second
)

// A Request is for one grant.
type Request struct {
	// Source is a user or a group.
	Source      string
	Target      inquiry.Target
	For         time.Duration
	Description string
	DryRun      bool
	// Timeout bounds the wait for the grant to come into force.
	Timeout time.Duration
}

// granted is the form of `grant -o json`.
type granted struct {
	Grant     string    `json:"grant"`
	Tailnet   string    `json:"tailnet"`
	User      string    `json:"user"`
	Host      string    `json:"host"`
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expiresAt"`
	// InForce means that the agent was given the grant, and that the policy lets the user connect.
	InForce bool     `json:"inForce"`
	Notes   []string `json:"notes,omitempty"`
}

// Grant makes a grant for a host, or gives the one that it made before a new end. It reports whether it saw the
// grant come into force, or was not asked to wait for that.
func (c *Cluster) Grant(ctx context.Context, r Request) (succeeded bool, err error) {
	t, err := c.publishing(ctx, r.Target.Host)
	if err != nil {
		return false, err
	}
	if err := r.check(t); err != nil {
		return false, err
	}
	grant := r.object(t)
	if r.DryRun {
		return true, c.out.manifest(grant)
	}
	spec := grant.Spec
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		_, err := controllerutil.CreateOrUpdate(ctx, c.client, grant, func() error {
			spec.Description = cmp.Or(r.Description, grant.Spec.Description)
			grant.Spec = spec
			return nil
		})
		return err
	})
	if err != nil {
		return false, fmt.Errorf("making the grant: %w", err)
	}
	result := granted{
		Grant: grant.Name, Tailnet: t.Object.Name, User: r.Source, Host: r.Target.Host, URL: t.URL(r.Target),
		ExpiresAt: spec.ExpiresAt.UTC(),
	}
	if r.Timeout > 0 {
		result.InForce, result.Notes = c.awaitGrant(ctx, t, grant, r)
	}
	return result.InForce || r.Timeout == 0, c.out.granted(result, r)
}

// check refuses a request whose grant would open nothing, or something else.
func (r Request) check(t *inquiry.Tailnet) error {
	_, err := t.Resolver().User(r.Source)
	target := r.Target
	overTCP := inquiry.Target{Host: target.Host, Protocol: envelope.ProtocolTCP, Port: target.Port}
	switch {
	case policy.IsUser(r.Source) && err != nil && !errors.Is(err, plan.ErrNoSuchUser):
		return fmt.Errorf("%s stands for nobody: %w; use an email address or a provider id", r.Source, err)
	case target.Port != 0 && !t.Serves(target):
		return fmt.Errorf("%s has no route on port %d, or none of that protocol; "+
			"`kubectl tailmoor list -o json` shows its ports", target.Host, target.Port)
	case target.Protocol == envelope.ProtocolUDP && t.Serves(overTCP):
		return fmt.Errorf("a grant for port %d would open the TCP port of that number, and not the UDP port",
			target.Port)
	}
	return nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// object has a name that follows from the request, so that the same request finds it again.
func (r Request) object(t *inquiry.Tailnet) *v1alpha1.TailnetGrant {
	const longestReadable = 54
	host := r.Target.Host
	node, published := t.Find(host)
	readable := notInName.ReplaceAllString(strings.ToLower(r.Source+" "+host), "-")
	readable = strings.Trim(readable[:min(len(readable), longestReadable)], "-")
	digest := sha256.Sum256(fmt.Appendln(nil, t.Object.Name, r.Source, host, r.Target.Port))
	grant := &v1alpha1.TailnetGrant{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindTailnetGrant},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%.4x", readable, digest)},
		Spec: v1alpha1.TailnetGrantSpec{
			TailnetRef:  v1alpha1.NameRef{Name: t.Object.Name},
			Sources:     []string{r.Source},
			Target:      v1alpha1.GrantTarget{Hosts: []string{host}, Namespace: node.Holder(published)},
			ExpiresAt:   new(metav1.NewTime(time.Now().Add(r.For).Round(time.Second))),
			Description: r.Description,
		},
	}
	if r.Target.Port != 0 {
		grant.Spec.Ports = []int32{int32(r.Target.Port)}
	}
	return grant
}

// await reads the host's objects again until done says so.
func (c *Cluster) await(
	ctx context.Context, t *inquiry.Tailnet, host string, limit time.Duration, done func() (bool, error),
) error {
	// A request that is under way at the limit still gets its answer.
	return wait.PollUntilContextTimeout(ctx, pollInterval, limit, true, func(context.Context) (bool, error) {
		if err := t.Reread(ctx, c.client, host); err != nil {
			return false, err
		}
		return done()
	})
}

// awaitGrant returns whether the grant has come into force, and what stands in the user's way.
func (c *Cluster) awaitGrant(
	ctx context.Context, t *inquiry.Tailnet, grant *v1alpha1.TailnetGrant, r Request,
) (inForce bool, notes []string) {
	state := "the controller has not acted on it"
	var ready *metav1.Condition
	err := c.await(ctx, t, r.Target.Host, r.Timeout, func() (bool, error) {
		stored := &v1alpha1.TailnetGrant{}
		if err := c.client.Get(ctx, client.ObjectKeyFromObject(grant), stored); err != nil {
			return false, err
		}
		ready = meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.ConditionReady)
		switch {
		case ready == nil || ready.ObservedGeneration != grant.Generation:
			return false, nil
		case ready.Status != metav1.ConditionTrue:
			state = ready.Message
			return ready.Status == metav1.ConditionFalse && ready.Reason != v1alpha1.ReasonPolicyPending, nil
		}
		state = "the agent has not been given it"
		inForce = slices.ContainsFunc(t.Admissions(r.Target), func(a plan.Admission) bool {
			return a.By == refOf(grant.Name) && a.Until.Equal(grant.Spec.ExpiresAt.Time)
		})
		return inForce, nil
	})
	switch {
	case err != nil && !wait.Interrupted(err):
		return false, []string{fmt.Sprintf("It is not known whether the grant is in force: %v.", err)}
	case !inForce:
		return false, append([]string{"The grant is not in force: " + state + "."}, t.Unobserved...)
	case ready.Reason != v1alpha1.ReasonGranted:
		return true, []string{fmt.Sprintf("Warning (%s): %s.", ready.Reason, ready.Message)}
	}
	return true, c.obstacles(ctx, t, r)
}

func refOf(grant string) string {
	return plan.Ref{Kind: v1alpha1.KindTailnetGrant, Name: grant}.String()
}

// obstacles names the first link that a user lacks in spite of a grant.
func (c *Cluster) obstacles(ctx context.Context, t *inquiry.Tailnet, r Request) []string {
	if t.NoCopy != nil || !policy.IsUser(r.Source) {
		return nil
	}
	var answer inquiry.Why
	// The grant is in force whatever comes of this, and a failed read leaves the answer empty.
	_ = c.await(ctx, t, r.Target.Host, min(r.Timeout, settleTime), func() (allowed bool, err error) {
		answer, err = c.why(ctx, t, r.Source, r.Target)
		return answer.Allowed, err
	})
	for _, link := range answer.Links {
		if link.State == inquiry.StateMissing {
			return []string{strings.TrimSpace(fmt.Sprintf("They can't use it yet: %s. %s", link.Detail, link.Fix))}
		}
	}
	return nil
}
