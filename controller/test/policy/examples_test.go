package policy_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestHeadscaleAcceptsUDPAndGrants(t *testing.T) {
	t.Parallel()
	set, err := manifest.Read([]string{"../../../deploy/examples"}, nil, manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	in := plan.Objects{
		Settings:    plan.Settings{Namespace: "tailnet-system"},
		TailnetName: "corp",
		ConfigMaps:  map[string]map[string]string{},
		Services:    map[types.NamespacedName]*corev1.Service{},
	}
	for _, object := range set.Objects {
		in.Add(object)
	}
	text := plan.Plan(in, plan.Observed{}, time.Now()).Policy.Document.Text()
	for _, want := range []string{`"udp:514"`, `"udp:161"`, `"203.0.113.30/32"`, `["demo@"]`} {
		if !strings.Contains(text, want) {
			t.Errorf("%s is not in\n%s", want, text)
		}
	}
	if ok, why := accepts(t, tailnet.New(t, tailnet.Options{}), text); !ok {
		t.Errorf("%s\n%s", why, text)
	}
}
