package metrics

import (
	"errors"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

// The ways in which a UDP flow ends.
const (
	flowEnded      = "ended"
	flowEvicted    = "evicted"
	flowDialFailed = "dial_failed"
)

// udpTraffic counts finished UDP flows by target.
type udpTraffic struct {
	flows, datagrams, bytes, dropped *prometheus.CounterVec

	mu      sync.RWMutex
	targets []string
}

func newUDPTraffic(counter func(name, help string, labels ...string) *prometheus.CounterVec) *udpTraffic {
	return &udpTraffic{
		flows: counter("udp_flows_total", "Finished UDP flows, by how they ended.", "target", "result"),
		datagrams: counter(
			"udp_datagrams_total",
			"Datagrams of finished UDP flows; in is from the client.",
			"target",
			"direction",
		),
		bytes: counter(
			"udp_bytes_total",
			"Payload of finished UDP flows; in is from the client.",
			"target",
			"direction",
		),
		dropped: counter("udp_dropped_datagrams_total", "Datagrams of UDP flows that were not passed on.", "target"),
	}
}

// SetUDPTargets names the UDP targets to count for, and drops the series of all others.
func (t *Traffic) SetUDPTargets(names []string) {
	u := t.udp
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, name := range u.targets {
		if !slices.Contains(names, name) {
			for _, series := range []*prometheus.CounterVec{u.flows, u.datagrams, u.bytes, u.dropped} {
				series.DeletePartialMatch(prometheus.Labels{"target": name})
			}
		}
	}
	u.targets = names
	for _, name := range names {
		for _, result := range []string{flowEnded, flowEvicted, flowDialFailed} {
			u.flows.WithLabelValues(name, result)
		}
		u.addVolume(name, udpproxy.FlowRecord{})
		u.dropped.WithLabelValues(name)
	}
}

func (u *udpTraffic) addVolume(target string, r udpproxy.FlowRecord) {
	u.datagrams.WithLabelValues(target, "in").Add(float64(r.DatagramsIn))
	u.datagrams.WithLabelValues(target, "out").Add(float64(r.DatagramsOut))
	u.bytes.WithLabelValues(target, "in").Add(float64(r.BytesIn))
	u.bytes.WithLabelValues(target, "out").Add(float64(r.BytesOut))
}

func (u *udpTraffic) count(r udpproxy.FlowRecord) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	if !slices.Contains(u.targets, r.Target) || errors.Is(r.Err, access.ErrRefused) {
		return
	}
	result := flowEnded
	if r.Evicted {
		result = flowEvicted
	} else if !r.Connected && !errors.Is(r.Err, access.ErrEnded) {
		result = flowDialFailed
	}
	u.flows.WithLabelValues(r.Target, result).Inc()
	u.addVolume(r.Target, r)
}

// ObserveDrops counts datagrams that a UDP flow has dropped.
func (t *Traffic) ObserveDrops(target string, count int64) {
	u := t.udp
	u.mu.RLock()
	defer u.mu.RUnlock()
	if slices.Contains(u.targets, target) {
		u.dropped.WithLabelValues(target).Add(float64(count))
	}
}

// ObserveFlow counts and logs a finished UDP flow.
func (t *Traffic) ObserveFlow(r udpproxy.FlowRecord) {
	t.access.count(r.Target, r.Err)
	t.udp.count(r)
	t.accessLog.stream("flow", r.ConnRecord)
}
