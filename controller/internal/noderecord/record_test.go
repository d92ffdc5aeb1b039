package noderecord

import (
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// golden is a record as clusters have it stored. It must never change: a
// controller that can't find or read its records loses track of their nodes.
func golden(t *testing.T) *corev1.ConfigMap {
	t.Helper()
	text, err := os.ReadFile("testdata/record-format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "tailnet-system",
			Name:      "node-shop-ingress-web-77cd898f1943d99f7d32",
			Labels: map[string]string{
				"app.kubernetes.io/managed-by": "tailmoor",
				"tsunaro.io/role":              "node-record",
				"tsunaro.io/tag-digest":        "92a59171f40527395d67",
			},
		},
		Data: map[string]string{"record.json": strings.TrimSpace(string(text))},
	}
}

func TestFormatOneIsFrozen(t *testing.T) {
	record := &Record{
		Owner:   plan.Ref{Kind: "TailnetIngress", Namespace: "shop", Name: "web"},
		Tailnet: "corp", Server: "https://headscale.example.com", Tag: "tag:ingress-shop-web", Hostname: "shop-web",
		Registration: "0123456789abcdef0123", Pending: noon.Add(3*time.Hour + 123*time.Millisecond),
		Keys: []Key{{ID: "4", Prefix: "-8SW1ZMIKg_8", Renew: noon.Add(time.Hour), Expires: noon.Add(2 * time.Hour)}},
		Nodes: []Node{{
			ID:         "7",
			MachineKey: "mkey:728b",
			Addresses:  []netip.Addr{netip.MustParseAddr("100.64.0.7"), netip.MustParseAddr("fd7a:115c:a1e0::7")},
		}},
	}
	written, _, err := record.ConfigMap("tailnet-system")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(golden(t), written); diff != "" {
		t.Errorf("what is written (-want +got):\n%s", diff)
	}
	read, err := Parse(golden(t))
	diff := cmp.Diff(record, read, cmpopts.IgnoreFields(Record{}, "Stored"), cmpopts.EquateComparable(netip.Addr{}))
	if err != nil || diff != "" {
		t.Errorf("what is read: %v (-want +got):\n%s", err, diff)
	}
}

func TestADamagedRecordIsRefusedByName(t *testing.T) {
	for name, edit := range map[string][2]string{
		"a later format":  {`"format": 1`, `"format": 2`},
		"another's owner": {`"name": "web"`, `"name": "api"`},
		"no JSON":         {"{", ""},
	} {
		stored := golden(t)
		stored.Data[recordKey] = strings.Replace(stored.Data[recordKey], edit[0], edit[1], 1)
		if record, err := Parse(stored); record != nil || err == nil ||
			!strings.Contains(err.Error(), stored.Name) {
			t.Errorf("%s: %v, %v", name, record, err)
		}
	}
	if record, err := Parse(&corev1.ConfigMap{Data: golden(t).Data}); record != nil || err != nil {
		t.Errorf("a ConfigMap without the label: %v, %v; want it skipped", record, err)
	}
}
