package kube

// LeaderLease names the Lease, in the controller's namespace, that the replica at work holds.
const LeaderLease = "tailmoor"
