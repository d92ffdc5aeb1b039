package routerupdate

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestOnlyDNSDataThatAControllerWroteIsReplaced(t *testing.T) {
	old := map[string]string{plan.KeyHosts: "old"}
	planned := map[string]string{plan.KeyHosts: "new"}
	for name, c := range map[string]struct {
		data               map[string]string
		serial, hash, want string
	}{
		"out of date":    {old, "7", plan.DNSHash(old), "8"},
		"current":        {planned, "7", plan.DNSHash(planned), ""},
		"edited by hand": {old, "7", plan.DNSHash(planned), ""},
		"no serial":      {old, "", plan.DNSHash(old), ""},
		"no hash":        {old, "7", "", ""},
	} {
		stored := &corev1.ConfigMap{Data: c.data}
		stored.Annotations = map[string]string{plan.AnnotationDNSSerial: c.serial, plan.AnnotationDNSHash: c.hash}
		next := DNSData(stored, planned)
		var serial string
		if next != nil {
			serial = next.Annotations[plan.AnnotationDNSSerial]
			if _, problem := DNSSerial(next); problem.Exists() || !maps.Equal(next.Data, planned) {
				t.Errorf("%s: got %v and %+v", name, next.Data, problem)
			}
		}
		if serial != c.want {
			t.Errorf("%s: got the serial %q, want %q", name, serial, c.want)
		}
	}
}
