package router

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// setConditions sets the conditions from what was observed. blocker, if any, comes before all that.
func (r *replica) setConditions(blocker plan.Problem) {
	var unregistered plan.Problem
	if r.identity != nil && r.begun() {
		unregistered = r.setRegistered()
		status, why := condition.ControlConnection(r.report.Status)
		r.conditions.Set(v1alpha1.ConditionControlConnected, status, why)
	}
	if r.workload != nil {
		blocker = cmp.Or(blocker, r.setRuntimeConditions(unregistered))
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionReady, blocker, v1alpha1.ReasonFreshRuntimeReady,
		"the agent routes and answers as planned")
	r.record.Ready = !blocker.Exists()
	r.record.Reason = blocker.Reason
}

func (r *replica) setUnknown(conditionType string, why plan.Problem) {
	r.conditions.Set(conditionType, metav1.ConditionUnknown, condition.Because(v1alpha1.ReasonNotObserved, why.Message))
}

// setRegistered sets Registered and the node's fields, and returns what they have against being ready.
func (r *replica) setRegistered() plan.Problem {
	record := &r.record
	if r.snapshot.Reading == nil {
		// The router does not depend on the controller reaching Headscale.
		r.setUnknown(v1alpha1.ConditionRegistered, r.snapshot.Problem)
		if record.NodeID != "" && record.NodeID == r.reported().ID {
			return plan.Problem{}
		}
		return r.snapshot.Problem
	}
	node := r.node()
	seen := cmp.Or(node, &headscale.Node{})
	record.IPv4 = ""
	record.Primary = len(seen.SubnetRoutes) > 0
	if len(seen.Addresses) > 0 && seen.Addresses[0].Is4() {
		record.IPv4 = seen.Addresses[0].String()
	}
	if r == r.first() {
		r.status.RoutesAdvertised = texts.Of(seen.AvailableRoutes)
		unapproved := lacking(seen.AvailableRoutes, seen.ApprovedRoutes)
		r.status.RoutesApproved = texts.Of(lacking(seen.AvailableRoutes, unapproved))
	}
	problem := cmp.Or(r.keyProblem, registration(*record, r.status.Tags, node, r.reported(), time.Now()))
	r.conditions.SetFromProblem(v1alpha1.ConditionRegistered, problem, v1alpha1.ConditionRegistered,
		"Headscale has the node "+record.NodeID)
	return problem
}

// setRuntimeConditions sets the conditions that compare a created replica with its
// plan, and returns the first thing that keeps it from being ready.
func (r *replica) setRuntimeConditions(unregistered plan.Problem) plan.Problem {
	if r.snapshot.Reading != nil {
		r.status.DNSAddresses = texts.Of(r.entry.Router.DNSAddresses)
	}
	agent, notServing := r.serving()
	routes := r.setRoutesInSync(agent, notServing)
	dns := r.setDNSReady(agent, notServing)
	var service plan.Problem
	if r == r.first() {
		service = r.setServiceReady()
	}
	r.setSplitDNSObserved(agent, notServing)
	r.setWorkloadCurrent()
	r.refreshEarly(r.snapshot.Reading != nil && (r.record.NodeID == "" || routes.Exists()))

	var policy, unready plan.Problem
	if r.entry.Tailnet.Spec.Policy.Mode == v1alpha1.PolicyModeApply {
		policy = r.entry.Router.PolicyProblem
	}
	if unregistered.Reason == v1alpha1.ReasonJoining {
		// The Pod explains more, and on a first start this is all routine.
		_, silent := r.agent()
		unregistered = cmp.Or(silent, condition.Because(v1alpha1.ReasonProvisioning, unregistered.Message))
	}
	if agent != nil && !agent.Ready {
		unready = condition.Becausef(v1alpha1.ReasonProvisioning, "the agent is not ready: %s", agent.NotReady)
	}
	return cmp.Or(unregistered, notServing, policy, dns, routes, service, unready)
}

