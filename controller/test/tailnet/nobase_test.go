package tailnet_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// It changes the CRD, so no other test can run beside it.
func TestApplyWithoutABaseIsRefusedAndAStoredOneSaysWhatToWrite(t *testing.T) {
	w := world{fixture.NewWorld(t, options{Spec: policyOff})}
	setApply := func(options ...client.PatchOption) error {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"policy": {"mode": "Apply"}}}`))
		object := &v1alpha1.Tailnet{}
		object.Name = w.Name
		return w.Client.Patch(t.Context(), object, patch, options...)
	}
	if err := setApply(client.DryRunAll); err == nil || !strings.Contains(err.Error(), "baseConfigMap") {
		t.Fatalf("want it refused for the lack of a base, got %v", err)
	}

	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	w.Get("", "tailnets."+v1alpha1.Group, crd)
	strict := crd.DeepCopy().Object["spec"]
	const rules = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/policy/x-kubernetes-validations"
	loosen := client.RawPatch(types.JSONPatchType, []byte(`[{"op": "remove", "path": "`+rules+`"}]`))
	w.Must(w.Client.Patch(t.Context(), crd, loosen))
	w.Eventually("it is stored", func() error { return setApply() })
	crd.Object["spec"] = strict
	w.Must(w.Client.Update(t.Context(), crd))

	w.Says(w.Tailnet(), "PolicyApplied=False/BaseMissing", "set spec.policy.baseConfigMap")
	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
}
