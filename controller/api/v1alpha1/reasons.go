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
)
