package chart_test

import (
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/tailmoor/tailmoor/controller/test/chart"
)

const namespace = "tailnet-system"

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// withDefaults runs helm once for the many tests that set no value.
var withDefaults = sync.OnceValues(func() ([]*unstructured.Unstructured, error) { return chart.Render(namespace) })

func render(t *testing.T, values ...string) []*unstructured.Unstructured {
	t.Helper()
	if len(values) > 0 {
		return must(chart.Render(namespace, "--set", strings.Join(values, ",")))(t)
	}
	var copies []*unstructured.Unstructured
	for _, object := range must(withDefaults())(t) {
		copies = append(copies, object.DeepCopy())
	}
	return copies
}

// all returns the objects of a kind, and fails on a field that the kind does not have.
func all[T any](t *testing.T, objects []*unstructured.Unstructured, kind string) []T {
	t.Helper()
	var found []T
	for _, object := range objects {
		if object.GetKind() != kind {
			continue
		}
		var typed T
		err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &typed, true)
		if err != nil {
			t.Fatalf("%s %s: %v", kind, object.GetName(), err)
		}
		found = append(found, typed)
	}
	return found
}

func names(objects []*unstructured.Unstructured, kind string) []string {
	var found []string
	for _, object := range objects {
		if object.GetKind() == kind {
			found = append(found, object.GetName())
		}
	}
	slices.Sort(found)
	return found
}

func TestHelmLintPasses(t *testing.T) {
	t.Parallel()
	lint := exec.Command("helm", "lint", "--strict", "--kube-version", "1.31.0", must(chart.Dir())(t))
	output, err := lint.CombinedOutput()
	if err != nil {
		t.Fatalf("helm lint: %v\n%s", err, output)
	}
}

func TestThePodIsRestrictedAndLabelledForTheAgents(t *testing.T) {
	t.Parallel()
	pod := all[appsv1.Deployment](t, render(t), "Deployment")[0].Spec.Template
	evaluator := must(policy.NewEvaluator(policy.DefaultChecks(), nil))(t)
	level := psa.LevelVersion{Level: psa.LevelRestricted, Version: psa.LatestVersion()}
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	if !result.Allowed {
		t.Errorf("not restricted: %s", result.ForbiddenDetail())
	}
	if ids := pod.Spec.SecurityContext; ids.RunAsUser != nil || ids.RunAsGroup != nil || ids.FSGroup != nil {
		t.Errorf("OpenShift refuses a Pod that names its ids: %v", ids)
	}
	if !*pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem {
		t.Error("the root can be written")
	}
	for key, want := range map[string]string{"name": "tailmoor", "component": "controller", "managed-by": ""} {
		if got := pod.Labels["app.kubernetes.io/"+key]; got != want {
			t.Errorf("the label %s is %q, want %q", key, got, want)
		}
	}
}

func TestAgentResourcesGoWithEveryImage(t *testing.T) {
	t.Parallel()
	const requests = `"requests":{"cpu":"10m","memory":"64Mi"}`
	for value, want := range map[string]string{
		"agent.resources.limits.memory=1Gi":    `{"limits":{"memory":"1Gi"},` + requests + `}`,
		"agent.resources=null":                 "{}",
		"agent.image=registry.example/agent:1": `{"limits":{"memory":"256Mi"},` + requests + `}`,
	} {
		got := ""
		deployment := all[appsv1.Deployment](t, render(t, value), "Deployment")[0]
		for _, arg := range deployment.Spec.Template.Spec.Containers[0].Args {
			if text, ok := strings.CutPrefix(arg, "--agent-resources="); ok {
				got = text
			}
		}
		if got != want {
			t.Errorf("with %s: got %q, want %q", value, got, want)
		}
	}
}

