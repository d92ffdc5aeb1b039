// Package generator keeps the TailnetIngress that package translator makes of an Ingress or a Service, and
// reports back in the source's events and status. It writes nothing else of a source, and touches
// no TailnetIngress that was made for something else.
package generator
