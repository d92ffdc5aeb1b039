package metrics

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// Traffic counts finished requests and connections by target.
type Traffic struct {
	accessLog AccessLog

	http               *httpSeries
	connections, bytes *prometheus.CounterVec
	unrouted           prometheus.Counter

	udp    *udpTraffic
	access *accessCounts

	targets atomic.Pointer[targets]
}

type targets struct {
	http map[HTTPTarget]*httpTarget
	tcp  map[string]*tcpTarget
}

type volume struct{ in, out prometheus.Counter }

// maxEagerTargets is the most targets whose series exist before their first use. Those of
// one HTTP target take several KiB, and 26 lines of each scrape.
const maxEagerTargets = 200

type httpTarget struct {
	// made guards volume and duration, which stay nil if the target is removed before its first use.
	made sync.Once
	volume
	duration prometheus.Observer
	// Most targets never answer in some classes, so each has a series only once it is needed.
	byClass [statusClasses]struct {
		made sync.Once
		prometheus.Counter
	}
}

type tcpTarget struct {
	volume
	closed, reset, dialFailed prometheus.Counter
}

// NewTraffic registers the traffic metrics.
func NewTraffic(registerer prometheus.Registerer, accessLog AccessLog) *Traffic {
	factory := promauto.With(registerer)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: Namespace, Name: name, Help: help}, labels)
	}
	t := &Traffic{
		accessLog: accessLog,
		udp:       newUDPTraffic(counter),
		access:    newAccessCounts(counter),
		http:      newHTTPSeries(),
		connections: counter(
			"tcp_connections_total",
			"Finished TCP connections, by how they ended.",
			"target",
			"result",
		),
		bytes: counter(
			"transferred_bytes_total",
			"Payload of finished requests and connections; in is from the client.",
			"target",
			"direction",
		),
		unrouted: counter("http_unrouted_requests_total", "HTTP requests that matched no target.").WithLabelValues(),
	}
	registerer.MustRegister(t.http)
	t.targets.Store(&targets{})
	return t
}

// SetTargets names the HTTP and the TCP targets to count for, and drops the
// series of all others. Calls must not overlap.
func (t *Traffic) SetTargets(http []HTTPTarget, tcp []string) {
	next := &targets{http: map[HTTPTarget]*httpTarget{}, tcp: map[string]*tcpTarget{}}
	names := map[string]bool{}
	previous := t.targets.Load()
	for _, target := range http {
		h := cmp.Or(next.http[target], previous.http[target])
		if h == nil {
			h = new(httpTarget)
		}
		if len(http) <= maxEagerTargets {
			t.makeSeries(target, h)
			for class := range statusClasses {
				t.requests(target, h, class)
			}
		}
		next.http[target] = h
		names[target.Name] = true
	}
	for _, name := range tcp {
		names[name] = true
		next.tcp[name] = &tcpTarget{
			volume:     t.volume(name),
			closed:     t.connections.WithLabelValues(name, "closed"),
			reset:      t.connections.WithLabelValues(name, "reset"),
			dialFailed: t.connections.WithLabelValues(name, "dial_failed"),
		}
	}
	t.targets.Store(next)
	dropVolume := func(name string) {
		if !names[name] {
			t.bytes.DeleteLabelValues(name, "in")
			t.bytes.DeleteLabelValues(name, "out")
		}
	}
	for target, h := range previous.http {
		if next.http[target] == nil {
			h.made.Do(func() {}) // A request that ends just now must not bring the series back.
			for class := range statusClasses {
				h.byClass[class].made.Do(func() {})
			}
			t.http.remove(target)
		}
		dropVolume(target.Name)
	}
	for name := range previous.tcp {
		if next.tcp[name] == nil {
			t.connections.DeletePartialMatch(prometheus.Labels{"target": name})
		}
		dropVolume(name)
	}
}

// makeSeries reports whether h has its series.
func (t *Traffic) makeSeries(target HTTPTarget, h *httpTarget) bool {
	h.made.Do(func() {
		h.duration = t.http.vectorsOf(target).durations.WithLabelValues(target.labels()...)
		h.volume = t.volume(target.Name)
	})
	return h.duration != nil
}

// requests returns nil for a target that has been removed.
func (t *Traffic) requests(target HTTPTarget, h *httpTarget, class int) prometheus.Counter {
	series := &h.byClass[class]
	series.made.Do(func() {
		labels := append([]string{className(class)}, target.labels()...)
		series.Counter = t.http.vectorsOf(target).requests.WithLabelValues(labels...)
	})
	return series.Counter
}

func (t *Traffic) volume(name string) volume {
	return volume{in: t.bytes.WithLabelValues(name, "in"), out: t.bytes.WithLabelValues(name, "out")}
}

// ObserveRequest counts and logs a finished request.
func (t *Traffic) ObserveRequest(r httpproxy.RequestRecord) {
	t.access.count(r.Target, r.Err)
	target := HTTPTarget{Name: r.Target, Source: r.Source}
	if h := t.targets.Load().http[target]; h != nil && t.makeSeries(target, h) {
		class := r.Status/100 - 1
		if class < 0 || class >= len(h.byClass) {
			class = len(h.byClass) - 1
		}
		if requests := t.requests(target, h, class); requests != nil {
			requests.Inc()
		}
		h.duration.Observe(r.Duration.Seconds())
		h.in.Add(float64(r.BytesIn))
		h.out.Add(float64(r.BytesOut))
	} else if r.Target == "" {
		t.unrouted.Inc()
	}
	t.accessLog.request(r)
}

// ObserveConn counts and logs a finished connection.
func (t *Traffic) ObserveConn(r proxy.ConnRecord) {
	t.access.count(r.Target, r.Err)
	if c := t.targets.Load().tcp[r.Target]; c != nil && !errors.Is(r.Err, access.ErrRefused) {
		switch {
		case !r.Connected && !errors.Is(r.Err, access.ErrEnded):
			c.dialFailed.Inc()
		case r.Err != nil:
			c.reset.Inc()
		default:
			c.closed.Inc()
		}
		c.in.Add(float64(r.BytesIn))
		c.out.Add(float64(r.BytesOut))
	}
	t.accessLog.stream("connection", r)
}
