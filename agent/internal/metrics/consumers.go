package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/agent/internal/consumers"
)

// WatchConsumers registers what an egress has refused, and whose Pods it cannot see.
func WatchConsumers(registerer prometheus.Registerer, gate *consumers.Gate) {
	refused := describe("egress_refused_total",
		"TCP connections and UDP datagrams that came from no Pod of the consumer namespaces.", "protocol")
	unwatched := describe("egress_unwatched_namespaces", "Consumer namespaces whose Pods cannot be watched.")
	registerer.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		tcp, udp := gate.Refused()
		out <- prometheus.MustNewConstMetric(refused, prometheus.CounterValue, float64(tcp), "tcp")
		out <- prometheus.MustNewConstMetric(refused, prometheus.CounterValue, float64(udp), "udp")
		count := 0
		if status := gate.Status(); status != nil {
			count = status.Unwatched
		}
		out <- prometheus.MustNewConstMetric(unwatched, prometheus.GaugeValue, float64(count))
	}))
}