func TestValuesReachThePod(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("a", 64)
	pod := all[appsv1.Deployment](t, render(t,
		"image.repository=registry.example:5000/net/tailmoor", "image.digest="+digest,
		"agent.image=registry.example/agent:1",
		"imagePullSecrets[0].name=pull", "log.level=debug", "log.format=text", "clusterDomain=k8s.example",
		"pollInterval=1m30s",
		"extraEnv[0].name=TZ", "extraEnv[0].value=UTC", "podLabels.team=net", "podAnnotations.note=text",
		"priorityClassName=high", "nodeSelector.pool=infra", "tolerations[0].key=infra",
		"topologySpreadConstraints[0].topologyKey=zone",
	), "Deployment")[0].Spec.Template
	container := pod.Spec.Containers[0]
	for _, arg := range []string{
		"--agent-image-pull-secret=pull", "--log-level=debug", "--log-format=text", "--cluster-domain=k8s.example",
		"--poll-interval=1m30s",
	} {
		if !slices.Contains(container.Args, arg) {
			t.Errorf("%s is not in %q", arg, container.Args)
		}
	}
	got := []string{
		container.Image, container.Env[1].Value, container.Env[2].Value, pod.Spec.ImagePullSecrets[0].Name,
		pod.Labels["team"],
		pod.Annotations["note"], pod.Spec.PriorityClassName, pod.Spec.NodeSelector["pool"], pod.Spec.Tolerations[0].Key,
		pod.Spec.TopologySpreadConstraints[0].TopologyKey,
	}
	want := []string{
		"registry.example:5000/net/tailmoor@" + digest, "registry.example/agent:1", "UTC", "pull", "net", "text",
		"high", "infra", "infra", "zone",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlySeveralReplicasGetADisruptionBudget(t *testing.T) {
	t.Parallel()
	if len(names(render(t), "PodDisruptionBudget")) != 1 {
		t.Error("the default has none")
	}
	if len(names(render(t, "replicaCount=1"), "PodDisruptionBudget")) != 0 {
		t.Error("a single replica has one, which would block a drain")
	}
}

func TestCRDsOutliveTheRelease(t *testing.T) {
	t.Parallel()
	kept := 0
	for _, object := range render(t) {
		if object.GetKind() == "CustomResourceDefinition" &&
			object.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
			kept++
		}
	}
	if kept != 6 {
		t.Errorf("%d CRDs are kept, want 6", kept)
	}
	if got := names(render(t, "crds.install=false"), "CustomResourceDefinition"); got != nil {
		t.Errorf("crds.install=false installs %q", got)
	}
}

func TestTheOriginalKindsComeWithoutTheGatewaysRights(t *testing.T) {
	t.Parallel()
	objects := render(t, "crds.originalKindsOnly=true")
	want := []string{"tailnetegresses.tsunaro.io", "tailnetingresses.tsunaro.io", "tailnets.tsunaro.io"}
	if diff := cmp.Diff(want, names(objects, "CustomResourceDefinition")); diff != "" {
		t.Error(diff)
	}
	for _, rule := range rules(t, objects) {
		// Ingresses and egresses have budgets too, but only a router's is updated in place.
		if slices.Contains(rule.Resources, "poddisruptionbudgets") && slices.Contains(rule.Verbs, "update") {
			t.Errorf("a role has %v", rule)
		}
		for _, resource := range []string{"statefulsets", "tailnetgateways", "tailnetsites", "tailnetgrants"} {
			if slices.Contains(rule.Resources, resource) {
				t.Errorf("a role has %v", rule)
			}
		}
	}
	_, err := chart.Render(namespace, "--set", "crds.originalKindsOnly=true",
		"--api-versions", "tsunaro.io/v1alpha1/TailnetGateway")
	if err == nil || !strings.Contains(err.Error(), "crds.originalKindsOnly") {
		t.Errorf("beside the gateway's CRD: %v", err)
	}
}

func rules(t *testing.T, objects []*unstructured.Unstructured) []rbacv1.PolicyRule {
	t.Helper()
	var found []rbacv1.PolicyRule
	for _, role := range all[rbacv1.ClusterRole](t, objects, "ClusterRole") {
		found = append(found, role.Rules...)
	}
	for _, role := range all[rbacv1.Role](t, objects, "Role") {
		found = append(found, role.Rules...)
	}
	return found
}

func TestNoRoleHasAWildcardOrCanEscalate(t *testing.T) {
	t.Parallel()
	for _, rule := range rules(t, render(t)) {
		for _, word := range slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs) {
			forbidden := []string{"escalate", "bind", "impersonate", "clusterroles", "clusterrolebindings"}
			if strings.Contains(word, "*") || slices.Contains(forbidden, word) {
				t.Errorf("a role has %v", rule)
			}
		}
	}
}

