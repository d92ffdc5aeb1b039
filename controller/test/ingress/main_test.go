// Package ingress_test runs the controller's ingress reconciler on a real API server.
package ingress_test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestMain(m *testing.M) {
	// The tests often wait. More at once would spend two cores on polling their Headscales.
	_ = flag.Set("test.parallel", "8")
	fixture.Main(m, fixture.Options{})
}

// Parts of a spec.
const (
	staff     = `allowFrom: ["group:staff"], `
	tcp       = `exposes: [{name: db, port: 5432, backend: {service: db, port: 5432}}]`
	ownTLS    = `tls: {secretName: tls}, `
	plaintext = `exposes: [{name: web, port: 443, mode: http, timeouts: {request: 10s}, ` +
		`backend: {service: web, port: 80}}]`
	verified = `exposes: [{name: web, port: 443, mode: http, timeouts: {request: 10s},
  backend: {service: web, port: 80, tls: {serverName: web.internal, caConfigMapRef: {name: backend-ca, key: ca.crt}}}}]`
)

func spec(parts ...string) string { return "{" + strings.Join(parts, "") + "}" }

type world struct{ *fixture.World }

// alone makes a world for a test that must not run beside others. It has the
// Secret and the CA bundle that the parts above name.
func alone(t *testing.T, tailnetSpec string) world {
	t.Helper()
	w := world{fixture.NewWorld(t, fixture.WorldOptions{Spec: tailnetSpec})}
	w.TLSSecret("tls")
	w.SetConfigMap(w.Name, "backend-ca", "ca.crt", string(w.CA.PEM()))
	return w
}

func parallel(t *testing.T, tailnetSpec string) world {
	t.Helper()
	t.Parallel()
	return alone(t, tailnetSpec)
}

func (w world) declare(name string, parts ...string) plan.Ref {
	w.T.Helper()
	return w.Declare(w.Ingress(name), spec(staff, strings.Join(parts, "")))
}

// serve declares an ingress, and waits until it is ready.
func (w world) serve(name string, parts ...string) plan.Ref {
	w.T.Helper()
	ref := w.declare(name, parts...)
	w.Ready(ref)
	return ref
}

func (w world) expand(text string) string { return strings.ReplaceAll(text, "$W", w.Name) }

func equal[T any](w world, what string, got, want T) {
	w.T.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.T.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// read returns an object of the world's namespace, which must exist.
func read[T client.Object](w world, name string, into T) T {
	w.T.Helper()
	if !w.Get(w.Name, name, into) {
		w.T.Fatalf("there is no %T %s", into, name)
	}
	return into
}

func (w world) status(ref plan.Ref) v1alpha1.TailnetIngressStatus {
	w.T.Helper()
	return read(w, ref.Name, &v1alpha1.TailnetIngress{}).Status
}

func (w world) deployment(ref plan.Ref) *appsv1.Deployment {
	w.T.Helper()
	return read(w, ref.WorkloadName(), &appsv1.Deployment{})
}

func (w world) markers(ref plan.Ref) envelope.Markers {
	w.T.Helper()
	return plan.MarkersOf(w.deployment(ref).Spec.Template.Annotations)
}

func (w world) pods(ref plan.Ref) []corev1.Pod {
	w.T.Helper()
	var pods corev1.PodList
	w.Must(w.Client.List(w.T.Context(), &pods, client.InNamespace(w.Name), client.MatchingLabels(ref.Labels())))
	return pods.Items
}

func (w world) pod(ref plan.Ref) *corev1.Pod {
	w.T.Helper()
	pods := w.pods(ref)
	if len(pods) != 1 {
		w.T.Fatalf("%s has %d Pods, want one", ref, len(pods))
	}
	return &pods[0]
}

// started checks how many Pods an ingress has ever had.
func (w world) started(ref plan.Ref, want int) {
	w.T.Helper()
	equal(w, "the Pods that "+ref.Name+" has had", len(w.Node.Starts(ref)), want)
}

// restarted waits until an ingress has had that many Pods, and is ready in the last.
func (w world) restarted(ref plan.Ref, pods int) {
	w.T.Helper()
	w.Until(fmt.Sprintf("%s is ready in its Pod number %d", ref.Name, pods), func() bool {
		starts := w.Node.Starts(ref)
		now := w.pods(ref)
		return len(starts) >= pods && len(now) == 1 && now[0].UID == starts[len(starts)-1].Pod.UID &&
			len(now[0].Status.ContainerStatuses) > 0 && now[0].Status.ContainerStatuses[0].Ready
	})
	w.Ready(ref)
	w.started(ref, pods)
}

func (w world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Name, Name: name}
}

