package plan

import (
	"cmp"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// RouterNames are the names of a router's objects.
type RouterNames struct {
	// Workload names the StatefulSet, ServiceAccount, Role, RoleBinding and PodDisruptionBudget.
	Workload               string
	StateSecret, KeySecret string
	// LoadBalancer is empty without spec.service.
	LoadBalancer, DNSService string
	Config, DNSData, Receipt string
	NetworkPolicy            string
}

// NamesOf returns the names that a router's spec asks for, which are those of its first replica.
func NamesOf(rt *v1alpha1.TailnetGateway) RouterNames { return NamesOfReplica(rt, 1) }

// NamesOfReplica returns one replica's names. All share the Services, the DNS data and the NetworkPolicy.
func NamesOfReplica(rt *v1alpha1.TailnetGateway, number int32) RouterNames {
	name := rt.Name
	suffix := replicaSuffix(number)
	own := name + suffix
	names := RouterNames{
		Workload:      own,
		StateSecret:   own + "-state",
		KeySecret:     own + "-join-key",
		Config:        own + "-envelope",
		Receipt:       own + "-fresh",
		DNSService:    cmp.Or(rt.Spec.DNS.ServiceName, name+"-dns"),
		DNSData:       name + "-coredns",
		NetworkPolicy: "gateway-" + name,
	}
	if ref := rt.Spec.StateSecretRef; ref != nil {
		names.StateSecret = ref.Name + suffix
	}
	if rt.Spec.Service != nil {
		names.LoadBalancer = name
	}
	return names
}
