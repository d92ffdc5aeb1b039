package routerupdate

import (
	"bytes"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// StatefulSet follows the planned template. It leaves the Pod alone, and the replicas to whoever has scaled them.
func StatefulSet(r *routerstate.Replica) *appsv1.StatefulSet {
	set := r.StatefulSet()
	planned := r.Planned().StatefulSet.Spec
	if set == nil || r.Config() == nil {
		return nil
	}
	template := set.Spec.Template
	const annotation = plan.AnnotationAgentTemplate
	if template.Annotations[annotation] == planned.Template.Annotations[annotation] &&
		template.Spec.Containers[0].Image == planned.Template.Spec.Containers[0].Image &&
		set.Spec.UpdateStrategy.Type == planned.UpdateStrategy.Type &&
		equality.Semantic.DeepEqual(template.Spec.Affinity, planned.Template.Spec.Affinity) {
		return nil
	}
	set = set.DeepCopy()
	set.Spec.Template = *planned.Template.DeepCopy()
	set.Spec.UpdateStrategy = planned.UpdateStrategy
	return set
}

// Budget follows the number of replicas.
func Budget(r *routerstate.Replica) *policyv1.PodDisruptionBudget {
	stored := r.Budget()
	planned := r.Planned().Budget.Spec
	if stored == nil || equality.Semantic.DeepEqual(stored.Spec.MinAvailable, planned.MinAvailable) {
		return nil
	}
	budget := stored.DeepCopy()
	budget.Spec.MinAvailable = planned.MinAvailable
	budget.Spec.MaxUnavailable = planned.MaxUnavailable
	return budget
}

// KeySecret gives the Pod this key, or with nil none. The Secret must exist.
func KeySecret(r *routerstate.Replica, key []byte) *corev1.Secret {
	secret := r.KeySecret().DeepCopy()
	if bytes.Equal(secret.Data[plan.KeyAuthKey], key) {
		return nil
	}
	secret.Data = nil
	if key != nil {
		secret.Data = map[string][]byte{plan.KeyAuthKey: key}
	}
	return secret
}

// Digest is how an agent reports a file with this content.
func Digest(content string) string { return envelope.Digest([]byte(content)) }

// Files returns a text that changes whenever the files of the Pod, which must exist, do. It also reports
// whether the agent has yet to see them.
func Files(r *routerstate.Replica) (content string, lagging bool) {
	config := r.Config()
	data := r.Router.DNSData()
	key := r.KeySecret()
	agent := r.Report.Status
	if config != nil {
		content += fmt.Sprint(config.Data)
		lagging = agent != nil &&
			!condition.Sees(&agent.Envelope, Digest(config.Data[EnvelopeKey(r.Pod.Annotations)]))
	}
	if data != nil {
		content += fmt.Sprint(data.Data)
		if agent != nil && agent.Gateway != nil {
			lagging = lagging || !condition.Sees(agent.Gateway.Hosts, Digest(data.Data[plan.KeyHosts])) ||
				!condition.Sees(agent.Gateway.LocalHosts, Digest(data.Data[plan.KeyLocalHosts]))
		}
	}
	if key != nil {
		content += key.ResourceVersion
		lagging = lagging || r.Record.NodeID == "" && r.Reported().State == envelope.NodeNeedsKey
	}
	return content, lagging
}
