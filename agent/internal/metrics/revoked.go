package metrics

import "github.com/prometheus/client_golang/prometheus"

// WatchRevoked registers the counts of flows that a change of policy has ended.
func WatchRevoked(registerer prometheus.Registerer, revoked func() (tcp, udp uint64)) {
	desc := describe(
		"revoked_flows_total",
		"Open connections and UDP flows that were ended because the policy no longer admits their peer.",
		"protocol",
	)
	registerer.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		tcp, udp := revoked()
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(tcp), "tcp")
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(udp), "udp")
	}))
}
