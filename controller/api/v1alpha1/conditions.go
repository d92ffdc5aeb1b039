package v1alpha1

// Condition types that several kinds have.
const (
	ConditionReady      = "Ready"
	ConditionTagKnown   = "TagKnown"
	ConditionRegistered = "Registered"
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

// Reasons that several kinds have.
const (
	ReasonReady              = "Ready"
	ReasonNoTailnet          = "NoTailnet"
	ReasonNoAPIKey           = "NoAPIKey"
	ReasonNotObserved        = "NotObserved"
	ReasonTagUnknown         = "TagUnknown"
	ReasonTagConflict        = "TagConflict"
	ReasonHostnameConflict   = "HostnameConflict"
	ReasonInvalidDNSName     = "InvalidDNSName"
	ReasonDNSNameConflict    = "DNSNameConflict"
	ReasonSourceTagUnknown   = "SourceTagUnknown"
	ReasonSourceGroupUnknown = "SourceGroupUnknown"
	ReasonWorkloadBlocked    = "WorkloadBlocked"
	ReasonEnvelopeRejected   = "EnvelopeRejected"
	ReasonNotAdvertised      = "NotAdvertised"
	ReasonNotApproved        = "NotApproved"
)

// Reasons of a Tailnet.
const (
	ReasonCompatible     = "Compatible"
	ReasonIncompatible   = "Incompatible"
	ReasonDatabase       = "Database"
	ReasonFile           = "File"
	ReasonCannotVerify   = "CannotVerify"
	ReasonRendered       = "Rendered"
	ReasonBaseMissing    = "BaseMissing"
	ReasonBaseInvalid    = "BaseInvalid"
	ReasonPolicyEmpty    = "PolicyEmpty"
	ReasonDryRun         = "DryRun"
	ReasonApplied        = "Applied"
	ReasonInSync         = "InSync"
	ReasonPolicyModeFile = "PolicyModeFile"
	ReasonPolicyRejected = "PolicyRejected"
	ReasonApplyFailed    = "ApplyFailed"
)

// Reasons of a TailnetIngress.
const (
	ReasonPolicyDenied           = "PolicyDenied"
	ReasonTagDenied              = "TagDenied"
	ReasonAllowAll               = "AllowAll"
	ReasonTLSSecretMissing       = "TLSSecretMissing"
	ReasonTLSSecretInvalid       = "TLSSecretInvalid"
	ReasonTLSCertificatePending  = "TLSCertificatePending"
	ReasonTLSCertificateMismatch = "TLSCertificateMismatch"
	ReasonTLSCertificateExpired  = "TLSCertificateExpired"
	ReasonHTTPTransitionBlocked  = "HTTPTransitionBlocked"
	ReasonRetiring               = "Retiring"
)

// Reasons of a TailnetEgress and its targets.
const (
	ReasonNoGrant        = "NoGrant"
	ReasonNameUnresolved = "NameUnresolved"
	ReasonUnreachable    = "Unreachable"
)

// Reasons of a TailnetSite.
const (
	ReasonRouteConflict    = "RouteConflict"
	ReasonOverlapsReserved = "OverlapsReserved"
	ReasonOverlapsSite     = "OverlapsSite"
	ReasonUnmanaged        = "Unmanaged"
)

// Reasons of a TailnetGateway.
const (
	ReasonSuspended         = "Suspended"
	ReasonProvisioning      = "Provisioning"
	ReasonFreshBlocked      = "FreshBlocked"
	ReasonIdentityChanged   = "IdentityChanged"
	ReasonFreshRuntimeReady = "FreshRuntimeReady"
	ReasonNodeLost          = "NodeLost"
	ReasonPodTemplateStale  = "PodTemplateStale"
	ReasonDNSUpdateBlocked  = "DNSUpdateBlocked"
)

// ReasonPolicyDriftOverwritten is the reason of the event that tells of a policy change made by hand
// and then overwritten.
const ReasonPolicyDriftOverwritten = "PolicyDriftOverwritten"
