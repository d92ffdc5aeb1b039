// Package tailnet_test runs the controller's Tailnet, site and egress
// reconcilers on a real API server.
package tailnet_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for polls. A -parallel on the command line still wins.
	_ = flag.Set("test.parallel", "8")
	fixture.Main(m, fixture.Options{})
}

const (
	pathPolicy = "/api/v1/policy"
	pathCheck  = "/api/v1/policy/check"
	pathNodes  = "/api/v1/node"
	dryRun     = `{policy: {mode: DryRun}}`
	policyOff  = `{policy: null}`
	// internalError is a 500 in Headscale's own shape, which is not retried.
	internalError = `{"code":2,"message":"disk I/O error","details":[]}`
)

type options = fixture.WorldOptions

type world struct{ *fixture.World }

// start makes the test parallel, and gives it a world.
func start(t *testing.T, o options) world {
	t.Helper()
	t.Parallel()
	return world{fixture.NewWorld(t, o)}
}

// baseWith returns a base policy with these members after its names.
func baseWith(members string) string {
	return `{
	"groups": {"group:admins": ["admin@"], "group:staff": ["demo@"]},
	"tagOwners": {"tag:fabric": ["group:admins"], "tag:lab": ["group:admins"]},
	` + members + "\n}"
}

func (w world) expand(text string) string { return strings.ReplaceAll(text, "$W", w.Name) }

func (w world) has(want ...string) {
	w.T.Helper()
	for _, condition := range want {
		w.Condition(w.Tailnet(), condition)
	}
}

func (w world) status() v1alpha1.TailnetStatus {
	w.T.Helper()
	var object v1alpha1.Tailnet
	w.Get("", w.Name, &object)
	return object.Status
}

// settle waits until the render is live, and has been seen to be.
func (w world) settle() {
	w.T.Helper()
	w.has("PolicyApplied=True")
	w.Polls(2)
	w.Eventually("the three hashes are that of the live policy", func() error {
		live := w.LivePolicy().Hash()
		p := w.status().Policy
		return differs([]string{live, live, live}, []string{p.RenderedHash, p.AppliedHash, p.LiveHash})
	})
}

func differs[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}

func equal[T any](w world, what string, want, got T) {
	w.T.Helper()
	if err := differs(want, got); err != nil {
		w.T.Errorf("%s: %v", what, err)
	}
}

func (w world) puts() int { return w.Headscale.CountCalls(http.MethodPut, pathPolicy) }

// more waits for n further calls of one sort.
func (w world) more(n int, method, path string) {
	w.T.Helper()
	target := w.Headscale.CountCalls(method, path) + n
	w.Until("there are more calls of "+path, func() bool { return w.Headscale.CountCalls(method, path) >= target })
}

// breakCall has a call answered with a 500.
func (w world) breakCall(method, path string) (lift func()) {
	return w.Headscale.Inject(tailnet.Fault{
		Method: method,
		Path:   path,
		Status: http.StatusInternalServerError,
		Body:   internalError,
	})
}

func (w world) liveText() string {
	w.T.Helper()
	live, err := w.Headscale.Client.Policy(w.T.Context())
	w.Must(err)
	return live.Text
}

func (w world) liveHas(text string) {
	w.T.Helper()
	w.Until("the live policy has "+text, func() bool { return strings.Contains(w.liveText(), w.expand(text)) })
}

func (w world) liveLacks(text string) {
	w.T.Helper()
	w.Until("the live policy lacks "+text, func() bool { return !strings.Contains(w.liveText(), w.expand(text)) })
}

// publish declares a TCP ingress for group:staff, whose tag is tag:ingress-$W-<name>.
func (w world) publish(name string) plan.Ref {
	w.T.Helper()
	return w.Declare(w.Ingress(name),
		`{allowFrom: ["group:staff"], exposes: [{name: db, port: 5432, backend: {service: db, port: 5432}}]}`)
}

// admits reports whether the live policy lets group:staff into such an ingress.
func (w world) admits(name string) bool {
	w.T.Helper()
	return w.LivePolicy().Allows("group:staff", policy.Destination{Tags: []string{w.expand("tag:ingress-$W-" + name)}},
		policy.Port{Proto: "tcp", Number: 5432})
}

func prefixes(texts ...string) []netip.Prefix {
	var all []netip.Prefix
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func (w world) device(hostname, tag string, routes ...string) *tailnet.Device {
	w.T.Helper()
	key, err := w.Headscale.TaggedKey(w.T.Context(), tag)
	w.Must(err)
	device, err := w.Headscale.Register(w.T.Context(), tailnet.DeviceOptions{
		AuthKey:  key,
		Hostname: hostname,
		Routes:   prefixes(routes...),
	})
	w.Must(err)
	return device
}

func (w world) event(ref plan.Ref, reason string) {
	w.T.Helper()
	w.Until("there is the event "+reason, func() bool { return slices.Contains(w.Events(ref), reason) })
}

// noDrift looks in the log, which unlike an event is not written in the background.
func (w world) noDrift() {
	w.T.Helper()
	for line := range strings.Lines(w.Log()) {
		if strings.Contains(line, w.Name) && strings.Contains(line, v1alpha1.ReasonPolicyDriftOverwritten) {
			w.T.Errorf("nothing was changed by hand, but the controller says: %s", line)
		}
	}
}

func (w world) own(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: fixture.Namespace, Name: w.expand(name)}
}

func (w world) hasConfigMap(name string) bool {
	w.T.Helper()
	return w.Get(fixture.Namespace, w.expand(name), &corev1.ConfigMap{})
}

func (w world) deleteConfigMap(name string) {
	w.T.Helper()
	w.Must(w.Client.Delete(w.T.Context(), &corev1.ConfigMap{ObjectMeta: w.own(name)}))
}

func (w world) secret(name string) *corev1.Secret {
	w.T.Helper()
	secret := &corev1.Secret{}
	w.Get(fixture.Namespace, w.expand(name), secret)
	return secret
}

func (w world) deleteSecret(name string) {
	w.T.Helper()
	w.Must(w.Client.Delete(w.T.Context(), &corev1.Secret{ObjectMeta: w.own(name)}))
}
