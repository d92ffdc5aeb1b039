package tailnet_test

import (
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/chart"
)

// setKubernetesAPI applies the ConfigMap that the chart renders for these further values.
func (w world) setKubernetesAPI(values string) {
	w.T.Helper()
	namespace := w.own("").Namespace
	objects, err := chart.Render(namespace, "--show-only", "templates/kubernetes-api.yaml",
		"--set", w.expand("kubernetesAPI.enabled=true,kubernetesAPI.tailnet=$W,"+values))
	w.Must(err)
	for _, object := range objects {
		if object.GetKind() == "ConfigMap" {
			manifest, err := object.MarshalJSON()
			w.Must(err)
			w.Apply(string(manifest))
		}
	}
}

func TestTheChartsValuesAloneMakeTheIngressOfTheKubernetesAPI(t *testing.T) {
	w := start(t, options{})
	ref := plan.Ref{Kind: v1alpha1.KindTailnetIngress, Namespace: w.own("").Namespace, Name: plan.KubernetesAPIIngress}
	await := func(what string, holds func(*v1alpha1.TailnetIngress) bool) *v1alpha1.TailnetIngress {
		var in *v1alpha1.TailnetIngress
		w.Until("the ingress "+what, func() bool {
			in = &v1alpha1.TailnetIngress{}
			return w.Get(ref.Namespace, ref.Name, in) && holds(in)
		})
		return in
	}
	admits := func(sources ...string) func(*v1alpha1.TailnetIngress) bool {
		return func(in *v1alpha1.TailnetIngress) bool {
			return plan.ServesKubernetesAPI(in) && !in.Suspended() && slices.Equal(in.Spec.AllowFrom, sources)
		}
	}
	w.setKubernetesAPI("kubernetesAPI.groups={group:admins}")
	first := await("admits the listed groups", admits("group:admins"))
	w.Patch(ref, `{allowFrom: ["group:staff"]}`)
	await("is put back", admits("group:admins"))

	const staff = "kubernetesAPI.allowFrom={group:staff},"
	for _, mistake := range []string{"spec.tls.secretNmae=a", "spec.replicas=99"} {
		w.setKubernetesAPI(staff + "kubernetesAPI." + mistake)
		await("refuses everyone for "+mistake, (*v1alpha1.TailnetIngress).Suspended)
		w.setKubernetesAPI(staff + "kubernetesAPI.spec.replicas=2")
		edited := await("follows the values", admits("group:staff"))
		equal(w, "replicas", 2, edited.Spec.Replicas)
		equal(w, "UID", first.UID, edited.UID)
	}
	w.deleteConfigMap(plan.KubernetesAPIConfigMap)
	w.Gone(ref)

	// One that somebody has written is neither changed nor deleted.
	w.Declare(ref, `{allowFrom: ["group:admins"], exposes: [{name: api, mode: http, port: 443, kubernetesAPI: true}]}`)
	w.setKubernetesAPI(staff + "kubernetesAPI.spec.replicas=2")
	w.Until("the conflict is logged", func() bool { return w.logged(ref.Name+" was not made for") > 0 })
	w.deleteConfigMap(plan.KubernetesAPIConfigMap)
	w.Polls(2)
	kept := await("is as it was written", admits("group:admins"))
	equal(w, "its deletion", nil, kept.DeletionTimestamp)
	w.Delete(ref)
	w.Gone(ref)
}
