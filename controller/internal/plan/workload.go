package plan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// An agentConfig is an envelope that has its role, and the Pod that goes with it.
type agentConfig struct {
	envelope envelope.Envelope
	pod      agentPod
	// unguarded, if set, takes its place for an agent that does not check its callers.
	unguarded *agentConfig
}

// buildWorkloads completes an envelope that has its role, and gives each replica
// the objects that run it, or the agent a Problem.
func (p *planner) buildWorkloads(
	a *Agent, config agentConfig, images map[Ref]imageChoice,
	admit []networkingv1.NetworkPolicyIngressRule,
) {
	var workloads []*Workload
	for _, r := range a.Replicas {
		w, problem := p.workload(a, r, config, images[r.Ref], admit)
		a.Problem = problem
		if problem.Exists() {
			return
		}
		workloads = append(workloads, w)
	}
	for i, r := range a.Replicas {
		r.Workload = workloads[i]
	}
	if len(workloads) > 1 {
		a.Budget = replicaBudget(a.childMeta(a.Ref.WorkloadName()), len(workloads))
		p.queueRestarts(a)
	}
}

func (p *planner) workload(
	a *Agent, r *Replica, config agentConfig, image imageChoice,
	admit []networkingv1.NetworkPolicyIngressRule,
) (*Workload, Problem) {
	if image.unguarded && config.unguarded != nil {
		config = *config.unguarded
	}
	e := config.envelope
	pod := config.pod
	name := r.Ref.WorkloadName()
	childMeta := func(name string) metav1.ObjectMeta { return r.Ref.ChildMeta(a.UID, r.Ref.Namespace, name) }
	meta := childMeta(name)
	w := &Workload{KeySecret: name + "-key"}
	e.Node.Hostname = r.Hostname
	e.Markers = a.Markers
	if image.unguarded {
		e.Markers = a.unguardedMarkers
	} else {
		e = a.Access.Guard(e)
		e.AccessLog = p.tailnet.Spec.Proxy.AccessLog
		pod.watchesPods = e.Egress != nil
	}
	if enrollment := p.observed.Enrollments[r.Ref]; enrollment.Tag == a.Tag {
		e.Node.Registration = enrollment.Registration
	}
	account := serviceAccount(decorate(meta, pod.meta))
	w.Support = []Object{emptySecret(childMeta(w.KeySecret)), account, p.networkPolicy(meta, admit)}
	if !e.Node.Ephemeral {
		e.Node.State.Secret = name + "-state"
		// The Secret comes before the Role: if it is someone else's, the agent
		// must not be let at it.
		role, binding := stateAccess(meta, e.Node.State.Secret)
		role.Rules = append(role.Rules, readSlices)
		w.Support = append(w.Support, emptySecret(childMeta(e.Node.State.Secret)), role, binding)
	}
	if len(a.Replicas) == 1 && a.Ref.Kind == v1alpha1.KindTailnetIngress && !image.unguarded {
		// Its successor has the same node, and so has to wait for it.
		e.Leave = envelope.Leave{Drain: envelope.Duration(time.Second)}
	}
	files, problem := p.configFiles(&e)
	if problem.Exists() {
		return nil, problem
	}
	w.Deployment = p.deployment(a, r.Ref, meta, e, pod.mounting(name, w.KeySecret, e.Node.Registration), image)
	if len(a.Replicas) > 1 {
		// This depends on the template, which depends on the rest of the envelope.
		grace := DeploymentOf(w.Deployment).GracePeriod
		if now := p.observed.Deployments[r.Ref]; now.Template != "" && !now.Stopped {
			// The Pod that runs reads it too, while its new template waits.
			grace = min(grace, now.GracePeriod)
		}
		e.Leave = leaving(a.Ref.Kind, grace)
		files, problem = p.configFiles(&e)
	}
	w.Envelope = e
	w.ConfigMap = configMap(meta, files)
	return w, problem
}

// mounting returns a copy that has one replica's envelope and key.
func (a agentPod) mounting(configMap, keySecret, registration string) agentPod {
	a.volumes = slices.Clone(a.volumes)
	a.mounts = slices.Clone(a.mounts)
	a.mount("config", dirConfig, configMapFiles(configMap))
	key := secretFiles(keySecret, KeyAuthKey)
	key.Secret.Items[0].Key = AuthKeyEntry(registration)
	a.mount(volumeKey, dirKey, key)
	return a
}

func (p *planner) deployment(
	a *Agent, replica Ref, meta metav1.ObjectMeta, e envelope.Envelope, pod agentPod, image imageChoice,
) *appsv1.Deployment {
	pod.image = image.image
	pod.defaults = image.resources
	template := p.podTemplate(replica, meta.Name, e, pod)
	if replica.Replica != 0 {
		// The scheduler heeds this both ways, so the first needs none.
		template.Spec.Affinity = spreading(replica)
	}
	if grace := p.gracePeriod(a, replica, template.Annotations[AnnotationAgentTemplate]); grace != 0 {
		template.Spec.TerminationGracePeriodSeconds = &grace
	}
	metav1.SetMetaDataAnnotation(&meta, annotationImage, image.image)
	if !image.unguarded {
		metav1.SetMetaDataAnnotation(&meta, annotationChecksCallers, "true")
		if last := p.observed.Deployments[replica].UnguardedImage; last != "" {
			metav1.SetMetaDataAnnotation(&meta, annotationUnguardedImage, last)
		}
	}
	if image.upgrading {
		metav1.SetMetaDataAnnotation(&meta, AnnotationUpgrading, "true")
	}
	if image.resources != "" {
		metav1.SetMetaDataAnnotation(&meta, annotationDefaultResources, image.resources)
	}
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Selector: &metav1.LabelSelector{MatchLabels: replica.Labels()},
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			// No old ReplicaSet is kept for a rollback to bring a predecessor back from.
			RevisionHistoryLimit: new(int32(0)),
			Template:             template,
		},
	}
}

// configFiles adds the Tailnet's settings to an envelope, and returns the
// content of the agent's ConfigMap.
func (p *planner) configFiles(e *envelope.Envelope) (map[string]string, Problem) {
	if problem := ServerProblem(p.tailnet); problem.Exists() {
		return nil, problem
	}
	spec := p.tailnet.Spec
	e.Node.Server = spec.Server
	e.Node.InsecureHTTP = spec.InsecureHTTP
	e.Node.MTU = int(spec.Proxy.MTU)
	e.Node.Port = uint16(spec.Proxy.WireGuardPort)
	e.Node.TCPWindowKiB = int(spec.Proxy.TCPWindowKiB)
	e.Node.AuthKeyFile = dirKey + "/" + KeyAuthKey
	e.ProbeInterval = duration(spec.Proxy.ProbeInterval)
	files := map[string]string{}
	if ref := spec.CAConfigMapRef; ref != nil {
		// A Pod can mount only what is in its own namespace, so the CA is copied.
		e.Node.CAFile = dirConfig + "/" + keyServerCA
		files[keyServerCA] = p.objects.ConfigMaps[ref.Name][ref.Key]
		if files[keyServerCA] == "" {
			return nil, problemf(v1alpha1.ReasonServerCAMissing,
				"the Tailnet's caConfigMapRef names %s/%s, key %s, which is missing or empty",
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
