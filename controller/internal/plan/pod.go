package plan

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// The entries of an agent's ConfigMap and key Secret.
const (
	KeyEnvelope = "envelope.json"
	KeyAuthKey  = "authkey"
	keyServerCA = "server-ca.pem"
)

// AuthKeyEntry is where the key Secret of an ingress or egress has the key for
// one life of its node. A Pod mounts only its own life's: an agent that is about
// to be replaced would otherwise spend its successor's key.
func AuthKeyEntry(registration string) string {
	return strings.TrimSuffix(KeyAuthKey+"-"+registration, "-")
}

// The names of an agent's container, and of its status port.
const (
	AgentContainer = "agent"
	StatusPortName = "status"
)

// AnnotationAgentTemplate is a Pod's digest of all that takes a restart to change.
const AnnotationAgentTemplate = v1alpha1.Group + "/agent-template"

// Where an agent's Pod has its files. Each is a volume, never a subPath, which
// the kubelet would not update.
const (
	dirConfig    = "/etc/tailmoor/config"
	dirKey       = "/etc/tailmoor/key"
	dirTLS       = "/etc/tailmoor/tls"
	dirFiles     = "/etc/tailmoor/files"
	dirBackendCA = "/etc/tailmoor/backend-ca"
)

// agentPod is what differs between the Pods of agents.
type agentPod struct {
	image     string
	resources *corev1.ResourceRequirements
	// defaults are the resources, as JSON, if neither the object nor its Tailnet has any.
	defaults string
	// watchesPods holds for an egress even while it admits everyone, so that a narrower list needs no restart.
	watchesPods bool
	// meta has further labels and annotations, for the Pod and its ServiceAccount.
	meta    metav1.ObjectMeta
	volumes []corev1.Volume
	mounts  []corev1.VolumeMount
}

func (a *agentPod) mount(name, dir string, files ...corev1.VolumeProjection) {
	a.volumes = append(a.volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: files, DefaultMode: new(int32(0o440))},
	}})
	a.mounts = append(a.mounts, corev1.VolumeMount{Name: name, MountPath: dir, ReadOnly: true})
}

// secretFiles are optional: the agent says what it lacks, which a Pod that
// cannot start does not.
func secretFiles(name string, keys ...string) corev1.VolumeProjection {
	secret := &corev1.SecretProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: name},
		Optional:             new(true),
	}
	for _, key := range keys {
		secret.Items = append(secret.Items, corev1.KeyToPath{Key: key, Path: key})
	}
	return corev1.VolumeProjection{Secret: secret}
}

func configMapFiles(name string) corev1.VolumeProjection {
	return corev1.VolumeProjection{
		ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}
}

