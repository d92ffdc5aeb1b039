package envelope

import (
	"strings"
	"testing"
)

const kubernetesSample = `
version: 8
node: {server: "https://hs.test", hostname: api, state: {dir: state}}
certificates: [{name: api, certFile: crt, keyFile: key}]
listeners: [{name: https, port: 443, protocol: https, certificates: [api]}, {name: http, port: 80, protocol: http}]
callers:
  - {name: ann, users: [1], login: ann}
  - {name: bob, users: [2], login: bob}
  - {name: ops, users: [1, 2], group: "group:ops"}
backends:
  - {name: other, address: "other:80"}
  - {name: api, address: "api:443", http2: true, tls: {serverName: api, caFile: ca}, kubernetes: {tokenFile: token}}
routes:
  - {id: api, listeners: [https], access: {allow: [ops]}, backends: [{name: api}]}
`

func TestAKubernetesBackendIsRefusedWhereItWouldLeakOrConfuse(t *testing.T) {
	if _, err := Decode([]byte(kubernetesSample)); err != nil {
		t.Fatal(err)
	}
	const mirror = "filters: {mirrors: [{backend: api, perMillion: 1}]}, backends: [{name: other}]"
	for _, c := range []struct{ from, to, want string }{
		{"login: bob", "login: ann", "callers[1].login"},
		{"users: [2]", "users: [1]", "callers[1].users[0]"},
		{"users: [2]", "users: [2, 3]", "exactly one user"},
		{"login: bob", `login: "ann "`, "callers[1].login"},
		{"login: bob", `login: "bob\r\nImpersonate-Group: system:masters"`, "callers[1].login"},
		{"login: bob", `login: "tag:ci"`, "looks like a tag"},
		{`"group:ops"`, `"ops\n"`, "callers[2].group"},
		{"users: [1, 2]", "anyUser: true", "only users and tags"},
		{"tls: {serverName: api, caFile: ca}, ", "", "needs tls"},
		{"tokenFile: token", `tokenFile: ""`, "tokenFile"},
		{"listeners: [https]", "listeners: [https, http]", "only https listeners"},
		{"[{name: api}]", "[{name: api, weight: 1}, {name: other, weight: 1}]", "no other backend"},
		{"backends: [{name: api}]", mirror, "no mirror"},
	} {
		_, err := Decode([]byte(strings.Replace(kubernetesSample, c.from, c.to, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.to, err, c.want)
		}
	}
}
