// Package router is the role that routes networks into the tailnet, and
// answers their DNS, with no privilege: each flow ends in the node's own
// network stack and goes on from an ordinary socket.
//
// It forwards only into the routes that it advertises, and never to a
// loopback, link-local or multicast address or to one of the agent's own
// listeners, whatever those routes cover.
package router
