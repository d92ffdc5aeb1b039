//go:build linux

// Package web measures the HTTP proxy beside other proxies, without a tailnet.
// All have the same origin, certificate, cipher and load. Their configurations
// are in conf/.
package web
