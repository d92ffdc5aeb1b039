// Command kubectl-tailmoor is the plugin `kubectl tailmoor`, which diagnoses a cluster and previews manifests.
// Linked or copied under the name kubectl_complete-tailmoor, it gives kubectl the plugin's shell completions.
package main
