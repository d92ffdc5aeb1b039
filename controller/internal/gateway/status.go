package gateway

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/poller"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// writeStatus judges what was observed. blocker, if any, comes before all that.
func (p *pass) writeStatus(ctx context.Context, blocker plan.Problem) error {
	var unregistered plan.Problem
	if p.identity != nil {
		unregistered = p.judgeNode()
	}
	if p.workload != nil {
		blocker = cmp.Or(blocker, p.judgeRuntime(unregistered))
	}
	p.conditions.Judge(v1alpha1.ConditionReady, blocker, v1alpha1.ReasonFreshRuntimeReady, "the agent routes and answers as planned")
	if p.within(resyncReady); blocker.Exists() && blocker.Reason != v1alpha1.ReasonSuspended {
		p.within(resyncUnready)
	}
	// Just after the controller's start, less is known than the status says.
	firstPoll := !p.podProblem().Exists() && p.report == (poller.Report{})
	if was := p.stored.Status; (p.entry.Pending() || firstPoll) && was.ObservedGeneration == p.gw.Generation && was.NodeID == p.status.NodeID {
		return nil
	}
	return p.flush(ctx)
}

func (p *pass) flush(ctx context.Context) error {
	was, after := p.stored.Status, p.stored.DeepCopy()
	after.Status = *p.status
	after.Status.ObservedGeneration, after.Status.Conditions = p.gw.Generation, p.conditions.Replacing(was.Conditions, p.gw.Generation)
	if err := p.Cluster.WriteStatus(ctx, p.stored, after); err != nil {
		return err
	}
	p.Cluster.Announce(ctx, after, was.Conditions, after.Status.Conditions, v1alpha1.ConditionReady)
	if p.gw.Spec.DNS.Image != "" && was.ObservedGeneration != p.gw.Generation && p.gw.DeletionTimestamp == nil {
		p.Cluster.Event(ctx, after, corev1.EventTypeNormal, because(v1alpha1.ReasonDNSImageIgnored, "spec.dns.image is not used: the agent is the DNS server, and there is no second container"))
	}
	return nil
}

func (p *pass) unknown(conditionType string, why plan.Problem) {
	p.conditions.Set(conditionType, metav1.ConditionUnknown, because(v1alpha1.ReasonNotObserved, "%s", why.Message))
}

// judgeNode sets Registered and the node's fields, and returns what they have against being ready.
func (p *pass) judgeNode() plan.Problem {
	s := p.status
	if p.view.Reading == nil {
		// The router does not depend on the controller's way to Headscale.
		if p.unknown(v1alpha1.ConditionRegistered, p.view.Problem); s.NodeID != "" && s.NodeID == p.says().ID {
			return plan.Problem{}
		}
		return p.view.Problem
	}
	node := p.node()
	s.IPv4, s.RoutesAdvertised, s.RoutesApproved = "", nil, nil
	if node != nil {
		if len(node.Addresses) > 0 && node.Addresses[0].Is4() {
			s.IPv4 = node.Addresses[0].String()
		}
		s.RoutesAdvertised = kube.Texts(node.AvailableRoutes)
		s.RoutesApproved = kube.Texts(lacking(node.AvailableRoutes, lacking(node.AvailableRoutes, node.ApprovedRoutes)))
	}
	problem := cmp.Or(p.keyProblem, registration(s, node, p.says(), time.Now()))
	p.conditions.Judge(v1alpha1.ConditionRegistered, problem, v1alpha1.ConditionRegistered, "Headscale has the node "+s.NodeID)
	return problem
}

// judgeRuntime sets the conditions that hold a created gateway against its
// plan, and returns the first thing that keeps it from being ready.
func (p *pass) judgeRuntime(unregistered plan.Problem) plan.Problem {
	if p.view.Reading != nil {
		p.status.DNSAddresses = kube.Texts(p.entry.Gateway.DNSAddresses)
	}
	agent, notServing := p.serving()
	routes, dns, service := p.judgeRoutes(agent, notServing), p.judgeDNS(agent, notServing), p.judgeServices()
	p.judgeSplitDNS(agent, notServing)
	p.judgeTemplate()
	p.hurry(p.view.Reading != nil && (p.status.NodeID == "" || routes.Exists()))

	var policy, unready plan.Problem
	if p.entry.Tailnet.Spec.Policy.Mode == v1alpha1.PolicyModeApply {
		policy = p.entry.Gateway.PolicyProblem
	}
	if unregistered.Reason == v1alpha1.ReasonJoining {
		// The Pod explains more, and on a first start this is all routine.
		_, silent := p.agent()
		unregistered = cmp.Or(silent, because(v1alpha1.ReasonProvisioning, "%s", unregistered.Message))
	}
	if agent != nil && !agent.Ready {
		unready = because(v1alpha1.ReasonProvisioning, "the agent is not ready: %s", agent.NotReady)
	}
	return cmp.Or(unregistered, notServing, policy, dns, routes, service, unready)
}

