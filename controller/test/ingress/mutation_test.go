package ingress_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// pinImages has admission pin the images of the world's Deployments, as Kyverno does. The tag has
// moved each time, so any needless write restarts an agent.
func (w world) pinImages() {
	w.T.Helper()
	var digests atomic.Int32
	pin := admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		var d appsv1.Deployment
		if err := json.Unmarshal(request.Object.Raw, &d); err != nil {
			return admission.Denied(err.Error())
		}
		if image := &d.Spec.Template.Spec.Containers[0].Image; !strings.Contains(*image, "@") {
			*image += fmt.Sprintf("@sha256:%064d", digests.Add(1))
		}
		pinned, _ := json.Marshal(d)
		return admission.PatchResponseFromRaw(request.Object.Raw, pinned)
	})
	leaf := w.CA.Issue("127.0.0.1")
	pair, err := tls.X509KeyPair(leaf.CertPEM, leaf.KeyPEM)
	w.Must(err)
	server := httptest.NewUnstartedServer(&admission.Webhook{Handler: pin})
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	w.T.Cleanup(server.Close)
	w.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: $W}
webhooks:
  - name: pin.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "` + server.URL + `", caBundle: ` + base64.StdEncoding.EncodeToString(w.CA.PEM()) + `}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $W}}
    rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}]`)
	w.T.Cleanup(func() {
		_ = w.Client.Delete(context.Background(), &admissionv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: w.Name},
		})
	})
	w.Until("admission pins images", func() bool {
		labels := map[string]string{"app": "probe"}
		probe := &appsv1.Deployment{ObjectMeta: w.meta("probe"), Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
			},
		}}
		w.Must(w.Client.Create(w.T.Context(), probe, client.DryRunAll))
		return digests.Load() > 0
	})
}

func TestAnImageThatAdmissionRewritesRestartsNothing(t *testing.T) {
	w := parallel(t, "")
	w.pinImages()
	db := w.serve("db", tcp)
	w.Patch(db, `allowFrom: ["group:admins"]`)
	w.Ready(db)
	w.look(db)
	w.Condition(w.Tailnet(), "ImageRolledOut=True")
	w.started(db, 1)

	w.Patch(w.Tailnet(), `proxy: {image: "localhost/tailmoor:next"}`)
	w.restarted(db, 2)
	w.Condition(w.Tailnet(), "ImageRolledOut=True")
	w.look(db)
	w.started(db, 2)
	if image := w.pod(db).Spec.Containers[0].Image; !strings.HasPrefix(image, "localhost/tailmoor:next@sha256:") {
		t.Errorf("the agent has the image %s", image)
	}
}
