package admission

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/test/chart"
)

const (
	allowFrom = `tsunaro.io/allow-from: "group:staff", `
	ourType   = `type: LoadBalancer, loadBalancerClass: tsunaro.io/ingress, `
	closed    = ourType + `allocateLoadBalancerNodePorts: false, `
	onePort   = `ports: [{name: a, port: 1}]`
	unguarded = "would restrict nobody"
)

func decode(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	objects, err := chart.Decode(fmt.Appendf(nil, format, args...))
	must(t, err)
	return objects[0]
}

func plainIngress(t *testing.T, name, annotations, spec string) *unstructured.Unstructured {
	t.Helper()
	return decode(t, `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: default,
  annotations: {%s}}, spec: {defaultBackend: {service: {name: a, port: {number: 1}}}, %s}}`, name, annotations, spec)
}

func plainService(t *testing.T, name, annotations, spec string) *unstructured.Unstructured {
	t.Helper()
	return decode(t, `{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default, annotations: {%s}},
  spec: {%s}}`, name, annotations, spec)
}

func ingressClass(t *testing.T, name, controller string) *unstructured.Unstructured {
	t.Helper()
	return decode(t, `{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: %s},
  spec: {controller: %s}}`, name, controller)
}

func store(t *testing.T, objects ...*unstructured.Unstructured) {
	t.Helper()
	for _, object := range objects {
		must(t, server.Client().Create(t.Context(), object))
		t.Cleanup(func() { must(t, server.Client().Delete(context.Background(), object)) })
	}
}

func outcome(err error, refusal string) bool {
	return refusal == "" && err == nil || refusal != "" && err != nil && strings.Contains(err.Error(), refusal)
}

// awaitCreate waits, since the API server takes a moment to see new policies and classes.
func awaitCreate(t *testing.T, object *unstructured.Unstructured, refusal string) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) {
			last = online(t, object.DeepCopy())
			return outcome(last, refusal), nil
		})
	if err != nil {
		t.Fatalf("creating %v: %v, want %q", object.Object, last, refusal)
	}
}

func TestTheChartsPoliciesRefuseWhatWouldGoPastTheTailnet(t *testing.T) {
	// These are from before the policies.
	stray := plainIngress(t, "stray", allowFrom+"tsunaro.io/typo: a", "ingressClassName: theirs")
	classless := plainIngress(t, "classless", allowFrom, "")
	open := plainService(t, "open", allowFrom, ourType+`ports: [{name: a, port: 1}, {name: b, port: 2}]`)
	public := plainService(t, "public", allowFrom, "type: LoadBalancer, "+onePort)
	ours := plainIngress(t, "ours", allowFrom, "ingressClassName: handmade")
	shut := plainService(t, "shut", allowFrom, closed+onePort)
	nodePort := plainService(t, "node-port", "", "type: NodePort, "+onePort)
	store(t, stray, classless, open, public, ours, shut, nodePort)

	objects, err := chart.Render("tailnet-system")
	must(t, err)
	for _, object := range objects {
		if strings.HasPrefix(object.GetKind(), "ValidatingAdmissionPolicy") {
			store(t, object)
		}
	}
	awaitCreate(t, plainIngress(t, "new", allowFrom, ""), "without a class")
	awaitCreate(t, plainService(t, "new", allowFrom, ourType+onePort), "allocateLoadBalancerNodePorts: false")
	store(t, ingressClass(t, "handmade", "tsunaro.io/ingress"), ingressClass(t, "theirs", "example.com/public"))
	awaitCreate(t, plainIngress(t, "new", allowFrom, "ingressClassName: theirs"), "the class theirs")

	t.Run("new objects", testNewObjects)
	t.Run("known annotations", testKnownAnnotations)
	t.Run("stored objects", func(t *testing.T) {
		const finalize = `{"metadata":{"finalizers":["example.com/a"]}}`
		for _, c := range []struct {
			object         *unstructured.Unstructured
			patch, refusal string
		}{
			{stray, finalize, ""}, {classless, finalize, ""}, {open, finalize, ""}, {public, finalize, ""},
			{stray, `{"spec":{"ingressClassName":"handmade"}}`, ""},
			{ours, `{"spec":{"ingressClassName":"theirs"}}`, unguarded},
			{ours, `{"spec":{"ingressClassName":null}}`, unguarded},
			{ours, `{"metadata":{"annotations":{"kubernetes.io/ingress.class":"gce"}}}`, unguarded},
			{ours, `{"metadata":{"annotations":null},"spec":{"ingressClassName":"theirs"}}`, ""},
			{open, `{"spec":{"ports":[{"name":"a","port":1},{"name":"c","port":3}]}}`, "node ports"},
			{shut, `{"spec":{"allocateLoadBalancerNodePorts":true}}`, "node ports"},
			{shut, `{"spec":{"type":"NodePort"}}`, unguarded},
			{shut, `{"metadata":{"annotations":null},"spec":{"type":"NodePort"}}`, ""},
			{nodePort, `{"spec":{"type":"LoadBalancer","loadBalancerClass":"tsunaro.io/ingress",` +
				`"allocateLoadBalancerNodePorts":false}}`, "node ports"},
		} {
			patch := client.RawPatch(types.MergePatchType, []byte(c.patch))
			if err := server.Client().Patch(t.Context(), c.object.DeepCopy(), patch, client.DryRunAll); !outcome(err,
				c.refusal) {
				t.Errorf("%s with %s: %v, want %q", c.object.GetName(), c.patch, err, c.refusal)
			}
		}
	})
	t.Run("the doctor's patch", func(t *testing.T) { testDoctorsPatch(t, client.ObjectKeyFromObject(open)) })
	t.Run("default classes", func(t *testing.T) {
		for controller, refusal := range map[string]string{
			"tsunaro.io/ingress": "",
			"example.com/public": "the class usual",
		} {
			t.Run(controller, func(t *testing.T) {
				class := ingressClass(t, "usual", controller)
				class.SetAnnotations(map[string]string{"ingressclass.kubernetes.io/is-default-class": "true"})
				store(t, class)
				awaitCreate(t, plainIngress(t, "new", allowFrom, ""), refusal)
			})
		}
	})
}

