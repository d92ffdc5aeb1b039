// Package headscalecache holds what was last seen of each Tailnet's Headscale. The
// Tailnet's reconciler is the only one that polls, and the others read here.
package headscalecache
