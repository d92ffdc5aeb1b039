package tailnet_test

import (
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// addNamespace returns the name of a new one.
func (w world) addNamespace(suffix string) string {
	w.T.Helper()
	name := w.Name + "-" + suffix
	w.Must(w.Client.Create(w.T.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return name
}

// may asks the API server what a replica's service account can do.
func (w world) may(replica plan.Ref, verb, resource, namespace string) bool {
	w.T.Helper()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + replica.Namespace + ":" + replica.WorkloadName(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace},
	}}
	w.Must(w.Client.Create(w.T.Context(), review))
	return review.Status.Allowed
}

func (w world) awaitWatching(replica plan.Ref, namespace string, want bool) {
	w.T.Helper()
	w.Until("the rights of "+replica.String()+" in "+namespace+" are as wanted", func() bool {
		return w.may(replica, "list", "pods", namespace) == want && w.may(replica, "watch", "pods", namespace) == want
	})
}

func consumerRole(egress plan.Ref) string { return "tailmoor-" + egress.WorkloadName() }

func TestAnEgressMayWatchThePodsOfItsConsumersWhileTheyAreListed(t *testing.T) {
	w := start(t, options{})
	w.device("db", "tag:fabric")
	shop := w.addNamespace("shop")
	bank := w.addNamespace("bank")
	out := w.Declare(w.Egress("out"),
		`{replicas: 2, consumerNamespaces: [$W-shop, $W-bank, $W-later], targets: [`+targetDB+`]}`)
	w.Ready(out)
	for _, replica := range []plan.Ref{out, out.Nth(2)} {
		w.awaitWatching(replica, shop, true)
		w.awaitWatching(replica, bank, true)
		equal(w, "other rights", []bool{false, false, false, false}, []bool{
			w.may(replica, "list", "pods", w.Name), w.may(replica, "list", "pods", ""),
			w.may(replica, "patch", "pods", shop), w.may(replica, "list", "secrets", shop),
		})
	}
	later := w.addNamespace("later")
	w.awaitWatching(out, later, true)

	w.Patch(out, `{replicas: 1, consumerNamespaces: [$W-shop, $W-later]}`)
	w.awaitWatching(out, bank, false)
	w.awaitWatching(out.Nth(2), shop, false)
	w.awaitWatching(out, shop, true)

	w.Patch(out, `{consumerNamespaces: ["*"]}`)
	w.awaitWatching(out, shop, false)
	w.Ready(out)
	equal(w, "the list of an agent that admits everyone", 0, len(w.Node.Envelope(out).Egress.ConsumerNamespaces))

	w.Patch(out, `{consumerNamespaces: [$W-shop]}`)
	w.awaitWatching(out, shop, true)
	w.Delete(out)
	w.Gone(out)
	for _, namespace := range []string{shop, bank, later} {
		w.Until("nothing is left in "+namespace, func() bool {
			name := consumerRole(out)
			return !w.Get(namespace, name, &rbacv1.Role{}) && !w.Get(namespace, name, &rbacv1.RoleBinding{})
		})
	}
}

func TestOneConsumerNamespaceHoldsUpNoOther(t *testing.T) {
	w := start(t, options{})
	w.device("db", "tag:fabric")
	out := w.Egress("out")
	// Nothing finishes the deletion of a namespace here.
	closing := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.addNamespace("closing")}}
	w.Must(w.Client.Delete(t.Context(), closing))
	foreign := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: w.addNamespace("own"), Name: consumerRole(out)}}
	w.Must(w.Client.Create(t.Context(), foreign))
	shop := w.addNamespace("shop")

	w.Declare(out, `{consumerNamespaces: [$W-absent, $W-closing, $W-own, $W-shop], targets: [`+targetDB+`]}`)
	w.Ready(out)
	w.awaitWatching(out, shop, true)
	w.Until("an event tells of the foreign Role", func() bool {
		return slices.Contains(w.Events(out), v1alpha1.ReasonWorkloadBlocked)
	})
	equal(w, "it is bound", false, w.Get(foreign.Namespace, foreign.Name, &rbacv1.RoleBinding{}))

	var binding rbacv1.RoleBinding
	w.Get(shop, consumerRole(out), &binding)
	w.Must(w.Client.Delete(t.Context(), &binding))
	w.Until("a deleted binding is back", func() bool { return w.Get(shop, consumerRole(out), &binding) })

	binding.Finalizers = []string{"example.com/keep"}
	w.Must(w.Client.Update(t.Context(), &binding))
	w.Delete(out)
	w.Gone(out)
	w.awaitWatching(out, shop, false)
	var live rbacv1.Role
	w.Get(foreign.Namespace, foreign.Name, &live)
	equal(w, "the foreign Role's version", foreign.ResourceVersion, live.ResourceVersion)
}
