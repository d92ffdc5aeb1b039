package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// replicas are those of one object. An object with a single one lists none.
type replicas []v1alpha1.ReplicaStatus

func replicasOfRouter(status v1alpha1.TailnetGatewayStatus) replicas {
	var all replicas
	for _, r := range status.Replicas {
		name := cmp.Or(r.Hostname, fmt.Sprint("replica ", r.Number))
		all = append(all, v1alpha1.ReplicaStatus{Hostname: name, Ready: r.Ready, Reason: r.Reason})
	}
	return all
}

// readyCount is the detail for a status's readyReplicas.
func readyCount(readyReplicas string) []string {
	if readyReplicas == "" {
		return nil
	}
	return []string{readyReplicas + " replicas ready"}
}

func (all replicas) someReady() bool {
	return slices.ContainsFunc(all, func(r v1alpha1.ReplicaStatus) bool { return r.Ready })
}

// unready continues a message, which tells of one replica only, unless all are alike.
func (all replicas) unready() string {
	if !slices.ContainsFunc(all, func(r v1alpha1.ReplicaStatus) bool { return r.Reason != all[0].Reason }) {
		return ""
	}
	var listed []string
	for _, r := range all {
		if !r.Ready {
			listed = append(listed, fmt.Sprintf("%s (%s)", r.Hostname, r.Reason))
		}
	}
	return "; not ready: " + strings.Join(listed, ", ")
}
