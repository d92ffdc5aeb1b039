package router

import (
	"strconv"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"tailscale.com/syncs"

	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/dnsserver"
)

// meters are the router's own metrics. TCP is counted by metrics.Traffic, with
// the route as the target.
type meters struct {
	factory          promauto.Factory
	refused, evicted prometheus.Counter
	echoes, queries  *prometheus.CounterVec
	// queryCounters saves hashing the labels of each query.
	queryCounters syncs.Map[dnsserver.QueryRecord, prometheus.Counter]
}

func newMeters(registerer prometheus.Registerer) *meters {
	factory := promauto.With(registerer)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(
			prometheus.CounterOpts{Namespace: metrics.Namespace, Name: name, Help: help},
			labels,
		)
	}
	return &meters{
		factory: factory,
		refused: counter(
			"gateway_refused_total",
			"Flows and echo requests to a destination that is not forwarded to.",
		).WithLabelValues(),
		evicted: counter(
			"gateway_udp_evictions_total",
			"UDP flows that were ended to make room for another.",
		).WithLabelValues(),
		echoes: counter(
			"gateway_echo_requests_total",
			"Routed echo requests, by whether the host answered.",
			"result",
		),
		queries: counter("dns_queries_total", "Answered DNS queries.", "zone", "client", "protocol", "source", "rcode"),
	}
}

func (m *meters) watchFlows(protocol string, table *flows) {
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{
		Namespace: metrics.Namespace, Name: "gateway_flows", Help: "Routed flows that are open.",
		ConstLabels: prometheus.Labels{"protocol": protocol},
	}, table.count)
}

func (m *meters) observeQuery(q dnsserver.QueryRecord) {
	counter, ok := m.queryCounters.Load(q)
	if !ok {
		counter = m.queryCounter(q)
		m.queryCounters.Store(q, counter)
	}
	counter.Inc()
}

func (m *meters) queryCounter(q dnsserver.QueryRecord) prometheus.Counter {
	client := "peer"
	protocol := "udp"
	source := "zone"
	if q.View == dnsserver.Local {
		client = "local"
	}
	if q.TCP {
		protocol = "tcp"
	}
	if q.Forwarded {
		source = "upstream"
	}
	rcode, ok := dns.RcodeToString[q.Rcode]
	if q.Rcode == dns.RcodeBadVers {
		rcode = "BADVERS" // The number is that of BADSIG too.
	} else if !ok {
		rcode = strconv.Itoa(q.Rcode)
	}
	return m.queries.WithLabelValues(q.Zone, client, protocol, source, rcode)
}
