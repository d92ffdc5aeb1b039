package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"
)

// WatchSockets registers how many bytes the kernel holds in the agent's sockets, and what it has dropped.
func WatchSockets(registerer prometheus.Registerer, held func() int64) {
	bytes := describe("socket_memory_bytes", "Memory of the kernel's sockets, which counts against the limit.")
	dropped := describe("socket_dropped_datagrams_total",
		"Datagrams that found a UDP socket of the network namespace full, WireGuard's included.")
	registerer.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		out <- prometheus.MustNewConstMetric(bytes, prometheus.GaugeValue, float64(held()))
		out <- prometheus.MustNewConstMetric(dropped, prometheus.CounterValue, droppedDatagrams())
	}))
}

// droppedDatagrams is 0 where the kernel does not tell.
func droppedDatagrams() (count float64) {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	v4, _ := self.Snmp()
	v6, _ := self.Snmp6()
	for _, counter := range []*float64{v4.Udp.RcvbufErrors, v6.Udp6.RcvbufErrors} {
		if counter != nil {
			count += *counter
		}
	}
	return count
}
