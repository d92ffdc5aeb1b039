package v1alpha1

// Reasons of events.
const (
	// ReasonPolicyDriftOverwritten is the reason of the event that tells of a policy change made by hand
	// and then overwritten.
	ReasonPolicyDriftOverwritten = "PolicyDriftOverwritten"
	// ReasonKeyLeftBehind tells of a deleted Tailnet whose API key could not be expired.
	ReasonKeyLeftBehind = "KeyLeftBehind"
	// ReasonNodeReplaced tells of a node that was deleted, expired or lost its state.
	ReasonNodeReplaced = "NodeReplaced"
	// ReasonNodeLeftBehind tells of a deletion that had no way to Headscale.
	ReasonNodeLeftBehind = "NodeLeftBehind"
)

// Reasons of a TailnetGateway's events.
const (
	// ReasonDNSImageIgnored tells that spec.dns.image has no effect.
	ReasonDNSImageIgnored = "DNSImageIgnored"
	// ReasonCreationFailed gives the error at which a creation stopped.
	ReasonCreationFailed = "CreationFailed"
	// ReasonLeftBehind lists what a deletion did not remove.
	ReasonLeftBehind = "LeftBehind"
)

// Reasons of the events of a standard Ingress or Service, which have no conditions of ours.
const (
	// ReasonNotClaimed tells of an object that has our annotations, but not our class.
	ReasonNotClaimed = "NotClaimed"
	// ReasonInvalidClass tells of an IngressClass whose parameters name no Tailnet.
	ReasonInvalidClass = "InvalidClass"
	// ReasonInvalidAnnotation tells of an annotation that is missing, unknown or malformed.
	ReasonInvalidAnnotation = "InvalidAnnotation"
	// ReasonAnnotationIgnored warns of another controller's annotation that guards nothing, and is not obeyed.
	ReasonAnnotationIgnored = "AnnotationIgnored"
	// ReasonNotExpressible tells of something that no TailnetIngress can do.
	ReasonNotExpressible = "NotExpressible"
	// ReasonHostOutsideTemplates tells of a host that the Tailnet's name templates do not give.
	ReasonHostOutsideTemplates = "HostOutsideTemplates"
	// ReasonBackendPortUnknown tells of a named port that no Service has.
	ReasonBackendPortUnknown = "BackendPortUnknown"
	// ReasonNameTaken tells of a TailnetIngress that has the name, and was made for something else.
	ReasonNameTaken = "NameTaken"
	// ReasonNodePortsOpen warns of a Service that can also be reached past the tailnet.
	ReasonNodePortsOpen = "NodePortsOpen"
)
