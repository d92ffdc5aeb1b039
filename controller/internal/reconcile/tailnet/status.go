package tailnet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

func (p *pass) writeStatus(ctx context.Context, before *v1alpha1.Tailnet) error {
	// Admission lets a Tailnet that is stored with such a server keep it.
	if problem := plan.ServerProblem(p.object); problem.Exists() {
		p.conditions.Set(v1alpha1.ConditionServerValid, metav1.ConditionFalse, problem)
	}
	p.reportAccess()
	p.reportPreflight()
	if failure := p.Planner.WriteError(p.object.Name); failure != "" {
		p.conditions.Set(v1alpha1.ConditionConfigMapsWritten, metav1.ConditionFalse,
			kube.Because(v1alpha1.ReasonWriteFailed, failure))
	} else if spec := p.object.Spec; spec.DNS.HostsConfigMap != "" || spec.Policy.BaseConfigMap != "" {
		p.conditions.Set(v1alpha1.ConditionConfigMapsWritten, metav1.ConditionTrue,
			kube.Because(v1alpha1.ReasonWritten, "the ConfigMaps follow the plan"))
	}
	status := &p.object.Status
	status.ObservedGeneration = p.object.Generation
	status.Conditions = p.conditions.Replacing(status.Conditions, p.object.Generation)
	if p.key != nil {
		status.APIKeyExpiresAt = statusTime(p.key.expires)
	}
	if err := p.Cluster.WriteStatus(ctx, before, p.object); err != nil {
		return err
	}
	p.Cluster.Announce(ctx, p.object, before.Status.Conditions, p.object.Status.Conditions,
		v1alpha1.ConditionServerValid, v1alpha1.ConditionAPIReachable, v1alpha1.ConditionAPIKeyValid,
		v1alpha1.ConditionHeadscaleCompatible, v1alpha1.ConditionPolicyRendered, v1alpha1.ConditionPolicyApplied,
		v1alpha1.ConditionConfigMapsWritten)
	return nil
}

// statusTime has the precision that a status keeps.
func statusTime(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }

func (p *pass) reportAccess() {
	problem := p.view.Problem
	if problem.Exists() && problem.Reason != v1alpha1.ReasonNoAPIKey {
		if p.deleting() {
			problem.Message = fmt.Sprintf(
				"deletion waits until the working API key can be expired; to give that up, remove the finalizer %s. %s",
				kube.Finalizer, problem.Message)
		}
		p.conditions.Set(v1alpha1.ConditionAPIReachable, metav1.ConditionFalse, problem)
		p.conditions.Set(v1alpha1.ConditionAPIKeyValid, metav1.ConditionUnknown,
			kube.Because(v1alpha1.ReasonProbeFailed, "Headscale could not be asked"))
		return
	}
	p.conditions.Set(v1alpha1.ConditionAPIReachable, metav1.ConditionTrue,
		kube.Because(v1alpha1.ReasonReachable, "Headscale answers at "+p.endpoint.apiURL))
	p.conditions.SetFromProblem(v1alpha1.ConditionAPIKeyValid, problem, v1alpha1.ReasonKeyValid,
		"Headscale accepts the working API key")
	if !problem.Exists() && p.renewalFailure != nil {
		p.conditions.Set(v1alpha1.ConditionAPIKeyValid, metav1.ConditionTrue, kube.Because(v1alpha1.ReasonRenewalFailed,
			"Headscale accepts the working API key, but its renewal has not finished, and is tried again: "+
				p.renewalFailure.Error()))
	}
}

func (p *pass) reportPreflight() {
	c := &p.conditions
	if p.view.Problem.Exists() {
		failed := kube.Because(v1alpha1.ReasonProbeFailed, p.view.Problem.Message)
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionUnknown, failed)
		c.Set(v1alpha1.ConditionPolicyMode, metav1.ConditionUnknown, failed)
		return
	}
	var fileMode plan.Problem
	if p.live.FileMode {
		fileMode = kube.Because(v1alpha1.ReasonFile, inFileMode)
	}
	c.SetFromProblem(v1alpha1.ConditionPolicyMode, fileMode, v1alpha1.ReasonDatabase,
		"Headscale keeps its policy in its database")
	switch {
	case p.live.FileMode:
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionFalse,
			kube.Because(v1alpha1.ReasonIncompatible, inFileMode))
	case p.probeFailure.Exists():
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionUnknown, p.probeFailure)
	case !p.canCheck:
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionFalse,
			kube.Because(v1alpha1.ReasonIncompatible, lacksCheck))
	default:
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionTrue,
			kube.Because(v1alpha1.ReasonCompatible, "Headscale can check and store a policy"))
	}
}

const (
	inFileMode = "Headscale keeps its policy in a file, so it can't be written; " +
		"set policy.mode to database in Headscale's configuration. Agents work all the same"
	lacksCheck = "this Headscale has no policy/check, so the policy is not written; " +
		"upgrade it to 0.29 or later. Agents work all the same"
)

