// Package egress is the role that forwards local ports to hosts on the tailnet.
//
// It fails closed. Nothing is dialled for a caller that package consumers has not
// admitted. A name is looked up in the netmap or asked of the tailnet's split DNS
// resolvers, never of the host's, and a connection goes through the tailnet or is
// reset.
package egress
