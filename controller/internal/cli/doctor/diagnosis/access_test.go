package diagnosis

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
)

const (
	healthyEnd   = "Nothing is broken.\n"
	uncertainEnd = "No fault was found, but"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func leaseIn(namespace string, renewed time.Time) coordinationv1.Lease {
	return coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("pod"), RenewTime: &metav1.MicroTime{Time: renewed}},
	}
}

// soundSnapshot has a controller at work, and a Tailnet with only MagicDNS, one name and this live policy.
func soundSnapshot(t *testing.T, live string, users ...headscale.User) *Snapshot {
	t.Helper()
	document, err := policy.Parse([]byte(live))
	if err != nil {
		t.Fatal(err)
	}
	s := &Snapshot{LeasesListed: true}
	s.Leases.Items = []coordinationv1.Lease{leaseIn("system", now)}
	s.Tailnets.Items = []v1alpha1.Tailnet{{
		ObjectMeta: metav1.ObjectMeta{Name: "corp", Generation: 1},
		Spec:       v1alpha1.TailnetSpec{DNS: v1alpha1.TailnetDNS{MagicDNSDomain: "tailnet.test"}},
		Status: v1alpha1.TailnetStatus{
			ObservedGeneration: 1, Controller: v1alpha1.ControllerStatus{Namespace: "system", Lease: "tailmoor"},
		},
	}}
	s.Ingresses.Items = []v1alpha1.TailnetIngress{{
		Spec: v1alpha1.TailnetIngressSpec{TailnetRef: v1alpha1.NameRef{Name: "corp"}},
		Status: v1alpha1.TailnetIngressStatus{
			Hosts:      []string{"web.tailnet.test"},
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}},
		},
	}}
	s.Access = s.ByTailnet("", now)
	s.Access[0].SetCopy(&headscalecopy.Copy{Users: users, Policy: document})
	return s
}

func wantText(t *testing.T, name string, s *Snapshot, want ...string) {
	t.Helper()
	var text strings.Builder
	if err := WriteText(&text, Diagnose(s, "", now)); err != nil {
		t.Fatal(err)
	}
	for _, part := range want {
		if !strings.Contains(text.String(), part) {
			t.Errorf("%s: the report lacks %q:\n%s", name, part, &text)
		}
	}
}

func TestAControllerThatHasGoneIsFound(t *testing.T) {
	const gone = "Broken at controller (NoLeader)"
	longAgo := now.Add(-time.Hour)
	withoutElection := func(readyPods ...int32) func(*Snapshot) {
		return func(s *Snapshot) {
			s.Leases.Items = nil
			s.Tailnets.Items[0].Status.Controller.Lease = ""
			for _, ready := range readyPods {
				s.Controllers.Items = append(s.Controllers.Items, appsv1.Deployment{
					ObjectMeta: metav1.ObjectMeta{Namespace: "system"},
					Status:     appsv1.DeploymentStatus{ReadyReplicas: ready},
				})
			}
		}
	}
	for name, c := range map[string]struct {
		change func(*Snapshot)
		want   string
	}{
		"at work":                 {func(*Snapshot) {}, healthyEnd},
		"killed":                  {func(s *Snapshot) { s.Leases.Items[0] = leaseIn("system", longAgo) }, gone},
		"stopped":                 {func(s *Snapshot) { s.Leases.Items[0].Spec.HolderIdentity = new("") }, gone},
		"gone with its Lease":     {func(s *Snapshot) { s.Leases.Items = nil }, gone},
		"a tenant has a Lease":    {func(s *Snapshot) { s.Leases.Items[0] = leaseIn("shop", now) }, gone},
		"no election":             {withoutElection(1), healthyEnd},
		"no election, no Pod":     {withoutElection(0), gone},
		"no election, no chart":   {withoutElection(), uncertainEnd},
		"the user can't see that": {func(s *Snapshot) { s.Leases.Items, s.LeasesListed = nil, false }, uncertainEnd},
	} {
		s := soundSnapshot(t, "{}")
		c.change(s)
		wantText(t, name, s, c.want)
	}
}

func TestTwoUsersOfOneNameAreBrokenOnceSomethingNamesThem(t *testing.T) {
	users := []headscale.User{{ID: 1, Name: "sam"}, {ID: 2, Name: "sam", Email: "sam@example.com"}}
	const broken = "User sam@: BROKEN\n      Broken at policy (UserAmbiguous): it stands for nobody, since the users " +
		"with the ids [1 2]"
	for live, want := range map[string]string{
		`{"groups": {"group:ops": ["sam@"]}}`:                                broken,
		`{"acls": [{"action": "accept", "src": ["*"], "dst": ["sam@:22"]}]}`: broken,
		`{"groups": {"group:ops": ["sam@example.com"]}}`:                     uncertainEnd,
	} {
		wantText(t, live, soundSnapshot(t, live, users...), want)
	}

	s := soundSnapshot(t, "{}", users...)
	s.Access[0].Grants = []*v1alpha1.TailnetGrant{{Spec: v1alpha1.TailnetGrantSpec{Sources: []string{"sam@"}}}}
	wantText(t, "a grant", s, broken)
}

func TestAnUnknownMemberOfAGroupThatOnlyARuleNamesIsAWarning(t *testing.T) {
	const groups = `"groups": {"group:ops": ["dmeo@"]}`
	const rule = `{"action": "accept", "src": ["group:ops"], "dst": ["10.0.0.0/8:22"]}`
	s := soundSnapshot(t, `{`+groups+`, "acls": [`+rule+`]}`)
	wantText(t, "in a rule", s, "Warning at policy (UserUnknown)", "dmeo@", uncertainEnd)
	wantText(t, "in none", soundSnapshot(t, `{`+groups+`}`), healthyEnd)
}

func TestWhatWasNotCheckedIsNotCalledSound(t *testing.T) {
	s := soundSnapshot(t, "{}")
	s.Access = s.ByTailnet("", now)
	wantText(t, "no copy", s, "The users and rules of corp were not checked", uncertainEnd)

	s = soundSnapshot(t, "{}")
	s.Ingresses.Items[0].Status.Hosts = []string{"web.example.com"}
	wantText(t, "a name outside MagicDNS", s, "NamesNotServed", uncertainEnd)
}
