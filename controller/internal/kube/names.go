package kube

// LeaderLease names the Lease, in the controller's namespace, that the replica at work holds.
const LeaderLease = "tailmoor"

// WorkingKeySecret names the Secret, in the controller's namespace, that has a Tailnet's working API key.
func WorkingKeySecret(tailnet string) string { return "tailnet-" + tailnet + "-working-key" }
