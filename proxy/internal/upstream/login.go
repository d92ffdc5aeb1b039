package upstream

import (
	"net/http"
	"strings"
)

// connectionSchemes begin the names of the authentication schemes that log in a
// connection rather than a request. The first covers Negotiate and Nego2.
var connectionSchemes = []string{"Nego", "NTLM", "Kerberos", "SPNEGO", "GSS", "CredSSP", "PKU2U"}

// ntlmSignature begins every NTLM message in base64, whatever scheme carries it.
const ntlmSignature = "TlRMTVNTUA"

// SendsLogin reports whether a request's header may log in the connection that carries it.
func SendsLogin(h http.Header) bool { return namesConnectionScheme(h["Authorization"]) }

// MentionsLogin reports whether a response's header shows that the backend may bind
// a login to the connection that carried it.
func MentionsLogin(h http.Header) bool {
	return namesConnectionScheme(h["Www-Authenticate"]) || namesConnectionScheme(h["Proxy-Authenticate"]) ||
		h["Persistent-Auth"] != nil
}

// namesConnectionScheme does not parse quoted strings. A false match only costs a
// connection, and a backend's parser may be more lenient than any of ours.
func namesConnectionScheme(values []string) bool {
	for _, value := range values {
		if strings.Contains(value, ntlmSignature) {
			return true
		}
		for element := range strings.SplitSeq(value, ",") {
			element = strings.TrimSpace(element)
			for _, scheme := range connectionSchemes {
				if len(element) >= len(scheme) && strings.EqualFold(element[:len(scheme)], scheme) {
					return true
				}
			}
		}
	}
	return false
}
