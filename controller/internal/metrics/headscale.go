package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	headscaleRequests = promauto.With(runtimemetrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "headscale_requests_total",
		Help: "Requests to Headscale's API, by class of status; none means no answer.",
	}, []string{"method", "code"})
	headscaleDurations = promauto.With(runtimemetrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    prefix + "headscale_request_duration_seconds",
		Help:    "Time until Headscale's API answered, or the request failed.",
		Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 15},
	})
)

// ObserveHeadscale counts a request. Its status is 0 if there was no answer.
func ObserveHeadscale(method string, status int, took time.Duration) {
	code := "none"
	if status > 0 {
		code = strconv.Itoa(status/100) + "xx"
	}
	headscaleRequests.WithLabelValues(method, code).Inc()
	headscaleDurations.Observe(took.Seconds())
}
