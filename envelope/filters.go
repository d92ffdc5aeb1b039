package envelope

import "regexp"

// Match chooses requests. All that it has must fit, so an empty one takes every request.
type Match struct {
	// Path is compared with the path as the client sent it, without the query. A
	// request that servers could read as that of another route gets 400.
	Path string `json:"path,omitempty"`
	// PathType is required with Path. An exact path or a prefix needs no escape, and
	// has no dot segment, empty segment or semicolon.
	PathType PathType     `json:"pathType,omitempty"`
	Headers  []ValueMatch `json:"headers,omitempty"`
	Cookies  []ValueMatch `json:"cookies,omitempty"`
	// Query has parameters, whose names and values are compared unescaped.
	Query  []ValueMatch `json:"query,omitempty"`
	Method string       `json:"method,omitempty"`
}

// PathRegexp compiles the Path of a match whose type is [PathRegex].
func (m Match) PathRegexp() (*regexp.Regexp, error) {
	// By itself first, or a stray parenthesis could close the group below.
	if _, err := regexp.Compile(m.Path); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?:" + m.Path + ")")
}

// ValueMatch fits a request that has a header or cookie with some value. A request
// that has it several times, both fitting and not, gets 400.
type ValueMatch struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Regex makes Value an RE2 expression, which is not anchored.
	Regex bool `json:"regex,omitempty"`
}

// Filters change a route's requests and responses.
type Filters struct {
	Redirect *Redirect `json:"redirect,omitempty"`
	Rewrite  Rewrite   `json:"rewrite,omitzero"`
	// RequestHeaders never names a header for which [ReservedHeader] is true.
	RequestHeaders  HeaderFilter `json:"requestHeaders,omitzero"`
	ResponseHeaders HeaderFilter `json:"responseHeaders,omitzero"`
	Mirrors         []Mirror     `json:"mirrors,omitempty"`
	// MaxBodyBytes, if set, answers a request with a larger body with 413.
	MaxBodyBytes uint64 `json:"maxBodyBytes,omitempty"`
	CORS         *CORS  `json:"cors,omitempty"`
}

// Mirror sends a copy of some admitted requests to a backend, whose answer is dropped. A mirror that is slow or
// down delays and fails no request.
type Mirror struct {
	// Backend is the name of one of [Envelope.Backends].
	Backend string `json:"backend"`
	// PerMillion is the share of the requests that it gets, from 1 to 1,000,000.
	PerMillion uint32 `json:"perMillion"`
}

// Redirect answers with a Location: either URL, or the request's own URL with
// the parts that are given here replaced.
type Redirect struct {
	// Status is from 300 to 308, and defaults to 302.
	Status uint16 `json:"status,omitempty"`
	// URL is sent as it is, with nothing of the request added. It is an http or
	// https URL, or starts with one slash.
	URL string `json:"url,omitempty"`
	// Scheme is http or https.
	Scheme string `json:"scheme,omitempty"`
	Host   string `json:"host,omitempty"`
	// Port defaults to the usual one of Scheme, or without a Scheme to the listener's.
	Port uint16 `json:"port,omitempty"`
	// Path replaces the whole path, and is already escaped. The query stays.
	Path string `json:"path,omitempty"`
	// Prefix, in place of Path, replaces what a prefix match has matched. It is escaped, and / removes that part.
	Prefix string `json:"prefix,omitempty"`
}

// Rewrite changes what the backend is asked for.
type Rewrite struct {
	// Host replaces the Host, and may have a port. X-Forwarded-Host keeps the client's.
	Host string `json:"host,omitempty"`
	// Path replaces the whole path, as nginx's rewrite does. $1 to $9 stand for the
	// groups of a regex match, as the client escaped them, and for nothing if there
	// is no such group. Any other $ is itself. What follows a ? goes before the
	// client's query, and a ? at the very end drops that query. A result without a
	// leading slash gets one, and a result with a dot segment gets 400.
	Path string `json:"path,omitempty"`
	// Prefix is as in [Redirect].
	Prefix string `json:"prefix,omitempty"`
}

// HeaderFilter changes headers.
type HeaderFilter struct {
	// Set replaces whatever the client sent under each name.
	Set []Header `json:"set,omitempty"`
	// Add puts a value after those that there are.
	Add    []Header `json:"add,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

// Header is one header.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// CORS answers preflight requests with 204, and replaces the Access-Control
// headers of the other responses. An origin that is not allowed gets none.
type CORS struct {
	// AllowOrigins are *, or like https://app.example.com:8443, or like
	// https://*.example.com, where the star is exactly one label. For * the answer is
	// * too, so that browsers never send credentials from any site whatever.
	AllowOrigins []string `json:"allowOrigins"`
	// AllowMethods, AllowHeaders and ExposeHeaders are names, or *.
	AllowMethods     []string `json:"allowMethods,omitempty"`
	AllowHeaders     []string `json:"allowHeaders,omitempty"`
	ExposeHeaders    []string `json:"exposeHeaders,omitempty"`
	AllowCredentials bool     `json:"allowCredentials,omitempty"`
	// MaxAge is rounded down to seconds.
	MaxAge Duration `json:"maxAge,omitempty"`
	// GatewayRules has stars mean what Gateway API says, in all four lists.
	GatewayRules bool `json:"gatewayRules,omitempty"`
}
