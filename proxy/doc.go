// Package proxy has the types that the agent's proxies share with their users. It
// serves nothing itself. The servers are in httpproxy, tcpproxy and udpproxy, and
// all three ask package access who may connect, and package quota how often.
//
// The servers work over plain listeners and dial functions and read no files. Their
// configuration is replaced atomically while they serve, and what is under way
// finishes under the configuration that it began with.
package proxy
