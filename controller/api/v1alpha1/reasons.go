package v1alpha1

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

// Reasons for which an object is not planned, or not all of it.
const (
	ReasonDeleting        = "Deleting"
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonWrongNamespace  = "WrongNamespace"
	ReasonServerCAMissing = "ServerCAMissing"
	ReasonReleasePending  = "ReleasePending"
	ReasonAwaitingRestore = "AwaitingRestore"
	ReasonPolicyPending   = "PolicyPending"
	ReasonNotPolicyWriter = "NotPolicyWriter"
	ReasonNoRoom          = "NoRoom"
)

// Reasons for which an agent is not ready.
const (
	ReasonStarting           = "Starting"
	ReasonJoining            = "Joining"
	ReasonAPIUnreachable     = "ApiUnreachable"
	ReasonCertManagerMissing = "CertManagerMissing"
	ReasonBackendCAInvalid   = "BackendCAInvalid"
	ReasonBackendTLSFailed   = "BackendTLSFailed"
	ReasonServiceConflict    = "ServiceConflict"
	ReasonNotProbed          = "NotProbed"
)

// Reasons of the condition ControlConnected.
const (
	ReasonConnected          = "Connected"
	ReasonControlUnreachable = "ControlUnreachable"
)

// Reasons of conditions that are as they should be.
const (
	ReasonTagKnown   = "TagKnown"
	ReasonGranted    = "Granted"
	ReasonRestricted = "Restricted"
	ReasonNoOverlap  = "NoOverlap"
	ReasonNotNeeded  = "NotNeeded"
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
	ReasonReachable      = "Reachable"
	ReasonKeyValid       = "KeyValid"
	ReasonProbeFailed    = "ProbeFailed"
	ReasonWritten        = "Written"
	ReasonWriteFailed    = "WriteFailed"
	ReasonRenewalFailed  = "RenewalFailed"
	ReasonRollingOut     = "RollingOut"
	ReasonRolledOut      = "RolledOut"
	ReasonOverwriteHeld  = "OverwriteHeld"
	ReasonCAUnavailable  = "CAUnavailable"
)

// Reasons of a TailnetIngress.
const (
	ReasonPolicyDenied           = "PolicyDenied"
	ReasonTagDenied              = "TagDenied"
	ReasonTLSSecretMissing       = "TLSSecretMissing"
	ReasonTLSSecretInvalid       = "TLSSecretInvalid"
	ReasonTLSCertificatePending  = "TLSCertificatePending"
	ReasonTLSCertificateMismatch = "TLSCertificateMismatch"
	ReasonTLSCertificateExpired  = "TLSCertificateExpired"
	ReasonHTTPTransitionBlocked  = "HTTPTransitionBlocked"
	ReasonRetiring               = "Retiring"
	ReasonNamespaceNotTrusted    = "NamespaceNotTrusted"
	ReasonSourceUnresolved       = "SourceUnresolved"
	ReasonUpgradePending         = "UpgradePending"
	ReasonNodeRenamed            = "NodeRenamed"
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
	ReasonSuspended           = "Suspended"
	ReasonProvisioning        = "Provisioning"
	ReasonFreshBlocked        = "FreshBlocked"
	ReasonIdentityChanged     = "IdentityChanged"
	ReasonFreshRuntimeReady   = "FreshRuntimeReady"
	ReasonNodeLost            = "NodeLost"
	ReasonPodTemplateStale    = "PodTemplateStale"
	ReasonDNSUpdateBlocked    = "DNSUpdateBlocked"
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

// Reasons of a TailnetGrant.
const (
	ReasonExpired            = "Expired"
	ReasonExpiryPending      = "ExpiryPending"
	ReasonTargetUnknown      = "TargetUnknown"
	ReasonTargetOutsideSites = "TargetOutsideSites"
	ReasonHolderChanged      = "HolderChanged"
	ReasonDNSNotGranted      = "DNSNotGranted"
)
