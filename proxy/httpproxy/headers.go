package httpproxy

import (
	"iter"
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/envelope"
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

// copyRequestFields copies the headers or trailers that a backend may be shown.
func copyRequestFields(out, in http.Header, connection []string) {
	for name, values := range in {
		if !isHopByHop(name, connection) && !envelope.ClaimHeader(name) {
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
				token = textproto.TrimString(token)
				if token != "" && !yield(token) {
					return
				}
			}
		}
	}
}
