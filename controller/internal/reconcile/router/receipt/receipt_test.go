package receipt

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// is checks a Problem against "Reason: part of its message", or "" for none.
func is(t *testing.T, name string, got plan.Problem, want string) {
	t.Helper()
	if reason, text, _ := strings.Cut(want, ": "); got.Reason != reason || !strings.Contains(got.Message, text) {
		t.Errorf("%s: got %+v, want %q", name, got, want)
	}
}

func TestOnlyThisRoutersFormat3ReceiptIsRead(t *testing.T) {
	const good = `{"format": 3, "gatewayUID": "u", "identity": {"tailnet": "corp", "tags": ["tag:a"]}, ` +
		`"objects": [{"kind": "Secret", "name": "s", "uid": "1"}]}`
	for name, c := range map[string]struct{ text, label, want string }{
		"good":              {good, "u", ""},
		"without its label": {good, "", ""},
		"a predecessor's":   {strings.Replace(good, `"u"`, `"v"`, 1), "v", "FreshBlocked: adopts nothing"},
		"a stranger's":      {"", "", "FreshBlocked: adopts nothing"},
		"format 1": {
			`{"format": 1, "objects": 7}`,
			"u",
			"FreshBlocked: format 1, and this controller needs format 3; " + RecreateHint,
		},
		"format 2":          {`{"format": 2}`, "", "FreshBlocked: format 2"},
		"format 4":          {`{"format": 4}`, "u", "FreshBlocked: newer controller"},
		"cut short":         {good[:40], "u", "FreshBlocked: not a receipt of format 3; " + RecreateHint},
		"an unknown kind":   {strings.Replace(good, "Secret", "Namespace", 1), "u", "FreshBlocked: not a receipt"},
		"an object, no UID": {strings.Replace(good, `"1"`, `""`, 1), "u", "FreshBlocked: not a receipt"},
	} {
		stored := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{plan.LabelRouterUID: c.label}},
			Data:       map[string]string{dataKey: c.text},
		}
		r, problem := Read(stored, "u")
		is(t, name, problem, c.want)
		if (r == nil) != problem.Exists() {
			t.Errorf("%s: got both or neither of a receipt and a problem", name)
		}
	}
}

func TestAnotherSpellingIsTheSameIdentity(t *testing.T) {
	was := &v1alpha1.TailnetGateway{ObjectMeta: metav1.ObjectMeta{Name: "gw"}}
	was.Spec.Tags = []string{"tag:a", "tag:b"}
	was.Spec.DNS.ServiceClusterIP = "fd00::53"
	now := was.DeepCopy()
	now.Spec.Tags = []string{"tag:b", "tag:a", "tag:b"}
	now.Spec.DNS.ServiceClusterIP = "FD00:0::0053"
	now.Spec.DNS.ServiceName = "gw-dns"
	id := IdentityOf(was, "https://hs.example")
	is(t, "respelled", id.Against(IdentityOf(now, "https://hs.example/")), "")
	now.Spec.Service = &v1alpha1.GatewayService{LoadBalancerIP: "192.0.2.1"}
	is(t, "a new load balancer", id.Against(IdentityOf(now, "https://hs.example")),
		"IdentityChanged: spec.service.loadBalancerIP was unset")
}
