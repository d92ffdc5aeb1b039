package inquiry_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
)

const host = "web.example.com"

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// tailnetWith has one host, a policy that allows everything, and the user ann with these devices.
func tailnetWith(t *testing.T, devices ...headscalecopy.Device) *inquiry.Tailnet {
	t.Helper()
	open, err := policy.Parse([]byte("{}"))
	if err != nil {
		t.Fatal(err)
	}
	var objects inquiry.Objects
	objects.Ingresses.Items = []v1alpha1.TailnetIngress{{
		Status: v1alpha1.TailnetIngressStatus{Tailnet: "corp", Hosts: []string{host}},
	}}
	tailnet := objects.ByTailnet("", now)[0]
	tailnet.SetCopy(&headscalecopy.Copy{Users: []headscale.User{{ID: 1, Name: "ann"}}, Devices: devices, Policy: open})
	return tailnet
}

func TestWhyNamesTheUserIfAllTheirDevicesHaveExpired(t *testing.T) {
	device := func(name string, expiry time.Time) headscalecopy.Device {
		addresses := []netip.Addr{netip.MustParseAddr("100.64.0.1")}
		return headscalecopy.Device{Name: name, UserID: 1, Addresses: addresses, Expiry: expiry}
	}
	expired := device("laptop", now)
	for _, c := range []struct {
		devices []headscalecopy.Device
		state   inquiry.State
		detail  string
	}{
		{nil, inquiry.StateOK, "for a new one"},
		{[]headscalecopy.Device{expired}, inquiry.StateMissing, "laptop"},
		{[]headscalecopy.Device{expired, device("phone", now.Add(time.Hour))}, inquiry.StateOK, "has phone"},
	} {
		link := tailnetWith(t, c.devices...).Why("ann@", inquiry.Target{Host: host}, nil).Links[0]
		if link.State != c.state || !strings.Contains(link.Detail, c.detail) {
			t.Errorf("with %v the link is %+v, want %s and %q", c.devices, link, c.state, c.detail)
		}
	}
}

func TestACopyThatCannotBeWrittenIsNoted(t *testing.T) {
	tailnet := tailnetWith(t)
	tailnet.Object.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionConfigMapsWritten, Status: metav1.ConditionFalse, Message: "it is too large"},
	}
	if err := tailnet.NoteStaleness(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if notes := tailnet.WhoCan(inquiry.Target{Host: host}).Unobserved; len(notes) != 1 {
		t.Errorf("who-can notes %q", notes)
	}
}
