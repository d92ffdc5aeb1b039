// Package proxy carries an agent's traffic: a TLS-terminating HTTP reverse
// proxy ([HTTPServer]), TCP forwarding ([Forwarder], [Splice]) and UDP
// forwarding ([UDPForwarder]).
//
// It works over plain listeners and dial functions and reads no files. Its
// configuration is replaced atomically while it serves, and what is under way
// finishes under the configuration that it began with. It fails closed: without
// a usable certificate there is no handshake, and a backend that has not proved
// itself gets no byte of a request.
package proxy
