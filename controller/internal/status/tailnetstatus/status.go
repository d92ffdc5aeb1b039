package tailnetstatus

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// Facts are what a status is made from.
type Facts struct {
	Health Health
	// Plan and Policy are nil for a Tailnet that is being deleted, and Deletion then says what that waits for.
	Plan     *plan.Result
	Policy   *Policy
	Deletion condition.List
	CA       CA
	// ConfigMapFailure is why the plan's ConfigMaps could not be written.
	ConfigMapFailure string
	// Restoring has the node records from a backup that wait for something.
	Restoring []*noderecord.Record
}

// Of returns the status that the Tailnet should have.
func Of(tailnet *v1alpha1.Tailnet, f Facts) v1alpha1.TailnetStatus {
	status := *tailnet.Status.DeepCopy()
	c := slices.Clone(f.Deletion)
	if f.Plan != nil {
		reportSplitDNS(&c, f.Plan)
		reportRollout(&c, f.Plan.Rollout)
		status.Policy = f.Policy.report(&c, status)
		status.CA = f.CA.report(&c, status.CA)
		reportRestore(&c, f.Restoring)
	}
	// Admission lets a Tailnet that is stored with such a server keep it.
	if problem := plan.ServerProblem(tailnet); problem.Exists() {
		c.Set(v1alpha1.ConditionServerValid, metav1.ConditionFalse, problem)
	}
	f.Health.reportAccess(&c, tailnet.DeletionTimestamp != nil)
	f.Health.reportPreflight(&c)
	if f.ConfigMapFailure != "" {
		c.Set(v1alpha1.ConditionConfigMapsWritten, metav1.ConditionFalse,
			condition.Because(v1alpha1.ReasonWriteFailed, f.ConfigMapFailure))
	} else if tailnet.Spec.DNS.HostsConfigMap != "" || tailnet.Spec.Policy.BaseConfigMap != "" {
		c.Set(v1alpha1.ConditionConfigMapsWritten, metav1.ConditionTrue,
			condition.Because(v1alpha1.ReasonWritten, "the ConfigMaps follow the plan"))
	}
	status.ObservedGeneration = tailnet.Generation
	status.Conditions = c.Replacing(status.Conditions, tailnet.Generation)
	if !f.Health.KeyExpires.IsZero() {
		status.APIKeyExpiresAt = statusTime(f.Health.KeyExpires)
	}
	return status
}

// statusTime has the precision that a status keeps.
func statusTime(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }

// reportSplitDNS gives the entry that Headscale's configuration needs, since
// it has no API for DNS.
func reportSplitDNS(c *condition.List, result *plan.Result) {
	var entries []string
	for _, planned := range result.Routers {
		if planned.Workload != nil && len(planned.DNSAddresses) > 0 {
			dns := planned.Workload.Envelope.Gateway.DNS
			// The fixed addresses outlast the node.
			addresses := dns.Addresses
			if len(addresses) == 0 {
				// Each replica's node has an address of each family.
				other := func(addr netip.Addr) bool { return addr.Is4() != planned.DNSAddresses[0].Is4() }
				addresses = slices.DeleteFunc(slices.Clone(planned.DNSAddresses), other)
			}
			entries = append(entries, fmt.Sprintf("%s: [%s]", dns.Zone, strings.Join(texts.Of(addresses), ", ")))
		}
	}
	dns := result.Tailnet.Spec.DNS
	if len(entries) == 0 && dns.MagicDNSDomain != "" && dns.IngressNameTemplate == "" && len(dns.Domains) == 0 {
		c.Set(v1alpha1.ConditionSplitDNS, metav1.ConditionTrue,
			condition.Because(v1alpha1.ReasonNotNeeded, "MagicDNS answers all names"))
		return
	}
	if len(entries) == 0 {
		zone := cmp.Or(plan.Zone(dns.IngressNameTemplate), "<zone>")
		entries = []string{zone + ": [<address of the zone's DNS server>]"}
	}
	c.Set(v1alpha1.ConditionSplitDNS, metav1.ConditionUnknown, condition.Becausef(v1alpha1.ReasonCannotVerify,
		"Headscale has no API for DNS; its configuration needs dns.nameservers.split: {%s}",
		strings.Join(entries, ", ")))
}

// reportRollout names the agents that a new default image is waiting for.
func reportRollout(c *condition.List, rollout plan.Rollout) {
	var unfinished plan.Problem
	if len(rollout.Awaited) > 0 {
		unfinished = condition.Becausef(v1alpha1.ReasonRollingOut,
			"the rollout of the image %s waits until it is ready in %s; agents still on an older one: %d",
			rollout.Image, strings.Join(texts.Of(rollout.Awaited), ", "), rollout.Behind)
	}
	c.SetFromProblem(v1alpha1.ConditionImageRolledOut, unfinished, v1alpha1.ReasonRolledOut,
		"no ingress or egress is waiting for the image "+rollout.Image)
}

// reportRestore lists the records that wait. One whose object is missing has no other place to say so.
func reportRestore(c *condition.List, records []*noderecord.Record) {
	if len(records) == 0 {
		return
	}
	var waiting []string
	for _, record := range records {
		if record.AwaitsOwner {
			waiting = append(waiting, fmt.Sprintf("%s (for %s)", record.Name(), record.Owner.Object()))
		} else {
			waiting = append(waiting, fmt.Sprintf("%s (for the state of %s)", record.Name(), record.Owner))
		}
	}
	c.Set(v1alpha1.ConditionRestored, metav1.ConditionFalse, condition.Becausef(v1alpha1.ReasonAwaitingRestore,
		"these node records from a backup keep their nodes and wait: %s. Restore the rest; to give a node up, run %s",
		condition.Some(waiting), noderecord.AbandonCommand(records[0].Stored.Namespace, "<record>")))
}

// Deletion says what the deletion of a Tailnet waits for.
func Deletion(holders []string, policyFailure plan.Problem) condition.List {
	var c condition.List
	if len(holders) > 0 {
		c.Set(v1alpha1.ConditionNodesRemoved, metav1.ConditionFalse, condition.Becausef(v1alpha1.ReasonDeleting,
			"deletion waits for the keys and nodes of %s; to leave them in Headscale, remove the finalizer %s",
			condition.Some(holders), v1alpha1.Finalizer))
	}
	if policyFailure.Exists() {
		c.Set(v1alpha1.ConditionPolicyApplied, metav1.ConditionFalse, condition.Becausef(policyFailure.Reason,
			"deletion waits until the TailnetGrants have left the policy, and all else that objects added; "+
				"to give that up, remove the finalizer %s. %s", v1alpha1.Finalizer, policyFailure.Message))
	}
	return c
}
