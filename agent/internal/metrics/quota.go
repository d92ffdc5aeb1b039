package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/proxy/quota"
)

// WatchQuota registers how much of the quota is taken, and what it has refused.
func WatchQuota(registerer prometheus.Registerer, slots *quota.Quota) {
	held := describe("quota_places", "Open TCP connections, UDP flows and HTTP/2 streams.")
	refused := describe("quota_refusals_total", "Connections, flows and streams that were refused at a limit.", "limit")
	shed := describe("quota_shed_total", "Open connections and flows that were cut to free memory.")
	registerer.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		stats := slots.Stats()
		out <- prometheus.MustNewConstMetric(held, prometheus.GaugeValue, float64(stats.Held))
		out <- prometheus.MustNewConstMetric(refused, prometheus.CounterValue, float64(stats.OverShare), "share")
		out <- prometheus.MustNewConstMetric(refused, prometheus.CounterValue, float64(stats.ShortOfMemory), "memory")
		out <- prometheus.MustNewConstMetric(shed, prometheus.CounterValue, float64(stats.Shed))
	}))
}
