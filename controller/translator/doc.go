// Package translator lets a program that plans manifests treat an Ingress or a Service of our class
// as the controller does: as the TailnetIngress that it is translated into, its twin.
package translator
