// Package session is the connection to one Tailnet's Headscale. It keeps the working API key, polls
// the server, and publishes what it reads in package headscalecache.
package session
