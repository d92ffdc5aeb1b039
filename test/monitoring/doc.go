// Package monitoring holds the reference in docs/reference/metrics.md, the chart's
// alerts and its dashboard to the metrics that the programs really serve.
//
// The suites that run real agents and a real controller pass their scrapes to
// [Check]. The queries are evaluated by promtool, which takes root to fetch, so
// those tests have the build tag e2e.
package monitoring
