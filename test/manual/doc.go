// Package manual reads the README and the pages under docs. Its own tests hold their links,
// manifests, chart values and make targets to the checkout.
package manual