// serving returns the agent's status if it runs its Pod's envelope as that is
// planned now, and else why it does not.
func (p *pass) serving() (*envelope.Status, plan.Problem) {
	agent, silent := p.agent()
	if silent.Exists() {
		return nil, silent
	}
	if p.config() == nil {
		return nil, p.damage
	}
	data, err := p.configData()
	if err != nil {
		return nil, because(v1alpha1.ReasonWorkloadBlocked, "%v", err)
	}
	switch planned := digest(data[envelopeKeyOf(p.pod.Annotations)]); {
	case agent.Envelope.RejectedDigest == planned:
		return nil, kube.EnvelopeRejected(p.pod, agent.Envelope.Error)
	case agent.Envelope.Digest != planned:
		return nil, because(v1alpha1.ReasonProvisioning, "the Pod %s has not loaded the planned envelope", p.pod.Name)
	case agent.Node.State != envelope.NodeRunning || agent.Gateway == nil:
		return nil, because(v1alpha1.ReasonProvisioning, "the agent's node is in the state %s: %s", agent.Node.State, agent.Node.Message)
	}
	return agent, plan.Problem{}
}

func (p *pass) judgeRoutes(agent *envelope.Status, notServing plan.Problem) plan.Problem {
	if p.view.Reading == nil || p.entry.Gateway.Provisional {
		p.unknown(v1alpha1.ConditionRoutesInSync, cmp.Or(p.view.Problem, p.entry.Headscale))
		return plan.Problem{}
	}
	problem, message := notServing, "every planned route is advertised and approved"
	if agent != nil {
		var advertised, approved []netip.Prefix
		if node := p.node(); node != nil {
			advertised, approved = node.AvailableRoutes, node.ApprovedRoutes
		}
		if problem = routeProblem(p.entry.Gateway.Routes, advertised, approved); agent.Gateway.EchoError != "" {
			message += "; ping is not routed: " + agent.Gateway.EchoError
		}
	}
	p.conditions.Judge(v1alpha1.ConditionRoutesInSync, problem, v1alpha1.ReasonInSync, message)
	return problem
}

func routeProblem(planned, advertised, approved []netip.Prefix) plan.Problem {
	list := func(routes []netip.Prefix) string { return strings.Join(kube.Texts(routes), ", ") }
	if missing := lacking(planned, advertised); len(missing) > 0 {
		return because(v1alpha1.ReasonNotAdvertised, "Headscale does not show the node advertising %s", list(missing))
	}
	if surplus := lacking(advertised, planned); len(surplus) > 0 {
		return because(v1alpha1.ReasonProvisioning, "Headscale still shows the node advertising %s", list(surplus))
	}
	if missing := lacking(planned, approved); len(missing) > 0 {
		return because(v1alpha1.ReasonNotApproved, "Headscale has not approved %s; without the policy mode Apply, approve them there or add autoApprovers", list(missing))
	}
	return plan.Problem{}
}

func (p *pass) judgeDNS(agent *envelope.Status, notServing plan.Problem) plan.Problem {
	problem, stored := p.damage, p.dnsData()
	if stored != nil {
		_, problem = dnsSerial(stored)
	}
	if problem = cmp.Or(problem, notServing); !problem.Exists() {
		problem = dnsProblem(agent.Gateway, stored.Data, p.workload.DNSData.Data)
	}
	p.conditions.Judge(v1alpha1.ConditionDNSReady, problem, v1alpha1.ReasonServing, "the agent answers "+p.identity.Zone+" from the present names")
	return problem
}

// dnsProblem holds what an agent serves against the stored and the planned data.
func dnsProblem(agent *envelope.GatewayStatus, stored, planned map[string]string) plan.Problem {
	if !maps.Equal(stored, planned) {
		return because(v1alpha1.ReasonProvisioning, "the present names are not stored yet")
	}
	for _, file := range []struct {
		key    string
		status *envelope.FileStatus
	}{{plan.KeyHosts, agent.Hosts}, {plan.KeyLocalHosts, agent.LocalHosts}} {
		switch wanted := digest(stored[file.key]); {
		case file.status != nil && file.status.RejectedDigest == wanted:
			return because(v1alpha1.ReasonEnvelopeRejected, "the agent refuses the names: %s", file.status.Error)
		case file.status == nil || file.status.Digest != wanted:
			return because(v1alpha1.ReasonProvisioning, "the agent has not loaded the present names yet")
		}
	}
	if !agent.DNSServing {
		return because(v1alpha1.ReasonProvisioning, "the agent's DNS server is not serving yet")
	}
	return plan.Problem{}
}

