package plan

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
)

const nonRootUser = 65532

// leaveIDsToCluster takes the fixed user and groups out of an agent's Pod.
func leaveIDsToCluster(pod *corev1.PodSpec) {
	pod.SecurityContext.RunAsUser = nil
	pod.SecurityContext.RunAsGroup = nil
	pod.SecurityContext.FSGroup = nil
	// Not every constraint assigns an fsGroup, and without one the files are root's.
	for i, volume := range pod.Volumes {
		if volume.Projected != nil {
			pod.Volumes[i].Projected = volume.Projected.DeepCopy()
			pod.Volumes[i].Projected.DefaultMode = new(int32(0o444))
		}
	}
}

// pingSysctl lets the agent send ICMP echo with no capability.
func (p *planner) pingSysctl() corev1.Sysctl {
	groups := fmt.Sprintf("%d %d", nonRootUser, nonRootUser)
	if p.settings.AssignsIDs {
		groups = fmt.Sprintf("0 %d", math.MaxInt32)
	}
	return corev1.Sysctl{Name: "net.ipv4.ping_group_range", Value: groups}
}
