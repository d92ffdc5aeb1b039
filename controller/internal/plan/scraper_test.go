package plan_test

import (
	"fmt"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAScraperIsAdmittedToTheStatusPortAloneAndRestartsNothing(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"))
	before := w.plan().Ingresses[0].Workload()
	w.Settings.ScraperNamespace = "monitoring"
	w.Settings.ScraperLabels = map[string]string{"app": "prometheus"}
	after := w.plan().Ingresses[0].Workload()
	var admitted []string
	for _, rule := range child[*networkingv1.NetworkPolicy](t, after).Spec.Ingress {
		for _, peer := range rule.From {
			if peer.NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"] == "monitoring" {
				admitted = append(admitted,
					fmt.Sprint(peer.PodSelector.MatchLabels, len(rule.Ports), rule.Ports[0].Port.IntVal))
			}
		}
	}
	equal(t, "Pods, ports, and the port", admitted, list(fmt.Sprint("map[app:prometheus] 1 ", envelope.StatusPort)))
	equal(t, "the Pod", after.Deployment.Spec.Template.Annotations, before.Deployment.Spec.Template.Annotations)
}