func (w world) merge(object client.Object, patch string) {
	w.T.Helper()
	w.Must(w.Client.Patch(w.T.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (w world) remove(object client.Object) {
	w.T.Helper()
	w.Must(w.Client.Delete(w.T.Context(), object))
}

// childKinds go by kind and suffix, in the order in which they are made.
var childKinds = []childKind{
	{corev1.SchemeGroupVersion.WithKind("Secret"), "-key"},
	{corev1.SchemeGroupVersion.WithKind("ServiceAccount"), ""},
	{networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"), ""},
	{corev1.SchemeGroupVersion.WithKind("Secret"), "-state"},
	{rbacv1.SchemeGroupVersion.WithKind("Role"), ""},
	{rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), ""},
	{corev1.SchemeGroupVersion.WithKind("ConfigMap"), ""},
	{appsv1.SchemeGroupVersion.WithKind("Deployment"), ""},
}

type childKind struct {
	schema.GroupVersionKind
	suffix string
}

func (k childKind) label() string { return strings.ToLower(k.Kind) + k.suffix }

func (k childKind) of(ref plan.Ref) *unstructured.Unstructured {
	child := &unstructured.Unstructured{}
	child.SetGroupVersionKind(k.GroupVersionKind)
	child.SetNamespace(ref.Namespace)
	child.SetName(ref.WorkloadName() + k.suffix)
	return child
}

// children returns those that exist and carry the ingress's labels.
func (w world) children(ref plan.Ref) map[string]*unstructured.Unstructured {
	w.T.Helper()
	found := map[string]*unstructured.Unstructured{}
	for _, kind := range childKinds {
		if child := kind.of(ref); w.Get(w.Name, child.GetName(), child) {
			if owner, _ := plan.ReplicaOf(child); owner == ref {
				found[kind.label()] = child
			}
		}
	}
	return found
}

// record returns the ingress's node record, or nil.
func (w world) record(ref plan.Ref) *corev1.ConfigMap {
	w.T.Helper()
	var records corev1.ConfigMapList
	w.Must(w.Client.List(w.T.Context(), &records, client.InNamespace(fixture.Namespace), client.MatchingLabels{
		plan.LabelRole: "node-record",
	}))
	for _, record := range records.Items {
		if strings.HasPrefix(record.Name, "node-"+w.Name+"-"+ref.WorkloadName()+"-") {
			return &record
		}
	}
	return nil
}

// bare waits until an ingress has no child, Pod or record.
func (w world) bare(ref plan.Ref) {
	w.T.Helper()
	w.Eventually(ref.Name+" has nothing left", func() error {
		children := w.children(ref)
		pods := w.pods(ref)
		record := w.record(ref)
		if len(children)+len(pods) > 0 || record != nil {
			return fmt.Errorf("it has %v, %d Pods, and a record: %t",
				slices.Collect(maps.Keys(children)), len(pods), record != nil)
		}
		return nil
	})
}

// inHeadscale checks the ids of all nodes, and the number of keys that have not expired.
func (w world) inHeadscale(keys int, nodes ...string) {
	w.T.Helper()
	var ids []string
	for _, node := range w.Nodes() {
		ids = append(ids, node.ID)
	}
	equal(w, "the nodes in Headscale", slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values(nodes)))
	equal(w, "the live keys in Headscale", len(w.Keys()), keys)
}

// node returns the one that the ingress's status names.
func (w world) node(ref plan.Ref) headscale.Node {
	w.T.Helper()
	node, err := w.Headscale.Client.Node(w.T.Context(), w.status(ref).NodeID)
	w.Must(err)
	return node
}

// rejoined waits until an ingress is ready with another node than the one given.
func (w world) rejoined(ref plan.Ref, old headscale.Node) headscale.Node {
	w.T.Helper()
	w.Until(ref.Name+" has a new node", func() bool {
		id := w.status(ref).NodeID
		return id != "" && id != old.ID
	})
	w.Ready(ref)
	return w.node(ref)
}

const keysPath = "/api/v1/preauthkey"

func (w world) minted() int { return w.Headscale.CountCalls(http.MethodPost, keysPath) }

func (w world) announced(ref plan.Ref, reason string) {
	w.T.Helper()
	w.Until(ref.Name+" has the event "+reason, func() bool { return slices.Contains(w.Events(ref), reason) })
}

// poke has an ingress reconciled, without a new generation.
func (w world) poke(ref plan.Ref) {
	w.T.Helper()
	object := read(w, ref.Name, &v1alpha1.TailnetIngress{})
	w.merge(object, fmt.Sprintf(`{"metadata":{"annotations":{"poke":%q}}}`, object.ResourceVersion))
}

// look gives the controller the cause and the time to do what it should not.
func (w world) look(refs ...plan.Ref) {
	w.T.Helper()
	for _, ref := range refs {
		w.poke(ref)
	}
	// A failed reading gets no further than the nodes, and is tried three times.
	count := func() int { return w.Headscale.CountCalls(http.MethodGet, "/api/v1/node") }
	target := count() + 3
	w.Until("Headscale has been polled", func() bool { return count() >= target })
}
