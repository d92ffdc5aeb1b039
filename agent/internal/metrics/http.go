package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/envelope"
)

// HTTPTarget is what requests are counted by.
type HTTPTarget struct {
	Name string
	// Source, unless it is zero, adds three labels.
	Source envelope.Source
}

func (t HTTPTarget) labels() []string {
	if t.Source == (envelope.Source{}) {
		return []string{t.Name}
	}
	return []string{t.Name, t.Source.Kind, t.Source.Namespace, t.Source.Name}
}

// statusClasses is the number of classes, from 1xx to 5xx.
const statusClasses = 5

func className(index int) string { return strconv.Itoa(index+1) + "xx" }

// httpSeries are the request metrics, once with the labels of a source and once without.
type httpSeries struct{ plain, sourced httpVectors }

type httpVectors struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newHTTPSeries() *httpSeries {
	// Prometheus itself gives each series the label namespace, so ours have a prefix.
	sourced := newHTTPVectors("target", "source_kind", "source_namespace", "source_name")
	return &httpSeries{plain: newHTTPVectors("target"), sourced: sourced}
}

func newHTTPVectors(labels ...string) httpVectors {
	return httpVectors{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Namespace: Namespace, Name: "http_requests_total", Help: "Finished HTTP requests, by class of status.",
		}, append([]string{"code"}, labels...)),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: Namespace, Name: "http_request_duration_seconds",
			Help:    "Time from the start of a request to the end of its response.",
			Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, labels),
	}
}

// Describe sends nothing, since a registry takes only one set of labels for a described name.
func (*httpSeries) Describe(chan<- *prometheus.Desc) {}

func (s *httpSeries) Collect(out chan<- prometheus.Metric) {
	for _, vectors := range []httpVectors{s.plain, s.sourced} {
		vectors.requests.Collect(out)
		vectors.durations.Collect(out)
	}
}

func (s *httpSeries) vectorsOf(t HTTPTarget) httpVectors {
	if t.Source == (envelope.Source{}) {
		return s.plain
	}
	return s.sourced
}

func (s *httpSeries) remove(t HTTPTarget) {
	vectors := s.vectorsOf(t)
	vectors.durations.DeleteLabelValues(t.labels()...)
	for i := range statusClasses {
		vectors.requests.DeleteLabelValues(append([]string{className(i)}, t.labels()...)...)
	}
}
