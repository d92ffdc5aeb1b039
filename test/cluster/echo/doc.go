// Package echo is the backend of the cluster suite: HTTP, HTTPS, TCP and UDP servers that say and
// remember what they were sent. Through a port of its own, a [Client] reads those records, and has
// the backend dial or resolve from where it stands.
package echo
