package envelope

import (
	"slices"
	"strings"
)

// claims are the fields in which a proxy tells a backend who the caller is, or
// where and how it connected. Some backend believes each of them, so none is taken
// from a client. A final * stands for any ending.
var claims = newFieldSet(
	// The address, scheme, host and URL that a proxy saw.
	"Forwarded*", "X-Forwarded*", "X-Original*", "Original-URL", "Original-URI", "X-Rewrite-*", "X-Replaced-Path",
	"X-Request-URI", "Unencoded-URL", "X-Ingress-Path", "X-Script-Name", "Script-Name", "X-Sent-From",
	"X-Host", "X-HTTP-Host-Override", "X-Scheme", "X-URL-Scheme", "Front-End-HTTPS",
	"Client-IP", "X-Client-IP", "X-Cluster-Client-IP", "True-Client-IP", "X-True-Client-IP", "Real-IP", "X-Real-IP",
	"X-Originating-IP", "Proxy-Client-IP", "Fastly-Client-IP", "Fastly-SSL", "Fly-Client-IP", "Fly-Forwarded-*",

	// Client certificates.
	"SSL-*", "X-SSL-*", "Client-Cert*", "X-Client-Cert*", "X-Client-DN", "X-Client-Verify", "X-Client-Subject*",
	"X-Client-Issuer*", "X-Client-SSL-*", "X-TLS-Client-*", "X-MTLS-*",

	// The user, in names that many proxies share, among them Authelia and oauth2-proxy.
	"Remote-*", "X-Remote-*", "Proxy-Remote-User", "X-WebAuth-*", "X-Auth-Request-*", "X-Authenticated-*",
	"X-Auth-User*", "X-Auth-Email", "X-Auth-Name", "X-Auth-Groups", "X-Auth-Roles", "X-Auth-Subject", "Auth-User",
	"X-User", "X-Email", "X-Groups", "X-Userinfo", "X-JWT-Payload", "X-SSO-User*",
	"X-Proxy-User*", "X-Proxy-Roles", "X-Auth-CouchDB-*", "Kubeflow-UserID", "Kubeflow-Groups",

	// Identity proxies.
	"Tailscale-*", "X-Tailscale-*", "X-Authentik-*", "X-Pomerium-*", "X-Vouch-*", "GAP-Auth", "GAP-Signature",
	"Teleport-JWT-Assertion", "X-Teleport-*", "X-Token-User-*", "X-Token-Subject", "X-Sandstorm-*", "Ngrok-Auth-*",
	"OIDC-Claim-*", "OIDC-Access-Token*", "OIDC-ID-Token*", "Mellon-*", "Shib-*", "SM-User*", "SM-UniversalID",
	"IV-User*", "IV-Groups", "IV-Creds", "OAM-Remote-User",

	// Envoy, Linkerd, Kong and WebLogic.
	"X-Envoy-*", "L5d-Client-ID", "L5d-Remote-IP", "X-Consumer-ID", "X-Consumer-Custom-ID", "X-Consumer-Username",
	"X-Consumer-Groups", "X-Credential-Identifier", "X-Credential-Username", "X-Anonymous-Consumer", "WL-Proxy-*",

	// Cloudflare, AWS, Google and Azure. Their APIs' own fields have other prefixes.
	"CF-Access-*", "CF-Connecting-*", "CF-Pseudo-IPv4", "CF-IPCountry", "CF-Visitor", "CF-Cert-*", "CF-Client-Cert*",
	"X-Amzn-OIDC-*", "X-Amzn-MTLS-*", "X-Amzn-TLS-*", "X-Amzn-AVA-*", "X-Amzn-Lattice-*",
	"CloudFront-Viewer-*", "CloudFront-Forwarded-*",
	"X-Goog-Authenticated-User-*", "X-Goog-IAP-*", "X-AppEngine-*",
	"X-Endpoint-API-UserInfo", "X-Apigateway-API-UserInfo",
	"X-MS-Client-Principal*", "X-MS-Token-*", "X-MS-Original-*", "X-MS-Forwarded-*",
	"X-Azure-ClientIP", "X-Azure-SocketIP", "X-Azure-FDID", "X-ARR-ClientCert", "X-ARR-SSL", "X-WAWS-Unencoded-URL",

	// Other spellings of a field that is for this hop, and what CGI turns into HTTP_PROXY.
	"Proxy-Authorization", "Proxy",
)

// notClaims are in one of those families by name, but applications' own clients send them.
var notClaims = newFieldSet("X-Authentik-CSRF", "X-Original-Filename", "X-Original-Content-*")

// framing are the fields that say where a request goes and ends, or that are about one connection.
var framing = newFieldSet(
	"Host", "Content-Length", "Transfer-Encoding", "Trailer", "TE", "Expect",
	"Connection", "Keep-Alive", "Proxy-Connection", "Upgrade", "HTTP2-Settings",
)

// ReservedHeader reports whether a route may neither set nor match a request header.
// X-Forwarded-Prefix is not reserved: it describes a route's rewrite, and not the caller.
func ReservedHeader(name string) bool {
	var buf [64]byte
	return framing.has(appendBare(buf[:0], name)) || ClaimHeader(name) && !strings.EqualFold(name, "X-Forwarded-Prefix")
}

// ClaimHeader reports whether a field is a client's word about its own address or
// identity, which the agent drops.
func ClaimHeader(name string) bool {
	var buf [64]byte
	bare := appendBare(buf[:0], name)
	return claims.has(bare) && !notClaims.has(bare)
}

// appendBare fills bare, up to its capacity, with the letters and digits of name in
// lower case. Only those count, because CGI and its heirs read X_Real_IP and
// X.Real.IP as X-Real-IP.
func appendBare(bare []byte, name string) []byte {
	for i := 0; i < len(name) && len(bare) < cap(bare); i++ {
		switch c := name[i]; {
		case 'A' <= c && c <= 'Z':
			bare = append(bare, c+'a'-'A')
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			bare = append(bare, c)
		}
	}
	return bare
}

// fieldSet has bare names and prefixes.
type fieldSet struct {
	names map[string]bool
	// prefixes are by their first character, so that most fields are compared with none.
	prefixes [128][]string
}

func newFieldSet(patterns ...string) *fieldSet {
	s := &fieldSet{names: map[string]bool{}}
	for _, pattern := range patterns {
		bare := string(appendBare(make([]byte, 0, len(pattern)), pattern))
		if pattern[len(pattern)-1] == '*' {
			s.prefixes[bare[0]] = append(s.prefixes[bare[0]], bare)
		} else {
			s.names[bare] = true
		}
	}
	return s
}

func (s *fieldSet) has(bare []byte) bool {
	if len(bare) == 0 {
		return false
	}
	return s.names[string(bare)] || slices.ContainsFunc(s.prefixes[bare[0]], func(prefix string) bool {
		return len(bare) >= len(prefix) && string(bare[:len(prefix)]) == prefix
	})
}
