package chart_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestOnlyTheScraperIsAdmittedToTheControllersMetrics(t *testing.T) {
	t.Parallel()
	const (
		scraper = "metrics.scraper.namespace=monitoring"
		metrics = "health; metrics from kubernetes.io/metadata.name=monitoring "
	)
	for want, values := range map[string][]string{
		"health": nil,
		metrics + "[app.kubernetes.io/name=prometheus]": {scraper},
		metrics + "[a=1,b=true]":                        {scraper, `metrics.scraper.labels=a=1\,b=true`},
		metrics + "[]":                                  {scraper, "metrics.scraper.labels="},
	} {
		objects := render(t, values...)
		pod := all[appsv1.Deployment](t, objects, "Deployment")[0].Spec.Template
		policy := all[networkingv1.NetworkPolicy](t, objects, "NetworkPolicy")[0].Spec
		if !labels.SelectorFromSet(policy.PodSelector.MatchLabels).Matches(labels.Set(pod.Labels)) {
			t.Errorf("the policy selects %v", policy.PodSelector)
		}
		portNames := map[int32]string{}
		for _, port := range pod.Spec.Containers[0].Ports {
			portNames[port.ContainerPort] = port.Name
		}
		var rules []string
		for _, rule := range policy.Ingress {
			text := portNames[rule.Ports[0].Port.IntVal]
			for _, peer := range rule.From {
				text += fmt.Sprintf(" from %s [%s]",
					labels.Set(peer.NamespaceSelector.MatchLabels), labels.Set(peer.PodSelector.MatchLabels))
			}
			rules = append(rules, text)
		}
		if got := strings.Join(rules, "; "); got != want {
			t.Errorf("%v: got %q, want %q", values, got, want)
		}
	}
}
