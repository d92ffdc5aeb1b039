package router_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func TestOnOpenShiftThePodLeavesItsIDsToTheCluster(t *testing.T) {
	w := fixture.NewWorld(t, fixture.WorldOptions{})
	constraints := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "securitycontextconstraints.security.openshift.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "security.openshift.io", Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{
				Kind: "SecurityContextConstraints", Plural: "securitycontextconstraints",
			},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"},
				},
			}},
		},
	}
	w.StopController(t)
	w.Must(w.Server.InstallCRDs(constraints))
	w.StartController()

	s := scenarioIn(w, "gw")
	s.start()
	s.becomeReady()
	ids := child[corev1.Pod](s, "-0").Spec.SecurityContext
	equal(t, "the ids", []*int64{ids.RunAsUser, ids.RunAsGroup, ids.FSGroup}, []*int64{nil, nil, nil})

	w.StopController(t)
	w.Must(w.Client.Delete(t.Context(), constraints))
	w.Until("the constraints are gone", func() bool {
		_, err := discovery.NewDiscoveryClientForConfigOrDie(w.Server.Config()).
			ServerResourcesForGroupVersion("security.openshift.io/v1")
		return apierrors.IsNotFound(err)
	})
	w.StartController()
}
