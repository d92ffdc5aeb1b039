// Package standin imitates Headscale in memory, quirks included: the REST calls
// that Tailmoor makes, and the control protocol on Tailscale's Noise transport.
//
// One mutex guards all of the state. Every change ends in publishLocked, which
// works out what follows from it and wakes the clients' map streams.
package standin
