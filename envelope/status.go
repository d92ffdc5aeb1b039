package envelope

import (
	"net/netip"
	"time"
)

// StatusPort is where an agent serves /healthz, /readyz, /status and /metrics.
const StatusPort = 9080

// DismissPath takes a POST on the status port, which makes an agent that is
// stopping skip its Leave.Delay, and cut what is open within 2 seconds. Any other
// agent answers 409, and does nothing.
const DismissPath = "/dismiss"

// RejectedPrefix starts the termination log of an agent that refused its
// envelope at start.
const RejectedPrefix = "envelope rejected: "

// Status is what an agent answers at /status. Unlike an envelope it is read
// leniently: a newer agent may report more. Digests come from [Digest].
type Status struct {
	// Agent is the agent's own version.
	Agent     string    `json:"agent"`
	StartedAt time.Time `json:"startedAt"`
	// Ready is what /readyz answers. NotReady gives the first cause.
	Ready    bool   `json:"ready"`
	NotReady string `json:"notReady,omitempty"`

	Envelope    FileStatus         `json:"envelope"`
	Node        NodeStatus         `json:"node"`
	Certificate *CertificateStatus `json:"certificate,omitempty"`
	// Targets are those of an ingress or an egress.
	Targets []TargetStatus `json:"targets,omitempty"`
	// Certificates and Backends are those of an ingress in the long form, which
	// reports neither Certificate nor Targets.
	Certificates []CertificateStatus `json:"certificates,omitempty"`
	Backends     []BackendStatus     `json:"backends,omitempty"`
	// Omitted counts the entries of those two that a status had no room for. The
	// first to go are those with nothing wrong, and an absent entry means "unknown".
	Omitted int `json:"omitted,omitempty"`

	Gateway *GatewayStatus `json:"gateway,omitempty"`
	Peers   PeerPaths      `json:"peers,omitzero"`
	// Consumers is set by an egress that checks its callers.
	Consumers *ConsumerStatus `json:"consumers,omitempty"`
}

// PeerPaths counts the peers with recent traffic, by the way that it takes.
type PeerPaths struct {
	Direct  int `json:"direct"`
	Relayed int `json:"relayed"`
}

// FileStatus tells which content of a watched file is in use.
type FileStatus struct {
	// Digest is that of the content in use, and empty if there is none.
	Digest string `json:"digest,omitempty"`
	// Error says why the content now on disk is not in use.
	Error string `json:"error,omitempty"`
	// RejectedDigest is that of the content that Error is about.
	RejectedDigest string `json:"rejectedDigest,omitempty"`
	// Skipped says which parts of a hosts file in use are not served, and why.
	Skipped string `json:"skipped,omitempty"`
}

// NodeState is how far a node is in joining its tailnet.
type NodeState string

// The states of a node.
const (
	// NodeWaitingForLease means that another process still holds the state.
	NodeWaitingForLease NodeState = "WaitingForLease"
	// NodeConnecting means that the control server has not answered yet.
	NodeConnecting NodeState = "Connecting"
	// NodeNeedsKey means that the state does not get the node in, and that
	// the pre-auth key is missing or was refused.
	NodeNeedsKey NodeState = "NeedsKey"
	NodeRunning  NodeState = "Running"
	NodeDraining NodeState = "Draining"
)

// NodeStatus is a node's own view of itself. A running node is not told when
// the control server deletes it.
type NodeStatus struct {
	State   NodeState `json:"state"`
	Message string    `json:"message,omitempty"`
	// Registration is Node.Registration of the envelope that it started with.
	Registration string       `json:"registration,omitempty"`
	ID           string       `json:"id,omitempty"`
	Name         string       `json:"name,omitempty"`
	Addresses    []netip.Addr `json:"addresses,omitempty"`
	// Port is the UDP port that WireGuard has, which is not Node.Port if that was taken.
	Port uint16 `json:"port,omitempty"`
	// ControlConnected is false while the control server is out of reach.
	ControlConnected bool `json:"controlConnected"`
	// ControlError says why the last attempt to reach it failed, until one succeeds.
	ControlError string `json:"controlError,omitempty"`
}

// CertificateStatus describes a served certificate. Its digests are of the
// certificate file alone, never of the key.
type CertificateStatus struct {
	// Name is set in Status.Certificates.
	Name string `json:"name,omitempty"`
	FileStatus
	NotAfter time.Time `json:"notAfter,omitzero"`
	DNSNames []string  `json:"dnsNames,omitempty"`
}

