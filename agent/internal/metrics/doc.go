// Package metrics holds the agent's Prometheus metrics and its access log.
//
// Label values come from the envelope or from fixed sets, never from a client,
// and counting a request looks up no label.
package metrics

// Namespace starts the name of every metric of the agent.
const Namespace = "tailmoor"