// reportSplitDNS gives the entry that Headscale's configuration needs, since
// it has no API for DNS.
func (p *pass) reportSplitDNS(result *plan.Result) {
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
	if len(entries) == 0 {
		zone := cmp.Or(plan.Zone(p.object.Spec.DNS.IngressNameTemplate), "<zone>")
		entries = []string{zone + ": [<address of the zone's DNS server>]"}
	}
	p.conditions.Set(v1alpha1.ConditionSplitDNS, metav1.ConditionUnknown, kube.Becausef(v1alpha1.ReasonCannotVerify,
		"Headscale has no API for DNS; its configuration needs dns.nameservers.split: {%s}",
		strings.Join(entries, ", ")))
}

// reportRollout names the agents that a new default image is waiting for.
func (p *pass) reportRollout(rollout plan.Rollout) {
	var unfinished plan.Problem
	if len(rollout.Awaited) > 0 {
		unfinished = kube.Becausef(v1alpha1.ReasonRollingOut,
			"the rollout of the image %s waits until it is ready in %s; agents still on an older one: %d",
			rollout.Image, strings.Join(texts.Of(rollout.Awaited), ", "), rollout.Behind)
	}
	p.conditions.SetFromProblem(v1alpha1.ConditionImageRolledOut, unfinished, v1alpha1.ReasonRolledOut,
		"no ingress or egress is waiting for the image "+rollout.Image)
}

// liveHash is that of its text if the live policy can't be parsed, and as before if it was not read.
func (p *pass) liveHash() string {
	switch reading := p.view.Reading; {
	case reading == nil:
		return p.object.Status.Policy.LiveHash
	case reading.Policy == nil && p.live.Text == "":
		return ""
	case reading.Policy == nil:
		return fmt.Sprintf("%x", sha256.Sum256([]byte(p.live.Text)))
	default:
		return reading.Policy.Hash()
	}
}

// reportPolicy does not let a partial render replace what is known of a whole one.
func (p *pass) reportPolicy(rendered *plan.Policy, obstacle plan.Problem, partial bool) {
	status := &p.object.Status.Policy
	if !partial || status.RenderedHash == "" {
		status.RenderedHash = ""
		status.Generated = rendered.Generated
		if rendered.Document != nil {
			status.RenderedHash = rendered.Document.Hash()
		}
	}
	status.LiveHash = p.liveHash()
	status.Rejected = nil
	for ref, message := range p.rejections.messages() {
		status.Rejected = append(status.Rejected, v1alpha1.RejectedObject{
			Kind:      ref.Kind,
			Namespace: ref.Namespace,
			Name:      ref.Name,
			Message:   message,
		})
	}
	slices.SortFunc(status.Rejected, func(a, b v1alpha1.RejectedObject) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	status.Rejected = status.Rejected[:min(len(status.Rejected), maxListedRejections)]

	problem := rendered.BaseProblem
	if rendered.Document != nil {
		problem.Message += "; the last accepted base is used meanwhile"
	}
	p.conditions.SetFromProblem(v1alpha1.ConditionPolicyRendered, problem, v1alpha1.ReasonRendered,
		strings.TrimSuffix("the policy is rendered; "+rendered.Warning, "; "))

	applied := v1alpha1.ReasonInSync
	if p.appliedHash != "" {
		status.AppliedHash = p.appliedHash
	}
	was := meta.FindStatusCondition(p.object.Status.Conditions, v1alpha1.ConditionPolicyApplied)
	if !p.appliedAt.IsZero() {
		status.AppliedAt = statusTime(p.appliedAt)
		applied = v1alpha1.ReasonApplied
	} else if p.appliedHash == "" && was != nil && was.Reason == v1alpha1.ReasonApplied {
		applied = was.Reason // The controller has restarted since it wrote this policy.
	}
	obstacle = cmp.Or(obstacle, p.rejections.shortfall())
	p.conditions.SetFromProblem(v1alpha1.ConditionPolicyApplied, obstacle, applied, "the live policy is the render")
}

// shortfall says what of the base is not in the render, because Headscale refuses it.
func (r *rejections) shortfall() plan.Problem {
	var sentences, omitted []string
	if r.base != "" {
		sentences = append(sentences, "Headscale refuses the base policy, so the last accepted one stays: "+r.base)
	}
	for _, omission := range r.omissions() {
		omitted = append(omitted, fmt.Sprintf("%s, since %s", omission, r.omitted[omission]))
	}
	if len(omitted) > 0 {
		sentences = append(sentences, "The render is live without these parts of the base policy, which Headscale "+
			"would refuse it for; correct or remove them: "+listSome(omitted))
	}
	if len(sentences) == 0 {
		return plan.Problem{}
	}
	return kube.Because(v1alpha1.ReasonPolicyRejected, strings.Join(sentences, ". "))
}

const maxListedRejections = 32
