package plan

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// buildWorkload completes an envelope that has its role, and gives the agent
// the objects that run it, or a Problem.
func (p *planner) buildWorkload(a *Agent, e envelope.Envelope, pod agentPod, image imageChoice, admit []networkingv1.NetworkPolicyIngressRule) {
	name := a.Ref.WorkloadName()
	meta := a.childMeta(name)
	w := &Workload{KeySecret: name + "-key"}
	e.Node.Hostname = a.Hostname
	if enrollment := p.observed.Enrollments[a.Ref]; enrollment.Tag == a.Tag {
		e.Node.Registration = enrollment.Registration
	}
	w.Support = []Object{emptySecret(a.childMeta(w.KeySecret)), serviceAccount(meta), p.networkPolicy(a, admit)}
	if !e.Node.Ephemeral {
		e.Node.State.Secret = name + "-state"
		// The Secret comes before the Role: if it is someone else's, the agent
		// must not be let at it.
		role, binding := stateAccess(meta, e.Node.State.Secret)
		w.Support = append(w.Support, emptySecret(a.childMeta(e.Node.State.Secret)), role, binding)
	}
	files, problem := p.configFiles(&e)
	if problem.Exists() {
		a.Problem = problem
		return
	}
	w.Envelope, w.ConfigMap = e, configMap(meta, files)
	pod.mount("config", dirConfig, configMapFiles(name))
	key := secretFiles(w.KeySecret, KeyAuthKey)
	key.Secret.Items[0].Key = AuthKeyEntry(e.Node.Registration)
	pod.mount("key", dirKey, key)
	w.Deployment = &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Selector: &metav1.LabelSelector{MatchLabels: a.Ref.Labels()},
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			// No old ReplicaSet is kept for a rollback to bring a predecessor back from.
			RevisionHistoryLimit: new(int32(0)),
			Template:             p.podTemplate(a.Ref, name, e, pod),
		},
	}
	if image.upgrading {
		w.Deployment.Annotations = map[string]string{AnnotationUpgrading: "true"}
	}
	a.Workload = w
}

// configFiles adds the Tailnet's settings to an envelope, and returns the
// content of the agent's ConfigMap.
func (p *planner) configFiles(e *envelope.Envelope) (map[string]string, Problem) {
	spec := p.tailnet.Spec
	e.Node.Server, e.Node.InsecureHTTP, e.Node.MTU = spec.Server, spec.InsecureHTTP, int(spec.Proxy.MTU)
	e.Node.Port, e.Node.TCPWindowKiB = uint16(spec.Proxy.WireGuardPort), int(spec.Proxy.TCPWindowKiB)
	e.Node.AuthKeyFile = cmp.Or(e.Node.AuthKeyFile, dirKey+"/"+KeyAuthKey)
	e.ProbeInterval = duration(spec.Proxy.ProbeInterval)
	files := map[string]string{}
	if ref := spec.CAConfigMapRef; ref != nil {
		// A Pod can mount only what is in its own namespace, so the CA is copied.
		e.Node.CAFile, files[keyServerCA] = dirConfig+"/"+keyServerCA, p.objects.ConfigMaps[ref.Name][ref.Key]
		if files[keyServerCA] == "" {
			return nil, problemf(v1alpha1.ReasonServerCAMissing, "the Tailnet's caConfigMapRef names %s/%s, key %s, which is missing or empty",
				p.settings.Namespace, ref.Name, ref.Key)
		}
	}
	e.Version = e.LowestVersion()
	encoded, err := envelope.Encode(*e)
	if err != nil {
		return nil, problemf(v1alpha1.ReasonInvalidSpec, "the spec does not make a valid envelope: %v", err)
	}
	files[KeyEnvelope] = string(encoded)
	return files, Problem{}
}
