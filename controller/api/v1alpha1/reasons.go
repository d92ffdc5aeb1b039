package v1alpha1

// Reasons for which an object is not planned, or not all of it.
const (
	ReasonDeleting        = "Deleting"
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonWrongNamespace  = "WrongNamespace"
	ReasonServerCAMissing = "ServerCAMissing"
	ReasonReleasePending  = "ReleasePending"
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

// Reasons of conditions that are as they should be.
const (
	ReasonTagKnown   = "TagKnown"
	ReasonGranted    = "Granted"
	ReasonRestricted = "Restricted"
	ReasonNoOverlap  = "NoOverlap"
	ReasonNotNeeded  = "NotNeeded"
)

// Further reasons of a Tailnet.
const (
	ReasonReachable     = "Reachable"
	ReasonKeyValid      = "KeyValid"
	ReasonProbeFailed   = "ProbeFailed"
	ReasonWritten       = "Written"
	ReasonWriteFailed   = "WriteFailed"
	ReasonRenewalFailed = "RenewalFailed"
	ReasonRollingOut    = "RollingOut"
	ReasonRolledOut     = "RolledOut"
)

// ConditionConfigMapsWritten says whether a Tailnet's hosts and rendered policy
// are in their ConfigMaps.
const ConditionConfigMapsWritten = "ConfigMapsWritten"

// ConditionImageRolledOut says whether a Tailnet's default image has reached its
// ingresses and egresses, and else which of them it waits for.
const ConditionImageRolledOut = "ImageRolledOut"

// Reasons of events.
const (
	// ReasonKeyLeftBehind tells of a deleted Tailnet whose API key could not be expired.
	ReasonKeyLeftBehind = "KeyLeftBehind"
	// ReasonNodeReplaced tells of a node that was deleted, expired or lost its state.
	ReasonNodeReplaced = "NodeReplaced"
	// ReasonNodeLeftBehind tells of a deletion that had no way to Headscale.
	ReasonNodeLeftBehind = "NodeLeftBehind"
)
