// Package projected writes files the way the kubelet projects a Secret or a
// ConfigMap into a Pod, so that tests and the demo cause the same file events.
package projected
