// Command controller runs Tailmoor's Kubernetes controller, shows its plan, and diagnoses a cluster.
package main
