package envelope

import (
	"strings"
	"testing"
)

const gatewaySample = `
version: 8
node: {server: "https://hs.test", hostname: web, state: {dir: state}}
certificates: [{name: pair, certFile: crt, keyFile: key}]
holders: [{namespace: shop, hosts: ["*.shop.test"]}]
trustedNamespace: infra
callers: [{name: all, anyUser: true, ports: [443]}]
listeners:
- {name: web, port: 443, protocol: https, gatewayRules: true, certificates: [pair], clientCA: {caFile: ca}}
- {name: db, port: 443, protocol: tls, gatewayRules: true, hostname: "*.db.test", passthrough: true}
- {name: unused, port: 80, protocol: http, gatewayRules: true}
backends:
- {name: plain, address: "a:1", revocable: true}
- name: secure
  address: "b:1"
  tls: {serverName: b, systemRoots: true, altNames: ["spiffe://b/c"], client: {certFile: c, keyFile: k}}
routes:
- id: web
  listeners: [web]
  access: {}
  match: {path: /a, pathType: prefix, method: GET, query: [{name: q, value: v}]}
  retry: {attempts: 2, codes: [503]}
  filters:
    rewrite: {prefix: /b}
    responseHeaders: {remove: [Server]}
    mirrors: [{backend: plain, perMillion: 5}]
    cors: {gatewayRules: true, allowOrigins: ["https://*"]}
  backends: [{name: secure, weight: 1, requestHeaders: {add: [{name: X-A, value: b}]}}, {status: 500, weight: 1}]
- {id: again, listeners: [web], access: {}, filters: {redirect: {}}}
- id: db
  listeners: [db]
  hosts: [a.db.test]
  restricted: true
  access: {allow: [all], restrictedTo: [all]}
  backends: [{name: plain}]
`

func TestAMistakeUnderGatewayRulesIsNamed(t *testing.T) {
	e, err := Decode([]byte(gatewaySample))
	if err != nil {
		t.Fatal(err)
	}
	roundTrip(t, *e)
	for _, route := range e.Routes {
		if err := route.Validate(); err != nil {
			t.Error(err)
		}
	}
	for _, c := range []struct{ from, to, want string }{
		{`hostname: "*.db.test", `, "", "listeners[1].hostname"},
		{"tls, gatewayRules: true", "tls", "listeners[1].gatewayRules"},
		{"port: 80", "port: 443", "listeners[2].port"},
		{"passthrough: true", "passthrough: true, certificates: [pair]", "listeners[1].passthrough"},
		{"passthrough: true", "clientCA: {caFile: ca}", "listeners[1].clientCA"},
		{"systemRoots: true", "systemRoots: true, caFile: ca", "tls.systemRoots"},
		{"spiffe://b/c", "a b", "altNames[0]"},
		{"ports: [443]", "ports: [0]", "callers[0].ports[0]"},
		{"namespace: shop", "namespace: ''", "holders[0].namespace"},
		{"pathType: prefix", "pathType: exact", "rewrite.prefix"},
		{"attempts: 2", "attempts: 11", "retry.attempts"},
		{"remove: [Server]", "remove: [content-length]", "responseHeaders.remove[0]"},
		{"name: X-A", "name: Tailscale_User_Login", "backends[0].requestHeaders.add[0].name"},
		{"backend: plain", "backend: missing", "mirrors[0].backend"},
		{"perMillion: 5", "perMillion: 0", "mirrors[0].perMillion"},
		{"{status: 500,", "{status: 500, name: plain,", "exactly one of name and status"},
		{"cors: {gatewayRules: true, ", "cors: {", "allowOrigins[0]"},
		{"restricted: true", "restricted: true\n  retry: {attempts: 1}", "routes[2].retry"},
		{"listeners: [db]", "listeners: [db, web]", "both tls and https"},
	} {
		_, err := Decode([]byte(strings.Replace(gatewaySample, c.from, c.to, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.to, err, c.want)
		}
	}
}

func TestTheQuickReadingOfJSONIsNoMoreLenient(t *testing.T) {
	e, err := Decode([]byte(gatewaySample))
	if err != nil {
		t.Fatal(err)
	}
	data, err := Encode(*e)
	if err != nil || decodeEncoded(data, Latest) == nil {
		t.Fatalf("what Encode writes is not read quickly: %v", err)
	}
	for _, c := range []struct{ from, to, want string }{
		{`"revocable"`, `"revokable"`, "unknown field"},
		{`"revocable"`, `"Revocable"`, "did you mean"},
		{`"revocable"`, `"revocable": false, "revocable"`, "given twice"},
		{`"access": {}`, `"access": null`, "is empty"},
		{`"version": 8`, `"version": 7`, "needs version 8"},
		{`"version": 8`, `"version": 99`, "newer than this agent"},
	} {
		_, err := Decode([]byte(strings.Replace(string(data), c.from, c.to, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.to, err, c.want)
		}
	}
}
