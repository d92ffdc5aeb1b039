package envelope

// RoutesVersion is the first version that has the long form of an ingress:
// certificates, listeners, backends and routes.
const RoutesVersion = 8

// Certificate is a PEM chain and its key, which listeners present by SNI. While
// its files are missing or bad, only the handshakes for its own hosts fail.
type Certificate struct {
	Name     string `json:"name"`
	CertFile string `json:"certFile"`
	KeyFile  string `json:"keyFile"`
	// Hosts are the names that it is presented for, each exact or like
	// *.example.com. A pair that does not cover all of them is refused.
	Hosts []string `json:"hosts,omitempty"`
}

// Protocol is what a listener speaks.
type Protocol string

// The protocols of a listener.
const (
	ProtocolHTTP  Protocol = "http"
	ProtocolHTTPS Protocol = "https"
	ProtocolTLS   Protocol = "tls"
	ProtocolTCP   Protocol = "tcp"
	ProtocolUDP   Protocol = "udp"
)

// IsHTTP reports whether the protocol is http or https.
func (p Protocol) IsHTTP() bool { return p == ProtocolHTTP || p == ProtocolHTTPS }

// Listener is one port on the tailnet. A tcp or udp listener has exactly one route.
type Listener struct {
	Name     string   `json:"name"`
	Port     uint16   `json:"port"`
	Protocol Protocol `json:"protocol"`
	// Certificates are names in [Envelope.Certificates]. A host gets the first that
	// lists it in Hosts, else the first that lists its wildcard, and else the first
	// that covers it. An https listener serves a host only if its certificate covers
	// it, and so does an http listener that has certificates.
	Certificates []string `json:"certificates,omitempty"`

	// GatewayRules has the listener treat names as Gateway API says, and is required with the fields below
	// and with the protocol tls. Such listeners may share a port if their Hostnames differ, and all are http, or
	// each is https or tls. A request goes to the one whose Hostname fits its Host best, and a handshake by its
	// SNI. If those two differ, the request gets 421. A star stands for one or more labels, in Hostname and in the
	// routes' Hosts, where the longest wins. A host without routes gets 404. A handshake for a name that none of
	// the Certificates covers, or without a name, gets the first.
	GatewayRules bool `json:"gatewayRules,omitempty"`
	// Hostname is exact, or like *.example.com. Without it the listener gets what no other on its port does.
	Hostname string `json:"hostname,omitempty"`
	// Passthrough has a tls listener leave the handshake to the backend. It then has no Certificates.
	Passthrough bool `json:"passthrough,omitempty"`
	// ClientCA has an https listener ask clients for a certificate.
	ClientCA *ClientCA `json:"clientCA,omitempty"`
}

// ClientCA verifies the certificates of clients. While its file is unusable, every handshake fails, unless it is
// Optional.
type ClientCA struct {
	CAFile string `json:"caFile"`
	// Optional also admits a client that has no certificate, or a bad one.
	Optional bool `json:"optional,omitempty"`
}

// Holder keeps the wildcards and the routes without hosts of other namespaces from its names. A request whose
// name one of Hosts covers, the most specific of all holders' deciding, is matched only by routes that list that
// very host or a more specific one, and by routes whose Source is in Namespace or in [Envelope.TrustedNamespace].
// It applies on listeners with GatewayRules.
type Holder struct {
	Namespace string   `json:"namespace"`
	Hosts     []string `json:"hosts"`
}

// Listener returns the one of that name, or the zero value.
func (e *Envelope) Listener(name string) Listener {
	for _, listener := range e.Listeners {
		if listener.Name == name {
			return listener
		}
	}
	return Listener{}
}

