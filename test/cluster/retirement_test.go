//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/pki"
)

// stay is longer than the controller leaves an unready ingress alone.
const stay = 12 * time.Second

func TestARetirementKeepsTheNode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.apply(t, ownCertificate, exposes(plainWeb))
	s.awaitAnswer(t)
	awaitAnswer(t, s.browserAt(s.address(t)), s.url(), "200")
	before := s.status(t)
	first := s.pod(t)
	since := s.deployment(t)

	measured(t, "the outage of one retirement, with a stream open",
		s.outageOf(t, func() { s.apply(t, ownCertificate, exposes(timedWeb)) }))
	s.WaitReady(t, s.namespace, shopIngress)
	if s.pod(t).UID == first.UID {
		t.Error("the Pod was not replaced")
	}
	s.wantInstalledAtZero(t, since)
	s.wantSameNode(t, before)
}

func TestBackendTLSRetiresThePlaintextAgentWhileHeadscaleIsDown(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(timedWeb))
	since := s.deployment(t)
	zero := s.retireWithoutHeadscale(t, func() { s.apply(t, ownCertificate, exposes(tlsWeb)) })

	if seen := s.awaitAnswer(t); seen.Protocol != "https" {
		t.Errorf("the backend saw %+v", seen)
	}
	s.wantInstalledAtZero(t, since)
	records, err := s.backend.Records(t.Context())
	check(t, err)
	for _, record := range records {
		if plaintext := record.Protocol != "https"; plaintext != record.Time.Before(zero) {
			t.Fatalf("the agent was gone at %s, and the backend saw %+v", zero, record)
		}
	}
}

