// Package ingress is the role that serves an envelope's routes on the node's
// tailnet addresses. It works on the long form alone. The short form differs only
// in the shape of its status, and in being ready only while all its files are usable.
package ingress
