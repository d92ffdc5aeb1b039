// Package endpoints follows the EndpointSlices of the Services that an ingress's
// backends name, and tells the proxies which endpoints they may use.
//
// While the API server is away, the last known endpoints stay. Where it denies the
// slices they are forgotten, and the proxies dial each backend's address.
package endpoints
