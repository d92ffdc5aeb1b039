// Package headscalecache holds the last snapshot of each Tailnet's Headscale. Package session fills
// it, and everyone else reads it in place of calling Headscale.
package headscalecache
