// Package role is the contract between the agent's core, which joins the
// tailnet and watches files, and the ingress, egress and gateway roles, which
// carry the traffic.
package role