// Probe is the outcome of the last probe of a target.
type Probe string

// The outcomes of a probe.
const (
	ProbePending   Probe = "Pending"
	ProbeDisabled  Probe = "Disabled"
	ProbeReachable Probe = "Reachable"
	// ProbeUnreachable means that the connection failed.
	ProbeUnreachable Probe = "Unreachable"
	// ProbeTLSFailed means that the backend did not prove itself, or that the
	// CA bundle is unusable.
	ProbeTLSFailed Probe = "TLSFailed"
	// ProbeNameUnresolved means that the tailnet does not know an egress target's name.
	ProbeNameUnresolved Probe = "NameUnresolved"
	// ProbeNoRoute means that no peer offers an egress target's address.
	ProbeNoRoute Probe = "NoRoute"
)

// TargetStatus describes one target under the envelope in use.
type TargetStatus struct {
	Name    string `json:"name"`
	Probe   Probe  `json:"probe"`
	Message string `json:"message,omitempty"`
	// AdmitsNobody is set if none of the sets that the target allows has a caller now.
	AdmitsNobody bool `json:"admitsNobody,omitempty"`
	// CABundle is set for a backend with TLS.
	CABundle *FileStatus `json:"caBundle,omitempty"`
	// Routes has an entry for each of the target's routes, in their order and
	// named by their paths. The fields above are about its own backend alone.
	Routes []TargetStatus `json:"routes,omitempty"`
	// Resolved is the address of an egress target, and Route the prefix of
	// the tailnet that covers it. Both are reported with probing off too.
	Resolved netip.Addr   `json:"resolved,omitzero"`
	Route    netip.Prefix `json:"route,omitzero"`
}

// BackendStatus describes one of Envelope.Backends under the envelope in use.
type BackendStatus struct {
	Name string `json:"name"`
	// Probe is about one ready endpoint, or else about the address. A Service that
	// is followed and has no ready endpoint is ProbeUnreachable.
	Probe   Probe  `json:"probe"`
	Message string `json:"message,omitempty"`
	// CABundle is set for a backend with TLS.
	CABundle *FileStatus `json:"caBundle,omitempty"`
	// Service is set for a backend that names one.
	Service *ServiceStatus `json:"service,omitempty"`
}

// ServiceStatus says what an agent knows of a Service's endpoints.
type ServiceStatus struct {
	// Following is true while the agent follows the slices. Otherwise it uses the
	// endpoints that it last knew, and the address if there are none or they fail.
	Following bool `json:"following"`
	// Ready counts the ready endpoints that it knows.
	Ready int `json:"ready"`
	// Error says why it is not following. It is empty until the first list has an outcome.
	Error string `json:"error,omitempty"`
}

// ConsumerStatus describes an egress's check of Egress.ConsumerNamespaces.
type ConsumerStatus struct {
	// Addresses counts those that consumer Pods have.
	Addresses int `json:"addresses"`
	// Unwatched counts the namespaces whose Pods cannot be followed just now.
	// Errors has the causes for the first few, by namespace.
	Unwatched int               `json:"unwatched,omitempty"`
	Errors    map[string]string `json:"errors,omitempty"`
	// Refusals has the last few addresses that were refused, the latest last.
	Refusals []Refusal `json:"refusals,omitempty"`
}

// Refusal is the last time that an egress refused an address.
type Refusal struct {
	Address netip.Addr `json:"address"`
	Time    time.Time  `json:"time"`
	Message string     `json:"message"`
}

// GatewayStatus describes a gateway.
type GatewayStatus struct {
	// Routes are advertised right now.
	Routes []netip.Prefix `json:"routes,omitempty"`
	// DNSServing is true once a zone is loaded and its listeners are open.
	DNSServing bool        `json:"dnsServing"`
	Hosts      *FileStatus `json:"hosts,omitempty"`
	LocalHosts *FileStatus `json:"localHosts,omitempty"`
	// SplitDNS lists the resolvers to which the tailnet sends the zone.
	SplitDNS []netip.Addr `json:"splitDNS,omitempty"`
	// SplitZones has every zone of the tailnet's split DNS that has resolvers, with those.
	SplitZones map[string][]netip.Addr `json:"splitZones,omitempty"`
	// DNSGranted is true if the packet filter lets any peer reach port 53.
	DNSGranted bool `json:"dnsGranted"`
	// EchoError says why ping is not routed, where the host does not allow it.
	EchoError string `json:"echoError,omitempty"`
}
