package plan

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// KindEgressConsumer is the owner's kind in the labels of what an egress has in
// its consumers' namespaces. With the egress's own kind, they would be taken for
// the children of an egress in that namespace.
const KindEgressConsumer = "TailnetEgressConsumer"

// ConsumerNamespaces returns those whose Pods the agents admit, sorted. It is nil
// if they admit everyone.
func ConsumerNamespaces(spec v1alpha1.TailnetEgressSpec) []string {
	if slices.Contains(spec.ConsumerNamespaces, v1alpha1.AnyConsumer) {
		return nil
	}
	return sorted(spec.ConsumerNamespaces)
}

// ConsumerAccess lets ServiceAccounts of an egress watch the Pods of one namespace.
// Neither object has an owner reference, which cannot lead to another namespace.
func ConsumerAccess(egress Ref, accounts []string, namespace string) (*rbacv1.Role, *rbacv1.RoleBinding) {
	owner := Ref{Kind: KindEgressConsumer, Name: egress.Name}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "tailmoor-" + egress.WorkloadName(), Labels: owner.Labels()}
	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch"}}
	return grantRule(meta, rule, egress.Namespace, accounts...)
}

// consumerAccess returns what the egress comes to in its consumers' namespaces.
func (e *Egress) consumerAccess() []Object {
	if e.Workload() == nil {
		return nil
	}
	var accounts []string
	for _, replica := range e.Replicas {
		accounts = append(accounts, replica.Ref.WorkloadName())
	}
	var all []Object
	for _, namespace := range e.Workload().Envelope.Egress.ConsumerNamespaces {
		role, binding := ConsumerAccess(e.Ref, accounts, namespace)
		all = append(all, role, binding)
	}
	return all
}