// podTemplate returns a Pod that passes the restricted security level.
func (p *planner) podTemplate(owner Ref, account string, e envelope.Envelope, pod agentPod) corev1.PodTemplateSpec {
	proxy := p.tailnet.Spec.Proxy
	template := corev1.PodTemplateSpec{
		ObjectMeta: decorate(podMeta(owner, proxy, e.Markers), pod.meta),
		Spec: corev1.PodSpec{
			ServiceAccountName:           account,
			AutomountServiceAccountToken: new(e.Node.State.Secret != "" || pod.watchesPods),
			EnableServiceLinks:           new(false),
			NodeSelector:                 proxy.NodeSelector,
			Tolerations:                  proxy.Tolerations,
			PriorityClassName:            proxy.PriorityClassName,
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				RunAsUser:      new(int64(nonRootUser)),
				RunAsGroup:     new(int64(nonRootUser)),
				FSGroup:        new(int64(nonRootUser)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{
				agentContainer(pod, cmp.Or(pod.resources, proxy.Resources, decodeResources(pod.defaults))),
			},
			Volumes: append([]corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{
				EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("64Mi"))},
			}}}, pod.volumes...),
		},
	}
	if p.settings.AssignsIDs {
		leaveIDsToCluster(&template.Spec)
	}
	agent := &template.Spec.Containers[0]
	agent.Env = append(agent.Env, environment(proxy.Env)...)
	if proxy.WireGuardPort != 0 {
		agent.Ports = append(agent.Ports, corev1.ContainerPort{
			Name:          "wireguard",
			ContainerPort: proxy.WireGuardPort,
			Protocol:      corev1.ProtocolUDP,
		})
	}
	pullSecrets := proxy.ImagePullSecrets
	if len(pullSecrets) == 0 {
		pullSecrets = p.settings.ImagePullSecrets
	}
	for _, name := range pullSecrets {
		template.Spec.ImagePullSecrets = append(template.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	// The node is in the digest because an agent takes a new one only at its start.
	content := jsonText(struct {
		Template corev1.PodTemplateSpec
		Node     envelope.Node
	}{template, e.Node})
	template.Annotations[AnnotationAgentTemplate] = envelope.Digest([]byte(content))
	return template
}

func environment(variables []v1alpha1.EnvVar) (all []corev1.EnvVar) {
	for _, given := range variables {
		variable := corev1.EnvVar{Name: given.Name, Value: given.Value}
		if from := given.ValueFrom; from != nil {
			variable.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: from.SecretKeyRef.Name},
				Key:                  from.SecretKeyRef.Key,
			}}
		}
		all = append(all, variable)
	}
	return all
}

func podMeta(owner Ref, proxy v1alpha1.Proxy, markers envelope.Markers) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Labels:      map[string]string{"app.kubernetes.io/name": "tailmoor-agent"},
		Annotations: map[string]string{},
	}
	maps.Copy(meta.Labels, proxy.PodLabels)
	maps.Copy(meta.Labels, owner.Labels())
	for key, value := range proxy.PodAnnotations {
		if !strings.HasPrefix(key, v1alpha1.Group+"/") {
			meta.Annotations[key] = value
		}
	}
	for key, value := range map[string]string{
		v1alpha1.AnnotationAgentConfigProtocol: markers.ConfigProtocol,
		v1alpha1.AnnotationAgentHTTPConfig:     markers.HTTPConfig,
		v1alpha1.AnnotationAgentTLSSource:      markers.TLSSource,
	} {
		if value != "" {
			meta.Annotations[key] = value
		}
	}
	return meta
}

func agentContainer(pod agentPod, resources *corev1.ResourceRequirements) corev1.Container {
	fromField := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{
			Name:      name,
			ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}},
		}
	}
	fromAnnotation := func(name, key string) corev1.EnvVar {
		return fromField(name, fmt.Sprintf("metadata.annotations['%s']", key))
	}
	probe := func(path string, period, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{
				HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(StatusPortName)},
			},
			PeriodSeconds: period, TimeoutSeconds: 5, FailureThreshold: failures,
		}
	}
	return corev1.Container{
		Name: AgentContainer, Image: pod.image, Resources: *resources,
		Command: []string{"/agent", "--config", dirConfig + "/" + KeyEnvelope},
		Env: []corev1.EnvVar{
			fromField(envelope.EnvPodUID, "metadata.uid"),
			fromAnnotation(envelope.EnvConfigProtocol, v1alpha1.AnnotationAgentConfigProtocol),
			fromAnnotation(envelope.EnvHTTPConfig, v1alpha1.AnnotationAgentHTTPConfig),
			fromAnnotation(envelope.EnvTLSSource, v1alpha1.AnnotationAgentTLSSource),
		},
		Ports: []corev1.ContainerPort{{
			Name:          StatusPortName,
			ContainerPort: envelope.StatusPort,
			Protocol:      corev1.ProtocolTCP,
		}},
		ReadinessProbe: probe("/readyz", 2, 3),
		LivenessProbe:  probe("/healthz", 10, 6),
		VolumeMounts:   append([]corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}}, pod.mounts...),
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
