package routerupdate

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// DNSSerial returns the serial of DNS data that is as a controller wrote it, or why it is not.
func DNSSerial(stored *corev1.ConfigMap) (uint64, plan.Problem) {
	blocked := func(why string) (uint64, plan.Problem) {
		return 0, condition.Becausef(v1alpha1.ReasonDNSUpdateBlocked,
			"the ConfigMap %s %s, and is not overwritten; %s", stored.Name, why, receipt.RecreateHint)
	}
	serial, err := strconv.ParseUint(stored.Annotations[plan.AnnotationDNSSerial], 10, 63)
	switch hash := stored.Annotations[plan.AnnotationDNSHash]; {
	case err != nil || serial == 0:
		return blocked("has no serial in the annotation " + plan.AnnotationDNSSerial)
	case hash == "":
		return blocked("lacks the annotation " + plan.AnnotationDNSHash)
	case hash != plan.DNSHash(stored.Data) || len(stored.BinaryData) > 0:
		return blocked("was edited by hand")
	}
	return serial, plan.Problem{}
}

// DNSData replaces the names, and raises the serial. Data that was edited by hand is left alone.
func DNSData(stored *corev1.ConfigMap, data map[string]string) *corev1.ConfigMap {
	if stored == nil || maps.Equal(stored.Data, data) {
		return nil
	}
	serial, blocked := DNSSerial(stored)
	if blocked.Exists() {
		return nil
	}
	next := stored.DeepCopy()
	next.Data = maps.Clone(data)
	next.Annotations[plan.AnnotationDNSSerial] = strconv.FormatUint(serial+1, 10)
	next.Annotations[plan.AnnotationDNSHash] = plan.DNSHash(data)
	return next
}