// Route says what happens to some of the requests or connections of its listeners.
//
// A request first chooses the routes of its host: those that name it exactly, or,
// if no route of any listener does, those with its wildcard, or, if there are none
// either, those without hosts. A host without routes gets 421. Then the first of
// these routes whose Match fits takes the request, or it gets 404. Then come the
// check of access (403), CORS, Status or a redirect, the other filters, the
// identity headers and a backend. Nothing falls through to a later route.
//
// After an edit, an open request must be admitted by the route with its ID, and by
// the route that would take it now. If there is neither, and its route had Access,
// it is ended. All others finish as they began.
type Route struct {
	// ID is unique, and should stay the same from one envelope to the next.
	ID string `json:"id"`
	// Target is the route's name in metrics and logs, and in a [CapabilityValue].
	// Routes may share one. It defaults to ID.
	Target string `json:"target,omitempty"`
	// Source is the user's object that the route comes from, for metrics and logs.
	Source Source `json:"source,omitzero"`
	// Listeners are names in [Envelope.Listeners]: any of http and https, or all
	// tcp, or all udp.
	Listeners []string `json:"listeners"`
	// Hosts are exact, or like *.example.com, where the star is exactly one label.
	Hosts []string `json:"hosts,omitempty"`
	Match Match    `json:"match,omitzero"`

	// Access says who may use the route. An empty one refuses everyone. Without
	// it, all whom the tailnet's policy lets connect may.
	Access *Access `json:"access,omitempty"`
	// Restricted admits a request only if the policy grants its caller Capability
	// for Target, or the caller is in Access.RestrictedTo.
	Restricted bool `json:"restricted,omitempty"`

	Filters Filters `json:"filters,omitzero"`
	// IdentityHeaders tells an HTTP backend who the caller is.
	IdentityHeaders bool `json:"identityHeaders,omitempty"`
	// ProxyProtocol tells a TCP backend the caller's address, in PROXY v2.
	ProxyProtocol bool `json:"proxyProtocol,omitempty"`
	// Timeouts that are absent are off.
	Timeouts Timeouts `json:"timeouts,omitzero"`
	Retry    *Retry   `json:"retry,omitempty"`

	// Status, from 400 to 599, answers every admitted request. On a tcp or udp
	// route it refuses every connection. A route has exactly one of Status,
	// Filters.Redirect and Backends.
	Status   uint16       `json:"status,omitempty"`
	Backends []BackendRef `json:"backends,omitempty"`
}

// TargetName returns Target, or its default.
func (r *Route) TargetName() string {
	if r.Target == "" {
		return r.ID
	}
	return r.Target
}

// Source names a Kubernetes object.
type Source struct {
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// String is like Ingress/shop/web.
func (s Source) String() string { return s.Kind + "/" + s.Namespace + "/" + s.Name }

// Retry sends a request again after one of Codes, a broken connection or a [Timeouts.Attempt] that ran out.
type Retry struct {
	Codes []uint16 `json:"codes,omitempty"`
	// Attempts is how many there may be after the first, up to MaxRetries.
	Attempts uint16 `json:"attempts"`
	// Backoff is the least time between two.
	Backoff Duration `json:"backoff,omitempty"`
}

// MaxRetries is the most that a Retry can ask for.
const MaxRetries = 10

// MaxWeight is the largest weight of a backend.
const MaxWeight = 1_000_000

// BackendRef gives a backend a share of a route's requests or connections.
type BackendRef struct {
	// Name is that of one of [Envelope.Backends].
	Name string `json:"name,omitempty"`
	// Weight is relative to the route's other backends, of which at least one must
	// have a weight. Zero gets nothing, but a route's only backend needs no weight.
	Weight uint32 `json:"weight,omitempty"`
	// Status, in place of Name, answers this share of the requests, or refuses this share of the connections.
	Status uint16 `json:"status,omitempty"`
	// RequestHeaders and ResponseHeaders apply to this share alone, after those of the route.
	RequestHeaders  HeaderFilter `json:"requestHeaders,omitzero"`
	ResponseHeaders HeaderFilter `json:"responseHeaders,omitzero"`
}

// Service names a port of a Kubernetes Service whose EndpointSlices the agent
// follows. For that it needs to list and watch endpointslices.discovery.k8s.io in
// Namespace. A Service that has no slices, such as an ExternalName, must not be named.
type Service struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// PortName is spec.ports[].name of the Service's port, which is all that slices
	// know a port by. It has to be given even if the user chose the port by its
	// number, and is empty only if the port has no name.
	PortName string `json:"portName,omitempty"`
	// Port is spec.ports[].port. It is dialled on the endpoints only if the slices
	// list no ports, as for a headless Service that has none.
	Port uint16 `json:"port,omitempty"`
}

// Affinity keeps a client with one endpoint of a Service, by a cookie. The cookie
// means the same to every replica. It also wins over a route's weights, but for a
// weight of zero.
type Affinity struct {
	// Cookie is the cookie's name.
	Cookie string `json:"cookie"`
	// Path defaults to /.
	Path string `json:"path,omitempty"`
	// MaxAge is rounded down to seconds. Without it the cookie lasts for the browser's session.
	MaxAge Duration `json:"maxAge,omitempty"`
	// SameSite is Strict, Lax, None or empty.
	SameSite string `json:"sameSite,omitempty"`
	// Secure marks the cookie so on an http listener too. On https it always is.
	Secure bool `json:"secure,omitempty"`
}
