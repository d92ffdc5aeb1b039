package envelope

import (
	"net/netip"
	"time"
)

// A field's `since` tag is the version that introduced it. Without one it is
// as old as the field that contains it.

// Envelope configures one agent. It has exactly one role: ingress, Egress or
// Gateway. An ingress is written in the short form (Targets) or in the long one
// (Listeners), never both. Relative paths start at the envelope's own folder.
type Envelope struct {
	Version int  `json:"version"`
	Node    Node `json:"node"`
	// Markers are set by the controller. An agent in a Pod serves only an
	// envelope whose markers are those of its own Pod.
	Markers Markers `json:"markers,omitzero"`
	// ProbeInterval is the time between probes of a healthy target. Zero
	// stops probing, and nil means DefaultProbeInterval.
	ProbeInterval *Duration `json:"probeInterval,omitempty"`
	// AccessLog has the agent log each request, connection and UDP flow.
	AccessLog bool `json:"accessLog,omitempty" since:"8"`
	// Leave is for an agent that others stand in for.
	Leave Leave `json:"leave,omitzero" since:"7"`

	// Targets are what an ingress publishes.
	Targets []Target `json:"targets,omitempty"`
	// Callers are the sets that each Access refers to.
	Callers []Callers `json:"callers,omitempty" since:"8"`
	// TLS is the certificate that the HTTP targets are served with.
	TLS *TLS `json:"tls,omitempty"`
	// CertificateDNSNames are the names that the certificate must cover.
	CertificateDNSNames []string `json:"certificateDNSNames,omitempty" since:"3"`
	// RedirectHTTP answers port 80 with a 308 to HTTPS, for the served names.
	RedirectHTTP bool `json:"redirectHTTP,omitempty" since:"6"`

	// The long form. [Envelope.LongForm] writes the short one this way.
	Certificates []Certificate `json:"certificates,omitempty" since:"8"`
	Listeners    []Listener    `json:"listeners,omitempty" since:"8"`
	Backends     []Backend     `json:"backends,omitempty" since:"8"`
	// Routes are in order of precedence.
	Routes []Route `json:"routes,omitempty" since:"8"`
	// ExcludedHosts are exact names that only a route that names them can serve:
	// neither a wildcard nor a route without hosts matches them.
	ExcludedHosts []string `json:"excludedHosts,omitempty" since:"8"`
	Holders       []Holder `json:"holders,omitempty" since:"8"`
	// TrustedNamespace is the one whose routes no Holder keeps out.
	TrustedNamespace string `json:"trustedNamespace,omitempty" since:"8"`

	Egress  *Egress  `json:"egress,omitempty" since:"4"`
	Gateway *Gateway `json:"gateway,omitempty" since:"5"`
}

// Node says how the agent joins the tailnet. A change takes a restart.
type Node struct {
	// Server is the control server's URL.
	Server string `json:"server"`
	// InsecureHTTP allows an http:// Server.
	InsecureHTTP bool `json:"insecureHTTP,omitempty"`
	// CAFile holds the private CA of Server and of its relays.
	CAFile   string `json:"caFile,omitempty"`
	Hostname string `json:"hostname"`
	// AuthKeyFile holds a pre-auth key. It is read only when the state does
	// not get the agent in, and it need not exist until then.
	AuthKeyFile string `json:"authKeyFile,omitempty"`
	// Registration is an opaque name for one life of the node. State saved
	// under another Registration is discarded, and the agent joins anew.
	Registration string `json:"registration,omitempty"`
	// State is where the node's identity is kept. An ephemeral node has none.
	State State `json:"state,omitzero"`
	// Ephemeral nodes get a new identity on each start and log out on exit.
	Ephemeral bool `json:"ephemeral,omitempty" since:"4"`
	// MTU is that of the tunnel. Zero means 1280.
	MTU int `json:"mtu,omitempty"`
	// Port is WireGuard's UDP port on the agent's own network. Zero means any.
	Port uint16 `json:"port,omitempty" since:"6"`
	// TCPWindowKiB is the most that one TCP connection with a peer has under
	// way in each direction. Zero sizes it from the agent's memory limit.
	TCPWindowKiB int `json:"tcpWindowKiB,omitempty" since:"7"`
}

// Leave says what an agent does once it is told to stop.
type Leave struct {
	// Delay is how long it goes on taking new connections, while it reports
	// that it is not ready.
	Delay Duration `json:"delay,omitempty"`
	// Drain, if set, is the most that work in flight gets after that.
	Drain Duration `json:"drain,omitempty"`
}

// State names a folder, or a Secret in the namespace of the agent's Pod.
type State struct {
	Dir    string `json:"dir,omitempty"`
	Secret string `json:"secret,omitempty"`
}

// Markers are the retirement markers of the Pod that an envelope is meant for.
type Markers struct {
	ConfigProtocol string `json:"configProtocol,omitempty"`
	HTTPConfig     string `json:"httpConfig,omitempty"`
	TLSSource      string `json:"tlsSource,omitempty"`
}

