// Package manual reads the README, the changelog and the pages under docs. Its own tests check their links,
// manifests, chart values and make targets against the checkout.
package manual