func (p *pass) judgeServices() plan.Problem {
	var problem plan.Problem
	message := "the Services have their addresses"
	if service := ours[*corev1.Service](p, kindService, p.names.DNSService); service != nil {
		message = "Pods can query " + service.Spec.ClusterIP + ", the Service " + service.Name
	} else {
		problem = p.damage
	}
	p.status.ServiceIP = ""
	if service := ours[*corev1.Service](p, kindService, p.names.LoadBalancer); service != nil {
		var unassigned plan.Problem
		p.status.ServiceIP, unassigned = loadBalancerAddress(service, p.identity.LoadBalancerIP)
		problem = cmp.Or(problem, unassigned)
	} else if p.names.LoadBalancer != "" {
		problem = p.damage
	}
	p.conditions.Judge(v1alpha1.ConditionServiceReady, problem, v1alpha1.ReasonServing, message)
	return problem
}

func loadBalancerAddress(service *corev1.Service, wanted string) (string, plan.Problem) {
	given := service.Status.LoadBalancer.Ingress
	switch {
	case len(given) == 0:
		return "", because(v1alpha1.ReasonLoadBalancerPending, "no load balancer has given the Service %s its address; see its events, and spec.service.poolLabels", service.Name)
	case slices.ContainsFunc(given, func(in corev1.LoadBalancerIngress) bool { return in.IP == wanted }):
		return wanted, plan.Problem{}
	}
	return given[0].IP, because(v1alpha1.ReasonAddressMismatch, "the load balancer gave the Service %s the address %s, and not %s", service.Name, cmp.Or(given[0].IP, given[0].Hostname), wanted)
}

func (p *pass) judgeSplitDNS(agent *envelope.Status, notServing plan.Problem) {
	if agent == nil {
		p.unknown(v1alpha1.ConditionSplitDNSObserved, notServing)
		return
	}
	problem := splitDNSProblem(agent.Gateway, p.identity.Zone, slices.Concat(p.workload.Envelope.Gateway.DNS.Addresses, agent.Node.Addresses))
	if left := p.entry.Gateway.PolicyProblem; problem.Exists() && left.Exists() {
		problem.Message += "; " + left.Message
	}
	p.conditions.Judge(v1alpha1.ConditionSplitDNSObserved, problem, v1alpha1.ReasonObserved, "the tailnet sends "+p.identity.Zone+" to this gateway, and some peer may query it")
}

// splitDNSProblem says what keeps peers from asking the gateway, which is at these addresses.
func splitDNSProblem(agent *envelope.GatewayStatus, zone string, addresses []netip.Addr) plan.Problem {
	const ungranted = "nothing grants port 53 of this gateway; set spec.dns.allowFrom under the policy mode Apply, or add the grant to the policy"
	switch sent := len(lacking(addresses, agent.SplitDNS)) < len(addresses); {
	case sent && agent.DNSGranted:
		return plan.Problem{}
	case sent:
		return because(v1alpha1.ReasonNoGrant, ungranted)
	}
	problem := because(v1alpha1.ReasonNotConfigured, "the tailnet does not send %s to this gateway; in Headscale, set dns.nameservers.split to {%s: %v}",
		zone, zone, addresses[:min(len(addresses), 1)])
	if !agent.DNSGranted {
		problem.Message += ". Also, " + ungranted
	}
	return problem
}

// judgeTemplate blocks nothing: a Pod of an earlier template serves as well as it did.
func (p *pass) judgeTemplate() {
	if p.pod == nil {
		p.unknown(v1alpha1.ConditionWorkloadCurrent, p.podProblem())
		return
	}
	var stale plan.Problem
	if p.pod.Annotations[plan.AnnotationAgentTemplate] != p.workload.StatefulSet.Spec.Template.Annotations[plan.AnnotationAgentTemplate] {
		stale = because(v1alpha1.ReasonPodTemplateStale, "the Pod has an earlier image or settings; when a short outage suits you, run: kubectl -n %s delete pod %s", p.pod.Namespace, p.pod.Name)
	}
	p.conditions.Judge(v1alpha1.ConditionWorkloadCurrent, stale, v1alpha1.ReasonPodTemplateCurrent, "the Pod has the present template")
}
