// Package metrics holds the controller's Prometheus metrics.
//
// Those of objects are read from the cache at each scrape, so they agree with
// the statuses and go with the objects. Only the leader has them. A label has
// an object's name or a value from a fixed set, and never a message.
package metrics

const prefix = "tailmoor_controller_"