func testNewObjects(t *testing.T) {
	const legacy = allowFrom + "kubernetes.io/ingress.class: "
	for object, refusal := range map[*unstructured.Unstructured]string{
		plainIngress(t, "new", allowFrom, "ingressClassName: handmade"):                     "",
		plainIngress(t, "new", allowFrom, "ingressClassName: to-come"):                      "",
		plainIngress(t, "new", legacy+"handmade", ""):                                       "",
		plainIngress(t, "new", "", "ingressClassName: theirs"):                              "",
		plainIngress(t, "new", legacy+"theirs", ""):                                         unguarded,
		plainIngress(t, "new", legacy+"gce", ""):                                            unguarded,
		plainIngress(t, "new", legacy+"azure/application-gateway", ""):                      unguarded,
		plainIngress(t, "new", allowFrom, "ingressClassName: nginx"):                        unguarded,
		plainIngress(t, "new", "tsunaro.io/allow-from.web: a@", "ingressClassName: theirs"): unguarded,
		plainIngress(t, "new", "tsunaro.io/allow_from: a@", "ingressClassName: handmade"):   "allow_from is unknown",

		plainService(t, "new", allowFrom, closed+onePort):                                  "",
		plainService(t, "new", allowFrom, closed+"externalTrafficPolicy: Local, "+onePort): "",
		plainService(t, "new", allowFrom, onePort):                                         "",
		plainService(t, "new", "", "type: LoadBalancer, "+onePort):                         "",
		plainService(t, "new", allowFrom, closed+"ports: [{port: 1, nodePort: 30001}]"):    "give no port a nodePort",
		plainService(t, "new", allowFrom, closed+"externalIPs: [192.0.2.1], "+onePort):     "externalIPs",
		plainService(t, "new", allowFrom+"tsunaro.io/alias: a", closed+onePort):            "alias is unknown",
		plainService(t, "new", allowFrom, "type: LoadBalancer, "+onePort):                  unguarded,
		plainService(t, "new", allowFrom, "type: NodePort, "+onePort):                      unguarded,
	} {
		if err := online(t, object.DeepCopy()); !outcome(err, refusal) {
			t.Errorf("%v: %v, want %q", object.Object, err, refusal)
		}
	}
}

// testKnownAnnotations holds the policies' lists against those that the controller gives for an unknown annotation.
func testKnownAnnotations(t *testing.T) {
	class := offline(t, decode(t, `{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: handmade},
  spec: {controller: tsunaro.io/ingress, parameters: {apiGroup: tsunaro.io, kind: Tailnet, name: a}}}`)).Objects
	const unknown = allowFrom + "tsunaro.io/unknown: a"
	for _, object := range []*unstructured.Unstructured{
		plainIngress(t, "new", unknown, "ingressClassName: handmade"), plainService(t, "new", unknown, closed+onePort),
	} {
		translations := translator.Translate(append(offline(t, object).Objects, class...), translator.Options{}).Sources
		_, known, found := strings.Cut(translations[0].Status().Message, "tsunaro.io/ and are ")
		if !found {
			t.Fatalf("the status is %+v", translations[0].Status())
		}
		annotations := map[string]string{}
		for name := range strings.SplitSeq(known, ", ") {
			annotations["tsunaro.io/"+name] = "a"
		}
		object.SetAnnotations(annotations)
		must(t, online(t, object))
	}
}

func testDoctorsPatch(t *testing.T, key client.ObjectKey) {
	command := func() string {
		var output bytes.Buffer
		_, err := controller.Doctor(t.Context(), server.Config(), &output, controller.DoctorOptions{})
		must(t, err)
		return regexp.MustCompile(`kubectl .* patch service .*`).FindString(output.String())
	}
	home := t.TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	must(t, os.WriteFile(kubeconfig, server.Kubeconfig(), 0o600))
	shell := exec.CommandContext(t.Context(), "sh", "-c", command())
	shell.Env = []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig, "PATH=" + os.Getenv("KUBEBUILDER_ASSETS")}
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", shell, err, output)
	}
	var service corev1.Service
	must(t, server.Client().Get(t.Context(), key, &service))
	if spec := service.Spec; *spec.AllocateLoadBalancerNodePorts || spec.Ports[0].NodePort != 0 ||
		spec.Ports[1].NodePort != 0 {
		t.Errorf("after %s the Service has %+v", shell, spec)
	}
	if again := command(); again != "" {
		t.Errorf("the doctor still says %s", again)
	}
}