// The environment variables that give an agent the markers of its own Pod.
// The comparison is made whenever EnvConfigProtocol is set, even to nothing.
const (
	EnvConfigProtocol = "TAILMOOR_MARKER_CONFIG_PROTOCOL"
	EnvHTTPConfig     = "TAILMOOR_MARKER_HTTP_CONFIG"
	EnvTLSSource      = "TAILMOOR_MARKER_TLS_SOURCE"
)

// EnvPodUID gives an agent the UID of its Pod, under which it leases its state.
const EnvPodUID = "TAILMOOR_POD_UID"

// TLS names a PEM certificate chain and its key.
type TLS struct {
	CertFile string `json:"certFile"`
	KeyFile  string `json:"keyFile"`
}

// Mode is how a target's traffic is handled.
type Mode string

// The modes of a target.
const (
	ModeTCP  Mode = "tcp"
	ModeHTTP Mode = "http"
	ModeUDP  Mode = "udp"
)

func (m Mode) since() int {
	if m == ModeUDP {
		return 6
	}
	return 1
}

// Target is one backend published on the tailnet.
type Target struct {
	Name string `json:"name"`
	Mode Mode   `json:"mode"`
	// Port is the port on the tailnet. All HTTP targets share one.
	Port     uint16   `json:"port"`
	Backend  Backend  `json:"backend,omitzero"`
	Timeouts Timeouts `json:"timeouts,omitzero" since:"2"`
	// DNSName is the Host of an HTTP target. Without it, the target is the
	// only HTTP one and serves every name that the certificate covers.
	DNSName string `json:"dnsName,omitempty" since:"3"`
	// DNSAliases are further Hosts that lead to the same backend.
	DNSAliases []string `json:"dnsAliases,omitempty" since:"3"`
	// ProxyProtocol tells a TCP backend the caller's address, in PROXY v2.
	ProxyProtocol bool `json:"proxyProtocol,omitempty" since:"6"`
	// Routes send some paths of an HTTP target elsewhere. The longest match
	// wins, and without one a request goes to Backend.
	Routes []PathRoute `json:"routes,omitempty" since:"6"`
	// RoutesOnly means that there is no Backend: a request without a route gets 404.
	RoutesOnly bool `json:"routesOnly,omitempty" since:"7"`
	// IdentityHeaders tells an HTTP backend who the caller is.
	IdentityHeaders bool `json:"identityHeaders,omitempty" since:"6"`
	// Restricted admits a request only if the policy grants its caller
	// Capability for this target, or the caller is in Access.RestrictedTo.
	Restricted bool `json:"restricted,omitempty" since:"6"`
	// Access says who may use the target. Without it, all whom the tailnet's
	// policy lets connect may.
	Access *Access `json:"access,omitempty" since:"8"`
}

// Backends returns the target's own backend, if it has one, and then those of its routes.
func (t Target) Backends() []Backend {
	var backends []Backend
	if !t.RoutesOnly {
		backends = append(backends, t.Backend)
	}
	for _, route := range t.Routes {
		backends = append(backends, route.Backend)
	}
	return backends
}

// PathType is how a route's path is matched.
type PathType string

// The path types. A prefix matches whole segments.
const (
	PathPrefix PathType = "prefix"
	PathExact  PathType = "exact"
	// PathRegex is for the long form. It is RE2, anchored at the start of the path
	// and not at its end. It ignores case if it starts with (?i).
	PathRegex PathType = "regex"
)

// PathRoute sends some paths of a target to another backend.
type PathRoute struct {
	// Path starts with a slash, and is not escaped.
	Path     string   `json:"path"`
	PathType PathType `json:"pathType"`
	Backend  Backend  `json:"backend"`
}

// Backend is where traffic goes. Name, Service and Affinity are for the long form.
type Backend struct {
	Name string `json:"name,omitempty" since:"8"`
	// Address is host:port. With a Service it is dialled only while the agent
	// cannot follow the slices.
	Address string   `json:"address"`
	Service *Service `json:"service,omitempty" since:"8"`
	// Affinity has an effect only while the agent knows the Service's endpoints.
	Affinity *Affinity   `json:"affinity,omitempty" since:"8"`
	TLS      *BackendTLS `json:"tls,omitempty" since:"2"`
	// HTTP2 is h2c, or h2 under TLS, in place of HTTP/1.1.
	HTTP2 bool `json:"http2,omitempty" since:"6"`
	// Kubernetes is for the long form. It needs TLS and HTTP2.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty" since:"8"`
	// Revocable ends what is open to the backend, mirrors included, once the envelope no longer has it in that route.
	Revocable bool `json:"revocable,omitempty" since:"8"`
}

