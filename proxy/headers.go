package proxy

import (
	"bytes"
	"iter"
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// isHopByHop reports whether the field name, in canonical form, is about one
// connection alone. connection is the message's Connection header.
func isHopByHop(name string, connection []string) bool {
	switch name {
	case "Connection", "Http2-Settings", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return httpguts.HeaderValuesContainsToken(connection, name)
}

// Fields by which some backend or framework learns who the caller is, or where
// and how it connected. They are written as isClaim compares them.
var (
	claimPrefixes = [][]byte{
		[]byte("forwarded"), []byte("xforwarded"), []byte("xoriginalforwarded"),
		[]byte("tailscale"), []byte("xtailscale"),
		[]byte("xwebauth"), []byte("xauthrequest"), []byte("xremoteextra"),
	}
	claimNames = map[string]bool{
		"cfconnectingip": true, "cfconnectingipv6": true, "cfpseudoipv4": true, "clientip": true,
		"cloudfrontvieweraddress": true, "fastlyclientip": true, "flyclientip": true, "proxyclientip": true,
		"realip": true, "remoteaddr": true, "remotehost": true, "trueclientip": true, "wlproxyclientip": true,
		"xappengineremoteaddr": true, "xappengineuserip": true, "xazureclientip": true, "xazuresocketip": true,
		"xclientip": true, "xclusterclientip": true, "xenvoyexternaladdress": true, "xenvoyinternal": true,
		"xoriginalfor": true, "xoriginatingip": true, "xproxyuserip": true, "xrealip": true,
		"xremoteaddr": true, "xremoteip": true, "xtrueclientip": true,

		"frontendhttps": true, "xoriginalhost": true, "xoriginalproto": true, "xscheme": true, "xurlscheme": true,

		"clientcert": true, "clientcertchain": true, "remoteemail": true, "remotegroups": true, "remotename": true,
		"remoteuser": true, "xremotegroup": true, "xremotegroups": true, "xremoteuid": true, "xremoteuser": true,
	}
)

// isClaim reports whether a field is a client's word about its own address or
// identity. Only letters and digits count, because CGI and its heirs read
// X_Real_IP and X.Real.IP as X-Real-IP.
func isClaim(name string) bool {
	var room [64]byte
	bare := room[:0]
	for i := 0; i < len(name) && len(bare) < len(room); i++ {
		switch c := name[i]; {
		case 'A' <= c && c <= 'Z':
			bare = append(bare, c+'a'-'A')
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			bare = append(bare, c)
		}
	}
	for _, prefix := range claimPrefixes {
		if bytes.HasPrefix(bare, prefix) {
			return true
		}
	}
	return claimNames[string(bare)]
}

// copyRequestFields copies the headers or trailers that a backend may be shown.
func copyRequestFields(out, in http.Header, connection []string) {
	for name, values := range in {
		if !isHopByHop(name, connection) && !isClaim(name) {
			out[name] = values
		}
	}
}

// copyRequestTrailers also leaves out the fields that mean something only as
// headers, since some servers merge the two.
func copyRequestTrailers(out http.Header, in *http.Request) {
	copyRequestFields(out, in.Trailer, in.Header["Connection"])
	for name := range out {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidTrailerHeader(name) {
			delete(out, name)
		}
	}
}

// copyResponseHeader copies the headers that are meant for the client.
func copyResponseHeader(out, in http.Header) {
	connection := in["Connection"]
	for name, values := range in {
		if !isHopByHop(name, connection) {
			out[name] = values
		}
	}
}

// tokens yields the elements of a comma-separated header.
func tokens(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for token := range strings.SplitSeq(value, ",") {
				if token = textproto.TrimString(token); token != "" && !yield(token) {
					return
				}
			}
		}
	}
}
