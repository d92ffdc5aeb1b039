package ingress_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestBackendTLSAddedWhileHeadscaleIsDown(t *testing.T) {
	w := parallel(t, "")
	h := w.recordHistory()
	web := w.serve("web", ownTLS, plaintext)
	node := w.node(web)

	w.Must(w.Headscale.Stop())
	w.Patch(web, spec(verified))
	w.atZero(web)
	w.Condition(web, "Ready=False/ApiUnreachable")
	w.Condition(w.Tailnet(), "ApiReachable=False")
	// A new generation shows when the controller has looked again.
	w.Patch(web, `allowFrom: ["group:admins"]`)
	w.Condition(web, "Ready=False/ApiUnreachable")
	equal(w, "the replicas", *w.deployment(web).Spec.Replicas, 0)
	w.started(web, 1)

	w.Must(w.Headscale.Resume(t.Context()))
	w.Ready(web)
	h.retired(web)
	equal(w, "the backend's name", w.Node.Envelope(web).Backends[0].TLS.ServerName, "web.internal")
	w.inHeadscale(1, node.ID)
}

func TestAHeadscaleThatHangsDelaysNoScaleDown(t *testing.T) {
	w := parallel(t, "")
	h := w.recordHistory()
	web := w.serve("web", ownTLS, plaintext)
	lift := w.Headscale.Inject(tailnet.Fault{Hang: true})
	defer lift()
	w.Patch(web, spec(verified))
	w.atZero(web)
	w.Condition(web, "Ready=False/ApiUnreachable")
	w.started(web, 1)
	lift()
	w.Ready(web)
	h.retired(web)
}

func TestAMissingOrSurplusMarkerRetires(t *testing.T) {
	w := parallel(t, "")
	h := w.recordHistory()
	edits := map[plan.Ref]string{
		w.declare("protocol", ownTLS, plaintext): fmt.Sprintf(`%q: null`, v1alpha1.AnnotationAgentConfigProtocol),
		w.declare("config", ownTLS, plaintext):   fmt.Sprintf(`%q: null`, v1alpha1.AnnotationAgentHTTPConfig),
		w.declare("source", ownTLS, plaintext):   fmt.Sprintf(`%q: null`, v1alpha1.AnnotationAgentTLSSource),
		w.declare("surplus", tcp):                fmt.Sprintf(`%q: "http-v1"`, v1alpha1.AnnotationAgentConfigProtocol),
	}
	for ref := range edits {
		w.Ready(ref)
	}
	lift := w.Headscale.Inject(tailnet.Fault{})
	defer lift()
	for ref, edit := range edits {
		w.merge(w.deployment(ref), `{"spec":{"template":{"metadata":{"annotations":{`+edit+`}}}}}`)
	}
	for ref := range edits {
		w.atZero(ref)
		w.Condition(ref, "Ready=False/ApiUnreachable")
	}
	lift()
	for ref := range edits {
		w.Ready(ref)
		now := w.markers(ref)
		equal(w, "the markers of "+ref.Name, now, w.Node.Envelope(ref).Markers)
		w.Eventually(ref.Name+" was repaired at zero", func() error {
			story := slices.DeleteFunc(h.story(ref, now), func(line string) bool {
				return !strings.HasPrefix(line, "template")
			})
			if !slices.Equal(story, []string{
				"template new at 1", "template old at 1", "template old at 0", "template new at 0", "template new at 1",
			}) {
				return fmt.Errorf("its story is %q", story)
			}
			return nil
		})
	}
}

func TestAChangedDefaultIssuerRetires(t *testing.T) {
	w := parallel(t, `defaults: {tls: {issuerRef: {name: first}}}`)
	w.installCertManager()
	h := w.recordHistory()
	web := w.declare("web", plaintext)
	own := w.declare("own", ownTLS, plaintext)
	w.issue(web, "Issuer/first")
	w.Ready(web, own)

	lift := w.Headscale.Inject(tailnet.Fault{})
	defer lift()
	w.Patch(w.Tailnet(), `defaults: {tls: {issuerRef: {name: second}}}`)
	w.atZero(web)
	w.Condition(web, "Ready=False/ApiUnreachable")
	lift()
	// The Secret still has what the first issuer signed.
	w.Condition(web, "Ready=False/TLSCertificatePending")
	w.started(web, 1)
	w.issue(web, "Issuer/second")
	w.Ready(web)
	h.retired(web)
	equal(w, "the source", w.markers(web).TLSSource, "Issuer/second")

	w.Patch(w.Tailnet(), `defaults: null`)
	w.restarted(web, 3)
	equal(w, "the source", w.markers(web).TLSSource, "BuiltIn")
	w.started(own, 1)
}

// stick keeps an ingress's Pod from going, until release is called.
func (w world) stick(ref plan.Ref) (name string, release func()) {
	w.T.Helper()
	pod := w.pod(ref)
	w.merge(pod, `{"metadata":{"finalizers":["example.com/stuck"]}}`)
	return pod.Name, func() { w.merge(pod, `{"metadata":{"finalizers":null}}`) }
}

