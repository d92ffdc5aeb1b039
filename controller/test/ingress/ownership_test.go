package ingress_test

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// foreign returns someone else's object under the name of a child.
func (w world) foreign(kind childKind, ref plan.Ref) *unstructured.Unstructured {
	w.T.Helper()
	object := kind.of(ref)
	var content map[string]any
	w.Must(yaml.Unmarshal([]byte(map[string]string{
		"RoleBinding": `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ` + ref.WorkloadName() + `}`,
		// The selector can't be changed, and another would protect it by accident.
		"Deployment": `spec: {selector: {matchLabels: &ours {app.kubernetes.io/managed-by: tailmoor, ` +
			`tsunaro.io/owner-kind: TailnetIngress, tsunaro.io/owner-name: ` +
			ref.Name +
			`}}, template: {metadata: {labels: *ours}, spec: {containers: [{name: theirs, image: theirs}]}}}`,
	}[kind.Kind]), &content))
	for key, value := range content {
		object.Object[key] = value
	}
	return object
}

func (w world) untouched(object *unstructured.Unstructured) {
	w.T.Helper()
	equal(w, "the foreign "+object.GetKind()+" "+object.GetName(),
		read(w, object.GetName(), object.DeepCopy()).Object, object.Object)
}

// leftAlone checks that each ingress is blocked by its foreign object, and that
// this outlasts the ingress as it was.
func (w world) leftAlone(theirs map[plan.Ref]*unstructured.Unstructured) {
	w.T.Helper()
	for ref, object := range theirs {
		w.Says(ref, "Ready=False/WorkloadBlocked", object.GetKind()+" $W/"+object.GetName(), "left alone")
		w.started(ref, 0)
		kind := object.GetKind()
		if w.children(ref)["rolebinding"] != nil && kind != "ConfigMap" && kind != "Deployment" {
			w.T.Errorf("access was granted in spite of the foreign %s", object.GetName())
		}
		w.Delete(ref)
	}
	for ref, object := range theirs {
		w.Gone(ref)
		w.bare(ref)
		w.untouched(object)
	}
	w.inHeadscale(0)
}

func TestAForeignObjectUnderAChildsNameIsLeftAlone(t *testing.T) {
	w := parallel(t, "")
	theirs := map[plan.Ref]*unstructured.Unstructured{}
	for _, kind := range childKinds {
		ref := w.Ingress(kind.label())
		theirs[ref] = w.foreign(kind, ref)
		w.Must(w.Client.Create(t.Context(), theirs[ref]))
		w.declare(ref.Name, tcp)
	}
	w.leftAlone(theirs)
	equal(w, "the keys minted", w.minted(), 0)
}

func TestAForeignObjectThatAppearsJustBeforeOurWriteIsLeftAlone(t *testing.T) {
	w := parallel(t, "")
	theirs, due := map[plan.Ref]*unstructured.Unstructured{}, map[string]*unstructured.Unstructured{}
	for _, kind := range childKinds {
		ref := w.Ingress(kind.label())
		mapping, err := w.Client.RESTMapper().RESTMapping(kind.GroupKind())
		w.Must(err)
		theirs[ref] = w.foreign(kind, ref)
		due[w.Name+"/"+mapping.Resource.Resource+"/"+theirs[ref].GetName()] = theirs[ref].DeepCopy()
	}
	made := make(chan *unstructured.Unstructured, len(due))
	t.Cleanup(w.Intercept(func(write fixture.Write) fixture.Fate {
		if _, path, _ := strings.Cut(write.Path, "/namespaces/"); due[path] != nil {
			if err := w.Client.Create(context.Background(), due[path]); err != nil {
				t.Error(err)
			}
			made <- due[path]
			delete(due, path)
		}
		return fixture.Pass
	}))
	for ref := range theirs {
		w.declare(ref.Name, tcp)
	}
	w.Until("each child was about to be made", func() bool { return len(made) == cap(made) })
	for range cap(made) {
		object := <-made
		for ref, planned := range theirs {
			if planned.GetName() == object.GetName() {
				theirs[ref] = object
			}
		}
	}
	w.leftAlone(theirs)
}

func TestAccessEndsWhenAChildBecomesSomeoneElses(t *testing.T) {
	w := parallel(t, "")
	taken := map[plan.Ref]string{}
	for _, label := range []string{"secret-state", "serviceaccount", "role"} {
		taken[w.declare(label, tcp)] = label
	}
	for ref, label := range taken {
		w.Ready(ref)
		child := w.children(ref)[label]
		w.merge(child, `{"metadata":{"labels":null,"ownerReferences":null}}`)
		w.Says(ref, "Ready=False/WorkloadBlocked", child.GetKind()+" $W/"+child.GetName())
		if w.children(ref)["rolebinding"] != nil {
			t.Errorf("the RoleBinding outlasts the ingress's own %s", label)
		}
		w.Condition(ref, "Registered=True")
		w.untouched(child)
		w.remove(child)
		w.poke(ref)
		w.Ready(ref)
	}
}

func TestDriftInAChildIsRepaired(t *testing.T) {
	w := parallel(t, "")
	db := w.serve("db", tcp)
	node := w.node(db)
	name := db.WorkloadName()
	files := read(w, name, &corev1.ConfigMap{})
	role := read(w, name, &rbacv1.Role{})
	rules := read(w, name, &networkingv1.NetworkPolicy{})
	w.merge(files.DeepCopy(), `{"data":{"envelope.json":"{}"}}`)
	w.merge(role.DeepCopy(), `{"rules":[{"apiGroups":[""],"resources":["secrets"],"verbs":["get","update","patch"]}]}`)
	w.merge(rules.DeepCopy(), `{"spec":{"ingress":[{}]}}`)
	w.merge(&rbacv1.RoleBinding{ObjectMeta: w.meta(name)}, `{"subjects":[{"kind":"ServiceAccount","name":"default"}]}`)
	w.merge(w.deployment(db), `{"metadata":{"labels":null},"spec":{"replicas":2,"paused":true}}`)
	w.Until("the edits are undone", func() bool {
		d := w.deployment(db)
		owner, _ := plan.OwnerOf(d)
		return owner == db && *d.Spec.Replicas == 1 && !d.Spec.Paused &&
			read(w, name, &corev1.ConfigMap{}).Data[plan.KeyEnvelope] == files.Data[plan.KeyEnvelope] &&
			read(w, name, &rbacv1.RoleBinding{}).Subjects[0].Name == name
	})
	equal(w, "the Role", read(w, name, &rbacv1.Role{}).Rules, role.Rules)
	equal(w, "the NetworkPolicy", read(w, name, &networkingv1.NetworkPolicy{}).Spec, rules.Spec)

	for label, child := range w.children(db) {
		if label != "secret-state" {
			w.remove(child)
		}
	}
	w.Until("the deleted children are back", func() bool { return len(w.children(db)) == len(childKinds) })
	w.look(db)
	w.Ready(db)
	w.inHeadscale(1, node.ID)
}
