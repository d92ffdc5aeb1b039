// Package sourcestatus works out what an Ingress or a Service is told of the nodes that serve it. It is pure.
package sourcestatus
