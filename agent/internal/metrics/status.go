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
	buildInfo        = describe("build_info", "Always 1; the label is the agent's version.", "version")
	ready            = describe("ready", "1 while /readyz answers 200.")
	nodeState        = describe("node_state", "1 for the state that the node is in.", "state")
	controlConnected = describe("control_connected", "1 while the control server is in reach.")
	envelopeRejected = describe("envelope_rejected", "1 while the envelope on disk is not the one in use.")
	targetUp         = describe("target_up", "1 if the last probe passed; absent without a probe.", "target")
	bundleUsable     = describe("ca_bundle_usable", "1 while all of a target's CA bundles are usable.", "target")
	routeUp          = describe(
		"route_up",
		"1 if the last probe of a route's backend passed; routes are numbered from 0.",
		"target",
		"route",
	)
	readyEndpoints     = describe("ready_endpoints", "Ready endpoints that are known of a backend's Service.", "target")
	followingEndpoints = describe("following_endpoints", "1 while a backend's EndpointSlices are followed.", "target")
	// The short form's one certificate has no name.
	onlyCertificate  = describeCertificate()
	namedCertificate = describeCertificate("certificate")
	peers            = describe("peers", "Peers with recent traffic, by the way that it takes.", "path")
)

type certificateGauges struct{ rejected, expiry *prometheus.Desc }

func describeCertificate(labels ...string) certificateGauges {
	return certificateGauges{
		rejected: describe("certificate_rejected", "1 while the certificate on disk is unusable.", labels...),
		expiry:   describe("certificate_expiry_timestamp_seconds", "When the served certificate expires.", labels...),
	}
}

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

// gauges sends the metrics of one scrape.
type gauges chan<- prometheus.Metric

func (g gauges) set(desc *prometheus.Desc, value float64, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (g gauges) flag(desc *prometheus.Desc, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	g.set(desc, value, labels...)
}

func (g gauges) probe(desc *prometheus.Desc, outcome envelope.Probe, labels ...string) {
	if outcome != envelope.ProbePending && outcome != envelope.ProbeDisabled {
		g.flag(desc, outcome == envelope.ProbeReachable, labels...)
	}
}

func (g gauges) certificate(descs certificateGauges, c envelope.CertificateStatus, labels ...string) {
	g.flag(descs.rejected, c.Error != "", labels...)
	if !c.NotAfter.IsZero() {
		g.set(descs.expiry, float64(c.NotAfter.Unix()), labels...)
	}
}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	g := gauges(out)
	s := c()
	g.flag(buildInfo, true, s.Agent)
	g.flag(ready, s.Ready)
	g.flag(controlConnected, s.Node.ControlConnected)
	g.flag(envelopeRejected, s.Envelope.Error != "")
	for _, state := range nodeStates {
		g.flag(nodeState, s.Node.State == state, string(state))
	}
	g.set(peers, float64(s.Peers.Direct), "direct")
	g.set(peers, float64(s.Peers.Relayed), "relayed")
	if s.Certificate != nil {
		g.certificate(onlyCertificate, *s.Certificate)
	}
	for _, certificate := range s.Certificates {
		g.certificate(namedCertificate, certificate, certificate.Name)
	}
	for _, t := range s.Targets {
		g.probe(targetUp, t.Probe, t.Name)
		for i, route := range t.Routes {
			g.probe(routeUp, route.Probe, t.Name, strconv.Itoa(i))
		}
		if usable, has := bundlesOf(t); has {
			g.flag(bundleUsable, usable, t.Name)
		}
	}
	for _, b := range s.Backends {
		g.probe(targetUp, b.Probe, b.Name)
		if b.CABundle != nil {
			g.flag(bundleUsable, b.CABundle.Error == "", b.Name)
		}
		if b.Service != nil {
			g.set(readyEndpoints, float64(b.Service.Ready), b.Name)
			g.flag(followingEndpoints, b.Service.Following, b.Name)
		}
	}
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
