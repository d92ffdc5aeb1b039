package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

func TestAnEgressGetsRightsOnlyToCheckItsConsumers(t *testing.T) {
	for consumers, want := range map[string][]string{"[shop, bank, shop]": list("bank", "shop"), `["*"]`: nil} {
		r := load(t, tailnet(), egress("out", "consumerNamespaces: "+consumers)).plan()
		w := r.Egresses[0].Workload()
		equal(t, "the envelope's list", w.Envelope.Egress.ConsumerNamespaces, want)
		rules := child[*networkingv1.NetworkPolicy](t, w).Spec.Ingress
		equal(t, "the targets' ports are open to all", len(rules[len(rules)-1].From) == 0, want == nil)
		equal(t, "how many ports that is", len(rules[len(rules)-1].Ports), 1)
		var bound []string
		for _, object := range r.Objects() {
			if _, ok := object.(*rbacv1.RoleBinding); ok {
				bound = append(bound, object.GetNamespace())
			}
		}
		equal(t, "the namespaces with rights", bound, want)
	}
}

// A restart may have to wait, for another replica or for the end of a problem.
func TestAnEgressThatAdmitsEveryoneCanBeNarrowedWithoutARestart(t *testing.T) {
	pod := func(w *world) corev1.PodTemplateSpec { return w.plan().Egresses[0].Workload().Deployment.Spec.Template }
	open := load(t, tailnet(), egress("out", `consumerNamespaces: ["*"]`))
	equal(t, "the Pod", pod(open), pod(load(t, tailnet(), egress("out"))))
	equal(t, "a token", *pod(open).Spec.AutomountServiceAccountToken, true)
	equal(t, "a token before the upgrade", *pod(open.unguarded()).Spec.AutomountServiceAccountToken, false)
}
