// Package generator keeps the TailnetIngresses that package translator makes of Ingresses and Services, and
// reports back in each source's events and status. It writes nothing else of a source, and touches no
// TailnetIngress that was made for something else.
//
// It also keeps the one of the Kubernetes API, from the chart's values.
package generator