func TestAStuckPodDelaysARetirementAndIsNamed(t *testing.T) {
	w := parallel(t, "")
	h := w.recordHistory()
	web := w.serve("web", ownTLS, plaintext)
	name, release := w.stick(web)
	w.Patch(web, spec(verified))
	w.Says(web, "Ready=False/HTTPTransitionBlocked", name, "not force-deleted")
	w.look(web)
	equal(w, "the Pod's finalizers", w.pod(web).Finalizers, []string{"example.com/stuck"})
	for _, write := range w.OwnWrites() {
		if write.Method == http.MethodDelete && strings.Contains(write.Path, "/pods") {
			t.Errorf("the controller sent %s", write)
		}
	}

	// Its node does not get to keep a tag that the ingress has given up.
	w.Patch(web, `tag: "tag:ingress-$W-next"`)
	w.Until("the old node has gone", func() bool { return len(w.Nodes()) == 0 })
	release()
	w.Ready(web)
	h.retired(web)
}

func TestARetirementWaitsForItsReplicaSets(t *testing.T) {
	w := parallel(t, "")
	h := w.recordHistory()
	web := w.serve("web", ownTLS, plaintext)
	d := w.deployment(web)
	set := &appsv1.ReplicaSet{
		ObjectMeta: w.meta("old"),
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(1)),
			Selector: d.Spec.Selector,
			Template: d.Spec.Template,
		},
	}
	set.Labels = d.Spec.Template.Labels
	w.Must(w.Client.Create(t.Context(), set))
	observe := func() {
		set.Status.ObservedGeneration = set.Generation
		w.Must(w.Client.Status().Update(t.Context(), set))
	}
	observe()
	w.Patch(web, spec(verified))
	w.atZero(web)
	w.Says(web, "Ready=False/Retiring", "ReplicaSet old")

	w.merge(set, `{"spec":{"replicas":0}}`)
	w.look(web)
	w.Says(web, "Ready=False/Retiring", "ReplicaSet old")
	// Restored while paused, a Deployment would scale this ReplicaSet up.
	w.merge(d, `{"spec":{"paused":true}}`)
	observe()
	w.Ready(web)
	h.retired(web)
	for _, event := range h.of(web) {
		if d, ok := event.Object.(*appsv1.Deployment); ok && d.Spec.Paused && *d.Spec.Replicas > 0 {
			t.Fatal("the replicas were restored under a pause")
		}
	}
}

func TestRevertingTheSpecMidwayRecovers(t *testing.T) {
	w := parallel(t, "")
	draining := w.declare("draining", ownTLS, plaintext)
	waiting := w.declare("waiting", ownTLS, plaintext)
	half := w.declare("half", ownTLS, plaintext)
	w.Ready(draining, waiting, half)
	_, release := w.stick(draining)
	lift := w.Intercept(func(write fixture.Write) fixture.Fate {
		if write.Mentions(w.Name+"/deployments/ingress-half") && retirementStep(write) == "template" {
			return fixture.Fail
		}
		return fixture.Pass
	})
	defer lift()
	w.Patch(draining, spec(verified))
	w.Patch(waiting, spec(strings.Replace(verified, "backend-ca", "no-ca", 1)))
	w.Patch(half, spec(verified))
	w.Condition(draining, "Ready=False/HTTPTransitionBlocked")
	w.Condition(waiting, "Ready=False/BackendCAInvalid")
	w.Says(half, "Ready=False/HTTPTransitionBlocked", "Install", "injected failure")
	if !strings.Contains(read(w, "ingress-half", &corev1.ConfigMap{}).Data[plan.KeyEnvelope], "web.internal") {
		t.Error("the envelope is not ahead of the template")
	}

	for _, ref := range []plan.Ref{draining, waiting, half} {
		w.Patch(ref, spec(plaintext))
	}
	w.Condition(draining, "Ready=False/HTTPTransitionBlocked")
	equal(w, "the replicas beside a Pod that has not gone", *w.deployment(draining).Spec.Replicas, 0)
	release()
	lift()
	for _, ref := range []plan.Ref{draining, waiting, half} {
		w.restarted(ref, 2)
		equal(w, "the backend TLS of "+ref.Name, w.Node.Envelope(ref).Backends[0].TLS, nil)
	}
}

func TestWithoutATailnetAgentsStopAndKeepAllElse(t *testing.T) {
	const issuer = `defaults: {tls: {issuerRef: {name: ca}}}`
	w := parallel(t, issuer)
	w.installCertManager()
	h := w.recordHistory()
	db := w.declare("db", tcp)
	issued := w.declare("issued", plaintext)
	web := w.declare("web", ownTLS, plaintext)
	w.issue(issued, "Issuer/ca")
	w.Ready(db, issued, web)
	before := w.status(db)

	w.LoseTailnet()
	w.Patch(web, spec(verified))
	for _, ref := range []plan.Ref{db, issued, web} {
		w.atZero(ref)
		w.Says(ref, "Ready=False/NoTailnet", `"$W"`)
	}
	frozen := w.status(db)
	before.Conditions = nil
	frozen.Conditions = nil
	equal(w, "the frozen status", frozen, before)

	w.CreateTailnet(issuer)
	w.Ready(db, issued, web)
	h.retired(web)
	w.started(db, 2)
	w.started(issued, 2)
	equal(w, "the keys minted", w.minted(), 3)
}
