package diagnosis

import (
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
)

func TestNamesOutsideTheRoutersZonesAreNotServed(t *testing.T) {
	names := []string{"shop.dev.ts.example.com", "shop.example.org"}
	for _, c := range []struct {
		dns  v1alpha1.GatewayDNS
		want []string
	}{
		{v1alpha1.GatewayDNS{Zone: "s.example.com"}, names},
		{v1alpha1.GatewayDNS{Zone: "ts.example.com"}, names[1:]},
		{v1alpha1.GatewayDNS{Zone: "ts.example.com", AliasZones: []string{"shop.example.org"}}, nil},
		{v1alpha1.GatewayDNS{Zone: "ts.example.com", ExtraZones: []v1alpha1.ExtraZone{{Zone: "example.org"}}}, nil},
	} {
		s := &Snapshot{}
		s.Routers.Items = []v1alpha1.TailnetGateway{{Spec: v1alpha1.TailnetGatewaySpec{DNS: c.dns}}}
		s.Ingresses.Items = []v1alpha1.TailnetIngress{{Status: v1alpha1.TailnetIngressStatus{Hosts: names}}}
		if got := s.namesUnserved(&v1alpha1.Tailnet{}); !slices.Equal(got, c.want) {
			t.Errorf("with %+v: got %q, want %q", c.dns, got, c.want)
		}
	}
}

func TestAControllerThatNeverStartedIsAWarning(t *testing.T) {
	tailnet := func(observed int64) inquiry.Objects {
		status := v1alpha1.TailnetStatus{ObservedGeneration: observed}
		return inquiry.Objects{Tailnets: v1alpha1.TailnetList{Items: []v1alpha1.Tailnet{{Status: status}}}}
	}
	oneLease := coordinationv1.LeaseList{Items: make([]coordinationv1.Lease, 1)}
	for name, c := range map[string]struct {
		Snapshot
		want bool
	}{
		"just installed":       {Snapshot{LeasesListed: true}, true},
		"a Tailnet waits":      {Snapshot{LeasesListed: true, Objects: tailnet(0)}, true},
		"no leader election":   {Snapshot{LeasesListed: true, Objects: tailnet(1)}, false},
		"there is a Lease":     {Snapshot{LeasesListed: true, Leases: oneLease}, false},
		"Leases can't be seen": {Snapshot{}, false},
	} {
		var text strings.Builder
		err := WriteText(&text, Diagnose(&c.Snapshot, "", time.Time{}))
		if err != nil || strings.Contains(text.String(), "Warning at controller (NotStarted)") != c.want {
			t.Errorf("%s: want a warning: %t (%v):\n%s", name, c.want, err, &text)
		}
	}
}
