package tailnet_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// unguard makes an ingress's Deployment look as a release without the agent's check left it.
func (w world) unguard(ref plan.Ref) {
	w.T.Helper()
	d := &appsv1.Deployment{}
	w.Get(ref.Namespace, ref.WorkloadName(), d)
	patch := `{"metadata": {"annotations": {"tsunaro.io/checks-callers": null}}}`
	w.Must(w.Client.Patch(w.T.Context(), d, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func TestTheDoctorListsWhoWillLoseAccess(t *testing.T) {
	wide := baseWith(`"grants": [{"src": ["autogroup:member"], "dst": ["*"], "ip": ["*"]}]`)
	named := baseWith(`"grants": [{"src": ["guest@"], "dst": ["tag:ingress-$W-db"], "ip": ["5432"]}]`)
	const users = `{policy: {ingressSourceAllowlist: ["*@"]}}`
	worlds := map[string]world{
		"autogroup:member (guest@)": {fixture.NewWorld(t, options{Base: wide, Spec: users})},
		"* (guest@, tag:lab)":       {fixture.NewWorld(t, options{Spec: policyOff})},
		"":                          {fixture.NewWorld(t, options{Base: named, Spec: users})},
	}
	for _, w := range worlds {
		for _, user := range []string{"demo@", "guest@"} {
			_, err := w.Headscale.CreateUser(t.Context(), user)
			w.Must(err)
		}
		key, err := w.Headscale.TaggedKey(t.Context(), "tag:lab")
		w.Must(err)
		_, err = w.Headscale.Register(t.Context(), tailnet.DeviceOptions{AuthKey: key, Hostname: "lab"})
		w.Must(err)
		w.Ready(w.Declare(w.Ingress("db"), `{allowFrom: ["demo@"], image: "localhost/own:1",
			exposes: [{name: db, port: 5432, backend: {service: db, port: 5432}}]}`))
		if text, _ := w.doctor(w.Server.Config(), controller.DoctorOptions{}); strings.Contains(text, "upgraded") {
			t.Errorf("no upgrade is pending, and the doctor says:\n%s", text)
		}
	}
	fixture.The.StopController(t)
	defer fixture.The.StartController()
	for want, w := range worlds {
		w.unguard(w.Ingress("db"))
		text, _ := w.doctor(w.Server.Config(), controller.DoctorOptions{})
		pinned, losses, _ := strings.Cut(text, "these will lose access to the expose db (tcp:5432): ")
		if !strings.Contains(pinned, "(ImagePinned): spec.image is localhost/own:1") {
			t.Errorf("the pinned image is not named first:\n%s", text)
		}
		lost, _, _ := strings.Cut(losses, "\n")
		equal(w, "who will lose access", want, lost)
	}
}
