package chart_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/monitoring"
)

// The kinds of the Prometheus Operator, as far as the chart uses them.
type (
	podMonitor struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			NamespaceSelector map[string]bool      `json:"namespaceSelector"`
			Selector          metav1.LabelSelector `json:"selector"`
			SampleLimit       int                  `json:"sampleLimit"`
			Endpoints         []struct {
				Port              string       `json:"port"`
				Interval          string       `json:"interval"`
				HonorLabels       bool         `json:"honorLabels"`
				Relabelings       []relabeling `json:"relabelings"`
				MetricRelabelings []relabeling `json:"metricRelabelings"`
			} `json:"podMetricsEndpoints"`
		} `json:"spec"`
	}
	relabeling struct {
		Action       string   `json:"action"`
		SourceLabels []string `json:"sourceLabels"`
		Regex        string   `json:"regex"`
		TargetLabel  string   `json:"targetLabel"`
		Replacement  string   `json:"replacement"`
	}
	prometheusRule struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              ruleFile `json:"spec"`
	}
	ruleFile struct {
		Groups []struct {
			Name  string `json:"name"`
			Rules []rule `json:"rules"`
		} `json:"groups"`
	}
	rule struct {
		Alert       string            `json:"alert"`
		Expr        string            `json:"expr"`
		For         string            `json:"for"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	}
)

func TestThePodMonitorsFindTheControllerAndTheAgents(t *testing.T) {
	t.Parallel()
	objects := render(t, "crds.install=false", "metrics.podMonitor.enabled=true",
		"metrics.scraper.namespace=monitoring", "metrics.labels.release=stack")
	controller := all[appsv1.Deployment](t, objects, "Deployment")[0].Spec.Template
	agent := plan.Ref{Kind: "TailnetIngress", Name: "shop"}.Labels()
	metaLabel := func(label string) string {
		return "__meta_kubernetes_pod_label_" + strings.NewReplacer(".", "_", "/", "_", "-", "_").Replace(label)
	}
	type finding struct {
		Controller, Agent, Everywhere bool
		Port, Release                 string
		Labels                        map[string]string
	}
	var got []finding
	for _, monitor := range all[podMonitor](t, objects, "PodMonitor") {
		selects := must(metav1.LabelSelectorAsSelector(&monitor.Spec.Selector))(t).Matches
		endpoint := monitor.Spec.Endpoints[0]
		f := finding{
			selects(labels.Set(controller.Labels)), selects(labels.Set(agent)), monitor.Spec.NamespaceSelector["any"],
			endpoint.Port, monitor.Labels["release"], map[string]string{},
		}
		for _, r := range endpoint.Relabelings {
			f.Labels[r.TargetLabel] = r.Replacement + strings.Join(r.SourceLabels, ";")
		}
		got = append(got, f)
	}
	want := []finding{
		{
			true,
			false,
			false,
			controller.Spec.Containers[0].Ports[0].Name,
			"stack",
			map[string]string{"job": string(monitoring.Controller)},
		},
		{false, true, true, plan.StatusPortName, "stack", map[string]string{
			"job":  string(monitoring.Agents),
			"kind": metaLabel(plan.LabelOwnerKind),
			"name": metaLabel(plan.LabelOwnerName),
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the PodMonitors (-want +got):\n%s", diff)
	}
	args := controller.Spec.Containers[0].Args
	if !slices.Contains(args, "--scraper-namespace=monitoring") ||
		!slices.Contains(args, "--scraper-labels=app.kubernetes.io/name=prometheus") {
		t.Errorf("the controller is not told whom to admit: %q", args)
	}
}

func TestTheChartCarriesTheAlertsAndTheDashboardUnchanged(t *testing.T) {
	t.Parallel()
	objects := render(t, "crds.install=false", "metrics.rules.enabled=true", "metrics.rules.without={TailmoorNoLeader}",
		"metrics.dashboard.enabled=true")
	file := func(name string) []byte { return must(os.ReadFile(must(chart.Dir())(t) + "/monitoring/" + name))(t) }
	var want ruleFile
	if err := yaml.UnmarshalStrict(file("alerts.yaml"), &want); err != nil {
		t.Fatal(err)
	}
	want.Groups[0].Rules = slices.DeleteFunc(want.Groups[0].Rules, func(r rule) bool {
		return r.Alert == "TailmoorNoLeader"
	})
	if diff := cmp.Diff(want, all[prometheusRule](t, objects, "PrometheusRule")[0].Spec); diff != "" {
		t.Errorf("the rules (-want +got):\n%s", diff)
	}
	dashboard := all[corev1.ConfigMap](t, objects, "ConfigMap")[0]
	text := dashboard.Data["tailmoor.json"]
	if text != string(file("dashboard.json")) || !json.Valid([]byte(text)) ||
		dashboard.Labels["grafana_dashboard"] != "1" {
		t.Errorf("the dashboard has the labels %v and the text:\n%s", dashboard.Labels, text)
	}
}

func TestMonitoringThatWouldSilentlyFailIsRefused(t *testing.T) {
	t.Parallel()
	for values, text := range map[string]string{
		"metrics.podMonitor.enabled=true":                         "needs metrics.scraper.namespace",
		"metrics.rules.enabled=true,metrics.rules.without={Typo}": "there is no alert Typo",
	} {
		if _, err := chart.Render(namespace, "--set", values); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("--set %s: %v", values, err)
		}
	}
}
