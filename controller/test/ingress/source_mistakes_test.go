package ingress_test

import (
	"fmt"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// published returns the generated TailnetIngress of a new Ingress, once it is ready.
func (w world) published() plan.Ref {
	w.T.Helper()
	w.Apply(ingressClass)
	w.appService()
	w.applyIngress("$W", allowStaff, ownHost)
	w.Ready(w.Ingress("web"))
	w.lists(w.status(w.Ingress("web")).TailnetIPs...)
	return w.Ingress("web")
}

// suspension waits until the generated TailnetIngress is suspended or serves, and checks that it still has
// its node and names.
func (w world) suspension(generated plan.Ref, want bool, before v1alpha1.TailnetIngressStatus) {
	w.T.Helper()
	w.Until(fmt.Sprintf("the generated ingress's suspension is %t", want), func() bool {
		now := read(w, generated.Name, &v1alpha1.TailnetIngress{})
		return now.Suspended() == want && now.Status.ObservedGeneration == now.Generation
	})
	if want {
		w.Condition(generated, "Ready=False/Suspended")
	} else {
		w.Ready(generated)
	}
	now := w.status(generated)
	equal(w, "the addresses", now.TailnetIPs, before.TailnetIPs)
	equal(w, "the claims", fmt.Sprint(now.Tag, now.Hostname, now.Hosts),
		fmt.Sprint(before.Tag, before.Hostname, before.Hosts))
	equal(w, "the node", w.node(generated).ID, before.NodeID)
}

func TestAMistakeSuspendsAnIngressAndKeepsItsNode(t *testing.T) {
	w := parallel(t, "")
	generated := w.published()
	before := w.status(generated)
	for _, mistake := range []func(){
		func() { w.applyIngress("$W", allowStaff+`, tsunaro.io/allow_from.web: "group:admins"`, ownHost) },
		func() { w.applyIngress("$W", allowStaff+`, nginx.org/policies: jwt`, ownHost) },
		func() { w.remove(&networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: w.Name}}) },
	} {
		mistake()
		w.suspension(generated, true, before)
		w.lists(before.TailnetIPs...)
		w.Apply(ingressClass)
		w.applyIngress("$W", allowStaff, ownHost)
		w.suspension(generated, false, before)
	}
	w.told("Ingress", "InvalidAnnotation", "the TailnetIngress web refuses everyone, and keeps its node")
	w.started(generated, 1)
}

func TestAGeneratedIngressOutlastsARestoreAndItsKindBeingOffButNotItsSource(t *testing.T) {
	w := alone(t, "")
	generated := w.published()
	before := w.status(generated)
	source := &networkingv1.Ingress{ObjectMeta: w.meta("web")}

	w.StopController(t)
	w.StartControllerWithoutTranslation()
	w.suspension(generated, true, before)
	w.RestartController(t)
	w.suspension(generated, false, before)

	// This is how a restore leaves the generated TailnetIngress, until its source and class are back.
	w.StopController(t)
	w.merge(&v1alpha1.TailnetIngress{ObjectMeta: w.meta("web")}, `{"metadata":{"ownerReferences":null}}`)
	w.remove(source)
	w.remove(&networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: w.Name}})
	w.StartController()
	w.suspension(generated, true, before)
	w.applyIngress("$W", allowStaff, ownHost)
	w.told("Ingress", "NotClaimed", "keeps its node")
	w.Apply(ingressClass)
	w.suspension(generated, false, before)

	w.StopController(t)
	w.remove(source)
	w.StartController()
	w.Gone(generated)
	w.inHeadscale(0)
}

func TestAGeneratedIngressThatCannotBeNarrowedIsSuspended(t *testing.T) {
	w := parallel(t, "")
	const both = `tsunaro.io/allow-from: "group:staff, group:admins"`
	generated := w.Ingress("db")
	w.loadBalancer(both)
	w.Ready(generated)
	before := w.status(generated)
	w.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $W}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $W}}
    resourceRules: [{apiGroups: [tsunaro.io], apiVersions: ["*"], operations: [UPDATE], resources: [tailnetingresses]}]
  validations: [{expression: "object.spec == oldObject.spec", message: specs are frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $W}
spec: {policyName: $W, validationActions: [Deny]}`)
	w.Until("the admission policy is in force", func() bool {
		edited := read(w, "db", &v1alpha1.TailnetIngress{})
		edited.Spec.Suspend = true
		err := w.Client.Update(t.Context(), edited, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "specs are frozen")
	})
	w.loadBalancer(allowStaff)
	w.told("Service", "WriteFailed", "specs are frozen")
	w.suspension(generated, true, before)
	w.loadBalancer(both)
	w.suspension(generated, false, before)
}