// BackendTLS verifies a backend against the bundle in CAFile alone.
type BackendTLS struct {
	// ServerName is the name that the backend must prove. It plays no part
	// in dialling, and is not sent as the Host.
	ServerName string `json:"serverName"`
	CAFile     string `json:"caFile,omitempty"`
	// SystemRoots, in place of CAFile, trusts the public CAs.
	SystemRoots bool `json:"systemRoots,omitempty" since:"8"`
	// AltNames, if set, are DNS names or URIs. The certificate must have one of them, and need not have ServerName.
	AltNames []string `json:"altNames,omitempty" since:"8"`
	// Client is a pair that the agent presents. While it is unusable, requests fail.
	Client *TLS `json:"client,omitempty" since:"8"`
}

// Timeouts bound an HTTP request. Zero is off. So is nil, but for the
// BackendRequest of a Target, which is then DefaultBackendRequestTimeout.
type Timeouts struct {
	// Request bounds the whole exchange. It is off by default.
	Request *Duration `json:"request,omitempty"`
	// BackendRequest bounds how long a backend that has the whole request may
	// take to begin its answer.
	BackendRequest *Duration `json:"backendRequest,omitempty"`
	// Read bounds each wait for the backend: for its answer to begin, once it has the
	// whole request, and for each further piece. In a tunnel it bounds the time in
	// which nothing passes in either direction.
	Read *Duration `json:"read,omitempty" since:"8"`
	// Send bounds each wait for the backend to take a piece of the request's body.
	Send *Duration `json:"send,omitempty" since:"8"`
	// Attempt bounds one request to a backend, to the end of its response.
	Attempt *Duration `json:"attempt,omitempty" since:"8"`
}

// What applies when a duration is absent.
const (
	DefaultBackendRequestTimeout = 30 * time.Second
	DefaultProbeInterval         = 5 * time.Minute
)

// Egress lets local clients reach hosts on the tailnet.
type Egress struct {
	Targets []EgressTarget `json:"targets"`
	// ConsumerNamespaces, if set, admits only the Pods of these namespaces of
	// the agent's own cluster.
	ConsumerNamespaces []string `json:"consumerNamespaces,omitempty" since:"8"`
}

// EgressTarget forwards one local port into the tailnet.
type EgressTarget struct {
	Name string `json:"name"`
	// Listen is [address]:port on the agent's own network.
	Listen string `json:"listen"`
	// Address is an IP address, a MagicDNS name, or a name that the tailnet's
	// split DNS answers.
	Address string `json:"address"`
	Port    uint16 `json:"port"`
	// UDP forwards datagrams in place of TCP connections.
	UDP bool `json:"udp,omitempty" since:"6"`
	// Tag, if set, is a tag that a tailnet node must carry for the name in
	// Address to lead to it.
	Tag string `json:"tag,omitempty"`
	// DenyTags are globs (with *). Unless Tag is set, a name never leads to a
	// node that has a matching tag, since any node can claim a hostname.
	DenyTags []string `json:"denyTags,omitempty"`
}

// Gateway routes networks into the tailnet, and may answer their DNS.
type Gateway struct {
	// Routes are advertised, and nothing else is forwarded to.
	Routes []netip.Prefix `json:"routes,omitempty"`
	DNS    *DNS           `json:"dns,omitempty"`
}

// DNS configures a gateway's DNS server. Names have no trailing dot.
type DNS struct {
	// Zone is answered with authority.
	Zone string `json:"zone"`
	// Listen is [address]:port on the agent's own network, for UDP and TCP.
	Listen string `json:"listen,omitempty"`
	// Addresses lie in Routes. Like the node's own addresses, the agent
	// answers them itself on port 53.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// HostsFile holds names for every client, in the format of /etc/hosts.
	HostsFile string `json:"hostsFile,omitempty"`
	// LocalHostsFile holds names for the clients of Listen alone.
	LocalHostsFile string   `json:"localHostsFile,omitempty"`
	Records        []Record `json:"records,omitempty"`
	// WildcardAddress answers the names of Zone that nothing else has.
	WildcardAddress netip.Addr `json:"wildcardAddress,omitzero"`
	// ExtraZones are answered from the hosts first, and else forwarded.
	ExtraZones []ExtraZone `json:"extraZones,omitempty"`
	// AliasZones are answered from the hosts alone.
	AliasZones []string `json:"aliasZones,omitempty"`
	// Domains are where the hosts may have further names, wildcards such as
	// *.example.com included. Those are answered, and the rest of a domain is
	// treated as if the domain were not listed. One may overlap any other zone.
	Domains []string `json:"domains,omitempty" since:"8"`
}

// Record is an A or AAAA record (Address) or a CNAME (Target). Name is a full
// name in the zone; [Decode] completes one that is written relative to it.
type Record struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address,omitzero"`
	Target  string     `json:"target,omitempty"`
}

// ExtraZone is a zone that other resolvers answer.
type ExtraZone struct {
	Zone string `json:"zone"`
	// Upstreams are IP addresses, each with an optional port, tried in turn.
	Upstreams []string `json:"upstreams"`
}

// ParseUpstream reads an entry of ExtraZone.Upstreams. The port defaults to 53.
func ParseUpstream(s string) (netip.AddrPort, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return netip.AddrPortFrom(addr, 53), nil
	}
	return netip.ParseAddrPort(s)
}
