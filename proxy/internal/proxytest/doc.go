// Package proxytest has the assertions and loopback servers that the proxies' tests share.
package proxytest
