package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/tailmoor/tailmoor/envelope"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(Namespace+"_"+name, help, labels, nil)
}

var (
	buildInfo           = describe("build_info", "Always 1; the label is the agent's version.", "version")
	ready               = describe("ready", "1 while /readyz answers 200.")
	nodeState           = describe("node_state", "1 for the state that the node is in.", "state")
	controlConnected    = describe("control_connected", "1 while the control server is in reach.")
	envelopeRejected    = describe("envelope_rejected", "1 while the envelope on disk is not the one in use.")
	certificateRejected = describe("certificate_rejected", "1 while the certificate on disk is unusable.")
	certificateExpiry   = describe("certificate_expiry_timestamp_seconds", "When the served certificate expires.")
	targetUp            = describe("target_up", "1 if the last probe passed; absent without a probe.", "target")
	bundleUsable        = describe("ca_bundle_usable", "1 while all of a target's CA bundles are usable.", "target")
	routeUp             = describe(
		"route_up",
		"1 if the last probe of a route's backend passed; routes are numbered from 0.",
		"target",
		"route",
	)
	peers = describe("peers", "Peers with recent traffic, by the way that it takes.", "path")
)

var nodeStates = []envelope.NodeState{
	envelope.NodeWaitingForLease,
	envelope.NodeConnecting,
	envelope.NodeNeedsKey,
	envelope.NodeRunning,
	envelope.NodeDraining,
}

// NewRegistry returns the metrics of the process, and gauges that are read
// from the status at each scrape, so that the two cannot disagree.
func NewRegistry(status func() envelope.Status) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		statusCollector(status),
	)
	return registry
}

type statusCollector func() envelope.Status

// Describe sends nothing, which tells the registry that the series vary.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	flag := func(desc *prometheus.Desc, on bool, labels ...string) {
		value := 0.0
		if on {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	s := c()
	flag(buildInfo, true, s.Agent)
	flag(ready, s.Ready)
	flag(controlConnected, s.Node.ControlConnected)
	flag(envelopeRejected, s.Envelope.Error != "")
	for _, state := range nodeStates {
		flag(nodeState, s.Node.State == state, string(state))
	}
	if cert := s.Certificate; cert != nil {
		flag(certificateRejected, cert.Error != "")
		if !cert.NotAfter.IsZero() {
			out <- prometheus.MustNewConstMetric(certificateExpiry, prometheus.GaugeValue,
				float64(cert.NotAfter.Unix()))
		}
	}
	out <- prometheus.MustNewConstMetric(peers, prometheus.GaugeValue, float64(s.Peers.Direct), "direct")
	out <- prometheus.MustNewConstMetric(peers, prometheus.GaugeValue, float64(s.Peers.Relayed), "relayed")
	for _, t := range s.Targets {
		if wasProbed(t) {
			flag(targetUp, t.Probe == envelope.ProbeReachable, t.Name)
		}
		for i, route := range t.Routes {
			if wasProbed(route) {
				flag(routeUp, route.Probe == envelope.ProbeReachable, t.Name, strconv.Itoa(i))
			}
		}
		if usable, has := bundlesOf(t); has {
			flag(bundleUsable, usable, t.Name)
		}
	}
}

func wasProbed(t envelope.TargetStatus) bool {
	return t.Probe != envelope.ProbePending && t.Probe != envelope.ProbeDisabled
}

// bundlesOf covers the CA bundles of a target and of its routes.
func bundlesOf(t envelope.TargetStatus) (usable, has bool) {
	usable = true
	for _, backend := range append([]envelope.TargetStatus{t}, t.Routes...) {
		if backend.CABundle != nil {
			usable = usable && backend.CABundle.Error == ""
			has = true
		}
	}
	return usable, has
}
