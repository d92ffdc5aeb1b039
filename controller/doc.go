// Package controller is Tailmoor's Kubernetes controller, and the commands that
// share its plan.
//
// It reads objects, runs [github.com/tailmoor/tailmoor/controller/plan.Plan],
// applies the outcome and reports. It keeps no state but in Kubernetes objects,
// so it may be killed between any two writes, and agents serve without it.
package controller
