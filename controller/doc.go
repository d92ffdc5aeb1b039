// Package controller is Tailmoor's Kubernetes controller. [Run] connects its parts, which are under internal.
//
// It reads objects, plans, applies the plan and reports. It keeps no state but in Kubernetes objects,
// so it may be killed between any two writes, and agents serve without it.
package controller
