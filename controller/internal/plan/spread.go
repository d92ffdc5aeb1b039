package plan

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// spreading keeps a Pod away from the object's others: on another machine, and
// then in another zone. It is a preference, or a drain could not finish in a
// cluster with as many machines as replicas.
func spreading(owner Ref) *corev1.Affinity {
	apart := func(weight int32, topology string) corev1.WeightedPodAffinityTerm {
		return corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: corev1.PodAffinityTerm{
			LabelSelector: &metav1.LabelSelector{MatchLabels: owner.Object().Labels()}, TopologyKey: topology,
		}}
	}
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
			apart(100, corev1.LabelHostname), apart(50, corev1.LabelTopologyZone),
		},
	}}
}

// replicaBudget lets a drain take one ready replica at a time, and any that is
// not ready. With maxUnavailable, a Deployment that has no Pod would not count.
func replicaBudget(meta metav1.ObjectMeta, replicas int) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "PodDisruptionBudget"},
		ObjectMeta: meta,
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:     &metav1.LabelSelector{MatchLabels: meta.Labels},
			MinAvailable: new(intstr.FromInt(replicas - 1)), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}
