// Package admission tests the CRDs' rules. Each manifest goes to a real API server and to the
// offline reader, and the two must agree on what is accepted, the fields at fault and the defaults. It also
// tests the chart's admission policies for Ingresses and Services.
package admission
