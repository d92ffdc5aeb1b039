// Package protocols tests the proxy against other people's implementations of
// what it carries: grpc-go, and HAProxy under the build tag e2e.
package protocols
