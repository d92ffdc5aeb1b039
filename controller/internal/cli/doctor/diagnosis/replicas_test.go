package diagnosis

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

func TestTheReplicasThatAreNotReadyAreNamedUnlessAllAreAlike(t *testing.T) {
	type replica = v1alpha1.GatewayReplicaStatus
	for want, all := range map[string][]replica{
		"cause; not ready: gw (NodeLost)": {
			{Hostname: "gw", Reason: "NodeLost"},
			{Hostname: "gw--2", Ready: true},
		},
		"cause; not ready: gw (NodeLost), replica 2 (HostnameConflict)": {
			{Hostname: "gw", Reason: "NodeLost"},
			{Number: 2, Reason: "HostnameConflict"},
		},
		"cause": {
			{Hostname: "gw", Reason: "NodeLost"},
			{Hostname: "gw--2", Reason: "NodeLost"},
		},
	} {
		s := &Snapshot{}
		s.Routers.Items = []v1alpha1.TailnetGateway{{Status: v1alpha1.TailnetGatewayStatus{
			Replicas: all,
			Conditions: []metav1.Condition{
				{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: "NodeLost", Message: "cause"},
			},
		}}}
		var text strings.Builder
		err := WriteText(&text, Diagnose(s, "", time.Time{}))
		if err != nil || !strings.Contains(text.String(), "(NodeLost): "+want+"\n") {
			t.Errorf("the report lacks %q (%v):\n%s", want, err, &text)
		}
	}
}
