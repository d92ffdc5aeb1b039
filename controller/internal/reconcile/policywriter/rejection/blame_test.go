package rejection

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

func TestAStaleTestIsFoundInFewChecksAndFewerTheNextTime(t *testing.T) {
	var tests []string
	for i := range 64 {
		tests = append(tests, fmt.Sprintf(`{"src": "u%d@", "deny": ["10.99.0.1:22"]}`, i))
	}
	base := strings.Replace(plainBase, "{", `{"tests": [`+strings.Join(tests, ",")+`], `, 1)
	r := &Set{}
	for count, most := range []int{17, 6} {
		c := &fakeChecker{forbidden: []string{"u41@"}}
		result, err := r.try(t, c, sites(base, count))
		if kept := len(result.Document.Assertions()); err != nil || kept != 63 || c.calls > most {
			t.Errorf("error %v, %d assertions kept after %d checks; want 63 after at most %d", err, kept, c.calls, most)
		}
	}
}

// ambiguousChecker has two users who both go by shared@.
type ambiguousChecker struct{}

func (ambiguousChecker) CheckPolicy(_ context.Context, text string) error {
	if strings.Contains(text, "shared@") {
		return fmt.Errorf(`%w: multiple users found: token "shared@" found: 1, 2`, headscale.ErrPolicyRejected)
	}
	return nil
}

func TestANameThatFitsSeveralUsersIsLeftOut(t *testing.T) {
	r := &Set{}
	const base = `{"tagOwners": {"tag:fabric": ["a@", "shared@"]}, "grants": []}`
	result, err := r.try(t, ambiguousChecker{}, sites(base, 1))
	if err != nil || !strings.Contains(result.Document.Text(), `["a@"]`) ||
		!strings.Contains(r.Shortfall().Message, "the user shared@") {
		t.Errorf("error %v, condition %v", err, r.Shortfall())
	}
}

func TestOneNamespaceCannotKeepTheSearchGoing(t *testing.T) {
	input := sites(plainBase, 1)
	input.Objects.Settings.Namespace = "tailnet-system"
	spec := &input.Objects.Tailnets[0].Spec
	spec.IngressTagTemplate = "tag:ingress-{namespace}.{name}"
	spec.IngressHostnameTemplate = "{namespace}-{name}"
	spec.Policy.IngressSourceAllowlist = []string{"*@"}
	add := func(namespace, name, source string) {
		input.Objects.Ingresses = append(input.Objects.Ingresses, &v1alpha1.TailnetIngress{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec: v1alpha1.TailnetIngressSpec{
				TailnetRef: v1alpha1.NameRef{Name: "corp"}, AllowFrom: []string{source},
				Exposes: []v1alpha1.Expose{{Name: "db", Port: 1, Backend: v1alpha1.Backend{Service: "db", Port: 1}}},
			},
		})
	}
	for i := range 60 {
		add("noisy", fmt.Sprint("web", i), "denied@")
	}
	add("quiet", "web", "allowed@")
	c := &fakeChecker{forbidden: []string{"denied@"}}
	r := &Set{}
	result, err := r.try(t, c, input)
	if err != nil || c.calls > 30 || len(r.objects) != 60 ||
		!strings.Contains(result.Document.Text(), "allowed@") {
		t.Errorf("error %v, %d checks, %d rejected; want at most 30 checks for 60", err, c.calls, len(r.objects))
	}
}
