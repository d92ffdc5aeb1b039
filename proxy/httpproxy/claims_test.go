package httpproxy_test

import (
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

var otherProxiesFields = strings.Fields(`
	X-Authentik-Username X-Authentik-Groups X-Authentik-Meta-App X-Authentik-Jwt X-Authentik-Csrf-User
	Remote-User Remote-Groups Remote-Anything X-Remote-Extra-Scopes X-Auth-Request-Email X-Forwarded-Preferred-Username
	X-Pomerium-Claim-Email X-Pomerium-Jwt-Assertion Cf-Access-Authenticated-User-Email Cf-Access-Jwt-Assertion
	X-Amzn-Oidc-Identity X-Amzn-Mtls-Clientcert-Subject X-Goog-Authenticated-User-Email X-Goog-Iap-Jwt-Assertion
	X-Ms-Client-Principal X-Ms-Client-Principal-Name X-Ms-Token-Aad-Id-Token X-Arr-Clientcert X-Vouch-User
	X-Webauth-Role X-Auth-Username X-Consumer-Username Oidc-Claim-Sub Ssl-Client-Verify Ssl-Client-Subject-Dn
	X-Ssl-Client-S-Dn X-Client-Cert X-Client-Verify Client-Cert-Chain X-Original-Url X-Original-Uri X-Original-Method
	X-Rewrite-Url X-Replaced-Path X-Envoy-Original-Path X-Envoy-Peer-Metadata Proxy-Authorization Proxy`)

var applicationsFields = strings.Fields(`
	X-Auth-Token X-Api-Key X-Authentik-Csrf X-Amz-Date X-Amz-Security-Token X-Amzn-Trace-Id X-Goog-Api-Key
	X-Goog-Authuser X-Goog-User-Project X-Ms-Version X-Ms-Client-Request-Id X-User-Id X-User-Agent X-Client-Id
	X-Client-Version X-Request-Id X-Requested-With X-Csrf-Token X-Original-Filename X-Hostname X-Vault-Token
	Impersonate-User Origin Referer`)

func TestOtherProxiesFieldsAreDroppedAndApplicationsOwnArrive(t *testing.T) {
	sent := http.Header{}
	for _, name := range otherProxiesFields {
		for _, separator := range []string{"-", "_", "."} {
			sent[strings.ToLower(strings.ReplaceAll(name, "-", separator))] = []string{"forged"}
		}
	}
	for _, name := range applicationsFields {
		sent.Set(name, "kept")
	}
	// One spelling is all that fits in the trailers of HTTP/1.1.
	trailer := sent.Clone()
	maps.DeleteFunc(trailer, func(name string, values []string) bool {
		return values[0] == "forged" && strings.ContainsAny(name, "-.")
	})
	overBoth(t, func(t *testing.T, major int) {
		seen := make(chan []http.Header, 1)
		report := func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			seen <- []http.Header{r.Header, r.Trailer}
		}
		for _, backend := range []envelope.Target{
			target(hostA, httpBackend(t, nil, report).address),
			overH2(target(hostA, h2Backend(t, nil, report).address)),
		} {
			req := request(t, "POST", hostA, "/", strings.NewReader("body"))
			req.Header = sent.Clone()
			req.Trailer = trailer.Clone()
			req.ContentLength = -1
			equal(t, "status", start(t, newRig(t, backend).client(major), req).StatusCode, http.StatusOK)
			for _, fields := range receive(t, "the request", seen) {
				for name := range fields {
					if fields.Get(name) == "forged" {
						t.Errorf("%s reached the backend", name)
					}
				}
				for _, name := range applicationsFields {
					equal(t, name, fields.Get(name), "kept")
				}
			}
		}
	})
}
