package v1alpha1

// The markers on an ingress's Pod template. When one is missing, surplus or different, the running
// agent is retired before its successor starts.
const (
	// AnnotationAgentConfigProtocol is http-v<N> or l4-v<N>, where N is the envelope's version.
	AnnotationAgentConfigProtocol = Group + "/agent-config-protocol"
	// AnnotationAgentHTTPConfig sums up what the spec says about exposes, certificate and Tailnet.
	AnnotationAgentHTTPConfig = Group + "/agent-http-config"
	// AnnotationAgentTLSSource is the resolved source of the certificate.
	AnnotationAgentTLSSource = Group + "/agent-tls-source"
)

// AnnotationResumeCreation lets the controller finish a router's creation that stopped partway. Its
// value is that router's UID.
const AnnotationResumeCreation = Group + "/resume-creation"

// AnnotationAbandonRestore is set to "true" on a node record from a backup. That ends the wait for its object
// and its state. The node is then removed, or replaced, as if what is missing had been deleted.
const AnnotationAbandonRestore = Group + "/abandon-restore"

// Finalizer holds an object until what it has in Headscale is cleaned up.
const Finalizer = Group + "/cleanup"