// serving returns the agent's status if it runs its Pod's envelope as that is
// planned now, and else why it does not.
func (r *replica) serving() (*envelope.Status, plan.Problem) {
	agent, silent := r.agent()
	if silent.Exists() {
		return nil, silent
	}
	if r.config() == nil {
		return nil, r.damage
	}
	data, err := r.configData()
	if err != nil {
		return nil, condition.Because(v1alpha1.ReasonWorkloadBlocked, err.Error())
	}
	switch planned := digest(data[envelopeKeyOf(r.pod.Annotations)]); {
	case agent.Envelope.RejectedDigest == planned:
		return nil, condition.EnvelopeRejected(r.pod, agent.Envelope.Error)
	case agent.Envelope.Digest != planned:
		return nil, condition.Becausef(v1alpha1.ReasonProvisioning,
			"the Pod %s has not loaded the planned envelope", r.pod.Name)
	case agent.Node.State != envelope.NodeRunning || agent.Gateway == nil:
		return nil, condition.Becausef(v1alpha1.ReasonProvisioning,
			"the agent's node is in the state %s: %s", agent.Node.State, agent.Node.Message)
	}
	return agent, plan.Problem{}
}

func (r *replica) setRoutesInSync(agent *envelope.Status, notServing plan.Problem) plan.Problem {
	if r.snapshot.Reading == nil || r.entry.Router.Provisional {
		r.setUnknown(v1alpha1.ConditionRoutesInSync, cmp.Or(r.snapshot.Problem, r.entry.Headscale))
		return plan.Problem{}
	}
	problem := notServing
	message := "every planned route is advertised and approved"
	if agent != nil {
		var advertised, approved []netip.Prefix
		if node := r.node(); node != nil {
			advertised = node.AvailableRoutes
			approved = node.ApprovedRoutes
		}
		problem = routeProblem(r.entry.Router.Routes, advertised, approved)
		if agent.Gateway.EchoError != "" {
			message += "; ping is not routed: " + agent.Gateway.EchoError
		}
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionRoutesInSync, problem, v1alpha1.ReasonInSync, message)
	return problem
}

func routeProblem(planned, advertised, approved []netip.Prefix) plan.Problem {
	list := func(routes []netip.Prefix) string { return strings.Join(texts.Of(routes), ", ") }
	if missing := lacking(planned, advertised); len(missing) > 0 {
		return condition.Becausef(v1alpha1.ReasonNotAdvertised,
			"Headscale does not show the node advertising %s", list(missing))
	}
	if surplus := lacking(advertised, planned); len(surplus) > 0 {
		return condition.Becausef(v1alpha1.ReasonProvisioning,
			"Headscale still shows the node advertising %s", list(surplus))
	}
	if missing := lacking(planned, approved); len(missing) > 0 {
		return condition.Becausef(v1alpha1.ReasonNotApproved,
			"Headscale has not approved %s; without the policy mode Apply, approve them there or add autoApprovers",
			list(missing))
	}
	return plan.Problem{}
}

func (r *replica) setDNSReady(agent *envelope.Status, notServing plan.Problem) plan.Problem {
	problem := condition.Becausef(v1alpha1.ReasonFreshBlocked,
		"the ConfigMap %s is gone; %s", r.first().names.DNSData, recreateHint)
	stored := r.dnsData()
	if stored != nil {
		_, problem = dnsSerial(stored)
	}
	problem = cmp.Or(problem, notServing)
	if !problem.Exists() {
		problem = dnsProblem(agent.Gateway, stored.Data, r.entry.Router.Workload.DNSData.Data)
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionDNSReady, problem, v1alpha1.ReasonServing,
		"the agent answers "+r.identity.Zone+" from the present names")
	return problem
}

// dnsProblem compares what an agent serves with the stored and the planned data.
func dnsProblem(agent *envelope.GatewayStatus, stored, planned map[string]string) plan.Problem {
	if !maps.Equal(stored, planned) {
		return condition.Because(v1alpha1.ReasonProvisioning, "the present names are not stored yet")
	}
	for _, file := range []struct {
		key    string
		status *envelope.FileStatus
	}{{plan.KeyHosts, agent.Hosts}, {plan.KeyLocalHosts, agent.LocalHosts}} {
		switch wanted := digest(stored[file.key]); {
		case file.status != nil && file.status.RejectedDigest == wanted:
			return condition.Becausef(v1alpha1.ReasonEnvelopeRejected, "the agent refuses the names: %s",
				file.status.Error)
		case file.status == nil || file.status.Digest != wanted:
			return condition.Because(v1alpha1.ReasonProvisioning, "the agent has not loaded the present names yet")
		}
	}
	if !agent.DNSServing {
		return condition.Because(v1alpha1.ReasonProvisioning, "the agent's DNS server is not serving yet")
	}
	return plan.Problem{}
}

