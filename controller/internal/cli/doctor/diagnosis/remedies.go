package diagnosis

import (
	"slices"

	api "github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// Link is one of the things that have to work between a manifest and an answer.
type Link string

// The links, in the order in which they depend on each other.
const (
	LinkController  Link = "controller"
	LinkSpec        Link = "spec"
	LinkAPI         Link = "API"
	LinkKey         Link = "key"
	LinkTag         Link = "tag"
	LinkPolicy      Link = "policy"
	LinkPod         Link = "Pod"
	LinkNode        Link = "node"
	LinkRoute       Link = "route"
	LinkDNS         Link = "DNS"
	LinkCertificate Link = "certificate"
	LinkBackend     Link = "backend"
)

// Remedy is what to do about some reasons of a condition.
type Remedy struct {
	Link    Link
	Reasons []string
	// Kind, if set, is the only one that it applies to.
	Kind string
	// Fix is Markdown that also reads well as plain text.
	Fix string
	// SourceFix, if set, takes its place for an Ingress or a Service.
	SourceFix string
	// Inherited reasons follow from a broken Tailnet, if there is one.
	Inherited bool
}

func reasons(all ...string) []string { return all }

// Remedies has every reason that means trouble. The first entry that fits applies.
var Remedies = []Remedy{
	{Link: LinkSpec, Reasons: reasons(api.ReasonNoTailnet),
		SourceFix: "Create the Tailnet, or correct its name in the IngressClass or in `tsunaro.io/tailnet`.",
		Fix: "Create the Tailnet, or correct `spec.tailnetRef.name`. " +
			"Until then the agent is stopped and keeps its node. Deleting a Tailnet removes the nodes of its objects."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonAwaitingRestore),
		Fix: "Restore what the message names. If it is lost for good, do what the message says to give the node up."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonInvalidSpec), Fix: "Correct the field that the message names."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonWrongNamespace),
		Fix: "Create the egress in the controller's namespace."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonSuspended),
		SourceFix: "Correct the mistake that its events name.",
		Fix:       "Set `spec.suspend` to `false`."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonIdentityChanged),
		Fix: "Change the field back, or start over: delete the router with `deletionPolicy: Delete`, " +
			"and create it again."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonNoRoom),
		Fix: "Remove ingresses from this namespace, or give them fewer or shorter sources and names: " +
			"the policy and the hosts must each fit in 1 MiB."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonNotClaimed),
		Fix: "Give the Ingress a class whose controller is `tsunaro.io/ingress`, " +
			"or the Service that `loadBalancerClass`. If it is another controller's, remove `tsunaro.io/allow-from`."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonInvalidClass),
		Fix: "Correct the IngressClass: its `spec.parameters` must name a Tailnet, " +
			"and its annotations be valid defaults."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonInvalidAnnotation),
		Fix: "Add, correct or remove the annotation that the message names."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonAnnotationIgnored),
		Fix: "Remove the annotation. Its `tsunaro.io` or ingress-nginx counterpart may do what you want."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonNotExpressible),
		Fix: "Change or remove the part of the Ingress or Service that the message names."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonNameTaken),
		Fix: "Set the annotation `tsunaro.io/name`, or remove the TailnetIngress that has the name."},
	{Link: LinkSpec, Reasons: reasons(api.ReasonNodePortsOpen),
		Fix: "Set the Service's `allocateLoadBalancerNodePorts: false`, and remove the `nodePort` of each port. " +
			"`doctor` prints the command."},

	{Link: LinkAPI, Reasons: reasons(api.ReasonAPIUnreachable, api.ReasonNotObserved, api.ReasonProbeFailed),
		Inherited: true,
		Fix: "Check that Headscale runs, and that the controller's Pod can reach the Tailnet's `apiUrl` (or " +
			"`server`). A private CA goes in its `caConfigMapRef`. Running agents are left alone."},
	{Link: LinkAPI, Reasons: reasons(api.ReasonServerCAMissing), Inherited: true,
		Fix: "Put the server's CA, as PEM, in the ConfigMap and key that the Tailnet's `caConfigMapRef` names."},
	{Link: LinkAPI, Reasons: reasons(api.ReasonDeleting), Kind: api.KindTailnetGateway, Inherited: true,
		Fix: "Wait for the step in the message; a node is removed once Headscale can be reached. " +
			"To let a deleted router go without that, set `deletionPolicy: Retain`."},
	{Link: LinkAPI, Reasons: reasons(api.ReasonDeleting), Inherited: true,
		Fix: "Wait until Headscale can be reached. " +
			"To leave the node and keys there instead, remove the finalizer `tsunaro.io/cleanup`."},

	{Link: LinkKey, Reasons: reasons(api.ReasonNoAPIKey), Inherited: true,
		Fix: "Run `headscale apikeys create`, and put the key in the Secret that the Tailnet's `apiSecretRef` names."},
	{Link: LinkKey, Reasons: reasons(api.ReasonRenewalFailed),
		Fix: "Clear the cause before the Tailnet's `status.apiKeyExpiresAt`. Until then everything works."},
	{Link: LinkKey, Reasons: reasons(api.ReasonAuthKeyMissing),
		Fix: "Put a pre-auth key in the Secret that `spec.authKeySecretRef` names, " +
			"or remove that field to have one minted."},
	{Link: LinkKey, Reasons: reasons(api.ReasonKeyExpired),
		Fix: "Consent to a new key: set the annotation `tsunaro.io/resume-creation` to the router's UID."},

	{Link: LinkTag, Reasons: reasons(api.ReasonTagDenied),
		Fix: "Use a tag inside the Tailnet's `ingressTagAllowlist` that no other node has, " +
			"that is not kept for another namespace, and that is no owner or approver in the policy."},
	{Link: LinkTag, Reasons: reasons(api.ReasonTagConflict),
		Fix: "Choose another tag, or take it from the holder that the message names. " +
			"The object then returns by itself."},
	{Link: LinkTag, Reasons: reasons(api.ReasonTagUnknown), Inherited: true,
		Fix: "Add the tag to `tagOwners` of a policy that you keep by hand. In `Apply`, wait for the next write."},
	{Link: LinkTag, Reasons: reasons(api.ReasonReleasePending), Inherited: true,
		Fix: "Wait until the last holder's node is deleted. " +
			"If that lasts, see the holder's conditions, or its node record."},
	{Link: LinkTag, Reasons: reasons(api.ReasonNodeTagsMissing), Fix: "Give the node the router's tags in Headscale."},

	{Link: LinkPolicy, Reasons: reasons(api.ReasonBaseMissing),
		Fix: "Name a ConfigMap in `spec.policy.baseConfigMap`, and create it with the policy under the key `policy`."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonBaseInvalid),
		Fix: "Correct the base policy at the place that the message gives."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonPolicyEmpty),
		Fix: "Say in the base policy who may reach what. " +
			"`\"acls\": []` admits nobody but those whom the objects name."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonPolicyModeFile, api.ReasonFile, api.ReasonIncompatible),
		Fix: "Use Headscale 0.29 or later with `policy.mode: database`, " +
			"or keep the policy by hand with the Tailnet in `DryRun`."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonPolicyRejected),
		Fix: "Correct what Headscale objects to. " +
			"Often a test in the base policy forbids the new entry, or names a user or a tag that has no node."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonApplyFailed),
		Fix: "Clear the cause in the message. The write is tried again, and the old policy stays meanwhile."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonNotPolicyWriter),
		Fix: "Have exactly one Tailnet of this Headscale in `Apply`, in all clusters together, " +
			"and declare grants on that one. " +
			"To take over from another, set `spec.policy.overwriteHash` to the hash in the message."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonOverwriteHeld),
		Fix: "Copy the entries that you want to keep into the base policy. " +
			"To drop the rest, set `spec.policy.overwriteHash` to the hash in the message."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonNamespaceNotTrusted),
		Fix: "Add the namespace to the Tailnet's `trustedNamespaces`, " +
			"or give Headscale a policy in which no rule has `*` or `autogroup:tagged` as its source."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonSourceUnresolved),
		SourceFix: "Correct the source in `tsunaro.io/allow-from`, or create the user, group or host.",
		Fix: "Correct the source in `allowFrom` or `sources`, or create the user, group or host. " +
			"Until then that source admits nobody."},
	{Link: LinkPod, Reasons: reasons(api.ReasonUpgradePending),
		Fix: "Let the agents have the controller's image, and wait for the rollout. " +
			"See the Tailnet's condition `ImageRolledOut`."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonDryRun),
		Fix: "Review the rendered ConfigMap, then set `spec.policy.mode` to `Apply`. " +
			"Until then, add its entries by hand."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonPolicyPending, api.ReasonExpiryPending), Inherited: true,
		Fix: "Wait for the next write of the policy."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonPolicyDenied),
		SourceFix: "Keep `tsunaro.io/allow-from` inside the Tailnet's `policy.ingressSourceAllowlist`.",
		Fix:       "Keep `allowFrom` inside the Tailnet's `policy.ingressSourceAllowlist`, or have that widened."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonSourceGroupUnknown, api.ReasonSourceTagUnknown),
		Fix: "Declare the group or tag in the base policy, or correct its spelling in the object."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonNoGrant), Inherited: true,
		Fix: "Add the grant that the message asks for to the policy."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonExpired), Fix: "Delete the grant, or set a later `spec.expiresAt`."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonTargetUnknown),
		Fix: "Name a published host in `spec.target.hosts`, or the `status.tag` of an ingress in `spec.target.tag`. " +
			"The ingress must be accepted, and not stopped or suspended."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonHolderChanged),
		Fix: "Delete the grant. If it is meant for the host's new holder, name that in `spec.target.namespace`."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonDNSNotGranted),
		Fix: "Add the entry in the message to the policy, unless these people get the names from another server."},
	{Link: LinkPolicy, Reasons: reasons(api.ReasonTargetOutsideSites),
		Fix: "Keep each of `spec.target.prefixes` inside one prefix of a site that has no conflict."},

	{Link: LinkPod, Reasons: reasons(api.ReasonStarting, api.ReasonProvisioning, api.ReasonRetiring),
		Fix: "Wait. If it lasts, read the Pod's events and log, or with no Pod the events of its Deployment or " +
			"StatefulSet. If the message says \"does not answer\", let the controller reach the Pod's port 9080."},
	{Link: LinkPod, Reasons: reasons(api.ReasonWorkloadBlocked),
		Fix: "Clear what admission, the scheduler or the kubelet says in the message. " +
			"If it names someone else's object, remove that or choose another name: it is never overwritten."},
	{Link: LinkPod, Reasons: reasons(api.ReasonHTTPTransitionBlocked),
		Fix: "Clear what holds up the old Pod or the write that the message names. " +
			"The new agent starts only once the old one has gone."},
	{Link: LinkPod, Reasons: reasons(api.ReasonEnvelopeRejected),
		Fix: "The image is too old for this spec. Update or remove `spec.image`, or the Tailnet's `proxy.image`."},
	{Link: LinkPod, Reasons: reasons(api.ReasonFreshBlocked),
		Fix: "A router adopts and replaces nothing. " +
			"Remove what the message names, resume the creation as it says, or start over."},
	{Link: LinkPod, Reasons: reasons(api.ReasonPodTemplateStale),
		Fix: "Delete the Pod that the message names when that suits you. A router is never restarted for you."},
	{Link: LinkPod, Reasons: reasons(api.ReasonRollingOut),
		Fix: "Wait. If it lasts, see why the agents in the message are not ready, or take the image back."},

	{Link: LinkNode, Reasons: reasons(api.ReasonJoining), Inherited: true,
		Fix: "Wait. If it lasts, check that the agent's Pod can reach the Tailnet's `server`, and read its log."},
	{Link: LinkNode, Reasons: reasons(api.ReasonControlUnreachable),
		Fix: "Clear the cause in the message, so that the agent's Pod can reach the Tailnet's `server`. " +
			"Until then the agent serves under the last policy that it got."},
	{Link: LinkNode, Reasons: reasons(api.ReasonHostnameConflict),
		SourceFix: "Set another `tsunaro.io/hostname`, or take it from the holder that the message names.",
		Fix:       "Set another `spec.hostname`, or take it from the object or the node that the message names."},
	{Link: LinkNode, Reasons: reasons(api.ReasonNodeLost),
		Fix: "If only the state Secret was lost, restore it and delete the Pod. " +
			"Else delete the router with `deletionPolicy: Delete`, and create it again; for a further replica, " +
			"lower `replicas` and raise it again."},

	{Link: LinkRoute, Reasons: reasons(api.ReasonRouteConflict, api.ReasonOverlapsReserved, api.ReasonOverlapsSite),
		Fix: "Correct the prefix, or talk to the owner that the message names. " +
			"Until then nothing of this site is approved."},
	{Link: LinkRoute, Reasons: reasons(api.ReasonNotAdvertised), Kind: api.KindTailnetSite,
		Fix: "Have a router with one of the tags advertise exactly that prefix. A wider one does not count."},
	{Link: LinkRoute, Reasons: reasons(api.ReasonNotAdvertised),
		Fix: "Have a router that is online advertise the route. For a router's own route, read its agent's log."},
	{Link: LinkRoute, Reasons: reasons(api.ReasonNotApproved), Inherited: true,
		Fix: "Declare a TailnetSite for the route on a Tailnet in `Apply`, " +
			"or approve it with `headscale nodes approve-routes`."},
	{Link: LinkRoute, Reasons: reasons(api.ReasonUnmanaged),
		Fix: "Check that the node in the message is meant to advertise that route. Nothing is blocked."},

	{Link: LinkDNS, Reasons: reasons(api.ReasonInvalidDNSName),
		Fix: "Set the Tailnet's `dns.ingressNameTemplate` or `dns.domains`, or correct the name in the message."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonHostOutsideTemplates),
		Fix: "Use the host that the message suggests, or add its domain to the Tailnet's `dns.domains`."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonDNSNameConflict),
		SourceFix: "Choose another host, or take it from the holder that the message names.",
		Fix:       "Choose another `dnsLabel` or alias, or take the name from the holder that the message names."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonNameUnresolved),
		Fix: "Check the target's name, the tailnet's split DNS, and the egress's grant for port 53 of that resolver."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonServiceConflict),
		Fix: "Rename the target. The Service that has its name is someone else's, and is left alone."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonWriteFailed),
		Fix: "Name a hosts or rendered ConfigMap that nothing else owns."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonDNSUpdateBlocked),
		Fix: "The zone's ConfigMap was edited. Delete the router with `deletionPolicy: Delete`, and create it again."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonLoadBalancerPending, api.ReasonAddressMismatch),
		Fix: "Have the load balancer give the Service its `loadBalancerIP`: see the Service's events, " +
			"and the pool that `poolLabels` select."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonNotConfigured),
		Fix: "Add the `dns.nameservers.split` entry in the message to Headscale's configuration, " +
			"and restart Headscale."},

	{Link: LinkCertificate, Reasons: reasons(api.ReasonTLSSecretMissing),
		Fix: "Create the Secret with `kubectl create secret tls`, or name a source in `spec.tls`."},
	{Link: LinkCertificate, Reasons: reasons(api.ReasonTLSSecretInvalid),
		Fix: "Put a matching PEM pair in the Secret. " +
			"With an issuer, remove the foreign Secret or Certificate `<name>-tls`."},
	{Link: LinkCertificate, Reasons: reasons(api.ReasonTLSCertificateMismatch),
		Fix: "Issue a certificate that also covers the names that the message says it lacks."},
	{Link: LinkCertificate, Reasons: reasons(api.ReasonTLSCertificateExpired),
		Fix: "Renew the certificate in the Secret that the message names."},
	{Link: LinkCertificate, Reasons: reasons(api.ReasonTLSCertificatePending),
		Fix: "With an issuer, see `kubectl describe certificate <name>-tls`. With the built-in CA, see the " +
			"Tailnet's condition `CAReady`. Otherwise wait until the certificate is valid."},
	{Link: LinkCertificate, Reasons: reasons(api.ReasonCAUnavailable),
		Fix: "Restore the root's Secret from a backup, or raise `spec.ca.generation` and give clients the new root. " +
			"Certificates that exist go on working, but are not renewed."},
	{Link: LinkDNS, Reasons: reasons(api.ReasonNodeRenamed),
		Fix: "Give the node its hostname back with `headscale nodes rename`, or ask for the name that it has."},
	{Link: LinkCertificate, Reasons: reasons(api.ReasonCertManagerMissing),
		SourceFix: "Install cert-manager, or name a Secret in `spec.tls`.",
		Fix:       "Install cert-manager, or set `spec.tls.secretName`."},
	{Link: LinkCertificate, Reasons: reasons(api.ReasonBackendCAInvalid),
		SourceFix: "Put the backend's CA, as PEM, in the ConfigMap that `tsunaro.io/backend-tls-ca` names.",
		Fix:       "Put the backend's CA, as PEM, in the ConfigMap and key that `caConfigMapRef` names."},

	{Link: LinkBackend, Reasons: reasons(api.ReasonUnreachable), Kind: api.KindTailnetEgress,
		Fix: "Route and grant are there. Check the router, the host and its firewall."},
	{Link: LinkBackend, Reasons: reasons(api.ReasonUnreachable),
		Fix: "Check that the backend listens on the Service's `targetPort`, " +
			"and that no NetworkPolicy keeps the agent out. The other exposes are served."},
	{Link: LinkBackend, Reasons: reasons(api.ReasonBackendPortUnknown),
		Fix: "Create the Service, or give the Ingress the name or number of one of its TCP ports."},
	{Link: LinkBackend, Reasons: reasons(api.ReasonBackendTLSFailed),
		Fix: "Give the backend a certificate from the configured CA that has `serverName`, or correct those settings."},
}

func remedyFor(kind, reason string) Remedy {
	for _, remedy := range Remedies {
		if (remedy.Kind == "" || remedy.Kind == kind) && slices.Contains(remedy.Reasons, reason) {
			return remedy
		}
	}
	return Remedy{
		Link: LinkController,
		Fix: "Follow the message. " +
			"This reason is from a later release: use the controller's own version of this command.",
	}
}
