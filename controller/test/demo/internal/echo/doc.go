// Package echo is the demo's stand-in for every backend and every routed host.
//
// It describes an HTTP request back to its sender, and returns gRPC messages and any other TCP or
// UDP data as they came. It takes a PROXY v2 header off, and names the caller when it answers HTTP.
// Its Dial takes the place of the host's network: whatever the address, the connection stays on loopback.
package echo