func (r *replica) setServiceReady() plan.Problem {
	var problem plan.Problem
	message := "the Services have their addresses"
	if service := ours[*corev1.Service](r, kindService, r.names.DNSService); service != nil {
		message = "Pods can query " + service.Spec.ClusterIP + ", the Service " + service.Name
	} else {
		problem = r.damage
	}
	r.status.ServiceIP = ""
	if service := ours[*corev1.Service](r, kindService, r.names.LoadBalancer); service != nil {
		var unassigned plan.Problem
		r.status.ServiceIP, unassigned = loadBalancerAddress(service, r.identity.LoadBalancerIP)
		problem = cmp.Or(problem, unassigned)
		message += nodePortsNotice(service)
	} else if r.names.LoadBalancer != "" {
		problem = r.damage
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionServiceReady, problem, v1alpha1.ReasonServing, message)
	return problem
}

func loadBalancerAddress(service *corev1.Service, wanted string) (string, plan.Problem) {
	given := service.Status.LoadBalancer.Ingress
	switch {
	case len(given) == 0:
		return "", condition.Becausef(v1alpha1.ReasonLoadBalancerPending,
			"no load balancer has given the Service %s its address; see its events, and spec.service.poolLabels",
			service.Name)
	case slices.ContainsFunc(given, func(in corev1.LoadBalancerIngress) bool { return in.IP == wanted }):
		return wanted, plan.Problem{}
	}
	return given[0].IP, condition.Becausef(v1alpha1.ReasonAddressMismatch,
		"the load balancer gave the Service %s the address %s, and not %s",
		service.Name, cmp.Or(given[0].IP, given[0].Hostname), wanted)
}

func (r *replica) setSplitDNSObserved(agent *envelope.Status, notServing plan.Problem) {
	if agent == nil {
		r.setUnknown(v1alpha1.ConditionSplitDNSObserved, notServing)
		return
	}
	addresses := slices.Concat(r.workload.Envelope.Gateway.DNS.Addresses, agent.Node.Addresses)
	problem := splitDNSProblem(agent.Gateway, r.identity.Zone, addresses)
	if left := r.entry.Router.PolicyProblem; problem.Exists() && left.Exists() {
		problem.Message += "; " + left.Message
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionSplitDNSObserved, problem, v1alpha1.ReasonObserved,
		"the tailnet sends "+r.identity.Zone+" to this gateway, and some peer may query it")
}

// splitDNSProblem says what keeps peers from asking the router, which is at these addresses.
func splitDNSProblem(agent *envelope.GatewayStatus, zone string, addresses []netip.Addr) plan.Problem {
	const ungranted = "nothing grants port 53 of this gateway; " +
		"set spec.dns.allowFrom under the policy mode Apply, or add the grant to the policy"
	switch sent := len(lacking(addresses, agent.SplitDNS)) < len(addresses); {
	case sent && agent.DNSGranted:
		return plan.Problem{}
	case sent:
		return condition.Because(v1alpha1.ReasonNoGrant, ungranted)
	}
	problem := condition.Becausef(v1alpha1.ReasonNotConfigured,
		"the tailnet does not send %s to this gateway; in Headscale, set dns.nameservers.split to {%s: %v}",
		zone, zone, addresses[:min(len(addresses), 1)])
	if !agent.DNSGranted {
		problem.Message += ". Also, " + ungranted
	}
	return problem
}

// setWorkloadCurrent blocks nothing: a Pod of an earlier template serves as well as it did.
func (r *replica) setWorkloadCurrent() {
	if r.pod == nil {
		r.setUnknown(v1alpha1.ConditionWorkloadCurrent, r.podProblem())
		return
	}
	var stale plan.Problem
	planned := r.workload.StatefulSet.Spec.Template.Annotations
	if r.pod.Annotations[plan.AnnotationAgentTemplate] != planned[plan.AnnotationAgentTemplate] {
		when := "when a short outage suits you"
		if len(r.replicas) > 1 {
			when = "while another replica is ready"
		}
		stale = condition.Becausef(v1alpha1.ReasonPodTemplateStale,
			"the Pod has an earlier image or settings; %s, run: kubectl -n %s delete pod %s",
			when, r.pod.Namespace, r.pod.Name)
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionWorkloadCurrent, stale, v1alpha1.ReasonPodTemplateCurrent,
		"the Pod has the present template")
}
