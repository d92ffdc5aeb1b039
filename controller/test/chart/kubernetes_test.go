package chart_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/chart"
)

// addedByKubernetesAPI also wants all else to stay as it is, the controller's rights above all.
func addedByKubernetesAPI(t *testing.T, values ...string) (added []*unstructured.Unstructured) {
	t.Helper()
	others := slices.DeleteFunc(render(t, values...), func(object *unstructured.Unstructured) bool {
		if object.GetName() == plan.KubernetesAPIConfigMap {
			added = append(added, object)
		}
		return object.GetName() == plan.KubernetesAPIConfigMap
	})
	if diff := cmp.Diff(render(t), others); diff != "" {
		t.Error(diff)
	}
	return added
}

func TestOnlyTheAgentOfTheKubernetesAPIImpersonatesAndOnlyTheListedGroups(t *testing.T) {
	t.Parallel()
	const on = "kubernetesAPI.enabled=true,kubernetesAPI.tailnet=corp"
	const groups = "kubernetesAPI.groups={group:ops,tag:ci}"
	if added := addedByKubernetesAPI(t, groups); len(added) > 0 {
		t.Errorf("it is not off by default: %v", added)
	}
	impersonate := func(resource string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{resource}, ResourceNames: names,
			Verbs: []string{"impersonate"},
		}
	}
	want := []rbacv1.PolicyRule{impersonate("users")}
	if diff := cmp.Diff(want, rules(t, addedByKubernetesAPI(t, on, "kubernetesAPI.allowFrom={ann@}"))); diff != "" {
		t.Errorf("without groups: %s", diff)
	}
	added := addedByKubernetesAPI(t, on, groups)
	want = append(want, impersonate("groups", "tailnet:group:ops", "tailnet:tag:ci"))
	if diff := cmp.Diff(want, rules(t, added)); diff != "" {
		t.Error(diff)
	}
	if got := all[corev1.ConfigMap](t, added, "ConfigMap")[0].Data["groups"]; got != "group:ops\ntag:ci" {
		t.Errorf("the controller is told of %q", got)
	}
	var accounts []rbacv1.Subject
	ingress := plan.Ref{Kind: v1alpha1.KindTailnetIngress, Name: plan.KubernetesAPIIngress}
	for i := range v1alpha1.MaxReplicas {
		name := ingress.Nth(i + 1).WorkloadName()
		accounts = append(accounts, rbacv1.Subject{Kind: "ServiceAccount", Namespace: namespace, Name: name})
	}
	binding := all[rbacv1.ClusterRoleBinding](t, added, "ClusterRoleBinding")[0]
	if diff := cmp.Diff(accounts, binding.Subjects); diff != "" {
		t.Error(diff)
	}
}

func TestTheChartRefusesAKubernetesAPIThatCannotWork(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"tailnet=corp,groups={system:masters}":            "groups",
		"groups={group:ops}":                              "needs kubernetesAPI.tailnet",
		"tailnet=corp":                                    "nobody could connect",
		"tailnet=corp,groups={group:ops},spec.exposes=no": "exposes",
	} {
		set := strings.ReplaceAll("kubernetesAPI.enabled=true,"+values, ",", ",kubernetesAPI.")
		if _, err := chart.Render(namespace, "--set", set); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: %v, want %q", values, err, want)
		}
	}
}