func TestAMissingMarkerRetiresTheAgentWhileHeadscaleIsDown(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(timedWeb))
	since := s.deployment(t)
	s.retireWithoutHeadscale(t, func() {
		s.Kubectl(t, "-n", s.namespace, "patch", "deployment", shopWorkload, "--type=merge", "-p",
			fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:null}}}}}`,
				v1alpha1.AnnotationAgentHTTPConfig))
	})

	s.awaitAnswer(t)
	s.wantInstalledAtZero(t, since)
	const marker = v1alpha1.AnnotationAgentHTTPConfig
	if got, want := s.pod(t).Annotations[marker], since.Spec.Template.Annotations[marker]; got != want {
		t.Errorf("the marker is %q, want %q", got, want)
	}
}

func TestANewDefaultIssuerRetiresTheAgentWhileHeadscaleIsDown(t *testing.T) {
	t.Parallel()
	installCertificateKind(t, cluster.For(t))
	s := newShop(t, cluster.TailnetOptions{Edit: func(spec *v1alpha1.TailnetSpec) {
		spec.Defaults.TLS.IssuerRef = &v1alpha1.IssuerRef{Kind: "ClusterIssuer", Name: "old"}
	}})
	s.Kubectl(t, "-n", s.namespace, "delete", "secret", "shop-tls")
	s.apply(t, exposes(timedWeb))
	s.issueAs(t, "old")
	s.awaitAnswer(t)
	since := s.deployment(t)
	s.retireWithoutHeadscale(t, func() {
		s.Kubectl(t, "patch", "tailnet", s.tn.Name, "--type=merge", "-p",
			`{"spec":{"defaults":{"tls":{"issuerRef":{"name":"new"}}}}}`)
	})

	// The Secret still has the old issuer's certificate.
	s.awaitReason(t, v1alpha1.ReasonTLSCertificatePending)
	check(t, s.atZero(t.Context()))
	s.ca = pki.NewCA("new issuer")
	s.issueAs(t, "new")
	s.awaitAnswer(t)
	s.wantInstalledAtZero(t, since)
}

func TestAStuckPodIsNamedAndNotForced(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(plainWeb))
	stuck := s.pod(t)
	setFinalizers := func(list string) error {
		_, err := s.TryKubectl("", "-n", s.namespace, "patch", "pod", stuck.Name, "--type=merge", "-p",
			`{"metadata":{"finalizers":`+list+`}}`)
		return err
	}
	check(t, setFinalizers(`["example.com/stuck"]`))

	waits := func(ctx context.Context) error {
		pods, err := s.pods(ctx)
		if replicas := *s.deployment(t).Spec.Replicas; replicas != 0 || len(pods) != 1 || pods[0].UID != stuck.UID {
			return errors.Join(fmt.Errorf("there are %d replicas and %d Pods, want none and the stuck one",
				replicas, len(pods)), err)
		}
		return nil
	}
	// Going back to the first spec midway lets nothing past the Pod either.
	for _, web := range []string{tlsWeb, plainWeb} {
		s.apply(t, ownCertificate, exposes(web))
		if message := s.awaitReason(t, v1alpha1.ReasonHTTPTransitionBlocked); !strings.Contains(message, stuck.Name) {
			t.Errorf("the message does not name the Pod: %s", message)
		}
		throughout(t, 3*time.Second, "behind a stuck Pod", waits)
	}
	controller := "system:serviceaccount:" + cluster.ControllerNamespace + ":" + chart.Controller
	answer, _ := s.TryKubectl("", "-n", s.namespace, "--as", controller, "auth", "can-i", "delete", "pods")
	if !strings.HasPrefix(answer, "no") {
		t.Errorf("may the controller delete Pods? %q", answer)
	}

	check(t, setFinalizers("null"))
	if seen := s.awaitAnswer(t); seen.Protocol != "http" {
		t.Errorf("the backend saw %+v", seen)
	}
}

// retireWithoutHeadscale makes a change under traffic with Headscale stopped, sees the ingress go
// to zero and stay there, and starts Headscale again. It returns when the last Pod was seen gone.
func (s *shop) retireWithoutHeadscale(t *testing.T, change func()) time.Time {
	t.Helper()
	address := s.address(t)
	requests := startTraffic(t, impatientClient(s.peer, address, s.ca.Pool()), s.url())
	check(t, s.tn.Stop())
	requests.awaitAnswerAfter(t, time.Now())

	change()
	s.awaitZero(t)
	zero := time.Now()
	s.awaitReason(t, v1alpha1.ReasonAPIUnreachable)
	throughout(t, stay, "while Headscale is down", func(ctx context.Context) error {
		return errors.Join(s.atZero(ctx), s.unreachable(ctx, address, 443))
	})
	check(t, s.tn.Resume(t.Context()))
	return zero
}

func (s *shop) deployment(t *testing.T) *appsv1.Deployment {
	t.Helper()
	var deployment appsv1.Deployment
	check(t, s.Client.Get(t.Context(), s.key(shopWorkload), &deployment))
	return &deployment
}

func (s *shop) atZero(ctx context.Context) error {
	var deployment appsv1.Deployment
	pods, err := s.pods(ctx)
	if err := errors.Join(err, s.Client.Get(ctx, s.key(shopWorkload), &deployment)); err != nil {
		return err
	}
	if replicas := *deployment.Spec.Replicas; replicas != 0 || len(pods) > 0 {
		return fmt.Errorf("there are %d replicas and %d Pods", replicas, len(pods))
	}
	return nil
}

func (s *shop) awaitZero(t *testing.T) {
	t.Helper()
	cluster.Eventually(t, "the agent to be gone", s.atZero)
}

// wantInstalledAtZero replays the Deployment's history from a version before a retirement. The
// replicas must have come back just once, after the present envelope and template were in place.
func (s *shop) wantInstalledAtZero(t *testing.T, since *appsv1.Deployment) {
	t.Helper()
	now := s.deployment(t)
	history := s.history(t, since, now)
	stopped := func(d *appsv1.Deployment) bool { return *d.Spec.Replicas == 0 }
	down := slices.IndexFunc(history, stopped)
	if down < 0 {
		t.Fatal("the Deployment never went to zero")
	}
	up := down + slices.IndexFunc(history[down:], func(d *appsv1.Deployment) bool { return !stopped(d) })
	if up < down || slices.ContainsFunc(history[up:], stopped) {
		t.Fatal("the replicas did not come back just once")
	}
	if diff := cmp.Diff(now.Spec.Template, history[up-1].Spec.Template); diff != "" {
		t.Errorf("the replicas came back before the template was installed (-now +then):\n%s", diff)
	}
	// One etcd numbers the writes of all kinds.
	var files corev1.ConfigMap
	check(t, s.Client.Get(t.Context(), s.key(shopWorkload), &files))
	order, err := resourceversion.CompareResourceVersion(files.ResourceVersion, history[up].ResourceVersion)
	if err != nil || order > 0 {
		t.Errorf("the envelope was written at %s, and the replicas at %s: %v",
			files.ResourceVersion, history[up].ResourceVersion, err)
	}
}

// history returns every version of a Deployment after the first, up to the last.
func (s *shop) history(t *testing.T, first, last *appsv1.Deployment) (versions []*appsv1.Deployment) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	watch, err := s.Client.Watch(ctx, &appsv1.DeploymentList{}, &client.ListOptions{
		Namespace: s.namespace, Raw: &metav1.ListOptions{ResourceVersion: first.ResourceVersion},
	})
	check(t, err)
	defer watch.Stop()
	for event := range watch.ResultChan() {
		version, ok := event.Object.(*appsv1.Deployment)
		if !ok {
			t.Fatalf("replaying the Deployment's history: %+v", event.Object)
		}
		versions = append(versions, version)
		if version.ResourceVersion == last.ResourceVersion {
			return versions
		}
	}
	t.Fatalf("the Deployment's history ends before the version %s", last.ResourceVersion)
	return nil
}
