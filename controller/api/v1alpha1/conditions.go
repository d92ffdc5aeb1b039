package v1alpha1

// Condition types that several kinds have.
const (
	ConditionReady      = "Ready"
	ConditionTagKnown   = "TagKnown"
	ConditionRegistered = "Registered"
	// ConditionControlConnected says whether an object's agents are connected to
	// Headscale. Ready does not depend on it.
	ConditionControlConnected = "ControlConnected"
)

// Condition types of a Tailnet.
const (
	ConditionAPIReachable        = "ApiReachable"
	ConditionAPIKeyValid         = "ApiKeyValid"
	ConditionHeadscaleCompatible = "HeadscaleCompatible"
	ConditionPolicyMode          = "PolicyMode"
	ConditionSplitDNS            = "SplitDNS"
	ConditionPolicyRendered      = "PolicyRendered"
	ConditionPolicyApplied       = "PolicyApplied"
	// ConditionServerValid is present, and False, if no node can join spec.server.
	ConditionServerValid = "ServerValid"
	// ConditionConfigMapsWritten says whether a Tailnet's hosts and rendered policy
	// are in their ConfigMaps.
	ConditionConfigMapsWritten = "ConfigMapsWritten"
	// ConditionCAReady says whether the built-in CA can sign. It is absent until the CA is wanted.
	ConditionCAReady = "CAReady"
	// ConditionImageRolledOut says whether a Tailnet's default image has reached its
	// ingresses and egresses, and else which of them it waits for.
	ConditionImageRolledOut = "ImageRolledOut"
	// ConditionRestored is False while a node record from a backup waits for its object
	// or its state. At other times it is absent.
	ConditionRestored = "Restored"
	// ConditionNodesRemoved is False while a Tailnet's deletion waits for nodes and keys
	// to leave Headscale. At other times it is absent.
	ConditionNodesRemoved = "NodesRemoved"
)

// Condition types of a TailnetIngress.
const (
	ConditionPolicyGranted     = "PolicyGranted"
	ConditionAccessEnforced    = "AccessEnforced"
	ConditionTLSReady          = "TLSReady"
	ConditionBackendsReachable = "BackendsReachable"
)

// Condition types of a TailnetEgress.
const (
	ConditionRoutesGranted    = "RoutesGranted"
	ConditionTargetsReachable = "TargetsReachable"
	ConditionServiceConflict  = "ServiceConflict"
)

// Condition types of a TailnetSite.
const (
	ConditionRouteConflict    = "RouteConflict"
	ConditionAdvertised       = "Advertised"
	ConditionApproved         = "Approved"
	ConditionUnmanagedOverlap = "UnmanagedOverlap"
)

// Condition types of a TailnetGateway.
const (
	ConditionRoutesInSync     = "RoutesInSync"
	ConditionDNSReady         = "DNSReady"
	ConditionWorkloadCurrent  = "WorkloadCurrent"
	ConditionServiceReady     = "ServiceReady"
	ConditionSplitDNSObserved = "SplitDNSObserved"
)
