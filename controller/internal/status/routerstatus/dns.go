package routerstatus

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerupdate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

func (r *replica) setDNSReady(agent *envelope.Status, notServing plan.Problem) plan.Problem {
	problem := condition.Becausef(v1alpha1.ReasonFreshBlocked,
		"the ConfigMap %s is gone; %s", r.Router.First().Names.DNSData, receipt.RecreateHint)
	stored := r.Router.DNSData()
	if stored != nil {
		_, problem = routerupdate.DNSSerial(stored)
	}
	problem = cmp.Or(problem, notServing)
	if !problem.Exists() {
		problem = dnsProblem(agent.Gateway, stored.Data, r.Router.Entry.Router.Workload.DNSData.Data)
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionDNSReady, problem, v1alpha1.ReasonServing,
		"the agent answers "+r.Router.Identity.Zone+" from the present names")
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
		switch wanted := routerupdate.Digest(stored[file.key]); {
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
	if service := r.DNSService(); service != nil {
		message = "Pods can query " + service.Spec.ClusterIP + ", the Service " + service.Name
	} else {
		problem = r.Damage
	}
	r.status.ServiceIP = ""
	if service := r.LoadBalancer(); service != nil {
		var unassigned plan.Problem
		r.status.ServiceIP, unassigned = loadBalancerAddress(service, r.Router.Identity.LoadBalancerIP)
		problem = cmp.Or(problem, unassigned)
		message += routerupdate.NodePortsNotice(service)
	} else if r.Names.LoadBalancer != "" {
		problem = r.Damage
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
	r.status.SplitDNS = map[string][]string{}
	for zone, resolvers := range agent.Gateway.SplitZones {
		r.status.SplitDNS[zone] = texts.Of(resolvers)
	}
	addresses := slices.Concat(r.Planned().Envelope.Gateway.DNS.Addresses, agent.Node.Addresses)
	problem := splitDNSProblem(agent.Gateway, r.Router.Identity.Zone, addresses)
	if left := r.Router.Entry.Router.PolicyProblem; problem.Exists() && left.Exists() {
		problem.Message += "; " + left.Message
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionSplitDNSObserved, problem, v1alpha1.ReasonObserved,
		"the tailnet sends "+r.Router.Identity.Zone+" to this router, and some peer may query it")
}

// splitDNSProblem says what keeps peers from asking the router, which is at these addresses.
func splitDNSProblem(agent *envelope.GatewayStatus, zone string, addresses []netip.Addr) plan.Problem {
	const ungranted = "nothing grants port 53 of this router; " +
		"set spec.dns.allowFrom under the policy mode Apply, or add the grant to the policy"
	switch sent := len(routernode.Lacking(addresses, agent.SplitDNS)) < len(addresses); {
	case sent && agent.DNSGranted:
		return plan.Problem{}
	case sent:
		return condition.Because(v1alpha1.ReasonNoGrant, ungranted)
	}
	problem := condition.Becausef(v1alpha1.ReasonNotConfigured,
		"the tailnet does not send %s to this router; in Headscale, set dns.nameservers.split to {%s: %v}",
		zone, zone, addresses[:min(len(addresses), 1)])
	if !agent.DNSGranted {
		problem.Message += ". Also, " + ungranted
	}
	return problem
}
