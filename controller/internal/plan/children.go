package plan

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// The labels of everything that the controller makes. Unlike an owner
// reference they survive a restore from backup.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ManagedBy      = "tailmoor"
	LabelOwnerKind = v1alpha1.Group + "/owner-kind"
	LabelOwnerName = v1alpha1.Group + "/owner-name"
	// LabelReplica has the number of a further replica. The first has none.
	LabelReplica = v1alpha1.Group + "/replica"
)

// Labels returns the labels of the object's children. As a selector, an
// object's own labels match the children of all its replicas.
func (r Ref) Labels() map[string]string {
	labels := map[string]string{LabelManagedBy: ManagedBy, LabelOwnerKind: r.Kind, LabelOwnerName: r.Name}
	if r.Replica != 0 {
		labels[LabelReplica] = strconv.Itoa(r.Replica)
	}
	return labels
}

// OwnerOf returns the object that a child was made for, and false for an
// object that is not ours.
func OwnerOf(child metav1.Object) (Ref, bool) {
	labels := child.GetLabels()
	owner := Ref{Kind: labels[LabelOwnerKind], Name: labels[LabelOwnerName]}
	if owner.Kind == v1alpha1.KindTailnetIngress || owner.Kind == v1alpha1.KindTailnetEgress {
		owner.Namespace = child.GetNamespace()
	}
	return owner, labels[LabelManagedBy] == ManagedBy && owner.Kind != "" && owner.Name != ""
}

// ReplicaOf is [OwnerOf], down to the replica.
func ReplicaOf(child metav1.Object) (Ref, bool) {
	owner, ours := OwnerOf(child)
	number, _ := strconv.Atoi(child.GetLabels()[LabelReplica])
	return owner.Nth(max(number, 1)), ours
}

// WorkloadName is the name of an ingress's or egress's Deployment, and of its
// other children but the Secrets.
func (r Ref) WorkloadName() string {
	return strings.ToLower(strings.TrimPrefix(r.Kind, "Tailnet")) + "-" + r.suffixed()
}

// ChildMeta returns the metadata of a child. With the owner's UID, the child
// is collected when the owner goes.
func (r Ref) ChildMeta(uid types.UID, namespace, name string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: r.Labels()}
	if uid != "" {
		meta.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: r.Kind, Name: r.Name, UID: uid, Controller: new(true),
		}}
	}
	return meta
}

func (p *Part) childMeta(name string) metav1.ObjectMeta {
	return p.Ref.ChildMeta(p.UID, p.Ref.Namespace, name)
}

func coreKind(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func configMap(meta metav1.ObjectMeta, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{TypeMeta: coreKind("ConfigMap"), ObjectMeta: meta, Data: data}
}

// emptySecret is filled by others than the plan.
func emptySecret(meta metav1.ObjectMeta) *corev1.Secret {
	return &corev1.Secret{TypeMeta: coreKind("Secret"), ObjectMeta: meta, Type: corev1.SecretTypeOpaque}
}

func serviceAccount(meta metav1.ObjectMeta) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{TypeMeta: coreKind("ServiceAccount"), ObjectMeta: meta}
}

// stateAccess lets the ServiceAccount of the same name use one Secret.
func stateAccess(meta metav1.ObjectMeta, secret string) (*rbacv1.Role, *rbacv1.RoleBinding) {
	rule := rbacv1.PolicyRule{
		APIGroups:     []string{""},
		Resources:     []string{"secrets"},
		ResourceNames: []string{secret},
		Verbs:         []string{"get", "update", "patch"},
	}
	return grantRule(meta, rule, meta.Namespace, meta.Name)
}

// grantRule gives one right to ServiceAccounts of a namespace.
func grantRule(
	meta metav1.ObjectMeta, rule rbacv1.PolicyRule, namespace string, accounts ...string,
) (*rbacv1.Role, *rbacv1.RoleBinding) {
	version := rbacv1.SchemeGroupVersion.String()
	role := &rbacv1.Role{
		TypeMeta:   metav1.TypeMeta{APIVersion: version, Kind: "Role"},
		ObjectMeta: meta,
		Rules:      []rbacv1.PolicyRule{rule},
	}
	binding := &rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: version, Kind: "RoleBinding"},
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
	}
	for _, account := range sorted(accounts) {
		subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}
		binding.Subjects = append(binding.Subjects, subject)
	}
	return role, binding
}

// networkPolicy admits WireGuard from anywhere, the controller and the scraper to
// the status port, and what the extra rules say. It does not restrict the way out,
// which leads to peers and relays at any address.
func (p *planner) networkPolicy(
	meta metav1.ObjectMeta, extra []networkingv1.NetworkPolicyIngressRule,
) *networkingv1.NetworkPolicy {
	pods := func(namespace string, labels map[string]string) networkingv1.NetworkPolicyPeer {
		return networkingv1.NetworkPolicyPeer{
			NamespaceSelector: &metav1.LabelSelector{
				MatchLabels: map[string]string{corev1.LabelMetadataName: namespace},
			},
			PodSelector: &metav1.LabelSelector{MatchLabels: labels},
		}
	}
	readers := []networkingv1.NetworkPolicyPeer{pods(p.settings.Namespace, ControllerLabels())}
	if p.settings.ScraperNamespace != "" {
		readers = append(readers, pods(p.settings.ScraperNamespace, p.settings.ScraperLabels))
	}
	return &networkingv1.NetworkPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy"},
		ObjectMeta: meta,
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: maps.Clone(meta.Labels)},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: append([]networkingv1.NetworkPolicyIngressRule{
				{Ports: p.wireGuardPorts(extra)},
				{
					Ports: []networkingv1.NetworkPolicyPort{networkPort(v1alpha1.ProtocolTCP, envelope.StatusPort)},
					From:  readers,
				},
			}, extra...),
		},
	}
}

// fromJSON returns the zero value for text that is not such JSON.
func fromJSON[T any](text string) T {
	var value, zero T
	if json.Unmarshal([]byte(text), &value) != nil {
		return zero
	}
	return value
}

// jsonText is for values that cannot fail to encode.
func jsonText[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// ControllerLabels returns those that the chart puts on the controller's Deployment and Pods.
func ControllerLabels() map[string]string {
	return map[string]string{
		"app.kubernetes.io/name":      "tailmoor",
		"app.kubernetes.io/component": "controller",
	}
}