func TestTenantsGetIngressesButNotTheirStatus(t *testing.T) {
	t.Parallel()
	writes := map[string]bool{}
	for _, role := range all[rbacv1.ClusterRole](t, render(t), "ClusterRole") {
		for label := range role.Labels {
			builtin, aggregated := strings.CutPrefix(label, "rbac.authorization.k8s.io/aggregate-to-")
			if !aggregated {
				continue
			}
			for _, rule := range role.Rules {
				if !slices.Equal(rule.Resources, []string{"tailnetingresses"}) {
					t.Errorf("%s gets %v", builtin, rule)
				}
				writes[builtin] = writes[builtin] || slices.Contains(rule.Verbs, "patch")
			}
		}
	}
	if diff := cmp.Diff(map[string]bool{"admin": true, "edit": true, "view": false}, writes); diff != "" {
		t.Error(diff)
	}
	got := names(render(t, "rbac.aggregateToDefaultRoles=false"), "ClusterRole")
	if !slices.Equal(got, []string{chart.Controller}) {
		t.Errorf("switched off, the ClusterRoles are %q", got)
	}
}

func TestTheIngressClassIsOptIn(t *testing.T) {
	t.Parallel()
	if got := names(render(t), "IngressClass"); got != nil {
		t.Errorf("the default installs %q", got)
	}
	objects := render(t, "ingressClass.tailnet=corp", "ingressClass.default=true",
		`ingressClass.annotations.tsunaro\.io/allow-from=group:staff`)
	class := all[networkingv1.IngressClass](t, objects, "IngressClass")[0]
	got := []string{
		class.Spec.Controller, class.Spec.Parameters.Name,
		class.Annotations[networkingv1.AnnotationIsDefaultIngressClass], class.Annotations["tsunaro.io/allow-from"],
	}
	if diff := cmp.Diff([]string{"tsunaro.io/ingress", "corp", "true", "group:staff"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestOfAStandardKindOnlyTheStatusIsWrittenAndOnlyIfItIsOn(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		"standard.ingresses=false": {"services list watch", "services/status patch"},
		"standard.loadBalancers=false": {
			"services list watch", "ingresses list watch", "ingressclasses list watch", "ingresses/status patch",
		},
		"standard.ingresses=false,standard.loadBalancers=false":       {"services list watch"},
		"standard.ingresses=false,rbac.aggregateToDefaultRoles=false": {"services list watch"},
	} {
		var got []string
		for _, role := range all[rbacv1.ClusterRole](t, render(t, values), "ClusterRole") {
			for _, rule := range role.Rules {
				for _, resource := range rule.Resources {
					if strings.HasPrefix(resource, "ingress") || strings.HasPrefix(resource, "services") {
						got = append(got, resource+" "+strings.Join(rule.Verbs, " "))
					}
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", values, diff)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for value, name := range map[string]string{
		"replicas=3":                    "replicas",
		"replicaCount=-1":               "replicaCount",
		"image.repository=tailmoor:dev": "repository",
		"image.digest=abc":              "digest",
		"imagePullSecrets={pull}":       "imagePullSecrets",
		"log.level=loud":                "level",
		"pollInterval=0s":               "pollInterval",
		"clusterDomain=Cluster Local":   "clusterDomain",
		`podLabels.app\.kubernetes\.io/managed-by=tailmoor`: "managed-by",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := chart.Render(namespace, "--set", value)
			if err == nil || !strings.Contains(err.Error(), "schema") || !strings.Contains(err.Error(), name) {
				t.Errorf("--set %s: %v", value, err)
			}
		})
	}
}
