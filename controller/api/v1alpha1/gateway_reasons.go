package v1alpha1

// Further reasons of a TailnetGateway.
const (
	ReasonAuthKeyMissing      = "AuthKeyMissing"
	ReasonKeyExpired          = "KeyExpired"
	ReasonNodeTagsMissing     = "NodeTagsMissing"
	ReasonServing             = "Serving"
	ReasonPodTemplateCurrent  = "PodTemplateCurrent"
	ReasonLoadBalancerPending = "LoadBalancerPending"
	ReasonAddressMismatch     = "AddressMismatch"
	ReasonNotConfigured       = "NotConfigured"
	ReasonObserved            = "Observed"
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
