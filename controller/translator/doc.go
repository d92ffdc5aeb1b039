// Package translator lets a program that plans manifests treat an Ingress or a Service of our class
// as the controller does: as the TailnetIngress that is generated from it.
package translator
