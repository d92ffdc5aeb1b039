// Package configmaps writes the ConfigMaps that a Tailnet's plan has: the hosts, the rendered policy
// and the kept tags. It never waits for Headscale.
package configmaps
