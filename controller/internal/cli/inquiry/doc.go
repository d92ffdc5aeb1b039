// Package inquiry answers who can use a published host, and why somebody can't.
//
// It decides nothing itself. It takes the envelopes that the agents were given, has the proxy's own table choose the
// routes and the proxy's own check judge each caller, and asks package policy about the live policy. So it answers for
// what is in force, even while the controller is down. All of its input comes from the API server.
package inquiry
